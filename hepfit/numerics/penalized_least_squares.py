"""Ridge and lasso penalties in the coordinates of an orthonormal basis."""

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.numerics.arrays import Array

# Relative to the largest entry or eigenvalue, values within these tolerances are rounding errors.
_NEGATIVE_EIGENVALUE_TOLERANCE = 1e-12
_ZERO_EIGENVALUE_TOLERANCE = 1e-14
# SciPy's default of 3 is not enough when there are more coefficients than measurements.
_NNLS_ITERATIONS_PER_COLUMN = 100


def compute_penalty_root(penalty: ArrayLike, basis: Array) -> Array:
    """Return the matrix R for which R^T R is the ridge `penalty` in the coordinates of `basis`."""
    matrix = _validate_penalty(penalty, len(basis))
    eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ matrix @ basis)
    is_positive = eigenvalues > _ZERO_EIGENVALUE_TOLERANCE * eigenvalues.max()
    penalty_root: Array = (eigenvectors * np.sqrt(np.where(is_positive, eigenvalues, 0.0))).T
    return penalty_root


def _validate_penalty(penalty: ArrayLike, coefficient_count: int) -> Array:
    matrix = np.asarray(penalty, dtype=float)
    if matrix.shape in ((), (coefficient_count,)):
        matrix = np.eye(coefficient_count) * matrix
    if matrix.shape != (coefficient_count, coefficient_count):
        raise InputError(
            f"`penalty` must be a number, {coefficient_count} numbers or a "
            f"{coefficient_count} x {coefficient_count} matrix, got the shape {matrix.shape}"
        )
    if not np.isfinite(matrix).all():
        raise InputError("`penalty` must be finite, got NaN or infinity")
    if not np.allclose(matrix, matrix.T):
        asymmetry = np.abs(matrix - matrix.T).max()
        raise InputError(f"`penalty` must be symmetric, got max |P - P^T| = {asymmetry:g}")
    min_eigenvalue = np.linalg.eigvalsh(matrix)[0]
    if min_eigenvalue < -_NEGATIVE_EIGENVALUE_TOLERANCE * np.abs(matrix).max():
        raise InputError(
            f"`penalty` must be positive semidefinite, got the eigenvalue {min_eigenvalue:g}"
        )
    return matrix


def solve_lasso(design: Array, target: Array, lasso: float, basis: Array) -> Array:
    """Return the u that minimizes |target - design @ u|^2 + lasso * sum |basis @ u|."""
    from scipy.optimize import nnls  # slow to import

    free_rows = basis[np.abs(basis).sum(axis=1) > 0]
    if len(free_rows) > basis.shape[1]:
        raise InputError("`lasso` cannot be used with a constraint on several coefficients")
    columns = design @ free_rows.T
    scales = np.maximum(np.linalg.norm(columns, axis=0), lasso)

    # The dual is a least-distance problem, which non-negative least squares solves exactly.
    # Each coefficient is the difference of a positive and a negative component.
    component_scales = np.tile(scales, 2)
    component_columns = np.hstack([columns, -columns]) / component_scales
    dual_bounds = target @ component_columns - lasso / 2 / component_scales
    dual_design = np.vstack([component_columns, dual_bounds])
    dual_target = np.append(np.zeros(len(design)), 1.0)
    max_iteration_count = _NNLS_ITERATIONS_PER_COLUMN * len(dual_bounds)
    multipliers, _ = nnls(dual_design, dual_target, maxiter=max_iteration_count)

    positive, negative = np.split(multipliers / (1 - dual_bounds @ multipliers), 2)
    solution: Array = (positive - negative) / scales @ free_rows
    return solution
