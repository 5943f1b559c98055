"""Tests of the closed forms against reference values."""

import numpy as np
import pytest
from scipy.optimize import minimize

from hepfit.theory.closed_forms import compute_flat_log_factor
from tests.support.method_values import (
    CASES,
    build_gaussian_table,
    get_scaled_quantity,
    select_case_names,
)


def iter_reference_points(case):
    points = case.expected if isinstance(case.expected, list) else case.expected["points"]
    return zip(case.inputs["mu_th"], points, strict=True)


@pytest.mark.parametrize("name", select_case_names("marginal_"))
@pytest.mark.parametrize(("key", "prior"), [("gauss", "gaussian"), ("flat", "flat")])
def test_profile_and_marginal_match_reference(name, key, prior):
    case = CASES[name]
    table = build_gaussian_table(case.inputs, get_scaled_quantity(name))
    for predicted, expected in iter_reference_points(case):
        assert table.profile(predicted, prior) == case.approx(expected[f"{key}_profile"])
        assert table.marginal(predicted, prior) == case.approx(expected[f"{key}_bayes"])
        if expected_delta := expected.get(f"{key}_delta_hat"):
            assert table.best_delta(predicted, prior) == case.approx(
                expected_delta, "abs_delta_hat"
            )


def select_quadratic_form_cases():
    return [
        name
        for name in select_case_names("marginal_")
        if any("zeta" in expected for _, expected in iter_reference_points(CASES[name]))
    ]


@pytest.mark.parametrize("name", select_quadratic_form_cases())
def test_quadratic_form_matches_reference(name):
    case = CASES[name]
    table = build_gaussian_table(case.inputs, get_scaled_quantity(name))
    for predicted, expected in iter_reference_points(case):
        form = table.quadratic(predicted)
        assert form.base == case.approx(expected["base"])
        assert form.zeta == case.approx(expected["zeta"])
        assert form.eta == case.approx(case.expected["eta"])
        chi2 = table.profile(predicted, "flat", half_width=1)
        assert chi2 == case.approx(expected["flat_profile_half_width_1"])


def test_flat_log_factor_matches_reference():
    case = CASES["flat_log_factor"]
    half_width = case.inputs["a"]
    factors = [
        compute_flat_log_factor(zeta, eta, half_width) for zeta, eta in case.inputs["zeta_eta"]
    ]
    assert np.array(factors) == case.approx(case.expected)


@pytest.mark.parametrize("name", select_case_names("bias_"))
@pytest.mark.parametrize("kind", ["extremal", "envelope"])
def test_bias_matches_reference(name, kind):
    case = CASES[name]
    table = build_gaussian_table(case.inputs, get_scaled_quantity(name))
    curves = table.bias(case.inputs["mu"], envelope=kind == "envelope")
    assert curves.delta_chi2 == case.approx(case.expected[f"{kind}_dchi2"])
    assert curves.density == case.approx(case.expected[f"{kind}_density"])
    assert np.array(curves.best_fit_range) == case.approx(case.expected["best_fit_range"])


@pytest.mark.parametrize("key", ["data_scaled", "prediction_scaled"])
def test_profile_shows_dagostini_bias_only_for_scaled_measurements(key):
    case = CASES["dagostini"]
    table = build_gaussian_table(case.inputs, get_scaled_quantity(key))
    (mu,) = minimize(lambda mu: table.profile(np.repeat(mu, 2)), [1.0], tol=1e-10).x
    assert np.array([mu, *table.best_delta([mu, mu])]) == case.approx(case.expected[key])


@pytest.mark.parametrize("key", ["prediction_linear", "data_scaled"])
def test_profile_minimum_matches_reference_fit_of_two_strengths(key):
    case = CASES["encoding_fit"]
    expected_point, _ = case.expected[key].values()
    table = build_gaussian_table(case.inputs, get_scaled_quantity(key))
    fractions = np.array(case.inputs["f_F"])
    mixing = np.array([fractions, 1 - fractions])
    strengths = minimize(lambda mu: table.profile(mu @ mixing), [1, 1], tol=1e-10).x
    point = np.append(strengths, table.best_delta(strengths @ mixing))
    assert point == case.approx(expected_point, "abs_native")
