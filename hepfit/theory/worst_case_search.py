"""The search for the points in the box [-1, 1]^k at which the scores of a result are highest."""

from collections.abc import Callable, Sequence

import numpy as np

from hepfit.numerics.arrays import Array
from hepfit.numerics.chebyshev import ChebyshevGrid

# Up to this parameter count every corner is evaluated. Larger counts use a coordinate search.
MAX_ENUMERATED_PARAMETER_COUNT = 8
MAX_SEARCHED_PARAMETER_COUNT = 24

# The grid orders to try, by dimension. Order 2 has only the corners, and order 3 adds the centers.
_INTERIOR_ORDERS = {1: (5, 9), 2: (3, 9), 3: (3, 5)}
_DEFAULT_INTERIOR_ORDERS = (3,)
_CORNER_ORDER = 2
# A score whose relative variation is below this value is constant up to the fits' tolerance.
_MIN_RELATIVE_VARIATION = 1e-6
# An interpolated maximum counts if it exceeds the best node by this fraction of the variation.
_MIN_RELATIVE_GAIN = 1e-4
# Rounding lets scores whose maxima nearly coincide share one evaluation.
_COORDINATE_DECIMAL_COUNT = 2

# Maps points (point, coordinate) to their scores (score, point).
type ScoreFunction = Callable[[Array], Array]


def find_worst_cases[R](
    compute_result: Callable[[Array], R],
    compute_scores: Callable[[R], Sequence[float]],
    dimension_count: int,
    *,
    includes_interior: bool,
) -> list[R]:
    """Return, for each score, the result in which that score is highest."""
    cache: dict[tuple[float, ...], R] = {}

    def evaluate_scores(points: Array) -> Array:
        point_scores = []
        for point in points:
            key = tuple(point.tolist())
            if key not in cache:
                cache[key] = compute_result(point)
            point_scores.append(compute_scores(cache[key]))
        return np.array(point_scores).T

    if dimension_count > MAX_ENUMERATED_PARAMETER_COUNT:
        _search_coordinates(evaluate_scores, dimension_count, includes_interior=includes_interior)
    elif includes_interior:
        _search_interior(evaluate_scores, dimension_count)
    else:
        evaluate_scores(ChebyshevGrid(dimension_count, _CORNER_ORDER).nodes)

    results = list(cache.values())
    scores = np.nan_to_num([compute_scores(result) for result in results], nan=-np.inf)
    return [results[index] for index in scores.argmax(axis=0)]


def _search_interior(evaluate_scores: ScoreFunction, dimension_count: int) -> None:
    """Evaluate finer grids while their interpolation predicts a maximum between the nodes."""
    for order in _INTERIOR_ORDERS.get(dimension_count, _DEFAULT_INTERIOR_ORDERS):
        grid = ChebyshevGrid(dimension_count, order)
        scores = evaluate_scores(grid.nodes)
        scores = scores[np.isfinite(scores).all(axis=1)]
        magnitudes = np.abs(scores).max(axis=1, initial=0)
        scores = scores[np.ptp(scores, axis=1) > _MIN_RELATIVE_VARIATION * magnitudes]
        if not len(scores):
            return
        maximum_points, negated_maxima = grid.find_minima(-scores)
        thresholds = scores.max(axis=1) + _MIN_RELATIVE_GAIN * np.ptp(scores, axis=1)
        is_improvement = -negated_maxima > thresholds
        if not is_improvement.any():
            return
        evaluate_scores(np.round(maximum_points[is_improvement], _COORDINATE_DECIMAL_COUNT))


def _search_coordinates(
    evaluate_scores: ScoreFunction, dimension_count: int, *, includes_interior: bool
) -> None:
    """Maximize each score until no move of one coordinate to an end or its center raises it."""
    positions = [-1.0, 0.0, 1.0] if includes_interior else [-1.0, 1.0]
    lowest_corner = np.full(dimension_count, -1.0)
    start_point = np.zeros(dimension_count) if includes_interior else lowest_corner
    score_count = len(evaluate_scores(lowest_corner[None]))
    for score_index in range(score_count):
        point = start_point
        has_improved = True
        while has_improved:
            has_improved = False
            for coordinate in range(dimension_count):
                # The first trial is the current point, which wins a tie.
                trial_points = np.tile(point, (len(positions) + 1, 1))
                trial_points[1:, coordinate] = positions
                scores = np.nan_to_num(evaluate_scores(trial_points)[score_index], nan=-np.inf)
                best_index = int(scores.argmax())
                has_improved |= best_index > 0
                point = trial_points[best_index]
