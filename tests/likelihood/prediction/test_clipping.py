"""The clipping of negative yields, and the rescaling of clipped samples."""

import numpy as np
import pytest

import hepfit
from tests.support.oracle import assert_exact_derivatives, sample_valid_points
from tests.support.points import build_point
from tests.support.simulated import (
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
    generate_random_workspace,
)


@pytest.fixture(scope="module")
def clipped_model():
    """A model whose small sample reaches 0 in the first bin at h = -0.2."""
    samples = [
        build_sample("s", [0, 3], build_modifier("mu", "normfactor")),
        build_sample("small", [1, 5], build_histosys("h", [6, 5], [-4, 5])),
        build_sample("b", [20, 20]),
    ]
    workspace = build_workspace({"SR": ([2, 30], samples)})
    return hepfit.load(workspace, analysis={"interpolation": {"clip": True}})


def test_clipping_stops_sample_at_zero(clipped_model):
    assert clipped_model.expected_data(build_point(clipped_model, h=-2))[0] == 20


def test_fit_converges_where_clipping_begins(clipped_model):
    assert hepfit.fit(clipped_model)["h"].value == pytest.approx(-0.2, abs=1e-3)


def test_hessian_includes_smoothing_of_clipping(clipped_model):
    below, center, above = (
        build_point(clipped_model, h=-0.1998 + offset) for offset in (-1e-7, 0, 1e-7)
    )
    expected = (clipped_model.gradient(above) - clipped_model.gradient(below))[0] / 2e-7
    assert clipped_model.hessian(center)[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_rescaled_derivatives_equal_finite_differences(seed):
    workspace = generate_random_workspace(seed)
    for channel in workspace["channels"]:
        bin_count = len(channel["samples"][0]["data"])
        nominal = np.linspace(9, 1, bin_count)
        shift = np.linspace(3, -3, bin_count)
        modifiers = [
            build_histosys("tilt", (nominal + shift).tolist(), (nominal - 0.5 * shift).tolist()),
            build_modifier(f"errors_{channel['name']}", "shapesys", [0.5] * bin_count),
            build_normsys("tilt", 1.2, 0.9),
            build_modifier("mu", "normfactor"),
        ]
        channel["samples"].append(build_sample("small", nominal.tolist(), *modifiers))
    sample_ranges = {"tilt": {"CR": {"small": 2.0}, "SR2": {"small": 1.5}}}
    analysis = {"interpolation": {"clip": True, "rescale": ["*"], "sample_reach": sample_ranges}}
    if seed % 2:
        analysis["scale"] = [{"samples": "small", "formula": "1 + mu**2 / 9"}]
    model = hepfit.load(workspace, analysis=analysis)
    [point] = sample_valid_points(model, 1, seed)
    point[model.parameters.get_index("tilt")] = 0.8
    assert_exact_derivatives(model, point)
