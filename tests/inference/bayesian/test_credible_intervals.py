"""Tests of Bayesian limits and intervals, against closed forms and direct integration."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.stats import gamma, norm, poisson

import hepfit
from hepfit import InputError
from hepfit.inference.bayesian import marginal_quadrature
from tests.support.bayesian_models import build_lognormal_model, build_signal_uncertainty_workspace
from tests.support.csv_files import format_csv_line, write_lines
from tests.support.method_values import CASES
from tests.support.simulated import (
    build_counting_workspace,
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)


@pytest.fixture(params=["quadrature", "Markov chains"])
def method(request, monkeypatch):
    if request.param == "Markov chains":
        monkeypatch.setattr(marginal_quadrature, "MAX_DIMENSION_COUNT", -1)
    return request.param


def compute_exact_limit(strengths, density):
    cumulative = cumulative_trapezoid(density, strengths, initial=0)
    return np.interp(0.95 * cumulative[-1], cumulative, strengths)


def compute_smooth_abs(x):
    return np.where(np.abs(x) < 1, x**2 * (15 - 10 * x**2 + 3 * x**4) / 8, np.abs(x))


def test_bayesian_limit_matches_azatov_figure_2():
    case = CASES["azatov_fig2"]
    inputs = case.inputs
    workspace = build_counting_workspace(inputs["n_obs"], inputs["n_s"], inputs["n_b"])
    limit = hepfit.bayesian_limit(hepfit.load(workspace))
    assert limit.observed == case.approx(case.expected["poisson_observed"])
    assert limit.median == case.approx(case.expected["poisson_expected"])
    gaussian = hepfit.Gaussian.from_limits(limit.observed, limit.median)
    moments = np.array([gaussian.mean, gaussian.sigma])
    assert moments == case.approx(case.expected["reconstructed_mu_max_sigma"])


def compute_precise_limits(model):
    observed = hepfit.bayesian_limit(model, precision=1e-4).observed
    median = hepfit.bayesian_limit(model, asimov="prefit", precision=1e-4).median
    return observed, median


@pytest.fixture(scope="module")
def category_limits():
    """The observed and median limit of each category of Azatov's Table 1."""
    count_rows = CASES["azatov_table1"].inputs["nb_dnb_ns_dns_nobs"]
    return np.array([compute_precise_limits(build_lognormal_model(*row)) for row in count_rows])


def test_category_limits_match_azatov_table_1(category_limits):
    case = CASES["azatov_table1"]
    observed, median = category_limits.T
    assert observed == case.approx(case.expected["observed"])
    assert median == case.approx(case.expected["expected"])


def test_combined_limit_matches_azatov_table_1():
    case = CASES["azatov_table1"]
    observed, median = compute_precise_limits(hepfit.load("cms-hww-2011"))
    assert observed == case.approx(case.expected["combined_observed"])
    assert median == case.approx(case.expected["combined_expected"])


def test_reconstruction_from_category_limits_matches_reference(category_limits, tmp_path):
    case = CASES["azatov_table1"]
    expected = case.expected
    rows = zip(case.inputs["categories"], *category_limits.T, strict=True)
    lines = [format_csv_line(row) for row in rows]
    result = hepfit.reconstruct(write_lines(tmp_path, "channel,observed,expected", *lines))
    channel_moments = np.column_stack([result.likelihoods.mean, result.likelihoods.sigma])
    assert channel_moments == case.approx(expected["reconstructed_mu_max_sigma"])
    combined_moments = np.array([result.best_fit, result.uncertainty])
    assert combined_moments == case.approx(expected["reconstructed_combined_mu_max_sigma"])
    assert result.observed == case.approx(expected["reconstructed_combined_observed"])
    assert result.median == case.approx(expected["inverse_quadrature_expected"])
    assert result.inverse_quadrature == case.approx(expected["inverse_quadrature_observed"])


@pytest.mark.parametrize(("prior", "shape_offset"), [("flat", 1), ("1/sqrt", 0.5)])
@pytest.mark.parametrize("observed", [0, 3, 400])
def test_credible_interval_without_background_matches_gamma(observed, prior, shape_offset, method):
    model = hepfit.load(build_counting_workspace(observed, 2, 0))
    interval = hepfit.credible_interval(model, cl=0.9, prior=prior)

    lower_tails = np.linspace(0, 0.1, 10_000, endpoint=False)
    candidates = gamma(observed + shape_offset, scale=0.5).ppf([lower_tails, lower_tails + 0.9])
    expected = candidates[:, np.ptp(candidates, axis=0).argmin()]
    tolerances = 4 * np.array(interval.errors["interval"]) + 1e-3 * np.ptp(expected)
    assert (np.abs([interval.low, interval.high] - expected) < tolerances).all()
    assert interval.method == method


@pytest.mark.parametrize(
    ("modifier", "compute_background", "compute_prior"),
    [
        (
            build_histosys("a", [14], [13]),
            lambda x: 10 + 0.5 * x + 3.5 * compute_smooth_abs(x),
            norm.pdf,
        ),
        (build_modifier("a", "shapesys", [5.0]), lambda x: 10 * x, lambda x: poisson.pmf(4, 4 * x)),
        (build_modifier("a", "normfactor"), lambda x: 10 * x, np.ones_like),
    ],
    ids=["bimodal", "skewed", "unconstrained"],
)
def test_bayesian_limit_integrates_nuisance(modifier, compute_background, compute_prior, method):
    model = hepfit.load(build_counting_workspace(16, 3, 10, modifier))
    limit = hepfit.bayesian_limit(model)

    index = model.parameters.get_index("a")
    values = np.linspace(
        model.parameters.lower[index], min(model.parameters.upper[index], 10), 2001
    )
    strengths = np.linspace(0, 20, 2001)
    likelihoods = poisson.pmf(16, 3 * strengths[:, None] + compute_background(values))
    expected = compute_exact_limit(strengths, np.trapezoid(likelihoods * compute_prior(values)))
    assert abs(limit.observed - expected) < 4 * limit.errors["limit_obs"] + 3e-4 * expected
    assert limit.errors["limit_obs"] < 0.011 * expected


def test_bayesian_limit_integrates_unbounded_normfactor():
    normfactor = build_modifier("k", "normfactor")
    signal = build_sample("sig", [1], build_modifier("mu", "normfactor"))
    channels = {
        "SR": ([12], [signal, build_sample("bkg", [0.4], normfactor)]),
        "CR": ([25], [build_sample("bkg", [1], normfactor)]),
    }
    limit = hepfit.bayesian_limit(hepfit.load(build_workspace(channels)))

    strengths = np.linspace(0, 60, 3001)
    factors = np.linspace(0.01, 90, 1001)
    density = poisson.pmf(12, strengths[:, None] + 0.4 * factors) @ poisson.pmf(25, factors)
    assert limit.observed == pytest.approx(compute_exact_limit(strengths, density), rel=0.01)


def test_bayesian_limit_includes_both_modes_of_same_sign_variation():
    # The control region allows s = +1 or -1, where the background is 12 or 24.
    signal = build_sample("sig", [1], build_modifier("mu", "normfactor"))
    channels = {
        "CR": ([12000], [build_sample("b", [10000], build_normsys("s", 1.2, 1.2))]),
        "SR": ([30], [signal, build_sample("b", [20], build_normsys("s", 0.6, 1.2))]),
    }
    limit = hepfit.bayesian_limit(hepfit.load(build_workspace(channels)))

    strengths = np.linspace(0, 80, 8001)
    density = poisson.pmf(30, strengths + 12) + poisson.pmf(30, strengths + 24)
    assert limit.observed == pytest.approx(compute_exact_limit(strengths, density), rel=0.02)


def test_integration_error_equals_scatter_between_seeds(method):
    model = build_lognormal_model(39.1, 5.3, 4.8, 1.7, 46)
    limits = [
        hepfit.bayesian_limit(model, asimov="prefit", seed=seed, precision=0.03)
        for seed in range(16)
    ]
    mean_error = np.mean([limit.errors["limit_median"] for limit in limits])
    assert np.std([limit.median for limit in limits]) == pytest.approx(mean_error, rel=0.5)


@pytest.fixture(scope="module")
def improper_model():
    """A model whose signal vanishes at s = -2.5."""
    histosys = build_histosys("s", [8.4], [3.6])
    return hepfit.load(build_signal_uncertainty_workspace(12, 6, 10, histosys))


def test_bayesian_limit_rejects_improper_posterior(improper_model):
    with pytest.raises(InputError, match="cannot be normalized"):
        hepfit.bayesian_limit(improper_model)


def test_limit_of_improper_posterior_depends_on_prior_range(improper_model):
    narrow_limit = hepfit.bayesian_limit(improper_model, prior_range=(0, 5))
    wide_limit = hepfit.bayesian_limit(improper_model, prior_range=(0, 20))
    assert narrow_limit.observed < 0.9 * wide_limit.observed


@pytest.fixture(scope="module")
def theory_model():
    normsys = build_normsys("theory", 1.1, 0.85)
    return hepfit.load(build_signal_uncertainty_workspace(12, 6, 10, normsys))


def test_bayesian_limit_applies_theory_treatment(theory_model):
    nominal = hepfit.bayesian_limit(theory_model, theory="none")
    worst_case = hepfit.bayesian_limit(theory_model, theory="worst-case")
    marginal = hepfit.bayesian_limit(theory_model, theory="marginal-flat")
    assert worst_case.observed == pytest.approx(nominal.observed / 0.85)
    assert nominal.observed < marginal.observed < worst_case.observed
    assert marginal.theory == "theory integrated with a flat prior; range ±1.732σ"


def test_bayesian_limit_rejects_extremal_bias(theory_model):
    with pytest.raises(InputError, match="no test or limit"):
        hepfit.bayesian_limit(theory_model, theory="extremal")


def test_bayesian_limit_accepts_events_without_background():
    limit = hepfit.bayesian_limit(hepfit.load(build_counting_workspace(3, 1, 0)))
    assert (limit.observed, limit.median) == pytest.approx((7.754, 2.996), rel=2e-3)


def test_bayesian_limit_accepts_uniform_for_flat():
    model = hepfit.load(build_counting_workspace(3, 1, 2))
    expected = hepfit.bayesian_limit(model, prior="flat").to_dict()
    assert hepfit.bayesian_limit(model, prior="uniform").to_dict() == expected
