"""Profile-likelihood (MINOS) intervals."""

import numpy as np

from hepfit.inference.fitting.crossings import find_crossings
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.minimize.options import FitLevel
from hepfit.numerics.arrays import Array, Indices

SIDES = np.array([-1.0, 1.0])  # the signs of the lower and the upper end of an interval
# An interval that reaches this many times the expected uncertainty is unbounded.
MAX_SCALED_DISTANCE = 1e9


def find_minos_interval(profile: ProfileLikelihood, sigma_count: float, scale: float) -> Array:
    """Find where -2 ln L has risen by `sigma_count` squared, on both sides of the best fit.

    Args:
        profile: The profile likelihood of one parameter.
        sigma_count: The size of the interval, in standard deviations.
        scale: An estimate of the parameter's uncertainty.

    Returns:
        The lower and the upper end. An end beyond a bound of the parameter is that bound.
    """
    return profile.run_at_lowest_minimum(lambda: _find_interval(profile, sigma_count, scale))


def _find_interval(profile: ProfileLikelihood, sigma_count: float, scale: float) -> Array:
    center = profile.best_value
    bounds = np.array(profile.bounds)

    def evaluate_residuals(rows: Indices, distances: Array, level: FitLevel) -> tuple[Array, Array]:
        values = np.clip(center + SIDES[rows] * distances, *bounds).tolist()
        profile.fit_values(values, level)
        sqrt_q, derivatives = profile.compute_sqrt_q(values)
        return sqrt_q - sigma_count, SIDES[rows] * derivatives

    guesses = np.full(len(SIDES), sigma_count * scale)
    max_distances = np.minimum(np.abs(bounds - center), MAX_SCALED_DISTANCE * scale)
    distances = find_crossings(evaluate_residuals, guesses, max_distances)
    return np.where(np.isfinite(distances), center + SIDES * distances, bounds)
