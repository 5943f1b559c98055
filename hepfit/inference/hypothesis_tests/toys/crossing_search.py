"""Find where a noisy p-value falls to a threshold, and request toys where they help most.

A position is the logarithm of a value's distance from the origin of its curve. A residual is the
significance Phi^-1(1 - p / 2) of the p-value minus the significance of the threshold, so it rises
through 0 at the crossing.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import ndtri

from hepfit.inference.hypothesis_tests.toys.tail_estimator import MonteCarloEstimate
from hepfit.numerics.arrays import Array

# Positions lie on a lattice, so that separate runs test the same values and can be merged.
_LATTICE_STEP = math.log(2) / 16
# Bisection stops at a 16th of the lattice step; the factor 1.5 absorbs rounding errors.
_MIN_BISECTED_WIDTH = 1.5 * _LATTICE_STEP / 16
_MAX_STEP = math.log(2)
# An origin is rounded to at most 2^-4 of its distance from the crossing.
_ORIGIN_BIT_COUNT = 4
# The search covers this range of positions on both sides of the asymptotic estimate.
_SEARCH_HALF_RANGE = math.log(1000.0)
_POSITION_TOLERANCE = 1e-9  # rounding error
_LATTICE_TOLERANCE = 1e-6  # rounding error of a position from a value with 12 digits

_TYPICAL_SLOPE = 1.7  # the derivative of the residual by the position
_MIN_SLOPE = _TYPICAL_SLOPE / 10
# A slope is fitted to the points within this distance in position, if there are enough of them.
_SLOPE_HALF_RANGE = math.log(2.0)
_MIN_LOCAL_POINT_COUNT = 3
# A straight line misses a residual r by about this factor times r^2.
_CURVATURE_ERROR_FACTOR = 0.3
# Discrete counts make the residual jump by less than this margin.
_DISCRETENESS_MARGIN = 0.3
_SIGNIFICANT_SIGMA_COUNT = 2.0
_MIN_RESIDUAL_ERROR = 1e-6  # keeps the weights of a fit finite

# The factors by which the toys at one value grow in one iteration.
_MIN_TOY_GROWTH = 1.5
_AMBIGUOUS_TOY_GROWTH = 2.0
_MAX_TOY_GROWTH = 4.0
_TOY_GROWTH_MARGIN = 1.1  # multiplies the predicted number of toys, to avoid another iteration
_MIN_PRECISION = 1e-9  # avoids a division by zero

type ToyRequests = dict[float, int]  # the total number of toys that each value should have


@dataclass(frozen=True, slots=True)
class CurvePoint:
    """The p-value at one value of the POI, or None for an empty tail, and its number of toys."""

    p_value: MonteCarloEstimate | None
    toy_count: int


@dataclass(frozen=True, slots=True)
class Crossing:
    """The state of a search: the estimate if there is one yet, and the toys to add next."""

    estimate: MonteCarloEstimate | None
    requested_toy_counts: ToyRequests = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PValueCurve:
    """A p-value that falls with the distance from an origin.

    Attributes:
        origin: The value of the POI at which the curve starts.
        guess: The crossing according to the asymptotic formulae.
        bound: The end of the POI's range, on the same side of the origin.
        is_non_monotonic: Whether the curve can return above the threshold. The outermost
            crossing then counts.
    """

    origin: float
    guess: float
    bound: float
    is_non_monotonic: bool

    @classmethod
    def from_asymptotic_estimate(
        cls, origin: float, guess: float, bound: float, *, is_non_monotonic: bool
    ) -> Self:
        """Round the origin, so that the lattice does not depend on the last digits of a fit."""
        distance = abs(guess - origin)
        if 0 < distance < math.inf:
            unit = 2.0 ** (math.floor(math.log2(distance)) - _ORIGIN_BIT_COUNT)
            origin = unit * round(origin / unit)
        return cls(origin, guess, bound, is_non_monotonic)

    def find_crossing(
        self, points: Mapping[float, CurvePoint], alpha: float, precision: float, max_toy_count: int
    ) -> Crossing:
        """Estimate where the p-value is `alpha`; `precision` is relative to the distance."""
        if self.guess == self.origin or math.isinf(self.guess):
            return Crossing(MonteCarloEstimate(self.guess, 0.0))
        return _CrossingSearch(self, points, alpha, precision, max_toy_count).find_crossing()


class _CrossingSearch:
    """One iteration of the search. The arrays hold the resolved points, by increasing position."""

    def __init__(
        self,
        curve: PValueCurve,
        points: Mapping[float, CurvePoint],
        alpha: float,
        precision: float,
        max_toy_count: int,
    ) -> None:
        self._curve = curve
        self._points = points
        self._precision = precision
        self._max_toy_count = max_toy_count
        self._sign = math.copysign(1, curve.guess - curve.origin)
        self._guess_position = self._compute_position(curve.guess)
        self._bound_position = self._compute_position(curve.bound)
        self._max_position = min(self._bound_position, self._guess_position + _SEARCH_HALF_RANGE)

        estimates = {
            value: point.p_value
            for value, point in points.items()
            if point.p_value is not None and self._sign * (value - curve.origin) > 0
        }
        self._values = sorted(estimates, key=self._compute_position)
        self._positions = np.array([self._compute_position(value) for value in self._values])
        p_values = np.array([estimates[value].value for value in self._values])
        p_value_errors = np.array([estimates[value].error for value in self._values])
        sigmas = -ndtri(np.minimum(p_values, 1.0) / 2)
        self._residuals: Array = sigmas + ndtri(alpha / 2)
        errors = p_value_errors * np.exp(sigmas**2 / 2) * math.sqrt(np.pi / 2)
        self._errors: Array = np.maximum(errors, _MIN_RESIDUAL_ERROR)

    def find_crossing(self) -> Crossing:
        """Interpolate beyond the outermost point that is not excluded, or extend the range."""
        if not self._values:
            neighbors = _find_lattice_neighbors(self._guess_position)
            return Crossing(None, self._request_positions(neighbors))
        allowed_indices = np.flatnonzero(self._residuals < 0)
        if not len(allowed_indices):
            if self._positions[0] < self._guess_position - _SEARCH_HALF_RANGE:
                return Crossing(MonteCarloEstimate(self._curve.origin, 0.0))
            return Crossing(None, self._request_step(0, target_residual=0.0))
        inner = int(allowed_indices[-1])
        if inner < len(self._values) - 1:
            return self._interpolate_crossing(inner, inner + 1)
        if self._positions[inner] < self._max_position - _POSITION_TOLERANCE:
            return Crossing(None, self._request_step(inner, target_residual=0.0))
        return self._estimate_crossing_at_bound(inner)

    def _compute_position(self, value: float) -> float:
        return math.log(abs(value - self._curve.origin))

    def _compute_value(self, position: float) -> float:
        if position >= self._bound_position - _POSITION_TOLERANCE:
            return self._curve.bound
        # Rounded, so that all platforms test the same value.
        return float(f"{self._curve.origin + self._sign * math.exp(position):.12g}")

    def _estimate_crossing_at_bound(self, index: int) -> Crossing:
        """Return the bound, with an error if its p-value may be below the threshold."""
        residual_margin = self._errors[index] + self._residuals[index] / _SIGNIFICANT_SIGMA_COUNT
        relative_error = max(residual_margin, 0.0) / _TYPICAL_SLOPE
        requests: ToyRequests = {}
        if relative_error > self._precision:
            requests = self._request_more_toys([self._values[index]], _MAX_TOY_GROWTH)
        error = 0.0
        if math.isfinite(self._curve.bound):
            error = float(relative_error * math.exp(self._max_position))
        return Crossing(MonteCarloEstimate(self._curve.bound, error), requests)

    def _interpolate_crossing(self, inner: int, outer: int) -> Crossing:
        start, end = self._positions[[inner, outer]]
        inner_residual, outer_residual = self._residuals[[inner, outer]]
        inner_error, outer_error = self._errors[[inner, outer]]
        width = end - start
        increase = outer_residual - inner_residual
        fraction = -inner_residual / increase
        distance = (1 - fraction) * math.exp(start) + fraction * math.exp(end)

        # An increase that the slope does not explain is a jump, anywhere between the two points.
        slope = self._fit_slope(math.log(distance))
        max_fluctuation = _SIGNIFICANT_SIGMA_COUNT * math.hypot(inner_error, outer_error)
        jump = max(increase - max_fluctuation - slope * width, 0.0)
        residual_error = math.hypot((1 - fraction) * inner_error, fraction * outer_error)
        statistical_error = residual_error / (slope + jump / width)
        jump_fraction = 1.0 if self._curve.is_non_monotonic else jump / increase
        lattice_error = jump_fraction * width / math.sqrt(12)  # the sigma of a uniform distribution
        relative_error = math.hypot(statistical_error, lattice_error)
        value = float(self._curve.origin + self._sign * distance)
        estimate = MonteCarloEstimate(value, float(relative_error * distance))

        untested_positions = [
            position
            for position in _find_lattice_neighbors(math.log(distance))
            if start + _LATTICE_TOLERANCE < position < end - _LATTICE_TOLERANCE
        ]
        if untested_positions:
            requests = self._request_positions(untested_positions)
            if not requests and self._has_empty_tail(untested_positions):
                return Crossing(None)
            return Crossing(estimate, requests)

        requests = self._request_surroundings(outer)
        is_lattice_limited = lattice_error > max(statistical_error, self._precision) / 2
        if is_lattice_limited and width > _MIN_BISECTED_WIDTH:
            requests |= self._request_positions([(start + end) / 2])
        elif relative_error > self._precision:
            error_ratio = statistical_error / max(self._precision, _MIN_PRECISION)
            growth = min(max(_TOY_GROWTH_MARGIN * error_ratio**2, _MIN_TOY_GROWTH), _MAX_TOY_GROWTH)
            requests |= self._request_more_toys([self._values[inner], self._values[outer]], growth)
        return Crossing(estimate, requests)

    def _has_empty_tail(self, unresolved_positions: Iterable[float]) -> bool:
        """Return whether any of the unresolved positions already has toys."""
        return any(
            self._compute_value(position) in self._points for position in unresolved_positions
        )

    def _fit_slope(self, position: float) -> float:
        """Return the slope of a line through the points near `position`, weighted by accuracy."""
        weights = 1 / np.hypot(self._errors, _CURVATURE_ERROR_FACTOR * self._residuals**2)
        # Far out, where nuisance parameters absorb the signal, the curve can turn back.
        is_near = np.abs(self._positions - position) < _SLOPE_HALF_RANGE
        if np.count_nonzero(is_near) >= _MIN_LOCAL_POINT_COUNT:
            weights[~is_near] = 0.0
        relative_distances = np.exp(self._positions - position)
        slope, _ = np.polyfit(relative_distances, self._residuals, 1, w=weights)
        return float(max(slope, _MIN_SLOPE))

    def _request_surroundings(self, outer: int) -> ToyRequests:
        """Request distant points for the slope and, if needed, for crossings further out."""
        requests: ToyRequests = {}
        if self._residuals[0] > -_DISCRETENESS_MARGIN:
            requests = self._request_step(0, target_residual=-2 * _DISCRETENESS_MARGIN)
        excluded_offsets = np.flatnonzero(self._residuals[outer:] > _DISCRETENESS_MARGIN)
        if not len(excluded_offsets):
            return requests | self._request_step(-1, target_residual=2 * _DISCRETENESS_MARGIN)
        if not self._curve.is_non_monotonic:
            return requests

        first_excluded = outer + int(excluded_offsets[0])
        lattice_range = self._positions[[outer, first_excluded]] / _LATTICE_STEP
        lattice_indices = np.arange(*np.ceil(lattice_range - _LATTICE_TOLERANCE))
        requests |= self._request_positions((_LATTICE_STEP * lattice_indices).tolist())
        outer_toy_count = self._points[self._values[outer]].toy_count
        for index in range(outer + 1, first_excluded):
            value = self._values[index]
            is_ambiguous = self._residuals[index] < _SIGNIFICANT_SIGMA_COUNT * self._errors[index]
            if is_ambiguous and self._points[value].toy_count < outer_toy_count:
                requests |= self._request_more_toys([value], _AMBIGUOUS_TOY_GROWTH)
        return requests

    def _request_step(self, index: int, target_residual: float) -> ToyRequests:
        """Request the position at which a point's residual would reach `target_residual`."""
        offset = (target_residual - self._residuals[index]) / _TYPICAL_SLOPE
        step = min(max(abs(offset), _LATTICE_STEP), _MAX_STEP)
        position = self._positions[index] + (step if offset > 0 else -step)
        return self._request_positions([_LATTICE_STEP * round(position / _LATTICE_STEP)])

    def _request_positions(self, positions: Iterable[float]) -> ToyRequests:
        """Request toys at the unresolved positions; a position with an empty tail gets more."""
        values = [self._compute_value(min(position, self._max_position)) for position in positions]
        unresolved_values = [value for value in values if value not in self._values]
        return self._request_more_toys(unresolved_values, _MAX_TOY_GROWTH)

    def _request_more_toys(self, values: Sequence[float], growth: float) -> ToyRequests:
        """Request `growth` times the lowest current number of toys for all `values`."""
        toy_counts = {
            value: self._points[value].toy_count if value in self._points else 0 for value in values
        }
        grown_count = math.ceil(growth * min(toy_counts.values(), default=0))
        requested_count = min(max(grown_count, 1), self._max_toy_count)
        return {
            value: requested_count
            for value, toy_count in toy_counts.items()
            if toy_count < requested_count
        }


def _find_lattice_neighbors(position: float) -> list[float]:
    lattice_index = math.floor(position / _LATTICE_STEP)
    return [_LATTICE_STEP * lattice_index, _LATTICE_STEP * (lattice_index + 1)]
