"""Correlations against pyhf's likelihood."""

import numpy as np
import pytest

import hepfit


def test_correlations_match_pyhf_likelihood(pyhf_fit):
    uncertainties = np.sqrt(np.diag(pyhf_fit.covariance))
    expected = pyhf_fit.covariance / np.outer(uncertainties, uncertainties)

    assert hepfit.correlations(pyhf_fit.model).matrix == pytest.approx(expected, abs=2e-3)


def test_correlations_select_parameters_by_pattern(pyhf_fit):
    selected = hepfit.correlations(pyhf_fit.model, ["mu", "s*"])

    assert set(selected.parameters) == {"mu", "stat[0]", "stat[1]"}
    assert selected["mu", "stat[0]"] == hepfit.correlations(pyhf_fit.model)["stat[0]", "mu"]
