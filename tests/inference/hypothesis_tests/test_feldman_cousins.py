"""Feldman-Cousins intervals, against exact sums over Poisson counts."""

import numpy as np
import pytest
from scipy.stats import poisson

import hepfit
from tests.support.oracle import assert_within_uncertainties
from tests.support.simulated import (
    build_counting_workspace,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)


def compute_exact_interval(observed_count, background):
    """Return the 90% interval of a Poisson signal, from the likelihood ordering of all counts."""
    signals = np.arange(0, 20, 0.002)
    counts = np.arange(80)
    rates = signals[:, None] + background
    best_rates = np.maximum(counts, background)
    log_ratios = poisson.logpmf(counts, rates) - poisson.logpmf(counts, best_rates)
    is_in_tail = log_ratios <= log_ratios[:, [observed_count]] + 1e-12
    p_values = np.sum(poisson.pmf(counts, rates), axis=1, where=is_in_tail)
    allowed_signals = signals[p_values > 0.1]
    return np.array([allowed_signals.min(), allowed_signals.max()])


@pytest.mark.parametrize(("observed_count", "background"), [(0, 0), (1, 0), (2, 3), (10, 3)])
def test_interval_of_single_count_equals_exact_sum(observed_count, background):
    model = hepfit.load(build_counting_workspace(observed_count, 1, background))
    result = hepfit.interval(model, cl=0.9, toys=20_000)
    tolerances = 0.002 + 3 * np.array(result.toys.errors["interval"])
    expected = compute_exact_interval(observed_count, background)
    assert (np.abs([result.low, result.high] - expected) < tolerances).all()
    assert tolerances.max() < 0.1


def test_interval_covers_true_value():
    rng = np.random.default_rng(0)
    true_mu = 0.8
    covering_count = 0
    for seed in range(60):
        settings = [{"name": "b", "auxdata": [rng.normal()]}]
        count = int(rng.poisson(5 * true_mu + 4))
        normsys = build_normsys("b", 1.2, 0.8)
        model = hepfit.load(build_counting_workspace(count, 5, 4, normsys, settings=settings))
        result = hepfit.interval(model, cl=0.9, toys=hepfit.Toys(250, seed, precision=0.1))
        if result.low <= true_mu <= result.high:
            covering_count += 1
    # With 90% coverage, 48 or fewer of 60 has a probability of 1.5%.
    assert 48 < covering_count < 60


def test_worst_case_interval_spans_intervals_at_ends_of_range():
    factors = [build_modifier("mu", "normfactor"), build_modifier("theory", "normfactor")]
    samples = [build_sample("sig", [1], *factors), build_sample("bkg", [3])]
    settings = [{"name": "theory", "bounds": [[0.8, 1.25]]}]
    model = hepfit.load(build_workspace({"SR": ([10], samples)}, settings))
    result = hepfit.interval(model, cl=0.9, theory=hepfit.theory.WorstCase())
    assert_within_uncertainties(result, {"interval": compute_exact_interval(10, 3) / [1.25, 0.8]})
