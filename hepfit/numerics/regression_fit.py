"""The solution of a penalized linear fit, with its uncertainties and predictions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.numerics.arrays import Array

if TYPE_CHECKING:
    from hepfit.numerics.regression import Regression

# An overlap with a blind direction below this fraction of its terms is a rounding error.
_BLIND_OVERLAP_TOLERANCE = 1e-6
_PLANE_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True, slots=True)
class Prediction:
    """A linear function of the fitted coefficients.

    Attributes:
        value: The value of the function at the best fit.
        uncertainty: The standard deviation of `value`, or None for a lasso fit.
        blind: Whether the function changes along a blind direction, which only the penalty
            constrains.
    """

    value: float
    uncertainty: float | None
    blind: bool


@dataclass(frozen=True, eq=False)
class RegressionFit:
    """The result of `Regression.fit`.

    A lasso fit has no uncertainties, and the members that need them raise `InputError`.

    Attributes:
        problem: The problem that was fitted.
        values: The best-fit coefficients, in the order of `problem.names`.
    """

    problem: Regression
    values: Array
    # Columns are the eigenvectors of the covariance times their sigmas, the longest first.
    _principal_axes: Array | None

    @property
    def chi2(self) -> float:
        """The chi^2 of the measurements, without the penalty."""
        predicted = self.problem.whitened_response @ (self.values @ self.problem.basis)
        return float(np.sum((self.problem.whitened_y - predicted) ** 2))

    @property
    def has_uncertainties(self) -> bool:
        """Whether the fit has a covariance matrix, which a lasso fit does not."""
        return self._principal_axes is not None

    @property
    def covariance(self) -> Array:
        """The inverse of half the Hessian. A blind direction has the variance 1 / penalty."""
        axes = self._get_principal_axes()
        covariance: Array = axes @ axes.T
        return covariance

    @property
    def sigmas(self) -> Array:
        """The standard deviations along the `eigenvectors`, in descending order."""
        return np.asarray(np.linalg.norm(self._get_principal_axes(), axis=0))

    @property
    def eigenvectors(self) -> Array:
        """The eigenvectors of `covariance` as rows, each with its largest component positive."""
        return orient_vectors((self._get_principal_axes() / self.sigmas).T)

    @property
    def gdp(self) -> float:
        """The global determinant parameter (GDP): the geometric mean of the `sigmas`."""
        return float(np.exp(np.log(self.sigmas).mean()))

    def compute_gdp_ratio(self, slopes: ArrayLike, uncertainty: float) -> float:
        """Compute the factor by which one more measurement would change `gdp`.

        Args:
            slopes: The response of the new measurement to each coefficient.
            uncertainty: The standard deviation of the new measurement.

        Returns:
            A factor between 0 and 1.

        Raises:
            InputError: This is a lasso fit.
        """
        projections = np.asarray(slopes, dtype=float) @ self._get_principal_axes()
        information_gain = np.sum((projections / uncertainty) ** 2)
        return float((1 + information_gain) ** (-0.5 / len(self.sigmas)))

    def predict(self, slopes: ArrayLike, offset: float = 1.0) -> Prediction:
        """Evaluate `offset + slopes @ values`.

        Args:
            slopes: The response of the quantity to each coefficient.
            offset: The value of the quantity when all coefficients are 0. The default, 1, suits a
                signal strength.

        Returns:
            The value and its uncertainty.
        """
        gradient = np.asarray(slopes, dtype=float)
        uncertainty = None
        if self._principal_axes is not None:
            uncertainty = float(np.linalg.norm(gradient @ self._principal_axes))
        overlaps = np.abs(self.problem.blind @ gradient)
        max_overlaps = np.abs(self.problem.blind) @ np.abs(gradient)
        is_blind = bool((overlaps > _BLIND_OVERLAP_TOLERANCE * max_overlaps).any())
        return Prediction(float(offset + gradient @ self.values), uncertainty, is_blind)

    def compute_plane_moments(
        self, x_vector: Array, y_vector: Array, *, sliced: bool
    ) -> tuple[Array, Array]:
        """Compute the best fit and the covariance of two linear combinations.

        Args:
            x_vector: The weight of each coefficient in the first combination.
            y_vector: The weights in the second combination.
            sliced: Fix the other directions at the best fit instead of marginalizing them.

        Returns:
            The two best-fit values and their 2 x 2 covariance matrix.

        Raises:
            InputError: The combinations do not span a plane of free directions, or this is a lasso
                fit.
        """
        vectors = np.array([x_vector, y_vector])
        center = vectors @ self.values
        free_vectors = vectors @ self.problem.basis @ self.problem.basis.T
        rank = np.linalg.matrix_rank(free_vectors, tol=_PLANE_RANK_TOLERANCE)
        if rank < len(vectors):
            raise InputError(
                f"expected 2 independent directions that are free in the fit, got {rank}"
            )
        if not sliced:
            return center, vectors @ self.covariance @ vectors.T
        whitening = (self._get_principal_axes() / self.sigmas**2).T
        precision_root = whitening @ np.linalg.pinv(free_vectors)
        return center, np.linalg.inv(precision_root.T @ precision_root).astype(float)

    def _get_principal_axes(self) -> Array:
        if self._principal_axes is None:
            raise InputError(
                "a fit with `lasso` is not differentiable at its minimum, so it has no "
                "uncertainties or regions"
            )
        return self._principal_axes


def orient_vectors(vectors: Array) -> Array:
    """Choose the sign of each row so that its largest component is positive."""
    largest_indices = np.abs(vectors).argmax(axis=1, keepdims=True)
    oriented_vectors: Array = vectors * np.sign(np.take_along_axis(vectors, largest_indices, 1))
    return oriented_vectors
