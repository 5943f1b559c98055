"""Meshes of parameter values, and the thresholds that bound regions on them."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf, gammaincinv

from hepfit.numerics.arrays import Array

# The probabilities within 1, 2 and 3 standard deviations: 68.27%, 95.45% and 99.73%.
SIGMA_PROBABILITIES: Array = erf(np.array([1.0, 2.0, 3.0]) / np.sqrt(2))

_THRESHOLD_DECIMAL_COUNT = 10  # makes the thresholds of one parameter exactly 1, 4 and 9
_MAX_FINITE_VALUE = 1e300  # replaces infinity, which cannot be interpolated

type IntervalBounds = tuple[float, float]


def build_mesh(axes: Sequence[Array]) -> Array:
    """Return every combination of coordinates as a row; the last axis varies fastest."""
    coordinates = np.meshgrid(*axes, indexing="ij")
    return np.stack(coordinates, axis=-1).reshape(-1, len(axes))


def compute_trapezoid_weights(axes: Sequence[Array]) -> Array:
    """Return the integration weight of each row of `build_mesh`."""
    axis_weights = [np.convolve(np.diff(axis), [0.5, 0.5]) for axis in axes]
    return np.ravel(reduce(np.multiply.outer, axis_weights))


def compute_confidence_thresholds(
    dimension_count: int, probabilities: ArrayLike = SIGMA_PROBABILITIES
) -> Array:
    """Return Wilks's thresholds: 1, 4 and 9 in one dimension; 2.30, 6.18 and 11.83 in two."""
    quantiles = 2 * gammaincinv(dimension_count / 2, np.asarray(probabilities))
    thresholds: Array = np.round(quantiles, _THRESHOLD_DECIMAL_COUNT)
    return thresholds


def compute_credible_thresholds(
    delta_twice_nll: Array, weights: Array, probabilities: ArrayLike = SIGMA_PROBABILITIES
) -> Array:
    """Return the thresholds on -2 ln(density) of the highest-density sets."""
    order = np.argsort(delta_twice_nll)
    sorted_values = delta_twice_nll[order]
    masses = weights[order] * np.exp(-sorted_values / 2)
    enclosed_probabilities = (np.cumsum(masses) - masses / 2) / masses.sum()
    finite_values = sorted_values.clip(max=_MAX_FINITE_VALUE)
    return np.asarray(np.interp(np.asarray(probabilities), enclosed_probabilities, finite_values))


def find_intervals_below(
    values: Array, delta_twice_nll: Array, threshold: float
) -> tuple[IntervalBounds, ...]:
    """Return the intervals in which a curve is below `threshold`, within the range of `values`."""
    order = np.argsort(values)
    values = values[order]
    # The square root of a parabola interpolates linearly.
    sqrt_q = np.sqrt(np.minimum(delta_twice_nll[order], _MAX_FINITE_VALUE))
    residuals = sqrt_q - np.sqrt(threshold)
    is_inside = residuals <= 0
    left = np.flatnonzero(is_inside[:-1] != is_inside[1:])
    offsets = np.diff(values)[left] * residuals[left] / (residuals[left] - residuals[left + 1])
    endpoints = (values[left] + offsets).tolist()
    if is_inside[0]:
        endpoints.insert(0, float(values[0]))
    if is_inside[-1]:
        endpoints.append(float(values[-1]))
    return tuple(zip(endpoints[::2], endpoints[1::2], strict=True))
