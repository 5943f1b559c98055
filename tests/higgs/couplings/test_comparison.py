"""Tests of the Bayesian comparison of coupling models."""

import numpy as np
import pytest
from scipy.special import ndtri

import hepfit
from hepfit import InputError, higgs
from hepfit.higgs.couplings.comparison import build_comparison_setup


@pytest.fixture(scope="module")
def published_setup():
    return build_comparison_setup("cms-run2", theory="published")


@pytest.fixture(scope="module")
def loop_comparison():
    return higgs.compare("lhc-run1", "loops")


@pytest.mark.filterwarnings("ignore:::dynesty")
def test_evidence_with_dependent_prior_matches_dynesty(published_setup):
    import dynesty

    free_names = ["kappa_t", "kappa_gamma"]
    model = published_setup.models(free_names)
    result = hepfit.posterior(model, {name: published_setup.priors[name] for name in free_names})
    point = model.parameters.start.copy()
    indices = [model.parameters.get_index(name) for name in free_names]

    def transform_prior(unit_point):
        top_deviate, photon_deviate = ndtri(unit_point)
        kappa_t = 1 + 2 * top_deviate
        loop_coupling = abs(1.26 - 0.26 * kappa_t)  # the W and top amplitudes, rounded
        return np.array([kappa_t, loop_coupling + 2 * photon_deviate])

    def compute_log_likelihood(values):
        point[indices] = values
        return max(-model.twice_nll(point) / 2, -1e9)

    sampler = dynesty.NestedSampler(
        compute_log_likelihood, transform_prior, 2, 300, rstate=np.random.default_rng(0)
    )
    sampler.run_nested(print_progress=False)
    tolerance = 3 * sampler.results.logzerr[-1]
    assert result.log_evidence == pytest.approx(sampler.results.logz[-1], abs=tolerance)


def test_loop_prior_mean_follows_tree_level_couplings(published_setup):
    couplings = dict.fromkeys(published_setup.priors, 1.0) | {"kappa_t": -1.0}
    assert published_setup.priors["kappa_gamma"].mean(couplings) == pytest.approx(1.53, abs=0.02)


def test_null_evidence_integrates_theory_uncertainties(loop_comparison):
    twice_nll = hepfit.likelihood_of(higgs.load("lhc-run1", theory="marginal"))(mu=1.0)
    tolerance = 4 * loop_comparison.errors[0]
    assert loop_comparison.log_evidences[0] == pytest.approx(-twice_nll / 2, abs=tolerance)


def test_compare_is_independent_of_process_count(loop_comparison):
    parallel_comparison = higgs.compare("lhc-run1", "loops", work=hepfit.Work(jobs=2))
    assert parallel_comparison.to_dict() == loop_comparison.to_dict()


@pytest.mark.parametrize(("prior", "synonym"), [("uniform", "flat"), ("gaussian", "normal")])
def test_comparison_accepts_both_prior_spellings(prior, synonym):
    expected = build_comparison_setup("run1-rare", "tree", prior).priors
    assert build_comparison_setup("run1-rare", "tree", synonym).priors == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"couplings": "all", "prior": "log"}, "requires `couplings='tree'`"),
        ({"couplings": "tree", "prior": "uniform", "width": 0.5}, "excludes its null value"),
        ({"theory": "envelope"}, "a bias has no prior"),
    ],
)
def test_compare_rejects_invalid_prior(arguments, message):
    with pytest.raises(InputError, match=message):
        higgs.compare("lhc-run1", **arguments)
