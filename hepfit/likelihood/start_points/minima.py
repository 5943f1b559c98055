"""The quantities at the current minima that several start generators need."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from hepfit.likelihood.objective import DevianceEvaluation
from hepfit.minimize.multistart import MinimaBatch, StartPoint
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.factorization import Factorization

_PAIRED_CHANGE_COUNT = 4  # gives six pairs


def evaluate_minima(minima: MinimaBatch) -> DevianceEvaluation:
    """Return the deviance at the minima. The problem caches it for all generators."""
    evaluation = minima.problem.evaluate_points(minima.points)
    assert isinstance(evaluation, DevianceEvaluation)
    return evaluation


def compute_inverse_diagonals(minima: MinimaBatch) -> Array:
    """Return the diagonal of each inverse Gauss-Newton Hessian, which is half the variance."""
    hessian = evaluate_minima(minima).hessian.to_gauss_newton()
    factorization = Factorization.from_hessian(hessian, minima.problem.is_fixed)
    rows = range(len(minima.rows))
    return np.array([factorization.compute_inverse_diagonal(row) for row in rows])


def compute_constraint_residuals(evaluation: DevianceEvaluation, indices: Indices) -> Array:
    """Return parameter minus auxiliary datum for the parameters `indices`, (batch, index)."""
    likelihood = evaluation.objective.likelihood
    auxdata = np.zeros(evaluation.points.shape)
    bin_count = likelihood.rate_model.layout.bin_count
    auxdata[:, likelihood.parameters.constrained_indices] = evaluation.objective.data[:, bin_count:]
    return (evaluation.points - auxdata).take(indices, axis=1)


def iter_perturbed_starts(
    row: int, point: Array, indices: Indices, values: Array
) -> Iterator[StartPoint]:
    """Yield `point` with some of `indices` set to their `values`, which are in order of priority.

    A lower minimum can require several changes together. The start points therefore apply each
    single change, each pair of the first `_PAIRED_CHANGE_COUNT` changes, and all changes.
    """
    changes = range(len(indices))
    subsets = [[change] for change in changes]
    subsets += map(list, combinations(changes[:_PAIRED_CHANGE_COUNT], 2))
    if len(changes) > 2:
        subsets.append(list(reversed(changes)))  # for a repeated index, the last assignment wins
    for subset in subsets:
        start = point.copy()
        start[indices[subset]] = values[subset]
        yield StartPoint(row, start)
