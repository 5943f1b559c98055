"""Tests of the commands for Higgs couplings, and of the theory options."""

import numpy as np
import pytest

import hepfit
from tests.support.cli_output import parse_json_output
from tests.support.csv_files import CORRELATION_MATRIX, STRENGTH_TABLE, write_text_file
from tests.support.method_values import CASES

LIMIT_COMMAND = ["limit", "cms-hww-2011", "--theory-parameter", "signal_*"]


def test_higgs_fit_reports_couplings_and_interval(run_cli):
    arguments = ["atlas-run2", "--model", "kv-kf", "--minos", "kappa_V"]
    result = parse_json_output(run_cli("higgs", "fit", *arguments))
    assert result["pois"] == ["kappa_V", "kappa_F"]
    assert result["intervals"]["kappa_V"][0] < result["mle_parameters"]["kappa_V"][0]


@pytest.mark.parametrize(
    "matrix_text",
    [CORRELATION_MATRIX, ",b,a\nb,1,\na,0.4,1\n", "Correlations\n\nID;A;B\nA;1;0,4\nB;0,4;1\n"],
)
def test_higgs_fit_of_correlated_table_gives_weighted_mean(matrix_text, run_cli, tmp_path):
    table_path = write_text_file(tmp_path, STRENGTH_TABLE)
    matrix_path = write_text_file(tmp_path, matrix_text, "matrix.csv")
    result = parse_json_output(
        run_cli("higgs", "fit", table_path, "--correlation-matrix", matrix_path)
    )
    weights = np.linalg.solve([[0.04, 0.024], [0.024, 0.09]], [1, 1])
    expected_mean = weights @ [1.2, 0.8] / weights.sum()
    assert result["mle_parameters"]["mu"] == pytest.approx([expected_mean], abs=1e-4)
    assert result["uncertainties"]["mu"] == pytest.approx([weights.sum() ** -0.5], abs=1e-4)
    assert "does not state whether its uncertainties include" in "".join(result["warnings"])


def test_higgs_scan_overlays_treatments(run_cli, tmp_path):
    plot_path = tmp_path / "plane.svg"
    arguments = ["cms-run2", "--model", "kv-kf", "--steps", 21, "--plot", plot_path]
    treatments = ["--theory", "none", "--theory", "envelope"]
    result = parse_json_output(run_cli("higgs", "scan", *arguments, *treatments))
    assert np.shape(result["treatments"]["envelope"]["delta_twice_nll"]) == (21, 21)
    assert "envelope" in plot_path.read_text()


def test_higgs_budget_lists_every_channel(run_cli):
    result = parse_json_output(run_cli("higgs", "budget", "cms-run2", "--bias"))
    assert len(result["channels"]) == 30


def test_higgs_data_lists_which_sets_include_theory(run_cli):
    datasets = parse_json_output(run_cli("higgs", "data"))["sets"]
    names = {name for name, dataset in datasets.items() if not dataset["includes_theory"]}
    assert names == {"lhc-run1", "atlas-80fb", "atlas-run2"}


def test_higgs_data_writes_workspace(run_cli, tmp_path):
    path = tmp_path / "workspace.json"
    parse_json_output(run_cli("higgs", "data", "lhc-run1", "--workspace", path))
    expected = hepfit.fit(hepfit.load("lhc-run1"))["mu"].value
    assert hepfit.fit(hepfit.load(path))["mu"].value == expected


def test_higgs_rates_compares_with_ellipse(run_cli):
    # The ellipse is centered on the prediction, and its edge at 99% CL passes through the SM.
    shift_1, shift_3 = CASES["azatov_epsilon"].expected[0]
    sigma_count = np.sqrt(-np.log(0.01))
    ellipse = [shift_1, shift_3, abs(shift_1) / sigma_count, shift_3 / sigma_count, 0]
    result = parse_json_output(run_cli("higgs", "rates", "--mchm4", 0.16, "--ellipse", *ellipse))
    _, max_squared_coupling = result["allowed_a2"][0]
    assert result["electroweak_chi2"] == pytest.approx(0, abs=1e-9)
    assert max_squared_coupling == pytest.approx(1, abs=1e-3)
    assert result["ratios"]["inclusive_gammagamma"] == pytest.approx(0.84)


def test_limit_applies_treatment_to_any_workspace(run_cli):
    nominal = parse_json_output(run_cli(*LIMIT_COMMAND, "--theory", "none"))
    worst_case = parse_json_output(run_cli(*LIMIT_COMMAND, "--theory", "worst-case"))
    assert worst_case["limit_obs"] > nominal["limit_obs"]


def test_limit_rejects_treatment_without_test(run_cli):
    status, _, error_output = run_cli(*LIMIT_COMMAND, "--theory", "marginal")
    assert status == 2
    assert "no test or limit" in error_output
