"""Linear least squares with ridge and lasso penalties (after Murphy, arXiv:1710.02008).

The fit minimizes chi^2 = (y - Hc)^T V^-1 (y - Hc) + c^T penalty c + lasso * sum |c|.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.numerics.arrays import Array
from hepfit.numerics.cross_validation import CrossValidation, score_penalty_strengths
from hepfit.numerics.penalized_least_squares import compute_penalty_root, solve_lasso
from hepfit.numerics.regression_fit import RegressionFit
from hepfit.validation import (
    require_unique_names,
    validate_choice,
    validate_float,
    validate_strings,
)

type Direction = str | Mapping[str, float]  # a coefficient, or a linear combination of coefficients

# Singular values below this fraction of the largest count as 0.
_RANK_TOLERANCE = 1e-9
# Basis entries and relative column norms below these values are rounding errors.
_BASIS_ROUNDING_ERROR = 1e-13
_NORM_ROUNDING_ERROR = 1e-14
_MAX_FORMATTED_TERM_COUNT = 4
_MIN_FORMATTED_TERM_FRACTION = 1e-3


@dataclass(frozen=True, eq=False)
class Regression:
    """A linear problem: measurements `y` that are predicted by `response @ coefficients`.

    Create one with `from_arrays`.

    Attributes:
        names: The names of the coefficients.
        response: The response matrix, shape (measurement, coefficient).
        y: The measured values.
        covariance: The covariance matrix of `y`.
        basis: Orthonormal columns that span the allowed coefficient vectors.
    """

    names: tuple[str, ...]
    response: Array
    y: Array
    covariance: Array
    basis: Array

    @classmethod
    def from_arrays(
        cls, names: Sequence[str], response: ArrayLike, y: ArrayLike, covariance: ArrayLike
    ) -> Self:
        """Create a problem in which every coefficient is free.

        Args:
            names: The names of the coefficients.
            response: The response matrix, shape (measurement, coefficient).
            y: The measured values.
            covariance: The covariance matrix of `y`.

        Returns:
            The validated problem.

        Raises:
            InputError: A name is repeated, an array has the wrong shape or a non-finite entry, or
                `covariance` is not positive definite.
        """
        require_unique_names(names, "`names`", "coefficient")
        row_count = np.size(y)
        response_matrix = _validate_array(response, "response", (row_count, len(names)))
        measured_values = _validate_array(y, "y", (row_count,))
        covariance_matrix = _validate_array(covariance, "covariance", (row_count, row_count))
        min_eigenvalue = np.linalg.eigvalsh(covariance_matrix)[0]
        if min_eigenvalue <= 0:
            raise InputError(
                f"`covariance` is not positive definite: it has the eigenvalue {min_eigenvalue:g}"
            )
        basis = np.eye(len(names))
        return cls(tuple(names), response_matrix, measured_values, covariance_matrix, basis)

    def build_vector(self, direction: Direction) -> Array:
        """Convert a direction to a vector in the order of `names`.

        Args:
            direction: The name of a coefficient, or weights by name.

        Returns:
            The weight of each coefficient.

        Raises:
            InputError: A name is unknown.
        """
        weights = {direction: 1.0} if isinstance(direction, str) else direction
        vector = np.zeros(len(self.names))
        for name, weight in weights.items():
            validate_choice(name, "coefficient", self.names)
            vector[self.names.index(name)] = weight
        return vector

    def format_vector(self, vector: Array) -> str:
        """Format a linear combination by its largest terms.

        Args:
            vector: The weight of each coefficient.

        Returns:
            Text such as "0.71 a -0.71 b".
        """
        magnitudes = np.abs(vector)
        min_magnitude = _MIN_FORMATTED_TERM_FRACTION * magnitudes.max()
        terms = [
            f"{vector[index]:+.2g} {self.names[index]}"
            for index in np.argsort(-magnitudes)
            if magnitudes[index] > min_magnitude
        ]
        if len(terms) > _MAX_FORMATTED_TERM_COUNT:
            terms[_MAX_FORMATTED_TERM_COUNT:] = ["..."]
        return " ".join(terms).removeprefix("+")

    def with_coefficients(self, names: Sequence[str]) -> Self:
        """Restrict the fit to some coefficients.

        Args:
            names: The coefficients to fit.

        Returns:
            A copy in which all other coefficients are 0.

        Raises:
            InputError: A name is unknown, or no coefficient remains.
        """
        selected_names = validate_strings(names, "`names`")
        for name in selected_names:
            validate_choice(name, "coefficient", self.names)
        return self.with_constraints([name for name in self.names if name not in selected_names])

    def with_constraints(self, constraints: Sequence[Direction]) -> Self:
        """Add linear constraints.

        Args:
            constraints: Coefficients or linear combinations that must be 0.

        Returns:
            A copy whose `basis` satisfies the constraints.

        Raises:
            InputError: A name is unknown, or no coefficient remains.
        """
        if not constraints:
            return self
        constraint_matrix = np.array([self.build_vector(direction) for direction in constraints])
        _, singular_values, right_vectors = np.linalg.svd(constraint_matrix @ self.basis)
        rank = np.count_nonzero(singular_values > _RANK_TOLERANCE * max(singular_values.max(), 1.0))
        basis = self.basis @ right_vectors[rank:].T
        if not basis.size:
            raise InputError("`constraints` leave no coefficient to fit")
        return replace(self, basis=np.where(np.abs(basis) < _BASIS_ROUNDING_ERROR, 0.0, basis))

    @property
    def whitened_response(self) -> Array:
        """The response to the columns of `basis`, transformed to unit covariance."""
        return self._whitened_system[:, :-1]

    @property
    def whitened_y(self) -> Array:
        """The measured values, transformed to unit covariance."""
        return self._whitened_system[:, -1]

    @cached_property
    def _whitened_system(self) -> Array:
        system = np.column_stack([self.response @ self.basis, self.y])
        return np.linalg.solve(np.linalg.cholesky(self.covariance), system).astype(float)

    @cached_property
    def blind(self) -> Array:
        """Sparse rows that span the blind directions, which change no measurement."""
        from scipy.linalg import null_space, qr

        # Normalize the columns, so that the rank does not depend on the coefficients' units.
        norms = np.linalg.norm(self.whitened_response, axis=0)
        norms[norms <= _NORM_ROUNDING_ERROR * norms.max()] = 1.0
        null_vectors = null_space(self.whitened_response / norms, rcond=_RANK_TOLERANCE)
        directions: Array = (null_vectors.T / norms) @ self.basis.T
        if len(directions):
            _, _, column_order = qr(directions, pivoting=True)
            pivots = np.sort(column_order[: len(directions)])
            directions = np.linalg.solve(directions[:, pivots], directions).astype(float)
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return np.where(np.abs(directions) < _RANK_TOLERANCE, 0.0, directions)

    def fit(self, penalty: ArrayLike = 0.0, lasso: float = 0.0) -> RegressionFit:
        """Minimize the penalized chi^2.

        Args:
            penalty: The ridge penalty: a number, one number for each coefficient, or a symmetric
                positive semidefinite matrix. The default is no penalty.
            lasso: The weight of the sum of the coefficients' magnitudes. The default is 0.

        Returns:
            The fit. It has no uncertainties if `lasso` is positive.

        Raises:
            InputError: A penalty is negative, a blind direction has no penalty, or `lasso` is
                combined with a constraint on several coefficients.
        """
        penalty_root = compute_penalty_root(penalty, self.basis)
        if validate_float(lasso, "`lasso`") < 0:
            raise InputError(f"`lasso` must be at least 0, got {lasso:g}")
        design = np.vstack([self.whitened_response, penalty_root])
        target = np.append(self.whitened_y, np.zeros(len(penalty_root)))
        if lasso:
            solution = solve_lasso(design, target, lasso, self.basis)
            return RegressionFit(self, self.basis @ solution, None)
        self._require_penalized_blind_directions(penalty_root)
        left_vectors, singular_values, right_vectors = np.linalg.svd(design, full_matrices=False)
        principal_axes = self.basis @ right_vectors.T / singular_values
        values = principal_axes @ (target @ left_vectors)
        return RegressionFit(self, values, principal_axes[:, ::-1])

    def _require_penalized_blind_directions(self, penalty_root: Array) -> None:
        blind_count = len(self.blind)
        if not blind_count:
            return
        penalized_directions = penalty_root @ (self.blind @ self.basis).T
        if np.linalg.matrix_rank(penalized_directions) < blind_count:
            directions = "; ".join(self.format_vector(direction) for direction in self.blind)
            raise InputError(
                f"the data leave {blind_count} blind directions: {directions}. Pass a positive "
                "`penalty`, or fit fewer coefficients"
            )

    def cross_validate(
        self,
        strengths: Sequence[float] | None = None,
        *,
        penalty: ArrayLike = 1.0,
        lasso: float = 0.0,
        training_sizes: Sequence[int] | None = None,
        split_count: int = 300,
        seed: int = 0,
    ) -> CrossValidation:
        """Score multiples of the penalties on held-out measurements, ignoring correlations.

        Args:
            strengths: The multipliers of `penalty` and `lasso`. By default they run from 0.001 to
                a value at which the penalty outweighs the data.
            penalty: The ridge penalty at strength 1: a number (default 1), one number for each
                coefficient, or a matrix.
            lasso: The lasso penalty at strength 1. The default is 0.
            training_sizes: The numbers of measurements in the training sets. The default is up to
                eight sizes from 60% to 71% of the measurements.
            split_count: The number of random splits for each size (default 300). All splits are
                used if there are fewer.
            seed: Random seed.

        Returns:
            The mean training and validation scores at each strength.

        Raises:
            InputError: There are fewer than 3 measurements, or an argument is out of range.
        """
        sigmas = np.sqrt(np.diag(self.covariance))
        return score_penalty_strengths(
            self.response @ self.basis / sigmas[:, None],
            self.y / sigmas,
            self.basis,
            penalty_root=compute_penalty_root(penalty, self.basis),
            lasso=lasso,
            strengths=strengths,
            training_sizes=training_sizes,
            split_count=split_count,
            seed=seed,
        )


def _validate_array(values: ArrayLike, name: str, expected_shape: tuple[int, ...]) -> Array:
    array = np.asarray(values, dtype=float)
    if array.shape != expected_shape:
        raise InputError(f"`{name}` must have the shape {expected_shape}, got {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"`{name}` must have finite entries, got NaN or infinity")
    return array
