"""Finding the files that a model refers to."""

import json

import pytest

import hepfit


def test_mount_resolves_moved_file(write_xml, run_cli, tmp_path):
    expected_mu = hepfit.fit(hepfit.load(write_xml()))["mu"].value
    path = write_xml(input_file="/old/h.root")
    status, output, _ = run_cli("fit", path, "--mount", f"{tmp_path}:/old")
    assert status == 0
    assert json.loads(output)["mle_parameters"]["mu"] == [pytest.approx(expected_mu)]


def test_basedir_resolves_ambiguous_path(write_xml, run_cli, tmp_path, monkeypatch):
    path = write_xml()
    working_directory = tmp_path / "other"
    working_directory.mkdir()
    (working_directory / "SR.xml").write_text("<Channel/>")
    monkeypatch.chdir(working_directory)
    _, _, error = run_cli("fit", path)
    assert "which differ; select the directory with --basedir" in error
    status, _, _ = run_cli("cls", path, "--basedir", tmp_path)
    assert status == 0


def test_missing_file_error_suggests_similar_name(write_xml):
    message = r"SR.xml, line 2: there is no file .*hh.root.*did you mean 'h.root'"
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(write_xml(input_file="hh.root"))
