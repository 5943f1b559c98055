"""Tests of Chebyshev interpolation, with polynomials that it represents exactly."""

import numpy as np
import pytest

from hepfit.numerics.chebyshev import ChebyshevGrid
from hepfit.numerics.grids import build_mesh


def evaluate_paraboloid(points):
    x, y = points.T
    return (x - 0.3) ** 2 + 2 * (y + 0.6) ** 2 + 5


def test_interpolate_values_reproduces_polynomial():
    grid = ChebyshevGrid(2, 5)
    axes = np.array([[-0.9, 0.1, 0.4], [-0.2, 0.5, 1.0]])
    node_values = evaluate_paraboloid(grid.nodes)[None]
    (values,) = grid.interpolate_values(node_values, axes)
    assert values == pytest.approx(evaluate_paraboloid(build_mesh(list(axes))))
    assert grid.estimate_interpolation_error(node_values) < 1e-12


def test_find_minima_locates_minimum_between_nodes():
    grid = ChebyshevGrid(2, 3)
    (position,), (value,) = grid.find_minima(evaluate_paraboloid(grid.nodes)[None])
    assert position == pytest.approx([0.3, -0.6], abs=1e-4)
    assert value == pytest.approx(5)
