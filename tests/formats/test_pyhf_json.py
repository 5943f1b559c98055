"""Reading and writing pyhf JSON. No input is ever overwritten."""

import json

import pytest

import hepfit
from tests.support.readers import summarize_likelihood
from tests.support.simulated import build_counting_workspace


def read_directory(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


def write_with_observation_keys(path, keys):
    """Write a workspace with escaped colons in a name, and `keys` in its observation."""
    text = json.dumps(build_counting_workspace(47, 11, 40)).replace('"sig"', '"s\\u003a\\u003a"')
    path.write_text(text.replace('"data": [47]', keys))
    return path


@pytest.mark.parametrize("keys", ['"data": [3], "data": [47]', '"data" : [3], "d\\u0061ta": [47]'])
def test_reader_rejects_duplicate_key(keys, run_cli, tmp_path):
    status, _, error = run_cli("fit", write_with_observation_keys(tmp_path / "w.json", keys))
    assert status == 2
    assert "'data' appears twice, with different values, in the object at /observations/0" in error


def test_reader_accepts_duplicate_key_with_same_value(run_cli, tmp_path):
    path = write_with_observation_keys(tmp_path / "w.json", '"data": [47], "data": [47]')
    status, _, _ = run_cli("fit", path)
    assert status == 0


@pytest.mark.usefixtures("reader_cases")
@pytest.mark.parametrize("option", ["--output-file", "--analysis-file"])
@pytest.mark.parametrize(
    ("command", "source", "target"),
    [
        ("convert", "top.xml", "top.xml"),
        ("convert", "top.xml", "channel.xml"),
        ("convert", "top.xml", "events.root"),
        ("convert", "card.txt", "events.root"),
        ("build", "config.toml", "events.root"),
    ],
)
def test_command_does_not_overwrite_input(
    command, source, target, option, reader_directory, run_cli
):
    original_files = read_directory(reader_directory)
    status, _, error = run_cli(
        command, reader_directory / source, option, reader_directory / target
    )
    assert status == 2
    assert "an input" in error
    assert read_directory(reader_directory) == original_files


def test_fit_command_does_not_overwrite_referenced_file(reader_cases, reader_directory, run_cli):
    output_path = reader_directory / "events.root"
    status, _, error = run_cli("fit", reader_cases["top.xml"].path, "--output-file", output_path)
    assert status == 2
    assert "may be an input of the model" in error


def test_save_does_not_overwrite_build_config(reader_cases, tmp_path):
    config_path = reader_cases["config.toml"].path
    with pytest.raises(hepfit.InputError, match="is also an input"):
        hepfit.build(config_path).save(tmp_path / "w.json", config_path)


def test_save_writes_compressed_workspace_and_analysis(reader_cases, tmp_path):
    built = hepfit.build(reader_cases["config.toml"].path)
    workspace_path, analysis_path = built.save(tmp_path / "w.json.gz")
    assert analysis_path == str(tmp_path / "w.analysis.toml")
    assert summarize_likelihood(workspace_path, analysis=analysis_path) == summarize_likelihood(
        built
    )
