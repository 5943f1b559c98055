"""Hamiltonian Monte Carlo, with the chains as the rows of one batch.

It costs more than quadrature, but handles hundreds of parameters that are far from Gaussian.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from hepfit.likelihood.model import Model
from hepfit.numerics.arrays import Array, Mask, split_rows

CHAIN_COUNT = 256

# The warm-up has several stages, after each of which the covariance is estimated again.
_WARM_UP_ITERATION_COUNTS = (8, 12, 20, 30)
_FINAL_WARM_UP_ITERATION_COUNT = 10
# The covariance estimate uses the last iterations of a stage, and discards the first iterations.
_MAX_ESTIMATION_ITERATION_COUNT = 10
_DISCARDED_ITERATION_COUNT = 2
# The weight of the previous covariance in the new estimate, in samples per dimension.
_SHRINKAGE_SAMPLES_PER_DIMENSION = 3

# Lengths are in standard deviations of the estimated covariance.
_INITIAL_SPREAD = 0.3
_INITIAL_STEP_SIZE = 0.3
_TRAJECTORY_LENGTH = 1.8
_MAX_LEAPFROG_STEP_COUNT = 64
# Random step sizes let each chain eventually pass through narrow regions.
_STEP_FACTOR_RANGE = (0.3, 1.5)
_TARGET_ACCEPTANCE_RATE = 0.8
_ADAPTATION_RATE = 1.5

# The coordinates diverge at a bound, so the initial center keeps a margin from each bound: the
# smaller of a multiple of the parameter's sigma and a fraction of its range.
_BOUND_MARGIN_IN_SIGMAS = 0.5
_BOUND_MARGIN_FRACTION = 0.1
_MIN_PRECISION = 1e-9
# Negative rates are rejected outright in sampling, but must not dominate the initial covariance.
_SAMPLING_PENALTY_WEIGHT = 1e30
_INITIAL_PENALTY_WEIGHT = 1e6


@dataclass(frozen=True, slots=True, eq=False)
class _ChainState:
    """The state of each chain, in unbounded coordinates."""

    positions: Array
    energies: Array  # -ln(density)
    negative_gradients: Array

    def assign_rows(self, rows: Mask, source: _ChainState) -> None:
        """Copy `rows` from `source`."""
        self.positions[rows] = source.positions[rows]
        self.energies[rows] = source.energies[rows]
        self.negative_gradients[rows] = source.negative_gradients[rows]


class _BoundsTransform:
    """Unbounded coordinates: the logit between two bounds, the logarithm above a lower bound."""

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower = lower
        self.upper = upper
        self._has_both_bounds = np.isfinite(upper - lower)
        self._has_only_lower_bound = np.isfinite(lower) & ~self._has_both_bounds
        self.widths = np.where(self._has_both_bounds, upper - lower, 1.0)

    def to_positions(self, values: Array) -> Array:
        """Convert parameter values to unbounded coordinates."""
        distances = values - self.lower
        positions = np.where(self._has_only_lower_bound, np.log(distances), values)
        return np.where(self._has_both_bounds, logit(distances / self.widths), positions)

    def to_values(self, positions: Array) -> tuple[Array, Array, Array]:
        """Return the values, the Jacobians J = d(value)/d(position), and d(ln J)/d(position)."""
        fractions = expit(positions)
        values = self.lower + self.widths * fractions
        jacobians = self.widths * fractions * (1 - fractions)
        log_jacobian_gradients = 1 - 2 * fractions
        is_open = ~self._has_both_bounds
        if is_open.any():
            is_logarithmic = self._has_only_lower_bound[is_open]
            open_positions = positions[:, is_open]
            distances = np.exp(open_positions)
            jacobians[:, is_open] = np.where(is_logarithmic, distances, 1.0)
            values[:, is_open] = np.where(
                is_logarithmic, self.lower[is_open] + distances, open_positions
            )
            log_jacobian_gradients[:, is_open] = is_logarithmic
        return values, jacobians, log_jacobian_gradients


class HamiltonianSampler:
    """Samples the likelihood times POI^prior_exponent, with flat priors within the bounds.

    The constructor runs the warm-up.
    """

    def __init__(
        self, model: Model, start_point: Array, poi_index: int, prior_exponent: float, seed: int
    ) -> None:
        parameters = model.parameters
        self._start_point = start_point
        self._prior_exponent = prior_exponent
        is_free = ~parameters.fixed & (parameters.lower < parameters.upper)
        self._free_indices = np.flatnonzero(is_free)
        self._poi_column = int(np.searchsorted(self._free_indices, poi_index))
        self._transform = _BoundsTransform(parameters.lower[is_free], parameters.upper[is_free])
        self._objective = model.likelihood.build_objective(model.data[None])
        self._rng = np.random.default_rng(seed)
        self._step_size = _INITIAL_STEP_SIZE

        center, self._covariance_root = self._approximate_posterior()
        offsets = self._rng.standard_normal((CHAIN_COUNT, len(center))) @ self._covariance_root.T
        self._state = self._evaluate_positions(center + _INITIAL_SPREAD * offsets)
        center_state = self._evaluate_positions(np.tile(center, (CHAIN_COUNT, 1)))
        self._state.assign_rows(~np.isfinite(self._state.energies), center_state)
        self._run_warm_up()

    def sample_poi(self, iteration_count: int) -> Array:
        """Advance the chains, and return the values of the POI as (iteration, chain)."""
        poi_values = np.empty((iteration_count, CHAIN_COUNT))
        for iteration in range(iteration_count):
            self._advance_chains()
            values, _, _ = self._transform.to_values(self._state.positions)
            poi_values[iteration] = values[:, self._poi_column]
        return poi_values

    def _approximate_posterior(self) -> tuple[Array, Array]:
        """Return a center away from all bounds, and a square root of the covariance there."""
        transform = self._transform
        evaluation = self._objective.evaluate_points(
            self._start_point[None], np.array([_INITIAL_PENALTY_WEIGHT])
        )
        (hessian,) = evaluation.hessian.to_gauss_newton().to_dense()
        precision = hessian[np.ix_(self._free_indices, self._free_indices)] / 2
        margins = np.minimum(
            _BOUND_MARGIN_IN_SIGMAS * np.diag(precision) ** -0.5,
            _BOUND_MARGIN_FRACTION * transform.widths,
        )
        start_values = self._start_point[self._free_indices]
        center_values = np.clip(start_values, transform.lower + margins, transform.upper - margins)
        center = transform.to_positions(center_values)
        _, (jacobian,), _ = transform.to_values(center[None])
        # The Jacobian of a bounded parameter adds a precision of order 1.
        jacobian_precisions = np.isfinite(transform.lower) + _MIN_PRECISION
        precision = precision * np.outer(jacobian, jacobian) + np.diag(jacobian_precisions)
        return center, np.linalg.inv(np.linalg.cholesky(precision)).T

    def _run_warm_up(self) -> None:
        for iteration_count in _WARM_UP_ITERATION_COUNTS:
            history = []
            for _ in range(iteration_count):
                self._adapt_step_size(self._advance_chains())
                history.append(self._state.positions.copy())
            first_iteration = max(
                _DISCARDED_ITERATION_COUNT, iteration_count - _MAX_ESTIMATION_ITERATION_COUNT
            )
            self._update_covariance(np.concatenate(history[first_iteration:]))
        for _ in range(_FINAL_WARM_UP_ITERATION_COUNT):
            self._adapt_step_size(self._advance_chains())

    def _evaluate_positions(self, positions: Array) -> _ChainState:
        values, jacobians, log_jacobian_gradients = self._transform.to_values(positions)
        points = np.tile(self._start_point, (len(positions), 1))
        points[:, self._free_indices] = values
        energies = np.empty(len(points))
        gradients = np.empty(values.shape)
        for rows in split_rows(np.arange(len(points)), self._objective.gradient_batch_size):
            penalty_weights = np.full(len(rows), _SAMPLING_PENALTY_WEIGHT)
            evaluation = self._objective.evaluate_points(points[rows], penalty_weights)
            energies[rows] = evaluation.value / 2
            gradients[rows] = evaluation.gradient[:, self._free_indices] / 2
        if self._prior_exponent:
            poi_values = values[:, self._poi_column]
            energies -= self._prior_exponent * np.log(poi_values)
            gradients[:, self._poi_column] -= self._prior_exponent / poi_values
        energies -= np.log(jacobians).sum(axis=1)
        # The transform does not enforce the upper bound of a parameter without a lower bound.
        exceeds_bound = (values > self._transform.upper).any(axis=1)
        energies[exceeds_bound | np.isnan(energies)] = np.inf
        negative_gradients = np.nan_to_num(log_jacobian_gradients - gradients * jacobians)
        return _ChainState(positions, energies, negative_gradients)

    def _advance_chains(self) -> Array:
        """Run one trajectory in each chain, and return ln of its acceptance ratio."""
        state = self._state
        covariance_root = self._covariance_root
        step_sizes = self._step_size * self._rng.uniform(*_STEP_FACTOR_RANGE, (CHAIN_COUNT, 1))
        momenta = self._rng.standard_normal(state.positions.shape)
        initial_hamiltonians = state.energies + np.vecdot(momenta, momenta) / 2

        step_count = min(math.ceil(_TRAJECTORY_LENGTH / self._step_size), _MAX_LEAPFROG_STEP_COUNT)
        half_update = step_sizes / 2 * (state.negative_gradients @ covariance_root)
        for _ in range(step_count):
            momenta += half_update
            displacements = step_sizes * momenta @ covariance_root.T
            state = self._evaluate_positions(state.positions + displacements)
            half_update = step_sizes / 2 * (state.negative_gradients @ covariance_root)
            momenta += half_update

        log_ratios = initial_hamiltonians - state.energies - np.vecdot(momenta, momenta) / 2
        log_ratios = np.nan_to_num(log_ratios, nan=-np.inf)
        is_accepted = np.log(self._rng.random(CHAIN_COUNT)) < log_ratios
        self._state.assign_rows(is_accepted, state)
        return np.asarray(log_ratios)

    def _adapt_step_size(self, log_acceptance_ratios: Array) -> None:
        acceptance_rate = np.exp(np.minimum(log_acceptance_ratios, 0.0)).mean()
        self._step_size *= math.exp(_ADAPTATION_RATE * (acceptance_rate - _TARGET_ACCEPTANCE_RATE))

    def _update_covariance(self, positions: Array) -> None:
        """Shrink the sample covariance toward the previous covariance, to reduce its noise."""
        sample_count, dimension_count = positions.shape
        whitened = np.linalg.solve(self._covariance_root, (positions - positions.mean(axis=0)).T)
        prior_count = _SHRINKAGE_SAMPLES_PER_DIMENSION * dimension_count
        sample_weight = sample_count / (sample_count + prior_count)
        covariance = sample_weight * whitened @ whitened.T / sample_count
        covariance += (1 - sample_weight) * np.eye(dimension_count)
        self._covariance_root = self._covariance_root @ np.linalg.cholesky(covariance)
