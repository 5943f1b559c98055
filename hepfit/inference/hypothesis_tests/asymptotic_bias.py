"""The leading error r* - r of the signed square root r of the test statistic.

See Fraser, Reid and Wu, Biometrika 86 (1999) 249. Each nuisance parameter that acts non-linearly
adds to the error, however many events there are.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.likelihood.model import Model
from hepfit.numerics.arrays import Array, Indices, Mask

MIN_RATE = 1e-9  # keeps logarithms and ratios of rates finite
_RELATIVE_DERIVATIVE_STEP = 1e-6
# A normalized derivative counts as linearly independent if its QR pivot exceeds this value, which
# is above the rounding errors.
_MIN_INDEPENDENCE = 1e-4
_MIN_NORM = 1e-100  # avoids a division by zero


@dataclass(frozen=True, eq=False)
class _Linearization:
    canonical_parameters: Array  # the canonical parameter of each datum's exponential family
    jacobian: Array  # the derivatives of the expected data, (parameter, datum)
    variances: Array  # the variance of each datum


def compute_sqrt_q_bias(
    asimov_profile: ProfileLikelihood, poi_value: float, is_coupled: Mask
) -> float:
    """Return r* - r on Asimov data, from the free parameters in `is_coupled`."""
    model = asimov_profile.model
    best_point = asimov_profile.free_fit.points[0]
    conditional_point = asimov_profile.conditional_fits[poi_value].point
    is_at_bound = asimov_profile.fitter.is_at_bound(np.array([best_point, conditional_point])).any(
        axis=0
    )
    is_nuisance = is_coupled & ~is_at_bound
    is_nuisance[asimov_profile.index] = False
    indices = np.append(np.flatnonzero(is_nuisance), asimov_profile.index)  # the POI is last

    best = _linearize_model(model, best_point, indices)
    conditional = _linearize_model(model, conditional_point, indices)
    nuisance_rows = _find_independent_row_indices(best.jacobian[:-1] / np.sqrt(best.variances))
    rows = np.append(nuisance_rows, len(indices) - 1)
    best_jacobian = best.jacobian[rows]

    information = best_jacobian / best.variances @ best_jacobian.T
    departure = best_jacobian / conditional.variances @ conditional.jacobian[rows].T
    canonical_shifts = conditional.canonical_parameters - best.canonical_parameters
    departure[:, -1] = best_jacobian @ canonical_shifts
    nuisance_block = np.ix_(indices[nuisance_rows], indices[nuisance_rows])
    nuisance_information = model.hessian(conditional_point, asimov_profile.data)[nuisance_block] / 2

    log_u = np.linalg.slogdet(departure).logabsdet
    log_u -= np.linalg.slogdet(information).logabsdet / 2
    log_u -= np.linalg.slogdet(nuisance_information).logabsdet / 2
    sqrt_q = math.sqrt(asimov_profile.compute_q(poi_value))
    return float((log_u - np.log(sqrt_q)) / sqrt_q)


def _linearize_model(model: Model, point: Array, indices: Indices) -> _Linearization:
    steps = _RELATIVE_DERIVATIVE_STEP * np.maximum(np.abs(point), 1.0)
    expected = model.expected_data(point)
    shifted = model.expected_data(point + np.diag(steps)[indices])
    variances = model.likelihood.compute_data_variances(np.maximum(expected, MIN_RATE))
    return _Linearization(
        canonical_parameters=np.where(
            model.likelihood.is_poisson, np.log(variances), expected / variances
        ),
        jacobian=(shifted - expected) / steps[indices, None],
        variances=variances,
    )


def _find_independent_row_indices(matrix: Array) -> Indices:
    """Exclude redundant parameters, such as the second of two factors on the same samples."""
    if not len(matrix):
        return np.empty(0, dtype=np.intp)
    norms = np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), _MIN_NORM)
    triangle, pivots = qr((matrix / norms).T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(triangle)) > _MIN_INDEPENDENCE)
    return np.asarray(pivots[:rank], dtype=np.intp)
