"""The stages of a fit: local minimization, fallback, multistart and refinement."""

from collections.abc import Sequence

import numpy as np

from hepfit.minimize.lbfgs import PreconditionedLbfgs
from hepfit.minimize.minuit import minimize_migrad
from hepfit.minimize.multistart import MultistartPlan, StartPoint, run_multistart
from hepfit.minimize.newton import minimize_newton
from hepfit.minimize.options import FitLevel, MinimizerOptions
from hepfit.minimize.penalty_method import minimize_with_penalty
from hepfit.minimize.problem import LocalMinimizer, MinimizationResult, Objective, Problem
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.blas import limit_blas_threads

_MIN_INCREASE_OVER_START = 1e-6  # ten times the EDM tolerance


def minimize(
    objective: Objective,
    lower: Array,
    upper: Array,
    start_points: Array,
    *,
    options: MinimizerOptions,
    level: FitLevel,
    multistart: MultistartPlan | None = None,
    cutoff: float = np.inf,
    default_starts: Sequence[Array] = (),
    preconditioner: PreconditionedLbfgs | None = None,
) -> MinimizationResult:
    """Minimize each row of a batch.

    Args:
        objective: The function of each row.
        lower: The lower bounds, (batch, parameter).
        upper: The upper bounds. A parameter with equal bounds is fixed.
        start_points: The start point of each row.
        options: The algorithms and tolerances.
        level: The stages to run.
        multistart: The source of further start points. None disables the multistart.
        cutoff: A row whose minimum is above this value may remain unconverged.
        default_starts: Start points shared by all rows. A multistart begins at `default_starts[0]`,
            and treats `default_starts[1:]` and `start_points` as further candidates, so that its
            result does not depend on the history of a warm start.
        preconditioner: The L-BFGS minimizer that replaces Newton's method, unless `options` forces
            an optimizer.

    Returns:
        The lowest minimum that was found for each row.
    """
    is_automatic = options.optimizer == "auto"
    if not is_automatic:
        preconditioner = None
    if options.search == "off" or level < FitLevel.MULTISTART:
        multistart = None
    local_minimizer: LocalMinimizer = minimize_newton
    penalty_weight = options.initial_penalty_weight
    if preconditioner is not None:
        local_minimizer = preconditioner
        penalty_weight = preconditioner.penalty_weight
    elif options.optimizer == "minuit":
        local_minimizer = minimize_migrad

    row_count = len(start_points)
    is_preconditioned = preconditioner is not None
    penalty_weights = np.full(row_count, penalty_weight)
    problem = Problem(objective, lower, upper, penalty_weights, is_preconditioned, options)
    other_starts = []
    if multistart is not None and default_starts:
        other_starts = _list_other_starts(start_points, default_starts)
        start_points = np.tile(default_starts[0], (row_count, 1))

    with limit_blas_threads():
        cutoffs = np.full(row_count, cutoff)
        minima = minimize_with_penalty(local_minimizer, problem, start_points, cutoffs)
        _restart_if_above_start(local_minimizer, problem, minima, start_points)
        if is_automatic:
            has_failed = ~minima.is_converged & ~minima.is_infeasible & (minima.values < cutoff)
            _refit_rows(minimize_migrad, problem, minima, np.flatnonzero(has_failed), minima.points)
        if multistart is not None:
            rules = options.select_start_rules(level, is_preconditioned=is_preconditioned)
            variances = None if preconditioner is None else preconditioner.variances
            generators = multistart.create_generators(rules, local_minimizer, variances)
            compute_gains = multistart.compute_unphysical_gains
            run_multistart(
                local_minimizer, problem, minima, generators, compute_gains, other_starts
            )
        if is_automatic and level == FitLevel.MIGRAD_REFINED:
            converged_rows = np.flatnonzero(minima.is_converged)
            _refit_rows(minimize_migrad, problem, minima, converged_rows, minima.points)
    return minima


def _list_other_starts(start_points: Array, default_starts: Sequence[Array]) -> list[StartPoint]:
    """Return, for each row, the distinct start points other than `default_starts[0]`."""
    first_default, *other_defaults = default_starts
    starts = []
    for row in range(len(start_points)):
        points: list[Array] = [start_points[row], *other_defaults]
        unique_points = {point.tobytes(): point for point in points}
        for point in unique_points.values():
            if (point != first_default).any():
                starts.append(StartPoint(row, point))
    return starts


def _restart_if_above_start(
    local_minimizer: LocalMinimizer,
    problem: Problem,
    minima: MinimizationResult,
    start_points: Array,
) -> None:
    """Repeat with the final penalty weight the fits that ended above their start points.

    A low penalty weight can lead out of the basin of the start point.
    """
    penalized_rows = np.flatnonzero(minima.penalty_weights > problem.penalty_weights)
    for rows in problem.split_rows(penalized_rows):
        subproblem = problem.with_penalty_weights(minima.penalty_weights).select_rows(rows)
        start_values = subproblem.evaluate_points(subproblem.clip_points(start_points[rows])).value
        is_above_start = start_values < minima.values[rows] - _MIN_INCREASE_OVER_START
        _refit_rows(local_minimizer, problem, minima, rows[is_above_start], start_points)


def _refit_rows(
    local_minimizer: LocalMinimizer,
    problem: Problem,
    minima: MinimizationResult,
    rows: Indices,
    start_points: Array,
) -> None:
    """Minimize `rows` again with their final penalty weights, and keep the converged results."""
    if len(rows) == 0:
        return
    subproblem = problem.with_penalty_weights(minima.penalty_weights).select_rows(rows)
    cutoffs = np.full(len(rows), np.inf)
    result = minimize_with_penalty(local_minimizer, subproblem, start_points[rows], cutoffs)
    converged_indices = np.flatnonzero(result.is_converged)
    minima.assign_continuation(rows[converged_indices], result.select_rows(converged_indices))
