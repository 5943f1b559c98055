"""Derivative-free minimization of a batch of functions by pattern search."""

from collections.abc import Callable

import numpy as np

from hepfit.numerics.arrays import Array


def minimize_by_pattern_search(
    evaluate_neighbors: Callable[[Array, Array], Array],
    start_points: Array,
    directions: Array,
    *,
    initial_step: float,
    bounds: tuple[Array | float, Array | float],
    max_iteration_count: int,
    min_step: float = 0.0,
) -> tuple[Array, Array]:
    """Move each point to its lowest neighbor, and halve its step when no neighbor is lower.

    Args:
        evaluate_neighbors: Maps points (row, dimension) and steps (row, 1) to the values
            (row, direction) at `point + step * direction`, clipped to `bounds`.
        start_points: Shape (row, dimension).
        directions: Shape (direction, dimension). The first direction must be zero.
        initial_step: The first multiplier of `directions`.
        bounds: The lower and upper bounds of the coordinates.
        max_iteration_count: The number of iterations after which the search stops.
        min_step: The search stops early when every step is below this value.

    Returns:
        The final points, and the function values at those points.
    """
    points = start_points
    steps = np.full((len(points), 1), initial_step)
    for _ in range(max_iteration_count):
        neighbor_values = evaluate_neighbors(points, steps)
        best_directions = neighbor_values.argmin(axis=1)
        next_points = np.clip(points + steps * directions[best_directions], *bounds)
        steps[(next_points == points).all(axis=1)] /= 2
        points = next_points
        if steps.max() < min_step:
            break
    return points, neighbor_values.min(axis=1)
