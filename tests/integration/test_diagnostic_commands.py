"""The files that the commands for diagnostics and the report write."""

import csv
import io
import json

import pytest

from hepfit.workflows.report.sections import SECTION_TITLES
from tests.support.simulated import build_counting_workspace, build_normsys
from tests.support.two_regions import build_two_region_workspace

MAIN_JSON_KEYS = {
    "pulls": "pulls",
    "correlations": "correlation",
    "impacts": "ranking",
    "yields": "postfit",
}


@pytest.fixture
def workspace_path(write_json):
    return write_json(build_two_region_workspace())


@pytest.mark.parametrize("command", MAIN_JSON_KEYS)
def test_command_writes_json_and_plot(command, run_cli, workspace_path, tmp_path):
    plot_path = tmp_path / "plot.svg"

    _, output, _ = run_cli(command, workspace_path, "--plot", plot_path)

    assert json.loads(output)[MAIN_JSON_KEYS[command]]
    assert plot_path.read_text().count("<path") > 10


@pytest.mark.parametrize("command", MAIN_JSON_KEYS)
def test_command_writes_latex(command, run_cli, workspace_path, tmp_path):
    output_path = tmp_path / "table.tex"

    status, _, _ = run_cli(command, workspace_path, "--output-file", output_path)

    assert status == 0
    assert r"\begin{tabular}" in output_path.read_text()


@pytest.mark.parametrize("command", MAIN_JSON_KEYS)
def test_command_writes_rectangular_csv(command, run_cli, workspace_path):
    _, output, _ = run_cli(command, workspace_path, "--format", "csv")

    rows = list(csv.reader(io.StringIO(output)))
    assert len(rows) > 5
    assert len({len(row) for row in rows}) == 1


def test_report_command_overwrites_only_reports_by_default(
    run_cli, write_json, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    path = write_json(build_counting_workspace(50, 5, 50, build_normsys("a", 1.1, 0.9)))
    page_path = tmp_path / "report.html"
    page_path.write_text("unrelated notes")

    status, _, _ = run_cli("report", path)
    assert status == 2
    assert page_path.read_text() == "unrelated notes"

    _, output, _ = run_cli("report", path, "--output-file", page_path)
    assert json.loads(output)["parts"] == list(SECTION_TITLES)

    status, _, _ = run_cli("report", path, "--title", "Again")
    assert status == 0
    assert "<h1>Again</h1>" in page_path.read_text()
