"""Pulls against pyhf's likelihood."""

import numpy as np
import pytest

import hepfit


def test_pulls_match_pyhf_likelihood(pyhf_fit):
    uncertainties = np.sqrt(np.diag(pyhf_fit.covariance))

    pulls = hepfit.pulls(pyhf_fit.model)

    for name, sigma in pyhf_fit.constraint_sigmas.items():
        index = pyhf_fit.names.index(name)
        mean = 1 if name.startswith("stat") else 0
        assert pulls[name].pull == pytest.approx((pyhf_fit.point[index] - mean) / sigma, abs=2e-3)
        assert pulls[name].constraint == pytest.approx(uncertainties[index] / sigma, rel=2e-3)


def test_pull_of_free_parameter_is_none(pyhf_fit):
    assert hepfit.pulls(pyhf_fit.model)["mu"].pull is None
