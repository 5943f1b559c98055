"""Detection of secondary modes behind a barrier that a local integration would not cross."""

import numpy as np

from hepfit.inference.fitting.fitter import Fitter
from hepfit.minimize.options import FitLevel
from hepfit.numerics.arrays import Array, Indices

# A mode this far above the best fit in -2 ln L has negligible probability.
_MAX_MODE_DELTA_TWICE_NLL = 14.0
# Markov chains cross a barrier that is lower than this, in -2 ln L above the secondary mode.
_MIN_BARRIER_HEIGHT = 6.0
# A best-fit value this close to 0 has no distinct mode at the opposite sign.
_MIN_MODE_DISTANCE = 1e-3


def find_bimodal_parameters(fitter: Fitter, best_point: Array, poi_index: int) -> list[str]:
    """Return the nuisance parameters that have a separate mode at the opposite sign."""
    model = fitter.model
    indices = _select_candidate_indices(fitter, best_point, poi_index)
    if not len(indices):
        return []
    # Each candidate parameter has two fits: restricted to the opposite sign, and fixed at 0.
    fit_count = 2 * len(indices)
    mirror_rows, barrier_rows = np.split(np.arange(fit_count), 2)
    lower, upper = fitter.build_bounds(fit_count)
    is_positive = best_point[indices] > 0
    upper[mirror_rows[is_positive], indices[is_positive]] = 0.0
    lower[mirror_rows[~is_positive], indices[~is_positive]] = 0.0
    lower[barrier_rows, indices] = 0.0
    upper[barrier_rows, indices] = 0.0
    starts = np.tile(best_point, (fit_count, 1))
    starts[mirror_rows, indices] = -best_point[indices]

    data = np.tile(model.data, (fit_count, 1))
    minima = fitter.fit_batch(data, (lower, upper), np.clip(starts, lower, upper), FitLevel.LOCAL)
    delta_twice_nll = minima.values - model.compute_deviances(best_point[None])
    mode_delta_twice_nll = delta_twice_nll[mirror_rows]
    has_barrier = delta_twice_nll[barrier_rows] > mode_delta_twice_nll + _MIN_BARRIER_HEIGHT
    is_bimodal = has_barrier & (mode_delta_twice_nll < _MAX_MODE_DELTA_TWICE_NLL)
    return [model.parameters.labels[index] for index in indices[is_bimodal]]


def _select_candidate_indices(fitter: Fitter, best_point: Array, poi_index: int) -> Indices:
    likelihood = fitter.model.likelihood
    (lower,), (upper,) = fitter.build_bounds()
    is_candidate = likelihood.same_sign_counts > 0
    is_candidate[likelihood.formula_input_indices] = True
    is_candidate &= (lower < 0) & (upper > 0) & (np.abs(best_point) > _MIN_MODE_DISTANCE)
    is_candidate[poi_index] = False
    return np.flatnonzero(is_candidate)
