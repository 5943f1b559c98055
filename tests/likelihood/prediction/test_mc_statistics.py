"""Yield-dependent MC uncertainties, as in Combine's autoMCStats."""

import numpy as np
import pytest

import hepfit
from hepfit.likelihood.prediction.evaluation import RateEvaluation
from tests.support.oracle import assert_exact_derivatives, sample_valid_points
from tests.support.points import build_point
from tests.support.simulated import (
    build_modifier,
    build_sample,
    build_workspace,
    generate_random_workspace,
)

SCALE = {"samples": "*", "formula": "1 + mu**2 / 9"}


def load_combine_like_model(seed, scales):
    """Return a random model with all the extensions that an imported datacard uses."""
    workspace = generate_random_workspace(seed)
    for channel in workspace["channels"]:
        bin_count = len(channel["samples"][0]["data"])
        channel["samples"].append(build_sample("floor", [90.0] * bin_count))
    types_by_name = hepfit.load(workspace).parameters.types
    ranges = {name: 0.4 for name, types in types_by_name.items() if "histosys" in types}
    analysis = {
        "interpolation": {"normsys": "combine", "clip": True, "reach": ranges},
        "moving_errors": [name for name, types in types_by_name.items() if "staterror" in types],
        "scale": scales,
    }
    return hepfit.load(workspace, analysis=analysis)


@pytest.mark.parametrize("mu", [0, 1, 3])
def test_mc_uncertainty_follows_sample_factors(mu):
    normfactor = build_modifier("mu", "normfactor")
    signal = build_sample("s", [4], normfactor, build_modifier("e", "staterror", [2]))
    background = build_sample("b", [6], build_modifier("e", "staterror", [1.5]))
    workspace = build_workspace({"SR": ([9], [signal, background])})
    model = hepfit.load(workspace, analysis={"moving_errors": ["e"]})
    point = build_point(model, mu=mu, e=0.5)  # the width is 0.25, so the pull is -2
    assert model.expected_data(point)[0] == pytest.approx(4 * mu + 6 - 2 * np.hypot(2 * mu, 1.5))


@pytest.mark.parametrize("seed", range(8))
def test_derivatives_equal_finite_differences(seed):
    has_formula = seed % 4 >= 2
    model = load_combine_like_model(seed, [SCALE] if has_formula else [])
    [point] = sample_valid_points(model, 1, seed)
    if seed % 2 == 0:
        point[model.parameters.get_index("mu")] = 0.0
    assert_exact_derivatives(model, point)


def test_weighted_gradient_equals_finite_differences():
    model = load_combine_like_model(1, [SCALE])
    rate_model = model.likelihood.rate_model
    points = sample_valid_points(model, 1)
    weights = np.random.default_rng(0).normal(size=(1, rate_model.layout.sample_bin_count))
    steps = 1e-6 * np.eye(len(model.parameters))
    upper_yields = RateEvaluation(rate_model, points + steps).sample_yields
    lower_yields = RateEvaluation(rate_model, points - steps).sample_yields
    expected = weights @ (upper_yields - lower_yields).T / 2e-6
    gradient = RateEvaluation(rate_model, points).compute_weighted_gradient(weights)
    np.testing.assert_allclose(gradient, expected, atol=1e-5)
