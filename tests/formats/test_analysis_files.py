"""The analysis file beside a workspace is applied exactly once."""

import json
from pathlib import Path

import pytest

import hepfit
from tests.support.simulated import build_counting_workspace

SCALE = '[[scale]]\nsamples = "sig"\nformula = "2"\n'


@pytest.fixture
def workspace_path(tmp_path, monkeypatch, write_json):
    """m.json in the working directory, whose best fit is 2 without an analysis file."""
    monkeypatch.chdir(tmp_path)
    return write_json(build_counting_workspace(120, 10, 100), "m.json")


@pytest.mark.parametrize("override", [None, "m.analysis.toml", "copy.toml", {"mask": []}])
def test_load_applies_scale_once_with_explicit_analysis(override, workspace_path):
    Path("m.analysis.toml").write_text(SCALE)
    Path("copy.toml").write_text(SCALE)
    model = hepfit.load(workspace_path, analysis=override)
    assert hepfit.fit(model)["mu"].value == pytest.approx(1)


def test_load_replaces_scale_by_edited_copy(workspace_path):
    Path("m.analysis.toml").write_text(SCALE)
    Path("copy.toml").write_text(SCALE.replace("2", "4"))
    model = hepfit.load(workspace_path, analysis="copy.toml")
    assert hepfit.fit(model)["mu"].value == pytest.approx(0.5)


def test_load_names_invalid_analysis_file(workspace_path):
    Path("m.analysis.toml").write_text("bind = []")
    with pytest.raises(hepfit.InputError, match=r"m\.analysis\.toml: there is no key named 'bind'"):
        hepfit.load(workspace_path)


def test_load_reads_analysis_file_of_link_target(workspace_path):
    Path("m.analysis.toml").write_text('blind = "SR"')
    Path("link.json").symlink_to(workspace_path)
    assert hepfit.load("link.json").is_blind


def test_load_rejects_analysis_of_other_measurement():
    workspace = build_counting_workspace(120, 10, 100)
    workspace["measurements"].append({"name": "other", "config": {"poi": "mu", "parameters": []}})
    analysis = {"measurement": "other"}
    assert hepfit.load(workspace, analysis=analysis).workspace.measurement.name == "other"
    with pytest.raises(hepfit.InputError, match="are for measurement other, not m"):
        hepfit.load(workspace, measurement="m", analysis=analysis)


@pytest.mark.parametrize(
    ("analysis", "expected_code", "has_yield_dependent_staterrors"),
    [
        ({"interpolation": {"histosys": "code0"}}, "combine", True),
        ({"interpolation": {"normsys": "code4"}, "moving_errors": []}, "code4", False),
    ],
)
def test_load_overrides_reader_setting_only_by_explicit_key(
    analysis, expected_code, has_yield_dependent_staterrors, reader_cases
):
    merged = hepfit.load(reader_cases["card.txt"].path, analysis=analysis).workspace.analysis
    assert merged.interpolation["normsys"].default == expected_code
    assert bool(merged.yield_dependent_staterrors) == has_yield_dependent_staterrors


@pytest.mark.parametrize(("options", "expected_fits"), [([], [2, 1]), (["--no-analysis"], [2, 2])])
def test_grid_applies_analysis_file_of_each_workspace(
    options, expected_fits, run_cli, write_json, tmp_path
):
    workspace = build_counting_workspace(120, 10, 100)
    paths = [write_json(workspace, name) for name in ("m1.json", "m2.json")]
    (tmp_path / "m2.analysis.toml").write_text(SCALE)
    _, output, _ = run_cli("grid", *paths, "--best-fit", *options)
    points = json.loads(output)["points"].values()
    assert [point["best_fit"] for point in points] == pytest.approx(expected_fits)


@pytest.fixture
def higgs_workspace_path(workspace_path):
    workspace_path.write_text(workspace_path.read_text().replace('"sig"', '"ggF_gammagamma"'))
    Path("m.analysis.toml").write_text(SCALE.replace("sig", "ggF_gammagamma"))
    return workspace_path


@pytest.mark.parametrize(
    ("options", "expected_mu"),
    [([], 1), (["--analysis", "m.analysis.toml"], 1), (["--no-analysis"], 2)],
)
def test_higgs_fit_applies_analysis_file_once(options, expected_mu, run_cli, higgs_workspace_path):
    _, output, _ = run_cli("higgs", "fit", higgs_workspace_path, *options)
    assert json.loads(output)["mle_parameters"]["mu"] == pytest.approx([expected_mu])


def test_higgs_load_applies_analysis_file_once(higgs_workspace_path):
    model = hepfit.higgs.load(hepfit.load(higgs_workspace_path), analysis="m.analysis.toml")
    assert hepfit.fit(model)["mu"].value == pytest.approx(1)
