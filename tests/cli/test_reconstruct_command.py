"""Tests of the command `reconstruct`, and of the workspace that it writes."""

import json

import pyhf
import pytest

from tests.support.cli_output import parse_json_output
from tests.support.csv_files import LIMIT_SCAN_TABLE, write_text_file


@pytest.fixture
def workspace_path(tmp_path):
    return tmp_path / "workspace.json"


@pytest.fixture
def reconstruction(run_cli, workspace_path):
    """The result for CMS at 130 GeV, whose workspace is written to `workspace_path`."""
    arguments = ["cms-2011", "--at", 130, "--workspace", workspace_path]
    return parse_json_output(run_cli("reconstruct", *arguments))


def test_limit_command_reproduces_reconstructed_limits(reconstruction, workspace_path, run_cli):
    limit = parse_json_output(run_cli("limit", workspace_path))
    assert limit["limit_obs"] == pytest.approx(reconstruction["limit_obs"], rel=1e-3)
    assert limit["limit_exp"] == pytest.approx(reconstruction["limit_exp"], rel=1e-3)


def test_pyhf_reproduces_reconstructed_limit(reconstruction, workspace_path):
    workspace = pyhf.Workspace(json.loads(workspace_path.read_text()))
    model = workspace.model()
    cls = pyhf.infer.hypotest(reconstruction["limit_obs"], workspace.data(model), model)
    assert cls == pytest.approx(0.05, rel=0.01)


@pytest.mark.usefixtures("reconstruction")
def test_higgs_fit_reads_mass_from_workspace(workspace_path, run_cli):
    command = ["higgs", "fit", "--model", "a-c"]
    expected = parse_json_output(run_cli(*command, "cms-2011", "--mass", 130))
    result = parse_json_output(run_cli(*command, workspace_path))
    assert result["mle_parameters"] == expected["mle_parameters"]


@pytest.mark.usefixtures("reconstruction")
def test_higgs_fit_rejects_mass_that_contradicts_workspace(workspace_path, run_cli):
    status, _, error_output = run_cli(
        "higgs", "fit", workspace_path, "--model", "a-c", "--mass", 125
    )
    assert status == 2
    assert "130 GeV" in error_output


def test_reconstruct_command_gives_null_outside_channel_range(run_cli, tmp_path):
    path = write_text_file(tmp_path, LIMIT_SCAN_TABLE)
    result = parse_json_output(run_cli("reconstruct", path, "--plot", tmp_path / "scan.png"))
    assert result["channels"]["B"]["mu"][:2] == [None, 0]
