"""The interface of the summands of the deviance."""

from typing import Protocol

import numpy as np

from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.block_hessian import BlockHessian, Partition


class HessianSum:
    """Accumulates the Hessians of the terms."""

    def __init__(self, partition: Partition, row_count: int) -> None:
        self._partition = partition
        self._hessian: BlockHessian | None = None
        self._diagonal = np.zeros((row_count, len(partition.positions)))

    def add_hessian(self, hessian: BlockHessian) -> None:
        """Add a block Hessian, and take ownership of its arrays."""
        if self._hessian is None:
            self._hessian = hessian
            return
        self._hessian = BlockHessian(
            self._partition,
            self._hessian.gauss_newton + hessian.gauss_newton,
            self._hessian.second_order + hessian.second_order,
        )

    def add_diagonal(self, indices: Indices | slice, values: Array) -> None:
        """Add `values`, (batch, index), to the diagonal."""
        self._diagonal[:, indices] += values

    def build_hessian(self) -> BlockHessian:
        """Return the sum. At least one block Hessian must have been added."""
        hessian = self._hessian
        assert hessian is not None
        diagonal = self._diagonal
        if (diagonal < 0).any():
            hessian.second_order.add_diagonal(self._partition, np.minimum(diagonal, 0.0))
            diagonal = np.maximum(diagonal, 0.0)
        # A 1 in each unused slot keeps the blocks invertible.
        hessian.gauss_newton.add_diagonal(self._partition, diagonal, padding=1.0)
        return hessian


class TermEvaluation(Protocol):
    """One term at a batch of points. Derivatives are computed on request."""

    @property
    def value(self) -> Array:
        """The deviance of the term, (batch,)."""

    @property
    def penalty_errors(self) -> Array:
        """How much the finite penalty weight may lower the minimum, (batch, observation)."""

    def add_gradient(self, gradient: Array) -> None:
        """Add the gradient of the term to `gradient`, (batch, parameter)."""

    def add_hessian(self, hessian: HessianSum) -> None:
        """Add the Hessian of the term to `hessian`."""


class LikelihoodTerm(Protocol):
    """One summand of the deviance, with its own observations.

    There is one term for all bins and one for each constraint type, so the number of NumPy calls
    does not grow with the size of the model.
    """

    @property
    def data_columns(self) -> Indices | slice:
        """The indices of the term's observations in the data."""

    def compute_expected_data(self, points: Array) -> Array:
        """Map (batch, parameter) to (batch, observation)."""

    def evaluate_deviance(
        self, points: Array, observed: Array, penalty_weights: Array
    ) -> TermEvaluation:
        """Evaluate the term for its observations, (batch, observation)."""
