"""Fit factors without an upper bound in stages.

Far from the minimum, a step can move a product of factors onto a direction in which they diverge.
"""

from collections.abc import Callable

import numpy as np

from hepfit.likelihood.model import Model
from hepfit.minimize.options import FitLevel
from hepfit.minimize.problem import MinimizationResult
from hepfit.numerics.arrays import Array, Indices
from hepfit.workspace.schema import PER_BIN_TYPES

# Takes rows of the batch, their upper bounds and start points, and the level of the fit.
type RowMinimizer = Callable[[Indices, Array, Array, FitLevel], MinimizationResult]

_GROWTH_FACTOR = 10.0  # multiplies the upper bounds from one stage to the next
_MAX_STAGE_COUNT = 8
_MIN_IMPROVEMENT = 1e-3  # another stage runs only if -2 ln L has fallen by this much


def compute_first_stage_bounds(
    model: Model, lower: Array, upper: Array, start_points: Array
) -> Array:
    """Return `upper` with a finite bound for every factor but the POIs."""
    parameters = model.parameters
    is_factor = parameters.mask_by_type(["normfactor", *PER_BIN_TYPES])
    is_factor[[parameters.get_index(name) for name in model.pois]] = False
    min_scales = parameters.start.clip(min=1.0)
    scales: Array = np.maximum(start_points, lower).clip(min=min_scales)
    return np.where(is_factor & np.isinf(upper), _GROWTH_FACTOR * scales, upper)


def continue_bounded_fits(
    minimize_rows: RowMinimizer,
    minima: MinimizationResult,
    first_upper: Array,
    upper: Array,
    level: FitLevel,
) -> None:
    """Continue, in place, the fits that the bounds of the first stage may have stopped."""
    may_be_stopped = (minima.points >= first_upper) | ~minima.is_converged[:, None]
    rows = np.flatnonzero((may_be_stopped & (first_upper < upper)).any(axis=1))
    if not len(rows):
        return
    bounded = minima.select_rows(rows)
    unbounded = minimize_rows(rows, upper[rows], bounded.points, level)
    minima.assign_rows(rows, unbounded)

    # Where the local fit diverges, multistart can return a higher minimum.
    is_no_higher = unbounded.is_converged & (unbounded.values < bounded.values + _MIN_IMPROVEMENT)
    diverged = np.flatnonzero(bounded.is_converged & ~is_no_higher)
    minima.assign_rows(rows[diverged], bounded.select_rows(diverged))
    _approach_infimum(minimize_rows, minima, rows[diverged], first_upper, upper)


def _approach_infimum(
    minimize_rows: RowMinimizer,
    minima: MinimizationResult,
    rows: Indices,
    first_upper: Array,
    upper: Array,
) -> None:
    """Widen the bounds in stages. A row is converged only once its -2 ln L stops falling."""
    minima.is_converged[rows] = False
    for stage in range(1, _MAX_STAGE_COUNT + 1):
        if not len(rows):
            return
        stage_upper = np.where(first_upper < upper, _GROWTH_FACTOR**stage * first_upper, upper)
        widened = minimize_rows(rows, stage_upper[rows], minima.points[rows], FitLevel.LOCAL)
        improvements = minima.values[rows] - widened.values
        widened.is_converged[:] = np.abs(improvements) < _MIN_IMPROVEMENT
        minima.assign_rows(rows, widened)
        rows = rows[improvements >= _MIN_IMPROVEMENT]
