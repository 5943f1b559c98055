"""Tests of the extremal, envelope and worst-case treatments."""

import numpy as np
import pytest

import hepfit
from hepfit import InputError
from hepfit.theory import Envelope, Extremal, Nominal, WorstCase
from tests.support.bayesian_models import build_signal_uncertainty_workspace
from tests.support.method_values import (
    CASES,
    build_gaussian_table,
    build_measurement_workspace,
    get_linear_scaling,
    get_scaled_quantity,
    select_case_names,
)
from tests.support.oracle import assert_within_uncertainties
from tests.support.simulated import (
    build_counting_workspace,
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
    generate_random_workspace,
)
from tests.support.theory_models import build_ranged_counting_model


def load_bias_case(name):
    return hepfit.load(build_measurement_workspace(CASES[name].inputs, get_linear_scaling(name)))


def compute_closed_form(name, kind):
    inputs = CASES[name].inputs
    table = build_gaussian_table(inputs, get_scaled_quantity(name))
    return table.bias(inputs["mu"], envelope=kind == "envelope")


@pytest.mark.parametrize("name", select_case_names("bias_"))
@pytest.mark.parametrize("kind", ["extremal", "envelope"])
class TestGaussianMeasurements:
    def test_scan_matches_closed_form(self, name, kind):
        scan = hepfit.scan(load_bias_case(name), "mu", CASES[name].inputs["mu"], theory=kind)
        expected = compute_closed_form(name, kind).delta_chi2
        assert scan.delta_twice_nll == pytest.approx(expected, abs=2e-3)

    def test_posterior_matches_closed_form(self, name, kind):
        likelihood = hepfit.likelihood_of(load_bias_case(name), theory=f"{kind}-bayes")
        density = np.exp(-likelihood(mu=CASES[name].inputs["mu"]) / 2)
        assert density == pytest.approx(compute_closed_form(name, kind).density, rel=2e-3)

    def test_fit_matches_reference(self, name, kind):
        expected = CASES[name].expected
        estimate = hepfit.fit(load_bias_case(name), theory=kind)["mu"]
        assert estimate.best_fit_range == pytest.approx(expected["best_fit_range"], abs=1e-4)
        assert estimate.interval == pytest.approx(expected["envelope_interval_dchi2_1"], abs=1e-4)


@pytest.mark.parametrize(("key", "treatment"), [("extremal", Extremal()), ("envelope", Envelope())])
def test_scan_with_profiled_parameters_matches_reference(key, treatment):
    case = CASES["workspace_bias"]
    model = hepfit.load(case.inputs["workspace"])
    scan = hepfit.scan(model, "mu", case.inputs["mu"], theory=treatment)
    assert np.array(scan.delta_twice_nll) == case.approx(case.expected[key])


def test_envelope_fit_gives_best_fits_at_both_ends():
    case = CASES["workspace_bias"]
    estimate = hepfit.fit(hepfit.load(case.inputs["workspace"]), theory=Envelope())["mu"]
    min_best_fit, max_best_fit = estimate.best_fit_range
    best_fits = np.array([max_best_fit, estimate.value, min_best_fit])
    assert best_fits == case.approx(case.expected["best_fit_at_theory_minus1_0_plus1"])


@pytest.mark.parametrize("seed", range(4))
def test_envelope_contains_extremal_and_nominal_regions(seed):
    model = hepfit.load(generate_random_workspace(seed))
    names = [name for name in ("jes", "JER", "btag") if name in model.parameters.slices][:2]

    def scan_poi(treatment):
        scan = hepfit.scan(model, "mu", np.linspace(0, 3, 7), theory=treatment)
        return np.array(scan.delta_twice_nll)

    upper_bound = np.minimum(scan_poi(Extremal(names)), scan_poi(Nominal(names)))
    assert (scan_poi(Envelope(names)) <= upper_bound + 1e-4).all()


@pytest.mark.parametrize("treatment", [Envelope(), Extremal()])
def test_bias_over_many_parameters_finds_extreme_corners(treatment):
    factors = np.array([1.02, 0.97, 1.01, 1.04, 0.99, 1.02, 0.98, 1.03, 1.01, 0.96])
    modifiers = [
        build_normsys(f"theory_{index}", factor, 1 / factor) for index, factor in enumerate(factors)
    ]
    model = hepfit.load(build_signal_uncertainty_workspace(150, 100, 50, *modifiers))
    estimate = hepfit.fit(model, theory=treatment)["mu"]
    max_factor = np.exp(np.abs(np.log(factors)).sum())
    assert estimate.best_fit_range == pytest.approx((1 / max_factor, max_factor), rel=1e-4)


def test_bias_rejects_too_many_parameters():
    modifiers = [build_normsys(f"theory_{index}", 1.02, 0.98) for index in range(30)]
    model = hepfit.load(build_counting_workspace(12, 6, 10, *modifiers))
    with pytest.raises(InputError, match="the limit is 8"):
        hepfit.fit(model, theory=Envelope())


@pytest.mark.parametrize(
    ("key", "treatment"), [("nominal", Nominal()), ("worst_case", WorstCase())]
)
def test_asymptotic_results_match_reference(key, treatment):
    case = CASES["cls_counting"]
    expected = case.expected[key]
    model = build_ranged_counting_model(case.inputs, sig=case.inputs["signal_factor_range"])
    limit = hepfit.upper_limit(model, theory=treatment, calctype="asymptotics")
    assert limit.observed == case.approx(expected["limit_asymptotic"])
    assert np.array(limit.expected) == case.approx(expected["band_asymptotic"])
    test = hepfit.hypotest(model, 1.5, theory=treatment, calctype="asymptotics")
    assert test.cls == case.approx(expected["cls_asymptotic_at_1p5"])
    significance = hepfit.significance(model, theory=treatment, calctype="asymptotics")
    assert significance.p0 == case.approx(case.expected["p0_asymptotic"])
    best_fit = hepfit.fit(model, theory=treatment)["mu"].value
    assert best_fit == case.approx(case.expected["best_fit_nominal"])


@pytest.mark.parametrize(
    ("key", "treatment"),
    [
        ("nominal", "none"),
        ("worst_case", "worst-case"),
        # For the normalization of the signal, the flat profile equals the worst case.
        ("worst_case", "profile-flat"),
    ],
)
def test_toy_results_match_exact_values(key, treatment):
    case = CASES["cls_counting"]
    expected = case.expected[key]
    model = build_ranged_counting_model(case.inputs, sig=case.inputs["signal_factor_range"])
    test = hepfit.hypotest(model, 1.5, theory=treatment, toys=10_000)
    assert_within_uncertainties(test, {"CLs_obs": expected["cls_exact_at_1p5"]})
    significance = hepfit.significance(model, theory=treatment, toys=10_000)
    assert_within_uncertainties(significance, {"p0_obs": case.expected["p0_exact"]})
    limit = hepfit.upper_limit(model, theory=treatment, toys=10_000)
    expected_limits = {"limit_obs": expected["limit_exact"], "limit_exp": expected["band_exact"]}
    assert_within_uncertainties(limit, expected_limits)


def test_worst_case_differs_between_observed_and_expected_limit():
    case = CASES["cls_worst_case_two_parameters"]
    model = build_ranged_counting_model(
        case.inputs,
        sig=case.inputs["signal_factor_range"],
        bkg=case.inputs["background_factor_range"],
    )
    limit = hepfit.upper_limit(model, theory=WorstCase(), calctype="asymptotics")
    assert limit.observed == case.approx(case.expected["worst_observed"])
    assert limit.expected.median == case.approx(case.expected["worst_expected"])
    assert limit.theory_at == pytest.approx({"theory_sig": 0.85, "theory_bkg": 0.9})


@pytest.mark.parametrize("half_width", [0.7, 1.0])
@pytest.mark.parametrize("center", [0.0, 0.3])
def test_worst_case_finds_interior_maximum(center, half_width):
    case = CASES["cls_worst_case_interior"]
    inputs = case.inputs
    histosys = build_histosys("theory", inputs["signal_hi"], inputs["signal_lo"])
    normfactor = build_modifier("mu", "normfactor")
    signal = build_sample("sig", inputs["signal_nominal"], normfactor, histosys)
    channels = {"SR": (inputs["n"], [signal, build_sample("bkg", inputs["b"])])}
    model = hepfit.load(build_workspace(channels, [{"name": "theory", "auxdata": [center]}]))
    limit = hepfit.upper_limit(model, theory=WorstCase(half_width=half_width))
    assert limit.observed == case.approx(case.expected["worst_case_limit"])
