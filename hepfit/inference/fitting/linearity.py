"""Decide where linear propagation holds, and which uncertainty to report where it does not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hepfit.inference.fitting.covariance import Covariance
from hepfit.inference.fitting.minos import SIDES
from hepfit.likelihood.model import Model
from hepfit.likelihood.poisson import RATE_TOLERANCE
from hepfit.numerics.arrays import MEMORY_ELEMENT_COUNT, Array, Indices, Mask, split_by_memory

# Both tolerances are relative to the linear uncertainty. An asymmetry changes an interval's width
# only at second order, so its tolerance is larger.
WIDTH_TOLERANCE = 0.03
ASYMMETRY_TOLERANCE = 0.1
_DERIVATIVE_STEP = 1e-4  # in standard deviations
# Deviations from the linear prediction below these values are rounding errors.
_RELATIVE_ROUNDING_ERROR = 1e-10
_ABSOLUTE_ROUNDING_ERROR = 1e-20


@dataclass(frozen=True, eq=False)
class Uncertainties:
    """Symmetric uncertainties, and the distances to both ends of the 68% intervals."""

    symmetric: Array
    down: Array
    up: Array


@dataclass(frozen=True, eq=False)
class IntervalEnds:
    """Where -2 ln L has risen by 1 in the profiles of some parameters, or a bound is reached.

    Attributes:
        indices: The scanned parameters.
        distances: The distance from the best fit to each end, (index, side); NaN if a fit failed or
            the interval is unbounded.
        points: The conditional fits at the ends, (index, side, parameter).
    """

    indices: Indices
    distances: Array
    points: Array


def select_uncertainties(linear_uncertainties: Array, distances: Array) -> Uncertainties:
    """Keep each linear uncertainty that agrees with the profile's `distances`, (quantity, side)."""
    half_widths = distances.mean(axis=1)
    tolerances = WIDTH_TOLERANCE * half_widths
    has_linear_width = np.abs(half_widths - linear_uncertainties) <= tolerances
    has_linear_ends = (np.abs(distances.T - linear_uncertainties) <= tolerances).all(axis=0)
    down, up = np.where(has_linear_ends, linear_uncertainties, distances.T)
    return Uncertainties(np.where(has_linear_width, linear_uncertainties, half_widths), down, up)


def find_nonlinear_quantities(
    evaluate: Callable[[Array], Array],
    best_point: Array,
    covariance: Covariance,
    ends: IntervalEnds,
    linear_uncertainties: Array,
) -> Mask:
    """Return which quantities deviate from their linear prediction at the interval ends.

    `evaluate` maps (point, parameter) to (point, quantity).
    """
    central_values = evaluate(best_point[None])[0]
    max_antisymmetric = np.zeros(len(central_values))
    max_symmetric = np.zeros(len(central_values))
    total_symmetric = np.zeros(len(central_values))
    row_size = len(SIDES) * (len(central_values) + len(best_point))
    for rows in split_by_memory(
        len(ends.indices), row_size, max_element_count=MEMORY_ELEMENT_COUNT
    ):
        steps = _DERIVATIVE_STEP * compute_linear_steps(covariance, ends.indices[rows])
        linear_changes = (evaluate(best_point + steps) - central_values) / _DERIVATIVE_STEP
        down_changes = evaluate(ends.points[rows, 0]) - central_values
        up_changes = evaluate(ends.points[rows, 1]) - central_values
        antisymmetric = (up_changes - down_changes) / 2 - linear_changes
        symmetric = (up_changes + down_changes) / 2
        max_antisymmetric = np.maximum(max_antisymmetric, np.abs(antisymmetric).max(axis=0))
        max_symmetric = np.maximum(max_symmetric, np.abs(symmetric).max(axis=0))
        total_symmetric += symmetric.sum(axis=0)
    rounding_errors = _RELATIVE_ROUNDING_ERROR * np.abs(central_values) + _ABSOLUTE_ROUNDING_ERROR
    asymmetries = np.maximum(max_symmetric, np.abs(total_symmetric))
    is_linear: Mask = max_antisymmetric <= WIDTH_TOLERANCE * linear_uncertainties + rounding_errors
    is_linear &= asymmetries <= ASYMMETRY_TOLERANCE * linear_uncertainties + rounding_errors
    return ~is_linear


def compute_linear_steps(covariance: Covariance, indices: Indices) -> Array:
    """Return the predicted change of all parameters if each of `indices` rises by one sigma."""
    uncertainties = covariance.uncertainties[indices]
    vectors = np.zeros((len(indices), len(covariance.uncertainties)))
    divisors = np.where(uncertainties > 0, uncertainties, np.inf)
    vectors[np.arange(len(indices)), indices] = 1 / divisors
    return covariance.multiply_vectors(vectors)


def find_nonlinear_per_bin_parameters(
    model: Model, best_point: Array, covariance: Covariance
) -> Mask:
    """Return which per-bin parameters have no parabolic -2 ln L with the global ones fixed.

    Blocks are then independent, so one evaluation tests one parameter of every block.
    """
    parameters = model.parameters
    # Each row of `block_indices` is padded with len(parameters).
    block_indices = model.likelihood.rate_model.partition.block_indices
    matrix = covariance.per_bin_matrix
    uncertainties = np.sqrt(matrix.diagonal())
    central_deviances = _compute_block_deviances(model, best_point[None])
    is_nonlinear = np.zeros(len(parameters), dtype=bool)
    for padded_indices in block_indices.T:
        blocks = np.flatnonzero(padded_indices < len(parameters))
        indices = padded_indices[blocks]
        varied_indices = indices[covariance.uncertainties[indices] > 0]
        vector = np.zeros(len(parameters))
        vector[varied_indices] = 1 / uncertainties[varied_indices]
        points = best_point + np.outer(SIDES, matrix @ vector)

        is_outside = (points < parameters.lower) | (points > parameters.upper)
        is_outside &= ~parameters.fixed & ~covariance.at_active_bound
        is_block_outside = np.append(is_outside.any(axis=0), False)[block_indices].any(axis=1)
        with np.errstate(invalid="ignore"):
            down, up = np.sqrt(_compute_block_deviances(model, points) - central_deviances)
            is_linear = np.abs((up + down) / 2 - 1) <= WIDTH_TOLERANCE
            is_linear &= np.abs(up - down) / 2 <= ASYMMETRY_TOLERANCE
        is_nonlinear[indices] = (~is_linear | is_block_outside)[blocks]
    return is_nonlinear & ~parameters.fixed


def _compute_block_deviances(model: Model, points: Array) -> Array:
    """Return the terms of -2 ln L that belong to each block, (point, block)."""
    parameters = model.parameters
    with np.errstate(all="ignore"):
        expected = model.expected_data(points)
        terms = model.likelihood.compute_datum_deviances(expected, model.data)
    terms[model.likelihood.is_poisson & (expected < -RATE_TOLERANCE)] = np.inf
    constraint_terms = np.zeros((len(points), len(parameters) + 1))  # the last column is padding
    constraint_terms[:, parameters.constrained_indices] = terms[:, model.bin_count :]
    bin_terms = model.likelihood.rate_model.bin_factors.sum_by_block(terms[:, : model.bin_count])
    block_indices = model.likelihood.rate_model.partition.block_indices
    deviances: Array = bin_terms + constraint_terms[:, block_indices].sum(axis=2)
    return deviances
