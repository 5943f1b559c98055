"""Tests of joint posteriors and evidences, against closed forms and direct integration."""

import numpy as np
import pytest
from scipy.stats import gamma, norm

import hepfit
from hepfit import InputError, LogUniform, Normal, Uniform, higgs
from hepfit.results.warnings import WarningCode
from tests.support.bayesian_models import build_two_coupling_model
from tests.support.simulated import (
    build_counting_workspace,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)

BOUNDED_POI_SETTINGS = [{"name": "mu", "bounds": [[0, 10]]}]


@pytest.fixture(scope="module")
def repeated_posteriors():
    model = build_two_coupling_model()
    priors = dict.fromkeys(["V", "f"], Normal(1, 2))
    return [hepfit.posterior(model, priors, precision=0.03, seed=seed) for seed in range(30)]


def test_evidence_error_equals_scatter_between_seeds(repeated_posteriors):
    scatter = np.std([result.log_evidence for result in repeated_posteriors])
    mean_error = np.mean([result.log_evidence_error for result in repeated_posteriors])
    assert scatter == pytest.approx(mean_error, rel=0.4)


def test_posterior_weights_both_signs_of_coupling(repeated_posteriors):
    values = np.linspace(-3, 3, 301) + 0.01
    twice_nll = hepfit.likelihood_of(build_two_coupling_model())(V=values[:, None], f=values)
    prior = norm.pdf(values, 1, 2)
    density = np.exp(-twice_nll / 2) * np.outer(prior, prior)
    expected = density[values < 0].sum() / density.sum()
    probabilities = [result.weights @ (result["V"] < 0) for result in repeated_posteriors]
    assert np.mean(probabilities) == pytest.approx(expected, abs=0.01)


def test_intervals_separate_modes_of_opposite_sign(repeated_posteriors):
    intervals = repeated_posteriors[0].intervals("V", 0.95)
    assert any(upper < 0 for _, upper in intervals)
    assert any(lower > 0 for lower, _ in intervals)


@pytest.mark.parametrize("nuisances", ["integrated", "profiled"])
def test_posterior_interval_matches_credible_interval(nuisances):
    modifiers = [build_normsys("b", 1.1, 0.9), build_modifier("stat", "shapesys", [3.0])]
    model = hepfit.load(build_counting_workspace(60, 10, 40, *modifiers))
    result = hepfit.posterior(model, nuisances=nuisances)
    expected = hepfit.credible_interval(model, cl=0.6827, prior_range=(0, 10))
    assert result.intervals("mu")[0] == pytest.approx((expected.low, expected.high), abs=0.08)
    codes = [warning.code for warning in result.warnings]
    assert (WarningCode.APPROXIMATE_EVIDENCE in codes) == (nuisances == "profiled")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("observed", "expected"), [(0, (0, 3.09)), (3, (0.69, 8.08))])
def test_intervals_without_background_match_gamma(observed, expected, seed):
    model = hepfit.load(build_counting_workspace(observed, 1, 0))
    result = hepfit.posterior(model, {"mu": Uniform(0, 40)}, precision=0.003, seed=seed)
    ((lower, upper),) = result.intervals("mu", 0.9545)
    assert (lower, upper) == pytest.approx(expected, abs=0.12)
    assert (lower == 0) == (observed == 0)


def test_intervals_hold_their_probability_under_logarithmic_prior():
    model = hepfit.load(build_counting_workspace(12, 1, 10))
    result = hepfit.posterior(model, {"mu": LogUniform(1e-10, 100)})
    samples = result["mu"]
    for cl in (0.68, 0.95):
        probabilities = [
            result.weights @ ((samples >= lower) & (samples <= upper))
            for lower, upper in result.intervals("mu", cl)
        ]
        assert sum(probabilities) == pytest.approx(cl, abs=0.01)


def test_posterior_rejects_normfactor_that_peaks_at_bound():
    model = hepfit.load(build_counting_workspace(100, 1, 10, settings=BOUNDED_POI_SETTINGS))
    with pytest.raises(InputError, match="mu peaks at its upper bound 10"):
        hepfit.posterior(model)


def test_posterior_warns_of_bounds_that_act_as_prior():
    model = hepfit.load(build_counting_workspace(17, 1, 10, settings=BOUNDED_POI_SETTINGS))
    (warning,) = hepfit.posterior(model).warnings
    assert warning.code == WarningCode.TRUNCATED_POSTERIOR
    assert "mu is truncated by its bounds [0, 10]" in warning


def test_posterior_without_upper_bound_matches_gamma():
    signal = build_sample("s", [2], build_modifier("mu", "normfactor"))
    result = hepfit.posterior(hepfit.load(build_workspace({"SR": ([50], [signal])})))
    probabilities = [0.16, 0.5, 0.84]
    expected = gamma.ppf(probabilities, 51, scale=0.5)
    assert result.compute_quantiles("mu", probabilities) == pytest.approx(expected, rel=0.01)
    assert result.log_evidence == pytest.approx(np.log(0.5), abs=0.03)
    assert WarningCode.IMPROPER_PRIOR in [warning.code for warning in result.warnings]


def test_posterior_rejects_improper_flat_prior():
    normfactors = [build_modifier(name, "normfactor") for name in ("mu", "k")]
    model = hepfit.load(build_workspace({"SR": ([50], [build_sample("s", [50], *normfactors)])}))
    with pytest.raises(InputError, match="cannot be normalized"):
        hepfit.posterior(model)


def test_posterior_keeps_both_signs_of_unbounded_coupling():
    analysis = {
        "pois": ["c"],
        "parameters": {"c": {"start": 1}, "mu": {"fixed": True}},
        "scale": [{"samples": "sig", "formula": "c**2"}],
    }
    model = hepfit.load(build_counting_workspace(6400, 100, 0), analysis=analysis)
    quartiles = hepfit.posterior(model).compute_quantiles("c", [0.25, 0.75])
    assert quartiles == pytest.approx([-8, 8], abs=0.01)


def test_posterior_rejects_too_many_parameters():
    model = higgs.load("run1-categories", correlation="uncorrelated")
    with pytest.raises(InputError, match="maximum of 40"):
        hepfit.posterior(model)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"mu": (0, 5)}, r"`priors`, mu: expected a Normal, .* prior, got \(0, 5\)"),
        ({1: None}, "`priors`, parameter name: expected a string, got 1"),
        ([], "`priors` must name at least one parameter"),
    ],
)
def test_posterior_rejects_invalid_priors(priors, message):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.posterior(hepfit.load("cms-hww-2011"), priors)
