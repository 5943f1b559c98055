"""Batched root finding, against closed forms."""

import numpy as np
import pytest

from hepfit import FitError
from hepfit.numerics.root_finding import bisect, find_roots

CUBES = np.array([1e-9, 8.0, 1e12])


def evaluate_cubes(rows, distances):
    return distances**3 / CUBES[rows] - 1, 3 * distances**2 / CUBES[rows]


def test_find_roots_converges_from_distant_guesses():
    roots = find_roots(evaluate_cubes, np.ones(3), np.full(3, np.inf), step_tolerance=1e-5)
    assert roots == pytest.approx(np.cbrt(CUBES), rel=1e-8)


def test_find_roots_returns_infinity_beyond_max_distance():
    roots = find_roots(evaluate_cubes, np.ones(3), np.array([0.0, 5.0, 5.0]), step_tolerance=1e-5)
    assert roots == pytest.approx([np.inf, 2.0, np.inf])


def test_find_roots_locates_discontinuity():
    def evaluate_step(rows, distances):
        return np.sign(distances - 3), np.zeros(len(rows))

    roots = find_roots(evaluate_step, np.array([0.7]), np.array([100.0]), step_tolerance=1e-5)
    assert roots == pytest.approx([3.0], rel=1e-5)


def test_find_roots_rejects_function_without_root():
    def evaluate_constant(rows, distances):
        return np.ones(len(rows)), np.zeros(len(rows))

    with pytest.raises(FitError, match="did not converge"):
        find_roots(evaluate_constant, np.ones(1), np.array([100.0]), step_tolerance=1e-5)


def test_bisect_brackets_each_root():
    squares = np.array([2.0, 9.0])
    lower, upper = bisect(lambda x: x**2 > squares, np.zeros(2), np.full(2, 4.0), 20)
    assert (lower <= np.sqrt(squares)).all()
    assert (np.sqrt(squares) < upper).all()
    assert upper - lower == pytest.approx(4 / 2**20)
