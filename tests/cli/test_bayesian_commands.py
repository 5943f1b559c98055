"""Tests of the commands for Bayesian limits, posteriors and model comparisons."""

import csv

import pytest

import hepfit
from tests.support.cli_output import parse_json_output

BAYESIAN_ARGUMENTS = ["cms-hww-2011", "--calctype", "bayesian"]


def test_bayesian_limit_command_matches_library(run_cli, tmp_path):
    plot_path = tmp_path / "limit.svg"
    result = parse_json_output(run_cli("limit", *BAYESIAN_ARGUMENTS, "--plot", plot_path))
    assert result == hepfit.bayesian_limit(hepfit.load("cms-hww-2011")).to_dict()
    assert "95% below 2.069" in plot_path.read_text()


def test_bayesian_interval_command_matches_library(run_cli):
    options = ["--prior-range", -5, 9, "--cl", 0.68]
    result = parse_json_output(run_cli("interval", *BAYESIAN_ARGUMENTS, *options))
    expected = hepfit.credible_interval(hepfit.load("cms-hww-2011"), cl=0.68, prior_range=(-5, 9))
    assert result == expected.to_dict()
    lower, upper = result["interval"]
    assert lower < 0 < 1 < upper


@pytest.mark.parametrize(
    ("arguments", "rejected_option"),
    [
        ([*BAYESIAN_ARGUMENTS, "--toys", 99], "--toys"),
        (["cms-hww-2011", "--prior", "1/sqrt"], "--prior"),
    ],
)
def test_limit_command_rejects_option_of_other_calculator(arguments, rejected_option, run_cli):
    status, _, error_output = run_cli("limit", *arguments)
    assert status == 2
    assert rejected_option in error_output


def test_posterior_command_accepts_workspace(run_cli):
    result = parse_json_output(run_cli("posterior", "cms-hww-2011", "--precision", 0.05))
    assert list(result["parameters"]) == ["mu"]


def test_higgs_posterior_command_applies_prior_and_writes_samples(run_cli, tmp_path):
    samples_path = tmp_path / "samples.csv"
    arguments = ["cms-run2", "--model", "kv-kf", "--prior", "kappa_V=normal:1,0.001"]
    arguments += ["--samples", samples_path, "--plot", tmp_path / "corner.png"]
    summaries = parse_json_output(run_cli("higgs", "posterior", *arguments))["parameters"]
    assert summaries["kappa_V"]["median"] == pytest.approx(1, abs=1e-4)
    rows = csv.DictReader(samples_path.read_text().splitlines())
    mean = sum(float(row["weight"]) * float(row["kappa_F"]) for row in rows)
    assert mean == pytest.approx(summaries["kappa_F"]["mean"])


def test_higgs_compare_command_computes_all_evidences(run_cli, tmp_path):
    arguments = ["atlas-run2", "--prior", "log", "--plot", tmp_path / "evidences.png"]
    result = parse_json_output(run_cli("higgs", "compare", *arguments))
    assert len(result["models"]) == 64
    assert max(model["ln_Z_error"] for model in result["models"].values()) < 0.05
    assert result["null_against_others"]["strength"] == "strong"
