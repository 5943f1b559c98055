"""Published likelihoods, read from the directory that HEPFIT_REFERENCE names."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr

import hepfit
from hepfit.files import read_json
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.poi_profiles import PoiProfiles
from hepfit.inference.hypothesis_tests.asymptotic_validity import diagnose_asymptotics
from hepfit.minimize.options import FitLevel, MinimizerOptions
from tests.support.oracle import (
    PyhfOracle,
    assert_exact_derivatives,
    assert_matches_pyhf,
    sample_valid_points,
)
from tests.support.toys import compute_toy_statistics

REFERENCE_DIRECTORY = os.environ.get("HEPFIT_REFERENCE", "")
WORKSPACE_DIRECTORY = Path(REFERENCE_DIRECTORY) / "workspaces"
CASES = read_json(WORKSPACE_DIRECTORY / "expected.json") if REFERENCE_DIRECTORY else {}
CASES_WITHOUT_VALUES = {
    "litehf-big": {"workspace": "litehf-big/single_channel_big.json"},
    "simplified-1Lbb": {"workspace": "simplified-1Lbb/BkgOnly.json"},
}
LOW_COUNT_CASES = {"displaced-leptons", "2L2J-high", "sbottom-B"}
FAST_REPORT_CASES = LOW_COUNT_CASES | {"two-bin", "sbottom-A", "stau-background"}
SIGNAL_DOMINATED_CASE = "ttbar-175-bins"  # it has almost no events without its POI
STAU_ASIMOV_Q = 13.093  # at mu = 1; a test below confirms it on pyhf's likelihood

pytestmark = pytest.mark.usefixtures("reference")


@cache
def load_case(name):
    case = (CASES | CASES_WITHOUT_VALUES)[name]
    paths = {key: WORKSPACE_DIRECTORY / case[key] for key in ("patch", "patchset") if key in case}
    workspace_path = WORKSPACE_DIRECTORY / case["workspace"]
    return hepfit.load(workspace_path, patch_name=case.get("patch_name"), **paths)


def build_oracle(model, **options):
    return PyhfOracle(model.workspace.source.to_json(), **options)


@pytest.mark.parametrize("name", CASES | CASES_WITHOUT_VALUES)
def test_likelihood_matches_pyhf_with_exact_derivatives(name):
    model = load_case(name)
    points = sample_valid_points(model, 3)

    assert_matches_pyhf(model, build_oracle(model, poi_name=None), points)
    assert_exact_derivatives(model, points[0])
    if model.poi is not None and name != SIGNAL_DOMINATED_CASE:
        background_point = np.where(model.parameters.start == 0, points[1] / 3, points[1])
        background_point[model.parameters.get_index(model.poi)] = 0.0
        assert_exact_derivatives(model, background_point)


@pytest.mark.parametrize("name", CASES)
def test_fit_reaches_reference_minimum(name):
    model = load_case(name)

    assert len(model.parameters) == CASES[name]["parameters"]
    assert hepfit.fit(model).twice_nll < CASES[name]["twice_nll"] + 1e-3


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "test_poi" in case])
def test_asymptotic_cls_and_limit_match_reference(name):
    case = CASES[name]
    model = load_case(name)
    if name == "stau-200-1":
        # The stored values miss the lower minimum at mu_QCD = 0, which is tested separately.
        model = model.with_parameters(bounds={"mu_QCD": (0.5, np.inf)})

    actual = hepfit.hypotest(model, case["test_poi"], calctype="asymptotics").to_dict()
    actual |= hepfit.upper_limit(model, calctype="asymptotics").to_dict()

    for key in case.keys() & {"CLs_obs", "CLs_exp", "limit_obs", "limit_exp"}:
        np.testing.assert_allclose(actual[key], case[key], rtol=2e-3, err_msg=key)


def test_stau_cls_matches_pyhf_likelihood_at_lower_minima():
    model = load_case("stau-200-1")
    oracle = build_oracle(model)
    best_point = hepfit.fit(model.with_parameters(fix={model.poi: 0})).values  # mu_hat is 0
    signal_point = hepfit.fit(model.with_parameters(fix={model.poi: 1})).values
    q = oracle.compute_twice_nll(signal_point) - oracle.compute_twice_nll(best_point)
    deficit = (q - STAU_ASIMOV_Q) / (2 * np.sqrt(STAU_ASIMOV_Q))
    expected = ndtr(-deficit - np.sqrt(STAU_ASIMOV_Q)) / ndtr(-deficit)

    assert hepfit.hypotest(model).cls == pytest.approx(expected, rel=2e-3)
    assert expected > 1.3 * CASES["stau-200-1"]["CLs_obs"]


def test_default_search_finds_lower_stau_minimum_of_asimov_data():
    """The nearest minimum has q = 13.65. One with 11.41 needs a sample of -11 events."""
    model = load_case("stau-200-1")
    oracle = build_oracle(model)
    asimov = PoiProfiles(Fitter(model, MinimizerOptions()), "postfit").asimov

    asimov.fit_values([1.0], FitLevel.MIGRAD_REFINED)

    conditional_twice_nll = oracle.compute_twice_nll(asimov.get_feasible_point(1.0), asimov.data)
    free_twice_nll = oracle.compute_twice_nll(asimov.free_fit.points[0], asimov.data)
    q = conditional_twice_nll - free_twice_nll
    assert q == pytest.approx(asimov.compute_q(1.0), abs=1e-6)
    assert q == pytest.approx(STAU_ASIMOV_Q, abs=1e-3)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "poi" in case])
def test_default_calculator_selects_toys_only_at_low_counts(name):
    needs_toys = bool(diagnose_asymptotics(load_case(name), "postfit"))

    assert needs_toys == (name in LOW_COUNT_CASES)


def test_default_limit_of_displaced_leptons_matches_independent_toys():
    model = load_case("displaced-leptons")

    limit = hepfit.upper_limit(model).observed

    test = hepfit.hypotest(model, limit, toys=hepfit.Toys(4000, seed=1))
    assert test.cls == pytest.approx(0.05, rel=0.15)
    assert limit > 1.25 * CASES["displaced-leptons"]["limit_obs"]


def test_significance_is_independent_of_signal_scale():
    model = load_case("sbottom-C")
    signal_names = [
        sample.name
        for _, sample, factors in model.workspace.iter_modified_samples("normfactor")
        if model.poi in factors.names
    ]
    analysis = {"scale": [{"samples": signal_names, "formula": "1e9"}]}
    scaled_model = hepfit.load(model.workspace.source.to_json(), analysis=analysis)

    expected = hepfit.significance(model).z
    assert hepfit.significance(scaled_model).z == pytest.approx(expected, rel=1e-4)


def test_grid_matches_reference_at_all_1lbb_points():
    directory = WORKSPACE_DIRECTORY / "atlas-1Lbb"
    expected_points = read_json(directory / "expected_grid.json")

    grid = hepfit.grid(
        directory / "BkgOnly.json.gz",
        patchset=directory / "patchset.json.gz",
        work=hepfit.Work(jobs=2),
        calctype="asymptotics",
    )

    assert grid.points.keys() == expected_points.keys()
    for name, expected in expected_points.items():
        for key in ("CLs_obs", "CLs_exp"):
            np.testing.assert_allclose(grid[name][key], expected[key], rtol=2e-3, err_msg=name)
    for name in ("1Lbb-700-400", "1Lbb-375-50", "1Lbb-550-0"):
        single_cls = hepfit.hypotest(load_case(name), calctype="asymptotics").cls
        assert grid[CASES[name]["patch_name"]]["CLs_obs"] == pytest.approx(single_cls, rel=1e-9)


@pytest.mark.parametrize(("name", "mu"), [("sbottom-A", 1), ("1Lbb-700-400", 3), ("four-top", 3)])
def test_batched_toy_fits_match_individual_fits(name, mu):
    batched, individual = compute_toy_statistics(load_case(name), mu, 100)

    assert not np.isnan(batched).any()
    assert np.mean(np.abs(batched - individual) < 0.01) >= 0.98


def test_bayesian_limit_of_sbottom_matches_prior_sampling():
    """Sample the systematics from their priors, and integrate mu and the free factor on a grid."""
    model = load_case("sbottom-A")
    parameters = model.parameters
    sigmas = np.where(parameters.constraint > 0, parameters.constraint_widths, 0.0)
    points = parameters.prefit + sigmas * np.random.default_rng(0).normal(size=(6000, len(sigmas)))

    def compute_rates(mu, top_factor):
        points[:, parameters.get_index("mu_SIG")] = mu
        points[:, parameters.get_index("mu_ttbar")] = top_factor
        return model.expected_data(points)[:, : model.bin_count]

    other_rates = compute_rates(0, 0)
    signal_rates = compute_rates(1, 0) - other_rates
    top_rates = compute_rates(0, 1) - other_rates
    background_rates = other_rates + np.linspace(0.4, 1.8, 57)[:, None, None] * top_rates
    counts = model.data[: model.bin_count]
    mu_values = np.linspace(0, 3, 61)
    densities = []
    for mu in mu_values:
        rates = np.maximum(background_rates + mu * signal_rates, 1e-9)
        log_likelihoods = (counts * np.log(rates / counts) - rates + counts).sum(axis=2)
        densities.append(np.exp(log_likelihoods).sum())
    cumulative = cumulative_trapezoid(densities, mu_values, initial=0)
    expected = np.interp(0.95 * cumulative[-1], cumulative, mu_values)

    assert hepfit.bayesian_limit(model).observed == pytest.approx(expected, rel=0.04)


def test_fit_warns_of_flat_direction_with_more_free_parameters_than_bins():
    codes = [warning.code for warning in hepfit.fit(load_case("litehf-big")).warnings]

    assert hepfit.WarningCode.FLAT_DIRECTION in codes


def test_patchset_with_wrong_digest_requires_option(run_cli):
    directory = WORKSPACE_DIRECTORY / "simplified-1Lbb"
    command = ["cls", directory / "BkgOnly.json", "--patchset", directory / "patchset.json"]
    command += ["--patch-name", "C1N2_Wh_hbb_700_400"]

    status, _, error_output = run_cli(*command)
    assert status == 2
    assert "digest" in error_output

    status, output, _ = run_cli(*command, "--no-verify-digest")
    assert status == 0
    assert "digest" in json.loads(output)["warnings"][0]


def test_ttbar_limit_matches_one_sided_profile_limit():
    model = load_case(SIGNAL_DOMINATED_CASE)

    limit = hepfit.upper_limit(model, calctype="asymptotics").observed

    conditional_fit = hepfit.fit(model.with_parameters(fix={model.poi: limit}))
    delta_twice_nll = conditional_fit.twice_nll - CASES[SIGNAL_DOMINATED_CASE]["twice_nll"]
    assert delta_twice_nll == pytest.approx(1.645**2, abs=0.01)  # CLb is 1


@pytest.mark.parametrize(
    "name",
    [
        name if name in FAST_REPORT_CASES else pytest.param(name, marks=pytest.mark.slow)
        for name in CASES
    ],
)
def test_report_has_all_defined_parts(name):
    model = load_case(name)
    expected_omissions = set()
    if model.poi is None:
        expected_omissions = {"limit", "significance", "impacts"}
    elif name == SIGNAL_DOMINATED_CASE:
        expected_omissions = {"significance"}

    report = hepfit.report(model, calctype="asymptotics")

    assert report.left_out.keys() == expected_omissions
    assert report.to_html().count("<img") >= 5
