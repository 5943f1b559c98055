"""Tests of ridge and lasso fits, against reference values and optimality conditions."""

import numpy as np
import pytest
from scipy.optimize import minimize

from hepfit import InputError, Regression
from tests.support.method_values import CASES, build_regression


def generate_problem(seed, row_count=12, column_count=5):
    rng = np.random.default_rng(seed)
    response = rng.normal(size=(row_count, column_count)) * 10 ** rng.uniform(-1, 2, column_count)
    covariance_root = np.eye(row_count) + 0.2 * rng.normal(size=(row_count, row_count))
    y = 2 * rng.normal(size=row_count)
    names = [f"c{index}" for index in range(column_count)]
    return Regression.from_arrays(names, response, y, covariance_root @ covariance_root.T)


@pytest.mark.parametrize("expected", CASES["ridge"].expected, ids=lambda values: values["kappa"])
def test_ridge_fit_matches_reference(expected):
    case = CASES["ridge"]
    fit = build_regression(case.inputs).fit(expected["kappa"])
    assert fit.values == case.approx(expected["c_hat"])
    assert fit.covariance == case.approx(expected["covariance"])
    assert fit.sigmas == case.approx(expected["sigma_k"])
    assert fit.chi2 == case.approx(expected["chi2_data"])
    assert np.abs(fit.eigenvectors[0]) == case.approx([0, 0.5**0.5, 0.5**0.5, 0])


@pytest.mark.parametrize("expected", CASES["ridge"].expected, ids=lambda values: values["kappa"])
def test_predict_matches_reference_and_flags_blind_directions(expected):
    case = CASES["ridge"]
    fit = build_regression(case.inputs).fit(expected["kappa"])
    prediction = fit.predict(case.inputs["g"])
    assert np.array([prediction.value, prediction.uncertainty]) == case.approx(
        expected["prediction"]
    )
    assert not prediction.blind
    assert fit.predict([0, 1, 0, 0]).blind


@pytest.mark.parametrize("penalty", [0, [1, 0, 0, 1]])
def test_fit_names_blind_direction_without_penalty(penalty):
    with pytest.raises(InputError, match=r"1 blind directions: -?0.71 [bc] [-+]0.71 [bc]\."):
        build_regression(CASES["ridge"].inputs).fit(penalty)


def test_gdp_matches_reference():
    case = CASES["gdp"]
    fit = build_regression(case.inputs).fit()
    ratio = fit.compute_gdp_ratio(case.inputs["h"], case.inputs["sigma_new"])
    assert fit.gdp == case.approx(case.expected["gdp"])
    assert ratio == case.approx(case.expected["ratio"])


@pytest.mark.parametrize("seed", range(12))
def test_lasso_fit_satisfies_optimality_conditions(seed):
    problem = generate_problem(seed, column_count=20 if seed % 2 else 5)
    ridge = 2.0 * (seed % 3)
    lasso = 0.3 + seed
    values = problem.fit(ridge, lasso).values
    weighted_residuals = np.linalg.solve(problem.covariance, problem.y - problem.response @ values)
    negative_gradient = 2 * problem.response.T @ weighted_residuals - 2 * ridge * values
    is_active = values != 0
    expected = lasso * np.sign(values[is_active])
    assert negative_gradient[is_active] == pytest.approx(expected, rel=1e-6)
    assert (np.abs(negative_gradient[~is_active]) <= lasso * (1 + 1e-6)).all()


@pytest.mark.parametrize("seed", range(3))
def test_constrained_fit_with_matrix_penalty_matches_scipy(seed):
    problem = generate_problem(seed)
    penalty_root = np.random.default_rng(seed).normal(size=(5, 5))
    subproblem = problem.with_coefficients(["c0", "c1", "c2", "c3"])
    fit = subproblem.with_constraints([{"c0": 1, "c1": 2}]).fit(penalty_root @ penalty_root.T)

    def expand_values(free_values):
        return np.array([-2 * free_values[0], *free_values, 0])

    def compute_penalized_chi2(free_values):
        values = expand_values(free_values)
        residuals = problem.y - problem.response @ values
        chi2 = residuals @ np.linalg.solve(problem.covariance, residuals)
        return chi2 + np.sum((values @ penalty_root) ** 2)

    minimum = minimize(compute_penalized_chi2, np.zeros(3), tol=1e-12)
    assert fit.values == pytest.approx(expand_values(minimum.x), abs=1e-6)
