"""Tests of the plots of model comparisons."""

import pytest

import hepfit


@pytest.fixture(scope="module")
def comparison():
    return hepfit.higgs.compare("cms-run2", "loops")


def test_evidence_plot_draws_log_bayes_factors(comparison):
    last_bar = hepfit.plot.evidences(comparison).patches[-1]
    assert last_bar.get_height() == comparison.against_null[-1]


def test_factor_plot_draws_factor_of_each_parameter(comparison):
    first_bar = hepfit.plot.factors(comparison).patches[0]
    assert first_bar.get_height() == comparison.factor("kappa_g", "fixed").value
