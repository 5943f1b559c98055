"""Run start generators until none of their start points leads to a lower minimum."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hepfit.minimize.options import StartRule
from hepfit.minimize.penalty_method import minimize_with_penalty
from hepfit.minimize.problem import LocalMinimizer, MinimizationResult, Problem
from hepfit.numerics.arrays import Array, Indices, Mask

_MAX_ROUND_COUNT = 20  # each round lowers a minimum; more than three rounds are rare
# A low penalty weight smooths some local minima away, so every third start point of a row begins
# with the final penalty weight of that row.
_HIGH_PENALTY_PERIOD = 3


@dataclass(frozen=True, slots=True)
class StartPoint:
    """A point from which to minimize one row of the whole problem.

    Attributes:
        row: The index of the row.
        point: The parameter values.
    """

    row: int
    point: Array


@dataclass(frozen=True, slots=True)
class MinimaBatch:
    """The current minima of some rows.

    Attributes:
        rows: The indices of the rows in the whole problem.
        problem: The problem of only these rows, with their final penalty weights.
        points: The minima, (batch, parameter).
    """

    rows: list[int]
    problem: Problem
    points: Array


class StartGenerator(Protocol):
    """A source of start points that may lead to lower minima."""

    def generate_starts(self, minima: MinimaBatch) -> Iterable[StartPoint]:
        """Return the start points. The points of one row must not depend on other rows."""


@dataclass(frozen=True, slots=True)
class StartGenerators:
    """The generators of one multistart.

    Attributes:
        after_convergence: The generators that run on each converged minimum, and again whenever a
            lower minimum replaces it.
        after_failure: The generators that run once on each feasible row that did not converge.
    """

    after_convergence: Sequence[StartGenerator]
    after_failure: Sequence[StartGenerator] = ()


class MultistartPlan(Protocol):
    """The model-specific part of a multistart: start generators and unphysical gains."""

    def create_generators(
        self,
        rules: Collection[StartRule],
        local_minimizer: LocalMinimizer,
        reference_variances: Array | None,
    ) -> StartGenerators:
        """Return the generators for `rules`. With `reference_variances` they need no Hessian."""

    def compute_unphysical_gains(self, rows: Indices, points: Array) -> Array:
        """Return how much an unphysical state lowers the objective at each point."""


def run_multistart(
    local_minimizer: LocalMinimizer,
    problem: Problem,
    minima: MinimizationResult,
    generators: StartGenerators,
    compute_unphysical_gains: Callable[[Indices, Array], Array],
    initial_starts: Sequence[StartPoint] = (),
) -> None:
    """Replace each row of `minima`, in place, by the lowest minimum from any start point."""
    failed_rows = np.flatnonzero(~minima.is_converged & ~minima.is_infeasible)
    starts = list(initial_starts)
    starts += _generate_starts(generators.after_failure, problem, minima, failed_rows)
    updated_rows = np.flatnonzero(minima.is_converged)
    for _ in range(_MAX_ROUND_COUNT):
        starts += _generate_starts(generators.after_convergence, problem, minima, updated_rows)
        if not starts:
            return
        rows, candidates = _find_lower_minima(local_minimizer, problem, minima, starts)
        if len(rows) == 0:
            return
        is_accepted = _is_physically_lower(
            problem, minima, rows, candidates, compute_unphysical_gains
        )
        order = np.argsort(candidates.values, kind="stable")
        order = order[is_accepted[order]]
        updated_rows, first_positions = np.unique(rows[order], return_index=True)
        minima.assign_rows(updated_rows, candidates.select_rows(order[first_positions]))
        starts = []


def _generate_starts(
    generators: Sequence[StartGenerator],
    problem: Problem,
    minima: MinimizationResult,
    rows: Indices,
) -> list[StartPoint]:
    starts: list[StartPoint] = []
    for batch_rows in problem.split_rows(rows):
        subproblem = problem.select_rows(batch_rows)
        subproblem = subproblem.with_penalty_weights(minima.penalty_weights[batch_rows])
        batch = MinimaBatch(batch_rows.tolist(), subproblem, minima.points[batch_rows])
        for generator in generators:
            starts.extend(generator.generate_starts(batch))
    return starts


def _find_lower_minima(
    local_minimizer: LocalMinimizer,
    problem: Problem,
    minima: MinimizationResult,
    starts: Sequence[StartPoint],
) -> tuple[Indices, MinimizationResult]:
    """Return the row and the minimum of each start point that ends below its row's minimum."""
    options = problem.options
    rows = np.array([start.row for start in starts])
    points = np.array([start.point for start in starts])
    cutoffs = np.where(minima.is_converged, minima.values - options.min_improvement, np.inf)[rows]
    high_weights = np.minimum(minima.penalty_weights[rows], options.max_start_penalty_weight)
    weights = np.where(
        _mask_high_penalty_starts(starts), high_weights, problem.penalty_weights[rows]
    )
    trial_problem = problem.select_rows(rows).with_penalty_weights(weights)
    trials = minimize_with_penalty(local_minimizer, trial_problem, points, cutoffs)
    lower_indices = np.flatnonzero(trials.is_converged & (trials.values < cutoffs))
    return rows[lower_indices], trials.select_rows(lower_indices)


def _mask_high_penalty_starts(starts: Sequence[StartPoint]) -> list[bool]:
    """Select every third start point. Counting within each row keeps the rows independent."""
    start_counts: Counter[int] = Counter()
    is_selected = []
    for start in starts:
        start_counts[start.row] += 1
        is_selected.append(start_counts[start.row] % _HIGH_PENALTY_PERIOD == 0)
    return is_selected


def _is_physically_lower(
    problem: Problem,
    minima: MinimizationResult,
    rows: Indices,
    candidates: MinimizationResult,
    compute_unphysical_gains: Callable[[Indices, Array], Array],
) -> Mask:
    """Return which candidates stay below the minimum of their row without any unphysical gain."""
    current_values = minima.values[rows] + compute_unphysical_gains(rows, minima.points[rows])
    candidate_values = candidates.values + compute_unphysical_gains(rows, candidates.points)
    is_lower: Mask = candidate_values < current_values + problem.options.unphysical_gain_tolerance
    return is_lower | ~minima.is_converged[rows]
