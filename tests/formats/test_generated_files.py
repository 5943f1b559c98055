"""A repeated conversion updates the generated files, and never loses an edit."""

import json
from pathlib import Path

import pytest

import hepfit

DATACARD = """imax 1
bin SR
observation {count}
bin SR SR
process sig bkg
process 0 1
rate 10 100
k rateParam SR bkg 1 [0,5]
{constraint}
"""
CONVERT_COMMAND = ("convert", "card.txt", "--output-file", "m.json")


def write_datacard(count=110, constraint="k param 1 0.05"):
    Path("card.txt").write_text(DATACARD.format(count=count, constraint=constraint))


def read_working_directory():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_datacard()


@pytest.mark.parametrize("name", ["m.json", "m.json.gz"])
def test_converted_workspace_gives_limit_of_datacard(name, run_cli):
    run_cli("convert", "card.txt", "--output-file", name)
    _, output, error = run_cli("limit", name)
    assert json.loads(output)["limit_obs"] == pytest.approx(3.1182, rel=1e-3)  # SciPy's profile
    assert "m.analysis.toml is applied" in error
    _, output_without_analysis, _ = run_cli("limit", name, "--no-analysis")
    assert json.loads(output_without_analysis)["limit_obs"] > 5
    _, _, datacard_error = run_cli("limit", "card.txt")
    assert "m.analysis.toml" not in datacard_error


@pytest.mark.parametrize("has_checksum", [True, False])
def test_reconversion_keeps_added_blinding_and_hides_counts(has_checksum, run_cli):
    run_cli(*CONVERT_COMMAND)
    analysis_path = Path("m.analysis.toml")
    text = analysis_path.read_text()
    if not has_checksum:
        _, _, text = text.partition("\n")
    edited_text = 'blind = ["SR"]\n' + text
    analysis_path.write_text(edited_text)
    outputs = {}
    for count in (110, 123):
        write_datacard(count=count)
        status, *json_streams = run_cli(*CONVERT_COMMAND)
        assert status == 0
        outputs[count] = [json_streams, run_cli(*CONVERT_COMMAND, "--format", "table")]
        assert json.loads(Path("m.json").read_text())["observations"][0]["data"] == [count]
    assert outputs[110] == outputs[123]
    assert analysis_path.read_text() == edited_text
    _, output, _ = run_cli("limit", "m.json")
    assert json.loads(output)["limit_obs"] is None


@pytest.mark.parametrize("edited_name", ["m.json", "m.analysis.toml"])
def test_reconversion_rejects_conflicting_edit_without_overwrite(edited_name, run_cli):
    run_cli(*CONVERT_COMMAND)
    path = Path(edited_name)
    path.write_text(path.read_text().replace("100.0", "101.0").replace("0.05", "0.06"))
    write_datacard(constraint="k param 1 0.1")
    original_files = read_working_directory()
    status, _, error = run_cli(*CONVERT_COMMAND)
    assert status == 2
    assert f"{edited_name} was edited" in error
    assert "pass --overwrite to" in error
    assert read_working_directory() == original_files

    status, _, _ = run_cli(*CONVERT_COMMAND, "--overwrite")
    assert status == 0
    assert hepfit.fit(hepfit.load("m.json"))["k"].error == pytest.approx(0.1)


def test_reconversion_leaves_no_stale_analysis(run_cli):
    run_cli(*CONVERT_COMMAND)
    write_datacard(constraint="")
    status, _, _ = run_cli(*CONVERT_COMMAND)
    assert status == 0
    assert not hepfit.load("m.json").parameters.constraint.any()


def test_output_file_cannot_replace_analysis_file(run_cli):
    run_cli(*CONVERT_COMMAND)
    original_files = read_working_directory()
    status, _, _ = run_cli("fit", "m.json", "--output-file", "m.analysis.toml")
    assert status == 2
    assert read_working_directory() == original_files
