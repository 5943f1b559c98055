"""The input and the result of a minimizer. Each row of a batch is an independent problem."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Protocol, Self

import numpy as np

from hepfit.minimize.options import DEFAULT_OPTIONS, MinimizerOptions
from hepfit.numerics.arrays import Array, Indices, Mask, split_rows
from hepfit.numerics.block_hessian import BlockHessian


class Evaluation(Protocol):
    """An objective at one point for each row. An increase of 1 is one standard deviation."""

    @property
    def value(self) -> Array:
        """The objective, (batch,)."""

    @property
    def gradient(self) -> Array:
        """The gradient, (batch, parameter)."""

    @property
    def hessian(self) -> BlockHessian:
        """The Hessians."""

    @property
    def penalty_errors(self) -> Array:
        """How much the finite penalty weight may lower the value, (batch, constraint)."""


class Objective(Protocol):
    """A function whose inequality constraints are quadratic penalties of adjustable weight."""

    @property
    def nonsmooth_indices(self) -> Indices:
        """The parameters in which the function is not differentiable at 0."""

    @property
    def batch_size(self) -> int:
        """The most efficient number of rows for an evaluation with Hessians."""

    @property
    def gradient_batch_size(self) -> int:
        """The most efficient number of rows for an evaluation without Hessians."""

    def select_rows(self, rows: Indices) -> Self:
        """Return the objective of the rows at the indices `rows`."""

    def evaluate_points(self, points: Array, penalty_weights: Array) -> Evaluation:
        """Evaluate each row at its point, with its penalty weight."""


@dataclass(frozen=True, slots=True)
class Problem:
    """An objective with bounds.

    Attributes:
        objective: The function to minimize.
        lower: The lower bounds, (batch, parameter).
        upper: The upper bounds. A parameter with equal bounds is fixed.
        penalty_weights: The penalty weight of each row.
        is_preconditioned: Whether the minimizer rarely needs a Hessian.
        options: The tolerances.
    """

    objective: Objective
    lower: Array
    upper: Array
    penalty_weights: Array
    is_preconditioned: bool = False
    options: MinimizerOptions = DEFAULT_OPTIONS
    # Holds the last evaluation, since each stage of a fit starts where the previous one ended.
    _cache: dict[bytes, Evaluation] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.penalty_weights)

    @property
    def is_fixed(self) -> Mask:
        """Whether each parameter is fixed, (batch, parameter)."""
        is_fixed: Mask = self.lower == self.upper
        return is_fixed

    def split_rows(self, rows: Indices) -> list[Indices]:
        """Split `rows` into batches of an efficient size."""
        if self.is_preconditioned:
            return split_rows(rows, self.objective.gradient_batch_size)
        return split_rows(rows, self.objective.batch_size)

    def with_penalty_weights(self, penalty_weights: Array) -> Problem:
        """Return the problem with other penalty weights."""
        if (penalty_weights == self.penalty_weights).all():
            return self
        return replace(self, penalty_weights=penalty_weights.copy())

    def select_rows(self, rows: Indices) -> Problem:
        """Return the problem of the rows at the indices `rows`, which may repeat."""
        if len(rows) == len(self) and (rows == np.arange(len(rows))).all():
            return self
        return Problem(
            self.objective.select_rows(rows),
            self.lower[rows],
            self.upper[rows],
            self.penalty_weights[rows],
            self.is_preconditioned,
            self.options,
        )

    def evaluate_points(self, points: Array) -> Evaluation:
        """Evaluate each row at its point."""
        key = points.tobytes()
        if key not in self._cache:
            self._cache.clear()
            self._cache[key] = self.objective.evaluate_points(points.copy(), self.penalty_weights)
        return self._cache[key]

    def clip_points(self, points: Array) -> Array:
        """Project `points` onto the bounds."""
        return np.minimum(np.maximum(points, self.lower), self.upper)

    def find_active_set(self, points: Array, gradients: Array) -> Mask:
        """Return which parameters are fixed, or at a bound that blocks their descent."""
        is_blocked = np.where(gradients > 0, points <= self.lower, points >= self.upper)
        return (is_blocked & (gradients != 0)) | self.is_fixed


class MinimizationStatus(Enum):
    """The outcome of one minimization."""

    CONVERGED = auto()
    """The EDM and the penalty error are within their tolerances."""
    INFEASIBLE = auto()
    """No point was found that satisfies all constraints and whose value is not NaN."""
    ABOVE_CUTOFF = auto()
    """The minimization was stopped, because its minimum is above the cutoff."""
    NOT_CONVERGED = auto()
    """The minimizer stalled or reached its iteration limit."""


@dataclass(frozen=True, slots=True)
class MinimizationResult:
    """The final state of each row. Minimizers update the arrays in place.

    Attributes:
        points: The parameter values, (batch, parameter).
        values: The value of the objective.
        gradients: The gradient, (batch, parameter).
        is_converged: Whether the status is `MinimizationStatus.CONVERGED`.
        is_infeasible: Whether the status is `MinimizationStatus.INFEASIBLE`.
        exceeds_cutoff: Whether the value is above the cutoff.
        penalty_weights: The final penalty weight.
        iteration_counts: The number of iterations that led from the start point to this minimum.
        edms: The last estimated distance to the minimum, in units of the objective.
    """

    points: Array
    values: Array
    gradients: Array
    is_converged: Mask
    is_infeasible: Mask
    exceeds_cutoff: Mask
    penalty_weights: Array
    iteration_counts: Indices
    edms: Array

    @classmethod
    def from_start_points(cls, problem: Problem, points: Array) -> Self:
        """Return the state before the first iteration."""
        row_count = len(points)
        values = np.full(row_count, np.inf)
        return cls(
            points=points.copy(),
            values=values,
            gradients=np.zeros(points.shape),
            is_converged=np.zeros(row_count, dtype=bool),
            is_infeasible=np.zeros(row_count, dtype=bool),
            exceeds_cutoff=np.zeros(row_count, dtype=bool),
            penalty_weights=problem.penalty_weights.copy(),
            iteration_counts=np.zeros(row_count, dtype=np.intp),
            edms=values.copy(),
        )

    def get_status(self, row: int) -> MinimizationStatus:
        """Return the outcome of one row."""
        if self.is_converged[row]:
            return MinimizationStatus.CONVERGED
        if self.is_infeasible[row]:
            return MinimizationStatus.INFEASIBLE
        if self.exceeds_cutoff[row]:
            return MinimizationStatus.ABOVE_CUTOFF
        return MinimizationStatus.NOT_CONVERGED

    def select_rows(self, rows: Indices) -> MinimizationResult:
        """Return a copy of the rows at the indices `rows`."""
        return MinimizationResult(*[getattr(self, name)[rows] for name in self.__slots__])

    def assign_rows(self, rows: Indices, source: MinimizationResult) -> None:
        """Overwrite `rows` with all rows of `source`."""
        for name in self.__slots__:
            getattr(self, name)[rows] = getattr(source, name)

    def assign_continuation(self, rows: Indices, continuation: MinimizationResult) -> None:
        """Overwrite `rows` with fits that started from them, and add up the iterations."""
        previous_counts = self.iteration_counts[rows]
        self.assign_rows(rows, continuation)
        self.iteration_counts[rows] += previous_counts


class LocalMinimizer(Protocol):
    """An algorithm that finds the nearest minimum of a smooth problem."""

    def __call__(
        self, problem: Problem, start_points: Array, cutoffs: Array, /
    ) -> MinimizationResult:
        """Minimize each row. A row may stop early if its minimum is above its cutoff."""
