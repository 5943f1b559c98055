"""Uncertainties from the exact Hessian at a minimum."""

from functools import cached_property

import numpy as np

from hepfit.formatting import format_name_list
from hepfit.inference.fitting.fitter import Fitter
from hepfit.likelihood.constraint_types import Constraint
from hepfit.minimize.problem import MinimizationResult
from hepfit.numerics.arrays import Array, Indices, Mask
from hepfit.numerics.blas import limit_blas_threads
from hepfit.numerics.block_hessian import BlockHessian
from hepfit.numerics.factorization import RELATIVE_RIDGE, BlockInverse, Factorization, SparseMatrix
from hepfit.results.warnings import ResultWarning, WarningCode

# A variance this many times the conditional variance comes from the factorization's ridge alone.
_MIN_FLAT_VARIANCE_RATIO = 1e-3 / RELATIVE_RIDGE
# The ridge added to the Hessian's diagonal, relative to that diagonal, along a flat direction.
_FLAT_DIRECTION_RIDGE = 1e-6
# A quantity changes along a flat direction if the ridge causes this fraction of its variance.
_MAX_RIDGE_VARIANCE_FRACTION = 0.1
# A bound is active if it keeps -2 ln L from falling by more than about this.
_MIN_ACTIVE_BOUND_GAIN = 1e-12
# A parameter is constrained by a rate at zero if its variance at least halves when the penalty
# weight is multiplied by this factor.
_PENALTY_WEIGHT_FACTOR = 100


class Covariance:
    """Twice the inverse Hessian of -2 ln L, with the parameters at an active bound fixed.

    Attributes:
        uncertainties: The uncertainty of each parameter; 0 if it is fixed, and NaN if it is at an
            active bound or along a flat direction.
        at_active_bound: Which parameters a bound or a rate at zero constrains.
        is_flat: Which parameters lie along a flat direction.
        is_positive_definite: Whether the exact Hessian was inverted, and not an approximation.
    """

    def __init__(self, fitter: Fitter, data: Array, minimum: MinimizationResult) -> None:
        self._parameters = fitter.model.parameters
        with limit_blas_threads():
            objective = fitter.model.likelihood.build_objective(data[None])
            evaluation = objective.evaluate_points(minimum.points, minimum.penalty_weights)
            scales = evaluation.hessian.compute_scales()[0]
            has_gradient = evaluation.gradient[0] ** 2 > _MIN_ACTIVE_BOUND_GAIN * scales
            self.at_active_bound: Mask = fitter.is_at_bound(minimum.points[0]) & has_gradient
            self._active_set = (self._parameters.fixed | self.at_active_bound)[None]

            # The Gauss-Newton term is singular along a flat direction even off the minimum.
            gauss_newton = self._factorize(evaluation.hessian.to_gauss_newton())
            inverse_diagonal = gauss_newton.compute_inverse_diagonal(0)
            is_inflated = inverse_diagonal * scales > _MIN_FLAT_VARIANCE_RATIO
            self.is_flat: Mask = is_inflated & (self._parameters.constraint == Constraint.NONE)
            self._regularization = _FLAT_DIRECTION_RIDGE * scales * self.is_flat
            self._hessian = evaluation.hessian.with_damping(self._regularization[None])
            self._factorization = self._factorize(self._hessian)
            variances = 2 * self._factorization.compute_inverse_diagonal(0)

            if evaluation.penalty_errors.any():
                higher_weights = _PENALTY_WEIGHT_FACTOR * minimum.penalty_weights
                penalized_hessian = objective.evaluate_points(
                    minimum.points, higher_weights
                ).hessian
                penalized = self._factorize(penalized_hessian.to_gauss_newton())
                self.at_active_bound |= penalized.compute_inverse_diagonal(0) < inverse_diagonal / 2

        self.is_positive_definite = bool(self._factorization.is_exact[0])
        self._is_undefined = self.at_active_bound | self.is_flat
        self.uncertainties: Array = np.where(self._parameters.fixed, 0.0, np.sqrt(variances))
        self.uncertainties[self._is_undefined] = np.nan

    @cached_property
    def matrix(self) -> Array:
        return self.compute_submatrix(np.arange(len(self.uncertainties)))

    @property
    def per_bin_matrix(self) -> SparseMatrix:
        """The covariance of the per-bin parameters with all global ones fixed."""
        return 2 * self._inverse.per_bin_matrix

    @cached_property
    def unbounded_uncertainties(self) -> Array:
        """The Hessian uncertainties if no bound were active."""
        with limit_blas_threads():
            factorization = Factorization.from_hessian(self._hessian, self._parameters.fixed[None])
            return np.sqrt(2 * factorization.compute_inverse_diagonal(0))

    @cached_property
    def conditional_uncertainties(self) -> Array:
        """The uncertainty of each parameter with all other parameters fixed."""
        uncertainties: Array = np.sqrt(2 / self._hessian.compute_scales()[0])
        return uncertainties

    def get_scale(self, index: int) -> float:
        """Return a parameter's uncertainty or, if it has none, 1 as the first step of a search."""
        return float(np.nan_to_num(self.uncertainties[index], nan=1.0))

    def compute_submatrix(self, indices: Indices) -> Array:
        """Return part of the matrix: 0 for a fixed parameter, NaN for an undefined uncertainty."""
        matrix = 2 * self._inverse.compute_submatrix(indices)
        is_undefined = self._is_undefined[indices]
        matrix[is_undefined] = np.nan
        matrix[:, is_undefined] = np.nan
        is_fixed = self._parameters.fixed[indices]
        matrix[is_fixed] = 0.0
        matrix[:, is_fixed] = 0.0
        return matrix

    def compute_column(self, index: int) -> Array:
        """Return the covariances of one parameter with all parameters."""
        unit_vector = np.zeros((1, len(self.uncertainties)))
        unit_vector[0, index] = 1.0
        column: Array = 2 * self._factorization.solve(unit_vector)[0]
        column[self._parameters.fixed] = 0.0
        column[self._is_undefined] = np.nan
        return column

    def multiply_vectors(self, vectors: Array) -> Array:
        """Return the covariance times each row, with 0 for fixed parameters and active bounds."""
        whitening = self._inverse.whitening
        per_bin_matrix = self._inverse.per_bin_matrix
        global_products = (vectors @ whitening) @ whitening.T
        products: Array = 2 * (global_products + (per_bin_matrix @ vectors.T).T)
        products[:, self._active_set[0]] = 0.0
        return products

    def compute_conditional_variance(self, index: int, is_fixed: Mask) -> float:
        """Return the variance of one parameter with the parameters in `is_fixed` fixed too."""
        with limit_blas_threads():
            factorization = Factorization.from_hessian(self._hessian, self._active_set | is_fixed)
            return 2 * float(factorization.compute_inverse_diagonal(0)[index])

    def propagate_variances(self, global_jacobian: Array, per_bin_jacobian: SparseMatrix) -> Array:
        """Propagate the covariance linearly to some quantities.

        Args:
            global_jacobian: The derivatives by the global parameters, (quantity, global parameter).
            per_bin_jacobian: The derivatives by the per-bin parameters, (quantity, parameter).

        Returns:
            The variance of each quantity; NaN if the quantity changes along a flat direction.
        """
        whitening = self._inverse.whitening
        per_bin_matrix = self._inverse.per_bin_matrix
        global_indices = self._factorization.partition.global_indices
        loadings = global_jacobian @ whitening[global_indices] + per_bin_jacobian @ whitening
        per_bin_products = per_bin_jacobian @ per_bin_matrix
        per_bin_variances: Array = per_bin_products.multiply(per_bin_jacobian).sum(axis=1)
        half_variances: Array = np.vecdot(loadings, loadings) + per_bin_variances

        flat_indices = np.flatnonzero(self.is_flat)
        flat_covariances = loadings @ whitening[flat_indices].T
        flat_covariances += per_bin_products[:, flat_indices].toarray()
        ridge_variances = flat_covariances**2 @ self._regularization[flat_indices]
        is_undetermined = ridge_variances > _MAX_RIDGE_VARIANCE_FRACTION * half_variances
        return np.where(is_undetermined, np.nan, 2 * half_variances)

    def count_flat_directions(self) -> int:
        """Return the number of independent flat directions."""
        if not self.is_flat.any():
            return 0
        gauss_newton = self._factorize(self._hessian.to_gauss_newton())
        return round(float(gauss_newton.compute_inverse_diagonal(0) @ self._regularization))

    def collect_warnings(self) -> list[ResultWarning]:
        """Report the parameters along flat directions."""
        if not self.is_flat.any():
            return []
        labels = [self._parameters.labels[index] for index in np.flatnonzero(self.is_flat)]
        message = (
            f"flat direction: the data do not determine {format_name_list(labels)}, so no "
            "uncertainty is given"
        )
        return [ResultWarning(WarningCode.FLAT_DIRECTION, message, labels)]

    @cached_property
    def _inverse(self) -> BlockInverse:
        return self._factorization.compute_inverse(0)

    def _factorize(self, hessian: BlockHessian) -> Factorization:
        return Factorization.from_hessian(hessian, self._active_set)
