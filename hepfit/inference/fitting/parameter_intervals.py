"""The 68% profile-likelihood intervals of many parameters, fitted as one batch."""

import numpy as np

from hepfit.inference.fitting.crossings import refine_crossings
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.linearity import (
    ASYMMETRY_TOLERANCE,
    IntervalEnds,
    compute_linear_steps,
)
from hepfit.inference.fitting.minos import MAX_SCALED_DISTANCE, SIDES
from hepfit.inference.fitting.profile_likelihood import MIN_SQRT_Q, ProfileLikelihood
from hepfit.minimize.options import FitLevel, MinimizerOptions
from hepfit.numerics.arrays import MEMORY_ELEMENT_COUNT, Array, Indices, split_by_memory

_EDM_TOLERANCE = 1e-4  # moves an interval end by far less than the root finder's tolerance
_MIN_BATCH_SIZE = 16  # keeps the overhead per fit low for very large models
# The first guess is at most this many sigmas of the parameter's constraint, in case the Hessian is
# nearly singular.
_MAX_GUESS_SIGMA_COUNT = 3.0


def find_parameter_intervals(
    profile: ProfileLikelihood, indices: Indices, options: MinimizerOptions | None = None
) -> IntervalEnds:
    """Find the interval of each parameter in `indices`, on both sides of the free fit.

    A parabolic profile costs one gradient for each side, since its fit starts at the solution.
    A fit can restart the free fit, so call this within `profile.run_at_lowest_minimum`.

    Args:
        profile: The free fit.
        indices: The scanned parameters.
        options: The options of the conditional fits; by default the options of `profile`.

    Returns:
        Both ends of each interval.
    """
    if not len(indices):
        points = np.empty((0, len(SIDES), len(profile.model.parameters)))
        return IntervalEnds(indices, np.empty((0, len(SIDES))), points)
    fitter = profile.fitter if options is None else Fitter(profile.model, options)
    profiles = _OneSidedProfiles(profile, fitter, indices)
    evaluate = profiles.evaluate_residuals
    max_distances = np.minimum(profiles.bound_distances, MAX_SCALED_DISTANCE * profiles.guesses)
    distances = refine_crossings(evaluate, profiles.guesses, max_distances, FitLevel.LOCAL)

    # Multistart runs only where the profile is not a parabola.
    is_parabolic = np.abs(distances / profiles.guesses - 1) < ASYMMETRY_TOLERANCE
    needs_multistart = np.isfinite(distances) & ~is_parabolic
    if fitter.options.search != "off" and needs_multistart.any():
        max_distances = np.where(needs_multistart, max_distances, 0.0)
        refined = refine_crossings(evaluate, distances, max_distances, FitLevel.MULTISTART)
        distances = np.where(needs_multistart, refined, distances)

    distances = np.minimum(distances, profiles.bound_distances)
    distances[np.isinf(distances) | profiles.has_failed] = np.nan
    points = profiles.predict_points(np.arange(len(distances)), np.nan_to_num(distances))
    shape = (len(indices), len(SIDES))
    return IntervalEnds(indices, distances.reshape(shape), points.reshape(*shape, -1))


class _OneSidedProfiles:
    """The profiles of many parameters, with one row for each parameter and side.

    Each fit starts on the line from the best fit through the previous minimum of its row.
    """

    def __init__(self, profile: ProfileLikelihood, fitter: Fitter, indices: Indices) -> None:
        self._profile = profile
        self._fitter = fitter
        self._free_fit = profile.free_fit
        self._best_point: Array = self._free_fit.points[0]
        self._indices = np.repeat(indices, len(SIDES))
        self._signs = np.tile(SIDES, len(indices))
        self._preconditioner = fitter.build_preconditioner(
            profile.data[None], fitter.build_bounds(), self._free_fit, _EDM_TOLERANCE
        )
        self._directions = np.repeat(self._compute_directions(indices), len(SIDES), axis=0)
        self._directions *= self._signs[:, None]

        parameters = fitter.model.parameters
        bounds = np.column_stack([parameters.lower, parameters.upper])[indices].ravel()
        self.bound_distances: Array = np.abs(bounds - self._best_point[self._indices])
        self.guesses: Array = np.repeat(self._estimate_distances(indices), len(SIDES))
        self.has_failed = np.zeros(len(self._indices), dtype=bool)

    def predict_points(self, rows: Indices, distances: Array) -> Array:
        """Extrapolate the conditional minima to `distances`."""
        points = self._best_point + self._directions[rows] * distances[:, None]
        return np.clip(points, *self._fitter.build_bounds())

    def evaluate_residuals(
        self, rows: Indices, distances: Array, level: FitLevel
    ) -> tuple[Array, Array]:
        """Return sqrt(q) - 1 and its derivative by the distance."""
        sqrt_q = np.empty(len(rows))
        derivatives = np.empty(len(rows))
        batches = split_by_memory(
            len(rows),
            len(self._best_point) + len(self._profile.data),
            max_element_count=MEMORY_ELEMENT_COUNT,
            min_batch_size=_MIN_BATCH_SIZE,
        )
        for batch in batches:
            sqrt_q[batch], derivatives[batch] = self._fit_rows(rows[batch], distances[batch], level)
        return sqrt_q - 1, derivatives

    def _compute_directions(self, indices: Indices) -> Array:
        """Return the linear change of all parameters per unit change of each of `indices`."""
        covariance = self._profile.covariance
        uncertainties = covariance.uncertainties[indices]
        directions = compute_linear_steps(covariance, indices)
        directions /= np.where(uncertainties > 0, uncertainties, 1.0)[:, None]
        directions[np.arange(len(indices)), indices] = 1.0
        return directions

    def _estimate_distances(self, indices: Indices) -> Array:
        """Return the Hessian uncertainties or, at a bound, estimates from the gradient."""
        covariance = self._profile.covariance
        uncertainties = covariance.uncertainties[indices]
        precisions = self._fitter.model.parameters.normal_precisions[indices]
        with np.errstate(divide="ignore", over="ignore"):
            gradient_distances = 1 / np.abs(self._free_fit.gradients[0, indices])
            max_distances = _MAX_GUESS_SIGMA_COUNT / np.sqrt(precisions)
        fallbacks = np.minimum(covariance.conditional_uncertainties[indices], gradient_distances)
        distances: Array = np.where(uncertainties > 0, uncertainties, fallbacks)
        return np.minimum(distances, max_distances)

    def _fit_rows(self, rows: Indices, distances: Array, level: FitLevel) -> tuple[Array, Array]:
        """Return sqrt(q) and its derivative by the distance."""
        start_points = self.predict_points(rows, distances)
        fixed_entries = (np.arange(len(rows)), self._indices[rows])
        lower, upper = self._fitter.build_bounds(len(rows))
        lower[fixed_entries] = start_points[fixed_entries]
        upper[fixed_entries] = start_points[fixed_entries]
        data = np.broadcast_to(self._profile.data, (len(rows), len(self._profile.data)))
        minima = self._fitter.fit_batch(
            data, (lower, upper), start_points, level, preconditioner=self._preconditioner
        )
        self._profile.require_lowest_minimum(minima)

        self.has_failed[rows] = ~minima.is_converged & ~minima.is_infeasible
        directions = (minima.points - self._best_point) / distances[:, None]
        self._directions[rows[minima.is_converged]] = directions[minima.is_converged]
        q = np.where(minima.is_infeasible, np.inf, minima.values - self._free_fit.values[0])
        sqrt_q = np.sqrt(np.maximum(q, 0.0))
        gradients = np.where(minima.is_converged, minima.gradients[fixed_entries], 0.0)
        return sqrt_q, self._signs[rows] * gradients / (2 * np.maximum(sqrt_q, MIN_SQRT_Q))
