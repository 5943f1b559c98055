"""Gaussian approximations around conditional fits, as proposals for numerical integration."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.minimize.options import FitLevel
from hepfit.numerics.arrays import MEMORY_ELEMENT_COUNT, Array, Indices, split_by_memory, split_rows
from hepfit.numerics.blas import limit_blas_threads
from hepfit.numerics.factorization import Factorization
from hepfit.numerics.quadrature import QuadratureRule, transform_nodes

# A penalty weight this high makes a rate at zero constrain the Gaussian like a bound.
_PENALTY_WEIGHT = 1e9
# No standard deviation exceeds this many times its parameter's range.
_MAX_RELATIVE_SIGMA = 2.0
# This variance covers the minima on both sides of a parameter with same-sign variations.
_SAME_SIGN_VARIANCE = 4.0


@dataclass(frozen=True, eq=False)
class Proposal:
    """For each of some conditional fits, a Gaussian in the integrated parameters.

    Attributes:
        profile: The profile likelihood that the fits belong to.
        integrated_indices: The parameters that are integrated.
        modes: The fitted points, (fit, parameter).
        means: The means of the Gaussians, (fit, integrated parameter). Bounds are ignored, so a
            mean can lie outside its parameter's bounds.
        covariances: The covariance matrices, (fit, integrated parameter, integrated parameter).
    """

    profile: ProfileLikelihood
    integrated_indices: Indices
    modes: Array
    means: Array
    covariances: Array

    @classmethod
    def from_conditional_fits(
        cls, profile: ProfileLikelihood, modes: Array, integrated_indices: Indices
    ) -> Self:
        """Expand -2 ln L to second order around each of `modes`."""
        model = profile.model
        means, covariances = _compute_gaussians(profile, modes, integrated_indices)
        # A Gaussian around one of two minima would miss the second minimum.
        is_bimodal = model.likelihood.same_sign_counts[integrated_indices] > 0
        means[:, is_bimodal] = model.parameters.prefit[integrated_indices[is_bimodal]]
        covariances *= np.outer(~is_bimodal, ~is_bimodal)
        covariances += np.diag(np.where(is_bimodal, _SAME_SIGN_VARIANCE, 0.0))
        return cls(profile, integrated_indices, modes, means, covariances)

    def select_rows(self, rows: Indices) -> Self:
        """Return the proposals of some of the fits."""
        return replace(
            self, modes=self.modes[rows], means=self.means[rows], covariances=self.covariances[rows]
        )

    def iter_log_terms(self, rule: QuadratureRule) -> Iterator[tuple[Indices, Array]]:
        """Evaluate the integral of each fit, with any remaining parameter profiled.

        Yields:
            The rows of one batch, and the logarithms of their quadrature terms, (row, node).
        """
        parameters = self.profile.model.parameters
        node_count = len(rule.weights)
        bounds = np.array([parameters.lower, parameters.upper])[:, self.integrated_indices]
        fixed_indices = np.concatenate([self.profile.indices, self.integrated_indices])
        batches = split_by_memory(
            len(self.modes), node_count * len(parameters), max_element_count=MEMORY_ELEMENT_COUNT
        )
        for rows in batches:
            nodes, log_weights = transform_nodes(
                rule, self.means[rows], self.covariances[rows], bounds
            )
            start_points = np.repeat(self.modes[rows], node_count, axis=0)
            start_points[:, self.integrated_indices] = nodes.reshape(len(start_points), -1)
            twice_nll, _ = self.profile.fit_from_starts(
                fixed_indices, start_points[:, fixed_indices], start_points, FitLevel.LOCAL
            )
            yield rows, log_weights - twice_nll.reshape(-1, node_count) / 2


def _compute_gaussians(
    profile: ProfileLikelihood, modes: Array, indices: Indices
) -> tuple[Array, Array]:
    """Return the means and covariances of the parameters `indices` around each of `modes`."""
    parameters = profile.model.parameters
    objective = profile.model.likelihood.build_objective(profile.data[None])
    is_fixed = parameters.fixed.copy()
    is_fixed[profile.indices] = True
    max_sigmas = _MAX_RELATIVE_SIGMA * (parameters.upper - parameters.lower)[indices]
    damping = np.zeros(len(parameters))
    damping[indices] = 2 / max_sigmas**2
    unit_vectors = np.eye(len(parameters))[indices]

    means = modes[:, indices]
    covariances = np.empty((len(modes), len(indices), len(indices)))
    with limit_blas_threads():
        for rows in split_rows(np.arange(len(modes)), objective.batch_size):
            points = modes[rows]
            evaluation = objective.evaluate_points(points, np.full(len(rows), _PENALTY_WEIGHT))
            active_set = is_fixed | profile.fitter.is_at_bound(points)
            active_set[:, indices] = False
            hessian = evaluation.hessian.with_damping(np.broadcast_to(damping, points.shape))
            factorization = Factorization.from_hessian(hessian, active_set)
            for column, unit_vector in enumerate(unit_vectors):
                solution = factorization.solve(np.broadcast_to(unit_vector, points.shape))
                covariances[rows, column] = 2 * solution[:, indices]
            means[rows] -= np.vecdot(covariances[rows], evaluation.gradient[:, None, indices]) / 2
    return means, covariances
