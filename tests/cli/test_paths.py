"""A command checks its files against each other before it runs."""

import json

from tests.support.simulated import build_counting_workspace


def test_command_does_not_overwrite_input(run_cli, write_json):
    workspace = build_counting_workspace(47, 11, 40)
    path = write_json(workspace)
    status, _, _ = run_cli("fit", path, "--output-file", path)
    assert status == 2
    assert json.loads(path.read_text()) == workspace


def test_command_rejects_two_outputs_with_same_path(run_cli, tmp_path):
    path = tmp_path / "plot.pdf"
    status, _, error = run_cli("impacts", "cms-hww-2011", "--plot", path, "--breakdown-plot", path)
    assert status == 2
    assert "is also another output" in error
    assert not path.exists()
