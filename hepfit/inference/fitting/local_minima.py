"""Find the secondary minima that a confidence region must include."""

import itertools

import numpy as np

from hepfit.inference.fitting.fitter import Fitter
from hepfit.minimize.options import FitLevel
from hepfit.minimize.problem import MinimizationResult
from hepfit.numerics.arrays import Array, Indices

# Points this far above the minimum of -2 ln L lie outside every region.
REGION_DELTA_TWICE_NLL = 30.0

_RANDOM_START_COUNT = 16
# Every combination of the signs of at most this many parameters is a start point.
_MAX_SIGN_FLIP_COUNT = 3
# Two minima are distinct if the differences of their scanned parameters sum to more than this.
_MIN_SEPARATION = 1e-3


def fit_candidate_minima(
    fitter: Fitter, data: Array, indices: Indices, free_fit: MinimizationResult
) -> MinimizationResult:
    """Return `free_fit`, then local fits from random points and from other signs of `indices`."""
    if fitter.options.search == "off":
        return free_fit
    flipped_indices = indices[:_MAX_SIGN_FLIP_COUNT]
    signs = list(itertools.product([1, -1], repeat=len(flipped_indices)))
    flipped_points = np.repeat(free_fit.points, len(signs), axis=0)
    flipped_points[:, flipped_indices] *= signs
    random_points = fitter.model.likelihood.sample_start_points(_RANDOM_START_COUNT)
    start_points = np.concatenate([flipped_points, random_points])
    candidates = fitter.fit_batch(
        np.tile(data, (len(start_points), 1)),
        fitter.build_bounds(len(start_points)),
        start_points,
        FitLevel.LOCAL,
        cutoff=free_fit.values[0] + REGION_DELTA_TWICE_NLL,
    )
    candidates.assign_rows(np.array([0]), free_fit)
    return candidates


def select_distinct_minima(
    candidates: MinimizationResult, indices: Indices, free_fit: MinimizationResult
) -> MinimizationResult:
    """Return `free_fit`, then the candidates that differ in `indices`, by increasing deviance."""
    cutoff = free_fit.values[0] + REGION_DELTA_TWICE_NLL
    is_relevant = candidates.is_converged & (candidates.values < cutoff)
    selected_rows = [0]  # a placeholder for the free fit
    selected_values = [free_fit.points[0, indices]]
    for row in np.argsort(candidates.values).tolist():
        values = candidates.points[row, indices]
        separations = np.abs(np.array(selected_values) - values).sum(axis=1)
        if is_relevant[row] and (separations > _MIN_SEPARATION).all():
            selected_rows.append(row)
            selected_values.append(values)
    minima = candidates.select_rows(np.array(selected_rows))
    minima.assign_rows(np.array([0]), free_fit)
    return minima
