"""Sample plausible start points across the parameter space."""

import numpy as np

from hepfit.likelihood.parameters import Parameters
from hepfit.likelihood.prediction.rates import RateModel
from hepfit.numerics.arrays import Array

# The seeds are constant, so that a fit is reproducible.
_DEVIATE_SEED = 0
_SIGN_SEED = 1
_SYSTEMATIC_SIGMA = 1.3  # secondary minima typically lie beyond one standard deviation
_WIDE_POINT_PERIOD = 4  # every fourth point has its deviates doubled
# A bound is often a stationary point, so a start point moves at most this fraction of the distance
# from the center to a bound.
_MAX_FRACTION_TO_BOUND = 0.9


def sample_start_points(rate_model: RateModel, parameters: Parameters, count: int) -> Array:
    """Return `count` points in antithetic pairs, (point, parameter).

    Systematics are normal around their constraints, and free factors are log-normal around their
    start values. Formula inputs also get a random sign.
    """
    center = parameters.centered_start
    deviates = np.random.default_rng(_DEVIATE_SEED).normal(size=(count // 2, len(parameters)))
    deviates[_WIDE_POINT_PERIOD - 1 :: _WIDE_POINT_PERIOD] *= 2
    deviates = np.concatenate([deviates, -deviates])
    points = center * np.exp(np.where(parameters.constraint, 0.0, deviates))
    systematics = rate_model.systematic_indices
    points[:, systematics] += _SYSTEMATIC_SIGMA * deviates[:, systematics]

    inputs = rate_model.formula_input_indices
    points[:, inputs] += np.where(center == 0, deviates, 0.0)[:, inputs]
    is_flipped = np.random.default_rng(_SIGN_SEED).random((count, len(inputs))) < 0.5
    points[:, inputs] *= np.where(is_flipped & (parameters.lower[inputs] < 0), -1, 1)

    lower = center + _MAX_FRACTION_TO_BOUND * (parameters.lower - center)
    upper = center + _MAX_FRACTION_TO_BOUND * (parameters.upper - center)
    start_points: Array = np.clip(points, lower, upper)
    return start_points
