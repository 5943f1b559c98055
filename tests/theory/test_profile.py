"""Tests of fixed and profiled theory parameters, against closed forms and reference values."""

import numpy as np
import pytest

import hepfit
from hepfit.formats.poisson_encoding import SignalComponent
from hepfit.theory import Nominal, Profile
from tests.support.bayesian_models import build_signal_uncertainty_workspace
from tests.support.method_values import (
    CASES,
    build_measurement_workspace,
    get_linear_scaling,
    select_case_names,
)
from tests.support.oracle import PyhfOracle
from tests.support.simulated import build_normsys
from tests.support.theory_models import assert_matches_closed_form, build_ranged_counting_model


@pytest.mark.parametrize("name", select_case_names("marginal_"))
@pytest.mark.parametrize("prior", ["gaussian", "flat"])
def test_profile_matches_closed_form(name, prior):
    assert_matches_closed_form(name, Profile(prior=prior), "profile")


@pytest.mark.parametrize(
    ("key", "treatment"),
    [
        ("fixed_nominal", Nominal()),
        ("profile_gaussian", Profile()),
        ("profile_flat_half_width_1", Profile(prior="flat", half_width=1)),
    ],
)
def test_scan_matches_reference(key, treatment):
    case = CASES["workspace_bias"]
    model = hepfit.load(case.inputs["workspace"])
    scan = hepfit.scan(model, "mu", case.inputs["mu"], theory=treatment)
    assert np.array(scan.delta_twice_nll) == case.approx(case.expected[key])


def build_two_strength_workspace(inputs, scaling):
    """Return measurements that mix the strengths mu_F and mu_V."""
    fractions = list(enumerate(inputs["f_F"]))
    components = [SignalComponent(f"F{index}", index, fraction) for index, fraction in fractions]
    components += [
        SignalComponent(f"V{index}", index, 1 - fraction) for index, fraction in fractions
    ]
    workspace = build_measurement_workspace(inputs, scaling, components)
    *signal_samples, _ = workspace["channels"][0]["samples"]
    for sample in signal_samples:
        sample["modifiers"][0]["name"] = f"mu_{sample['name'][0]}"
    workspace["measurements"][0]["config"]["poi"] = "mu_F"
    return workspace


@pytest.mark.parametrize(
    ("key", "scaling"),
    [
        ("prediction_exponential", "prediction"),
        ("prediction_linear", "prediction-linear"),
        ("data_scaled", "measurement"),
    ],
)
def test_fit_of_encoded_measurements_matches_reference_and_pyhf(key, scaling):
    case = CASES["encoding_fit"]
    expected_point, expected_scan = case.expected[key].values()
    expected_strengths, expected_deltas = np.split(np.array(expected_point), 2)
    workspace = build_two_strength_workspace(case.inputs, scaling)
    model = hepfit.load(workspace)
    strength_indices = [model.parameters.get_index(name) for name in ("mu_F", "mu_V")]
    delta_indices = [model.parameters.get_index(name) for name in ("theory_0", "theory_1")]
    pyhf_point = PyhfOracle(workspace).find_minimum(model.parameters.start).x
    for point in (hepfit.fit(model).values, pyhf_point):
        assert point[strength_indices] == case.approx(expected_strengths, "abs_pyhf_mu")
        assert point[delta_indices] == case.approx(expected_deltas, "abs_pyhf_delta")
    scan = hepfit.scan(model, "mu_F", case.inputs["mu_F_scan"])
    assert np.array(scan.delta_twice_nll) == case.approx(expected_scan, "abs_pyhf_dchi2")


@pytest.mark.parametrize(
    "workspace",
    [
        CASES["encoding_workspace"].inputs["workspace"],
        build_measurement_workspace({"mu_ex": [1.3], "sigma": [0.2], "Delta": 0.1}, "prediction"),
    ],
    ids=["reference", "encoded"],
)
def test_interval_of_single_measurement_matches_reference(workspace):
    case = CASES["encoding_workspace"]
    model = hepfit.load(workspace)
    estimate = hepfit.fit(model, minos="mu")["mu"]
    assert estimate.value == case.approx(case.expected["mu_hat"])
    assert np.array(estimate.interval) == case.approx(case.expected["interval_dchi2_1"])
    scan = hepfit.scan(model, "mu", case.inputs["mu"])
    assert np.array(scan.delta_twice_nll) == case.approx(case.expected["profile_dchi2"])


@pytest.mark.parametrize("key", ["data_scaled", "prediction_scaled"])
def test_fit_shows_dagostini_bias_only_for_scaled_measurements(key):
    case = CASES["dagostini"]
    workspace = build_measurement_workspace(case.inputs, get_linear_scaling(key))
    fit = hepfit.fit(hepfit.load(workspace))
    assert [fit["mu"].value, fit["theory_0"].value] == pytest.approx(case.expected[key], abs=1e-3)


def compute_asymptotic_limit(model, treatment):
    return hepfit.upper_limit(model, theory=treatment, calctype="asymptotics").observed


def build_lognormal_signal_model(inputs):
    kappa = inputs["lognormal_kappa"]
    normsys = build_normsys("theory", kappa, 1 / kappa)
    return hepfit.load(
        build_signal_uncertainty_workspace(inputs["n"], inputs["s"], inputs["b"], normsys)
    )


def test_flat_profile_limit_uses_bounds_of_unconstrained_parameter():
    case = CASES["cls_profiled_constraints"]
    model = build_ranged_counting_model(case.inputs, sig=case.inputs["flat_range"])
    assert compute_asymptotic_limit(model, Profile(prior="flat")) == case.approx(
        case.expected["flat"]
    )


def test_gaussian_profile_limit_matches_reference():
    case = CASES["cls_profiled_constraints"]
    model = build_lognormal_signal_model(case.inputs)
    assert compute_asymptotic_limit(model, Profile()) == case.approx(case.expected["lognormal"])


def test_flat_profile_limit_uses_half_width_of_constrained_parameter():
    case = CASES["cls_profiled_constraints"]
    min_factor, _ = case.inputs["flat_range"]
    half_width = -np.log(min_factor) / np.log(case.inputs["lognormal_kappa"])
    model = build_lognormal_signal_model(case.inputs)
    limit = compute_asymptotic_limit(model, Profile(prior="flat", half_width=half_width))
    assert limit == case.approx(case.expected["flat"])
