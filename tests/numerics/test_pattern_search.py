"""Tests of the batched pattern search."""

import numpy as np
import pytest

from hepfit.numerics.pattern_search import minimize_by_pattern_search


def test_pattern_search_finds_interior_and_bounded_minima():
    centers = np.array([[0.3, -0.7], [2.0, 0.1]])
    directions = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]], dtype=float)

    def evaluate_neighbors(points, steps):
        neighbors = np.clip(points[:, None] + steps[..., None] * directions, -1, 1)
        return ((neighbors - centers[:, None]) ** 2).sum(axis=2)

    points, values = minimize_by_pattern_search(
        evaluate_neighbors,
        np.zeros((2, 2)),
        directions,
        initial_step=0.5,
        bounds=(-1.0, 1.0),
        max_iteration_count=200,
        min_step=1e-6,
    )
    assert points == pytest.approx(np.array([[0.3, -0.7], [1.0, 0.1]]), abs=1e-5)
    assert values == pytest.approx([0, 1], abs=1e-9)
