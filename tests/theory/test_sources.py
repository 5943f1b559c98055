"""Tests of sources of uncertainty and of the rules that combine them."""

from functools import partial

import numpy as np
import pytest
from scipy.special import ndtr

from hepfit import InputError
from hepfit.theory import Source, combine
from hepfit.theory.sources import compute_sum_correlation, compute_sum_covariance
from tests.support.method_values import CASES


def test_source_converts_confidence_level():
    assert Source.gaussian(8.0, cl=0.9).sigma == pytest.approx(8 / 1.6448536)
    assert Source.flat(3.0, cl=1).half_width == pytest.approx(3.0)
    assert Source.flat(3.0, cl=0.5).half_width == pytest.approx(6.0)


def test_source_rejects_confidence_level_in_percent():
    with pytest.raises(InputError, match=r"such as 0\.9"):
        Source.gaussian(8.0, cl=90)


@pytest.mark.parametrize(
    ("rule", "create_source", "correlation", "expected_width"),
    [
        ("bayesian", Source.flat, None, 5),
        ("bayesian", Source.gaussian, 0.5, 37**0.5),
        ("frequentist", Source.gaussian, None, 5),
        ("frequentist", partial(Source.flat, cl=1), None, 7),
        ("bias", Source.gaussian, None, 7),
        ("bias", Source.gaussian, 1, 7),
        ("bias", Source.gaussian, -1, 1),
    ],
)
def test_combine_adds_widths_by_rule(rule, create_source, correlation, expected_width):
    combination = combine([create_source(3.0), create_source(4.0)], rule, correlation)
    assert combination.width == pytest.approx(expected_width)


def test_frequentist_density_is_maximum_over_flat_shift():
    total_shifts = np.linspace(-9, 9, 37)
    flat_shifts = np.linspace(-2, 2, 4001)[:, None]
    expected = np.exp(-(((total_shifts - flat_shifts) / 1.5) ** 2) / 2).max(axis=0)
    combination = combine([Source.flat(2.0, cl=1), Source.gaussian(1.5)], "frequentist")
    assert combination.density(total_shifts) == pytest.approx(expected)


def combine_reference_sources(name):
    sigmas = CASES["prior_convolution"].inputs[name]
    sources = [Source.flat(sigma) for sigma in sigmas["flat"]]
    sources += [Source.gaussian(sigma) for sigma in sigmas.get("gaussian", [])]
    return combine(sources)


@pytest.mark.parametrize("name", ["ggF_amp", "ggF_total", "ZH"])
def test_bayesian_density_matches_reference_convolution(name):
    case = CASES["prior_convolution"]
    combination = combine_reference_sources(name)
    shifts, step = np.linspace(-80, 80, 16001, retstep=True)
    masses = combination.density(shifts) * step
    excess_kurtosis = masses @ shifts**4 / (masses @ shifts**2) ** 2 - 3
    cdf = np.cumsum(masses) - masses / 2
    max_cdf_distance = np.abs(cdf - ndtr(shifts / combination.width)).max()
    summary = [combination.width, excess_kurtosis, combination.density(0), max_cdf_distance]
    assert np.array(summary) == case.approx(list(case.expected[name].values()))


@pytest.mark.parametrize(
    ("name", "expected_shape"), [("ggF_amp", "flat"), ("ggF_total", "gaussian"), ("ZH", "flat")]
)
def test_leading_moment_has_largest_shape_and_total_width(name, expected_shape):
    combination = combine_reference_sources(name)
    approximation = combination.leading_moment()
    assert approximation.sigma == combination.width
    assert approximation.shape == expected_shape


def test_sum_correlation_matches_reference():
    case = CASES["two_combination_correlation"]
    correlations = [
        compute_sum_correlation([a1, b1], [a2, b2], rho)
        for a1, b1, a2, b2, rho in case.inputs["A1_B1_A2_B2_rho"]
    ]
    assert np.array(correlations) == case.approx(case.expected)


def test_sum_covariance_matches_reference():
    case = CASES["covariance_sum"]
    assert compute_sum_covariance(*case.inputs.values()) == case.approx(case.expected)
