"""Tests of the cross-validation of penalty strengths."""

import math

import numpy as np
import pytest

from hepfit import Regression
from tests.support.method_values import CASES, build_regression


def test_cross_validate_matches_reference():
    case = CASES["ridge_cross_validation"]
    problem = build_regression(case.inputs)
    scores = problem.cross_validate(case.inputs["kappa"], training_sizes=[case.inputs["n_train"]])
    assert np.array(scores.validation) == case.approx(case.expected["validation"])
    assert np.array(scores.training) == case.approx(case.expected["training"])
    assert scores.best_strength == case.expected["best_kappa"]
    assert scores.split_count == 15


@pytest.mark.parametrize(("penalty", "lasso", "expected_ratio"), [(1.0, 0.0, 1e8), (0.0, 1.0, 1e4)])
def test_cross_validate_is_independent_of_coefficient_units(penalty, lasso, expected_ratio):
    rng = np.random.default_rng(1)
    response = rng.normal(size=(20, 12))
    y = response @ rng.normal(0, 0.5, 12) + rng.normal(size=20)

    def find_best_strength(unit):
        problem = Regression.from_arrays(list("abcdefghijkl"), response * unit, y, np.eye(20))
        return problem.cross_validate(penalty=penalty, lasso=lasso, split_count=5).best_strength

    best_strength = find_best_strength(1)
    assert math.isfinite(best_strength)
    assert find_best_strength(1e4) == pytest.approx(expected_ratio * best_strength)
