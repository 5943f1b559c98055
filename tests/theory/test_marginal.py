"""Tests of the integration over theory parameters."""

import numpy as np
import pytest
from scipy.special import logsumexp

import hepfit
from hepfit.theory import Marginal
from tests.support.bayesian_models import build_lognormal_model
from tests.support.method_values import CASES, select_case_names
from tests.support.oracle import PyhfOracle
from tests.support.theory_models import assert_matches_closed_form


@pytest.mark.parametrize("name", select_case_names("marginal_"))
@pytest.mark.parametrize("prior", ["gaussian", "flat"])
def test_marginal_matches_closed_form(name, prior):
    assert_matches_closed_form(name, Marginal(prior=prior), "marginal")


@pytest.mark.parametrize(("prior", "half_range"), [("gaussian", 4.5), ("flat", 3**0.5)])
def test_marginal_profiles_other_parameters_inside_integral(prior, half_range):
    workspace = CASES["workspace_bias"].inputs["workspace"]
    model = hepfit.load(workspace)
    oracle = PyhfOracle(workspace)
    nodes, weights = np.polynomial.legendre.leggauss(14)
    deltas = half_range * nodes
    poi_index = model.parameters.get_index("mu")
    delta_index = model.parameters.get_index("theory")

    def integrate_with_pyhf(mu):
        start = model.parameters.start
        minima = [oracle.find_minimum(start, {poi_index: mu, delta_index: x}) for x in deltas]
        twice_nll = np.array([minimum.fun for minimum in minima])
        if prior == "flat":
            twice_nll -= deltas**2  # removes the Gaussian constraint
        return -2 * logsumexp(-twice_nll / 2, b=weights)

    scan = hepfit.scan(model, "mu", [0.6, 1.5], theory=Marginal(prior=prior))
    expected = integrate_with_pyhf(1.5) - integrate_with_pyhf(0.6)
    assert np.diff(scan.delta_twice_nll).item() == pytest.approx(expected, abs=3e-3)
    assert "the other parameters are profiled" in scan.theory


def test_marginal_matches_reference_counting_likelihood():
    case = CASES["azatov_eq328"]
    model = build_lognormal_model(*case.inputs["nb_dnb_ns_dns_nobs"])
    twice_nll = hepfit.likelihood_of(model, theory=Marginal(["s", "b"]))(mu=case.inputs["mu"])
    assert np.exp(-twice_nll / 2) == pytest.approx(case.expected["eq327"], rel=1.5e-3)
