"""Tests of the posterior of one theory parameter."""

import numpy as np
import pytest
from scipy.special import logsumexp

import hepfit
from hepfit.theory import nuisance_posterior
from tests.support.method_values import CASES, build_loadings, build_measurement_workspace


def test_nuisance_posterior_equals_integral_over_poi():
    inputs = CASES["bias_signed_prediction"].inputs
    model = hepfit.load(build_measurement_workspace(inputs, "prediction-linear"))
    deltas = np.linspace(-3, 3, 7)
    scan = nuisance_posterior(model, "theory_0", deltas.tolist())

    strengths = np.linspace(0, 10, 4001)[:, None]
    factors = 1 + deltas[:, None, None] * build_loadings(inputs)[:, 0]
    pulls = (strengths * factors - inputs["mu_ex"]) / inputs["sigma"]
    expected = -2 * logsumexp(-np.square(pulls).sum(axis=2) / 2, axis=1)
    assert np.diff(scan.delta_twice_nll) == pytest.approx(np.diff(expected), abs=2e-3)
