"""The record of a fit with one parameter fixed, and the start point for the next such fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from hepfit.errors import HepfitError
from hepfit.inference.fitting.fitter import Fitter
from hepfit.minimize.options import FitLevel
from hepfit.minimize.problem import MinimizationResult
from hepfit.numerics.arrays import Array

# A profile is treated as flat if it has risen by less than this in -2 ln L.
_MAX_FLAT_DELTA_TWICE_NLL = 1e-4
# On a flat profile, other factors compensate for a value this many times the nearest fitted value.
_MIN_FLAT_VALUE_RATIO = 2.0
# The number of candidate start points grows with the square of this count.
_MAX_COMPENSATING_FACTOR_COUNT = 8


@dataclass(frozen=True, slots=True, eq=False)
class ConditionalFit:
    """A minimum with the scanned parameter fixed.

    Attributes:
        point: The values of all parameters.
        deviance: The deviance at the minimum; infinite if the fixed value is infeasible.
        derivative: The derivative of the deviance by the scanned parameter.
        level: The level of the fit that found the minimum.
        error: The reason if the fixed value is infeasible, that is, has zero likelihood.
    """

    point: Array
    deviance: float
    derivative: float
    level: FitLevel
    error: HepfitError | None = None

    @property
    def is_feasible(self) -> bool:
        """Whether the likelihood is above zero at the fixed value."""
        return self.error is None


def compute_start_point(
    fitter: Fitter,
    data: Array,
    index: int,
    value: float,
    free_fit: MinimizationResult | None,
    conditional_fits: Iterable[ConditionalFit],
) -> Array:
    """Return the start for a fit with parameter `index` at `value`, from the nearest known fit."""

    def compute_distance(point: Array) -> float:
        return abs(float(point[index]) - value)

    feasible_fits = (fit for fit in conditional_fits if fit.is_feasible)
    nearest = min(feasible_fits, key=lambda fit: compute_distance(fit.point), default=None)
    if free_fit is None:
        return fitter.model.parameters.start if nearest is None else nearest.point
    best_point: Array = free_fit.points[0]
    if nearest is None or compute_distance(best_point) <= compute_distance(nearest.point):
        return best_point
    is_flat = nearest.deviance < free_fit.values[0] + _MAX_FLAT_DELTA_TWICE_NLL
    if is_flat and value > _MIN_FLAT_VALUE_RATIO * nearest.point[index] > 0:
        return _compensate_with_factors(fitter, data, nearest.point, index, value)
    return nearest.point


def _compensate_with_factors(
    fitter: Fitter, data: Array, point: Array, index: int, value: float
) -> Array:
    """Return the best of the starts in which other factors undo the change to `value`."""
    # A product of factors makes a curved flat direction, along which Newton steps are tiny.
    parameters = fitter.model.parameters
    is_factor = parameters.mask_by_type(["normfactor"]) & ~parameters.fixed
    is_factor[index] = False
    factor_indices = np.flatnonzero(is_factor)[:_MAX_COMPENSATING_FACTOR_COUNT]
    unit_vectors = (factor_indices[:, None] == np.arange(len(point))).astype(float)
    factor_ratios = [first - second for first, second in permutations(unit_vectors, 2)]
    exponents = np.array([np.zeros(len(point)), *unit_vectors, *factor_ratios])
    candidates = np.clip(point * (point[index] / value) ** exponents, *fitter.build_bounds())
    candidates[:, index] = value
    start_point: Array = candidates[fitter.model.twice_nll(candidates, data).argmin()]
    return start_point
