"""Tests of Gaussian likelihoods from limits, against reference values."""

import numpy as np

from hepfit import Gaussian
from tests.support.method_values import CASES


def test_from_limits_matches_reference():
    case = CASES["reconstruction"]
    observed, expected = np.transpose(case.inputs["observed_expected"])
    likelihoods = Gaussian.from_limits(observed, expected)
    assert np.column_stack([likelihoods.mean, likelihoods.sigma]) == case.approx(case.expected)


def test_compute_limit_matches_azatov_figure_2():
    case = CASES["azatov_fig2"]
    limit = Gaussian(5 / 3, 35**0.5 / 3).compute_limit()
    assert limit == case.approx(case.expected["gaussian_eq321_observed"])
