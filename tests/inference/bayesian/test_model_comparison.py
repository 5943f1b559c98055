"""Tests of Bayes factors, against a closed form and reference values."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import hepfit
from hepfit import LogUniform, Normal
from tests.support.bayesian_models import build_gaussian_model, build_two_coupling_model
from tests.support.method_values import CASES

GAUSSIAN_CASE = CASES["evidence_gaussian"]
GAUSSIAN_NAMES = ["a", "b", "c"]
GAUSSIAN_COVARIANCE = GAUSSIAN_CASE.inputs["correlation"] * np.outer(
    GAUSSIAN_CASE.inputs["sigma"], GAUSSIAN_CASE.inputs["sigma"]
)


def list_factors(comparison):
    """Return the values and errors of all Bayes factors, in the order of the reference cases."""
    names = comparison.parameters
    factors = [comparison[list(compress(names, is_free))] for is_free in comparison.free]
    for state in ("fixed", "free", "averaged"):
        factors += [comparison.factor(name, state) for name in names]
    factors.append(comparison.compute_null_factor())
    factors.append(comparison.compute_null_factor(including_null=True))
    values = np.array([factor.value for factor in factors])
    errors = np.array([factor.error for factor in factors])
    return values, errors


def flatten_expected_factors(expected):
    model_factors, *other_factors = expected.values()
    return np.hstack([list(model_factors.values()), *other_factors])


@pytest.fixture(scope="module")
def sampled_comparison():
    inputs = GAUSSIAN_CASE.inputs
    model = build_gaussian_model(
        inputs["kappa_hat"], GAUSSIAN_COVARIANCE, GAUSSIAN_NAMES, GAUSSIAN_NAMES
    )
    return hepfit.compare_models(model, dict.fromkeys(GAUSSIAN_NAMES, Normal(1, inputs["s"])))


@pytest.fixture(scope="module")
def exact_comparison(sampled_comparison):
    inputs = GAUSSIAN_CASE.inputs
    log_evidences = []
    for is_free in sampled_comparison.free:
        covariance = GAUSSIAN_COVARIANCE + inputs["s"] ** 2 * np.diag(is_free)
        log_evidences.append(
            multivariate_normal.logpdf(inputs["kappa_hat"], np.ones(3), covariance)
        )
    return replace(sampled_comparison, log_evidences=np.array(log_evidences))


def test_compare_models_matches_gaussian_closed_form(sampled_comparison):
    values, errors = list_factors(sampled_comparison)
    assert (np.abs(values - flatten_expected_factors(GAUSSIAN_CASE.expected)) <= 4 * errors).all()


def test_factors_from_exact_evidences_match_reference(exact_comparison):
    expected = GAUSSIAN_CASE.expected
    values, _ = list_factors(exact_comparison)
    assert values == GAUSSIAN_CASE.approx(flatten_expected_factors(expected))
    assert exact_comparison.additive[-1] == GAUSSIAN_CASE.approx(-sum(expected["lnB_S"]))
    null_probability = np.exp(expected["lnB_SM_vs_notSM_including"]) / 8
    assert exact_comparison.probabilities[0] == GAUSSIAN_CASE.approx(null_probability)


@pytest.mark.parametrize(
    ("free_names", "expected"), [("c", "inconclusive"), ("a", "weak"), (GAUSSIAN_NAMES, "moderate")]
)
def test_factor_strength_follows_jeffreys_scale(exact_comparison, free_names, expected):
    assert exact_comparison[free_names].strength == expected


@pytest.mark.parametrize("prior_key", ["gaussian_prior", "log_prior"])
def test_compare_models_matches_multimodal_reference(prior_key):
    case = CASES["evidence_nonlinear"]
    if prior_key == "log_prior":
        priors = [LogUniform(*np.divide(case.inputs["y_range"], y)) for y in case.inputs["y_SM"]]
    else:
        priors = [Normal(1, case.inputs["s"])] * 2
    priors_by_name = dict(zip(["V", "f"], priors, strict=True))
    comparison = hepfit.compare_models(build_two_coupling_model(), priors_by_name, precision=0.01)
    values, errors = list_factors(comparison)
    assert (np.abs(values - flatten_expected_factors(case.expected[prior_key])) <= 4 * errors).all()
    assert errors.max() < 0.015


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"mu": (0, 5)}, r"`priors`, mu: expected a Normal, .* prior, got \(0, 5\)"),
        ({"mu": None}, "`priors`, mu: expected a Normal, .* prior, got None"),
        ({1: Normal(1, 1)}, "`priors`, parameter name: expected a string, got 1"),
        (["mu"], "`priors`: expected a mapping"),
        (None, "`priors`: expected a mapping"),
    ],
)
def test_compare_models_rejects_invalid_priors(priors, message):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.compare_models(hepfit.load("cms-hww-2011"), priors)


@pytest.mark.parametrize("model", ["workspace.json", lambda free_names: "workspace.json"])
def test_compare_models_rejects_path_as_model(model):
    with pytest.raises(hepfit.InputError, match="must be a model from"):
        hepfit.compare_models(model, {"mu": Normal(1, 1)})
