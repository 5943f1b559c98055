"""An objective whose minima lie on the profile likelihood of a yield.

With q the increase of -2 ln L and y a yield, it is q/2 + q^2/4 - multiplier * y. At a minimum, y is
extreme among all points with the same q. The quadratic term keeps it bounded for a convex y.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hepfit.inference.diagnostics.yield_derivatives import YieldAggregator, YieldEvaluation
from hepfit.likelihood.objective import DevianceObjective
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.block_hessian import BlockHessian

CONTOUR_VALUE = 0.75  # q/2 + q^2/4 at q = 1
# An interval needs q to about 1e-3, whereas a best fit needs it to 1e-7.
_PENALTY_ERROR_WEIGHT = 1e-4


@dataclass(frozen=True, eq=False, kw_only=True)
class YieldObjective:
    """The objective for a batch, in which each row has its own yield and multiplier."""

    deviance: DevianceObjective
    min_deviance: float
    aggregator: YieldAggregator
    yield_indices: Indices
    central_values: Array  # the yields at the best fit
    multipliers: Array

    @property
    def nonsmooth_indices(self) -> Indices:
        return self.deviance.nonsmooth_indices

    @property
    def batch_size(self) -> int:
        return self.deviance.batch_size

    @property
    def gradient_batch_size(self) -> int:
        return self.deviance.gradient_batch_size

    def select_rows(self, rows: Indices) -> Self:
        """Return the objective of some rows of the batch."""
        return replace(
            self,
            deviance=self.deviance.select_rows(rows),
            yield_indices=self.yield_indices[rows],
            central_values=self.central_values[rows],
            multipliers=self.multipliers[rows],
        )

    def evaluate_points(self, points: Array, penalty_weights: Array) -> YieldObjectiveEvaluation:
        """Evaluate each row at its point."""
        return YieldObjectiveEvaluation(self, points, penalty_weights)


class YieldObjectiveEvaluation:
    """The value of a `YieldObjective`, with q and the change of the yield from the best fit."""

    def __init__(self, objective: YieldObjective, points: Array, penalty_weights: Array) -> None:
        self._multipliers = objective.multipliers
        self._deviance = objective.deviance.evaluate_points(points, penalty_weights)
        self._yields = YieldEvaluation(objective.aggregator, objective.yield_indices, points)
        self.q: Array = self._deviance.value - objective.min_deviance
        self.changes: Array = self._yields.values - objective.central_values
        positive_q = np.maximum(self.q, 0.0)
        self._deviance_weights = (1 + positive_q) / 2
        self.value: Array = self.q / 2 + positive_q**2 / 4 - self._multipliers * self.changes

    @cached_property
    def gradient(self) -> Array:
        gradient: Array = self._deviance_weights[:, None] * self._deviance.gradient
        gradient -= self._multipliers[:, None] * self._yields.compute_gradients()
        return gradient

    @property
    def penalty_errors(self) -> Array:
        return _PENALTY_ERROR_WEIGHT * self._deviance.penalty_errors

    @property
    def hessian(self) -> BlockHessian:
        """The Hessian of -2 ln L, which approximates the Hessian of this objective near q = 1."""
        return self._deviance.hessian
