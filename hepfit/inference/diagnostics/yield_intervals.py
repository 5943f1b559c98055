"""Profile-likelihood intervals of the yields for which linear propagation is inaccurate."""

from dataclasses import dataclass

import numpy as np

from hepfit.inference.diagnostics.parameter_uncertainties import get_interval_ends
from hepfit.inference.diagnostics.yield_derivatives import YieldAggregator, YieldEvaluation
from hepfit.inference.diagnostics.yield_maximizer import RELATIVE_TOLERANCE, YieldMaximizer
from hepfit.inference.fitting.linearity import (
    ASYMMETRY_TOLERANCE,
    Uncertainties,
    compute_linear_steps,
    find_nonlinear_quantities,
    select_uncertainties,
)
from hepfit.inference.fitting.minos import SIDES
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.numerics.arrays import MEMORY_ELEMENT_COUNT, Array, Indices, Mask, split_by_memory
from hepfit.numerics.blas import limit_blas_threads

# Above this relative uncertainty, products of factors that are each linear are asymmetric by 10%.
_MAX_LINEAR_RELATIVE_UNCERTAINTY = 0.2
# Smaller changes of a yield are rounding errors.
_RELATIVE_ROUNDING_ERROR = 1e-12
_ABSOLUTE_ROUNDING_ERROR = 1e-20
_MIN_DIVISOR = 1e-100
_ARRAYS_PER_YIELD = 8  # an estimate of the working memory, in rows
_MIN_BATCH_SIZE = 16


def compute_yield_uncertainties(
    profile: ProfileLikelihood,
    aggregator: YieldAggregator,
    linear_uncertainties: Array,
    global_uncertainties: Array,
) -> Uncertainties:
    """Return `linear_uncertainties` where they are accurate, and otherwise profile intervals.

    `global_uncertainties` are the contributions of the global parameters to `linear_uncertainties`.
    """
    best_point = profile.best_point
    interval_ends = get_interval_ends(profile)
    (central_values,) = aggregator.evaluate_yields(best_point[None])
    is_nonlinear = find_nonlinear_quantities(
        aggregator.evaluate_yields,
        best_point,
        profile.covariance,
        interval_ends,
        linear_uncertainties,
    )
    max_linear_uncertainties = _MAX_LINEAR_RELATIVE_UNCERTAINTY * np.abs(central_values)
    is_nonlinear |= global_uncertainties > max_linear_uncertainties + _ABSOLUTE_ROUNDING_ERROR
    is_nonlinear &= np.isfinite(linear_uncertainties)

    distances = np.column_stack([linear_uncertainties, linear_uncertainties])
    representatives = aggregator.find_representatives()
    indices = np.unique(representatives[is_nonlinear])
    if len(indices):
        row_size = len(best_point) + len(profile.data) + len(SIDES) * len(interval_ends.indices)
        batches = split_by_memory(
            indices,
            _ARRAYS_PER_YIELD * row_size,
            max_element_count=MEMORY_ELEMENT_COUNT,
            min_batch_size=_MIN_BATCH_SIZE,
        )
        with limit_blas_threads():
            profiler = _YieldProfiler(profile, aggregator, central_values)
            for batch in batches:
                distances[batch] = profiler.find_distances(batch)
    return select_uncertainties(linear_uncertainties, distances[representatives])


@dataclass(frozen=True, eq=False, kw_only=True)
class _SignedYields:
    """One row for each yield and side. A gain is the change of the yield toward the row's side.

    Attributes:
        indices: The index of each row's yield.
        signs: -1 for the lower side and +1 for the upper side.
        linear_variances: The variances from linear propagation.
        directions: The covariance times the gradient of the gain, (row, parameter).
        linear_gains: The predicted gain for one sigma of each scanned parameter.
        end_gains: The gain at each end of each scanned parameter's interval.
        max_end_gains: The largest of `end_gains` in each row, and at least 0.
        scales: The estimated maximum gain at q <= 1.
        can_vary: Whether `scales` exceeds the rounding error of the yield.
    """

    indices: Indices
    signs: Array
    linear_variances: Array
    directions: Array
    linear_gains: Array
    end_gains: Array
    max_end_gains: Array
    scales: Array
    can_vary: Mask


class _YieldProfiler:
    """Finds the extremes of yields at q <= 1, by local maximization from up to three starts."""

    def __init__(
        self, profile: ProfileLikelihood, aggregator: YieldAggregator, central_values: Array
    ) -> None:
        self._profile = profile
        self._aggregator = aggregator
        self._central_values = central_values
        self._maximizer = YieldMaximizer(profile, aggregator, central_values)
        interval_ends = get_interval_ends(profile)
        best_point = profile.best_point
        # The steps from the best fit to both ends of each parameter's interval.
        self._end_steps = interval_ends.points.reshape(-1, len(best_point)) - best_point
        self._linear_steps = compute_linear_steps(profile.covariance, interval_ends.indices)

    def find_distances(self, indices: Indices) -> Array:
        """Return how far each yield can decrease and increase, (index, side); NaN if unknown."""
        yields = self._build_signed_yields(indices)
        gradient_steps = yields.directions / np.maximum(yields.scales, _MIN_DIVISOR)[:, None]
        gains = self._maximize_gains(yields, yields.can_vary, gradient_steps)
        gains = np.fmax(gains, self._maximize_from_nonlinear_ends(yields))
        gains = np.fmax(gains, self._maximize_from_highest_end(yields, gains))
        distances = np.maximum(np.where(yields.can_vary, gains, 0.0), yields.max_end_gains)
        return distances.reshape(-1, len(SIDES))

    def _build_signed_yields(self, indices: Indices) -> _SignedYields:
        best_point = self._profile.best_point
        points = np.tile(best_point, (len(indices), 1))
        gradients = YieldEvaluation(self._aggregator, indices, points).compute_gradients()
        directions = self._profile.covariance.multiply_vectors(gradients)
        end_values = self._aggregator.evaluate_yields(best_point + self._end_steps, indices)
        end_changes = (end_values - self._central_values[indices]).T

        signs = np.tile(SIDES, len(indices))
        row_indices = _repeat_for_sides(indices)
        linear_variances = _repeat_for_sides(np.maximum(np.vecdot(directions, gradients), 0.0))
        end_gains = np.nan_to_num(_repeat_for_sides(end_changes) * signs[:, None])
        max_end_gains = end_gains.max(axis=1, initial=0.0)
        scales = np.maximum(np.sqrt(linear_variances), max_end_gains)
        rounding_errors = _RELATIVE_ROUNDING_ERROR * np.abs(self._central_values[row_indices])
        return _SignedYields(
            indices=row_indices,
            signs=signs,
            linear_variances=linear_variances,
            directions=_repeat_for_sides(directions) * signs[:, None],
            linear_gains=_repeat_for_sides(np.abs(gradients @ self._linear_steps.T)),
            end_gains=end_gains,
            max_end_gains=max_end_gains,
            scales=scales,
            can_vary=scales > rounding_errors + _ABSOLUTE_ROUNDING_ERROR,
        )

    def _maximize_from_nonlinear_ends(self, yields: _SignedYields) -> Array:
        """Add the interval ends whose gain exceeds the linear prediction to the start point."""
        # The gradient misses parameters at a bound and parameters with same-sign variations.
        end_weights = _compute_excess_gains(yields.end_gains, yields.linear_gains, yields.scales)
        variances = yields.linear_variances + np.vecdot(end_weights, end_weights)
        directions = yields.directions + end_weights @ self._end_steps
        start_steps = directions / (np.sqrt(variances) + _MIN_DIVISOR)[:, None]
        return self._maximize_gains(yields, end_weights.any(axis=1), start_steps)

    def _maximize_from_highest_end(self, yields: _SignedYields, gains: Array) -> Array:
        """Restart the rows whose `gains` are NaN or below the gain at an interval end."""
        if not len(self._end_steps):
            return gains
        # Each interval end has q <= 1, so a lower gain is only a local maximum.
        is_below_end = gains < yields.max_end_gains - RELATIVE_TOLERANCE * yields.scales
        start_steps = self._end_steps[yields.end_gains.argmax(axis=1)]
        return self._maximize_gains(yields, np.isnan(gains) | is_below_end, start_steps)

    def _maximize_gains(
        self, yields: _SignedYields, is_selected: Mask, start_steps: Array
    ) -> Array:
        """Return the maximum gain of each row; NaN if it is not selected or did not converge."""
        gains = np.full(len(yields.signs), np.nan)
        rows = np.flatnonzero(is_selected & yields.can_vary)
        if len(rows):
            bounds = self._profile.fitter.build_bounds()
            start_points = np.clip(self._profile.best_point + start_steps[rows], *bounds)
            gains[rows] = self._maximizer.maximize_changes(
                yields.indices[rows], yields.signs[rows], yields.scales[rows], start_points
            )
        return gains


def _repeat_for_sides[T: np.generic](array: np.typing.NDArray[T]) -> np.typing.NDArray[T]:
    return np.repeat(array, len(SIDES), axis=0)


def _compute_excess_gains(end_gains: Array, linear_gains: Array, scales: Array) -> Array:
    """Return `end_gains - linear_gains` at each parameter's end of higher gain, and 0 elsewhere."""
    gains_by_side = end_gains.reshape(len(end_gains), -1, len(SIDES))
    excesses = gains_by_side.max(axis=2) - linear_gains
    excesses[excesses < ASYMMETRY_TOLERANCE * scales[:, None]] = 0.0
    is_higher_side = gains_by_side.argmax(axis=2)[..., None] == np.arange(len(SIDES))
    excess_gains: Array = excesses[..., None] * is_higher_side
    return excess_gains.reshape(end_gains.shape)
