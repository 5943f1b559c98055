"""The function that fits minimize: the sum of the deviances of all terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hepfit.likelihood.prediction.formulas import shift_from_zero
from hepfit.likelihood.terms import HessianSum, TermEvaluation
from hepfit.numerics.arrays import Array, Indices, compute_batch_size, select_columns
from hepfit.numerics.block_hessian import BlockHessian

if TYPE_CHECKING:
    from hepfit.likelihood.likelihood import CompiledLikelihood


@dataclass(frozen=True, eq=False, slots=True)
class DevianceObjective:
    """An `Objective`: -2 ln L minus its saturated value, for a batch of data sets.

    Attributes:
        likelihood: The terms.
        data: One data set for each row, or a single one for all rows.
    """

    likelihood: CompiledLikelihood
    data: Array

    @property
    def nonsmooth_indices(self) -> Indices:
        """The parameters in which the deviance is not differentiable at 0."""
        return self.likelihood.rate_model.nonsmooth_indices

    @property
    def batch_size(self) -> int:
        """The most efficient number of rows for an evaluation with Hessians."""
        return compute_batch_size(self.likelihood.hessian_element_count)

    @property
    def gradient_batch_size(self) -> int:
        """The most efficient number of rows for an evaluation without Hessians."""
        element_count = self.likelihood.gradient_element_count
        return compute_batch_size(element_count, min_batch_size=self.batch_size)

    def select_rows(self, rows: Indices) -> DevianceObjective:
        """Return the objective of the data sets at the indices `rows`."""
        return DevianceObjective(self.likelihood, self.data[rows])

    def evaluate_points(self, points: Array, penalty_weights: Array) -> DevianceEvaluation:
        """Evaluate with penalties on negative rates, which are exact for infinite weights."""
        return DevianceEvaluation(self, points, penalty_weights)


class DevianceEvaluation:
    """The deviance at a batch of points. Derivatives are computed on request.

    Attributes:
        objective: The function.
        points: The points, (batch, parameter).
        binned: The evaluation of the binned term.
        value: The deviance, (batch,).
    """

    def __init__(self, objective: DevianceObjective, points: Array, penalty_weights: Array) -> None:
        likelihood = objective.likelihood
        data = objective.data
        self.objective = objective
        self.points = shift_from_zero(points)
        observed = data[:, likelihood.binned_term.data_columns]
        self.binned = likelihood.binned_term.evaluate_deviance(
            self.points, observed, penalty_weights
        )
        self._terms: list[TermEvaluation] = [self.binned]
        self.value = self.binned.value
        for term in likelihood.constraint_terms:
            observed = select_columns(data, term.data_columns)
            evaluation = term.evaluate_deviance(self.points, observed, penalty_weights)
            self._terms.append(evaluation)
            self.value = self.value + evaluation.value

    @cached_property
    def gradient(self) -> Array:
        """The gradient, (batch, parameter)."""
        gradient = np.zeros(self.points.shape)
        for term in self._terms:
            term.add_gradient(gradient)
        return gradient

    @cached_property
    def hessian(self) -> BlockHessian:
        """The Hessians."""
        hessian = HessianSum(self.objective.likelihood.rate_model.partition, len(self.points))
        for term in self._terms:
            term.add_hessian(hessian)
        return hessian.build_hessian()

    @property
    def penalty_errors(self) -> Array:
        """How much the finite penalty weight may lower the minimum, (batch, datum)."""
        errors = np.empty((len(self.points), self.objective.data.shape[1]))
        for term, evaluation in zip(self.objective.likelihood.terms, self._terms, strict=True):
            errors[:, term.data_columns] = evaluation.penalty_errors
        return errors
