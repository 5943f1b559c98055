"""Extend a local minimizer to inequality constraints and to non-differentiable points."""

from dataclasses import replace

import numpy as np

from hepfit.minimize.problem import LocalMinimizer, MinimizationResult, Problem
from hepfit.numerics.arrays import Array

# This magnitude represents 0 on one side of a non-differentiable point, so that the derivative
# there is defined.
_ONE_SIDED_ZERO = 1e-30
_MAX_SIGN_CHANGE_COUNT = 50
# A smaller gradient, relative to the square root of the EDM tolerance, predicts a negligible
# decrease.
_MIN_GRADIENT_RATIO = 0.1


def minimize_with_penalty(
    local_minimizer: LocalMinimizer, problem: Problem, start_points: Array, cutoffs: Array
) -> MinimizationResult:
    """Minimize each row, and increase its penalty weight until the penalty error is negligible."""
    options = problem.options
    minima = MinimizationResult.from_start_points(problem, start_points)
    for rows in problem.split_rows(np.arange(len(problem))):
        subproblem = problem.select_rows(rows)
        while True:
            row_cutoffs = cutoffs[rows]
            stage = _minimize_piecewise(
                local_minimizer, subproblem, minima.points[rows], row_cutoffs
            )
            evaluation = subproblem.evaluate_points(stage.points)
            penalty_errors = evaluation.penalty_errors.sum(axis=1)
            is_inexact = ~(penalty_errors < options.penalty_error_tolerance)
            is_at_max_weight = subproblem.penalty_weights >= options.max_penalty_weight
            stage.gradients[:] = evaluation.gradient
            stage.is_converged[is_inexact] = False
            stage.is_infeasible[:] = np.isnan(stage.values) | (is_inexact & is_at_max_weight)
            stage.exceeds_cutoff[:] = stage.values > row_cutoffs
            minima.assign_continuation(rows, stage)

            # A higher weight only raises the minimum, so a row above its cutoff stays above it.
            needs_stage = is_inexact & ~stage.is_infeasible & (stage.values < row_cutoffs)
            if not needs_stage.any():
                break
            rows = rows[needs_stage]
            subproblem = subproblem.select_rows(np.flatnonzero(needs_stage))
            penalty_weights = subproblem.penalty_weights * options.penalty_weight_factor
            subproblem = subproblem.with_penalty_weights(penalty_weights)
    return minima


def _minimize_piecewise(
    local_minimizer: LocalMinimizer, problem: Problem, start_points: Array, cutoffs: Array
) -> MinimizationResult:
    """Treat each non-differentiable point as a bound, and cross it where the objective falls."""
    indices = problem.objective.nonsmooth_indices
    if len(indices) == 0:
        return local_minimizer(problem, start_points, cutoffs)
    minima = MinimizationResult.from_start_points(problem, problem.clip_points(start_points))
    rows = np.arange(len(problem))
    for _ in range(_MAX_SIGN_CHANGE_COUNT):
        subproblem = problem.select_rows(rows)
        points = minima.points[rows]
        result = local_minimizer(_restrict_to_orthant(subproblem, points), points, cutoffs[rows])

        can_change_sign = (subproblem.lower < 0) & (subproblem.upper > 0)
        is_at_zero = (can_change_sign & (np.abs(result.points) == _ONE_SIDED_ZERO))[:, indices]
        reflected = result.points.copy()
        reflected[:, indices] *= np.where(is_at_zero, -1, 1)
        gradients = subproblem.evaluate_points(reflected).gradient
        outward_gradients = gradients[:, indices] * np.sign(reflected[:, indices])
        tolerances = problem.options.compute_edm_tolerances(result.values)
        min_gradients = _MIN_GRADIENT_RATIO * np.sqrt(tolerances)
        descends = is_at_zero & (outward_gradients < -min_gradients[:, None])

        result.points[:, indices] *= np.where(descends, -1, 1)
        has_sign_change = descends.any(axis=1)
        result.is_converged[has_sign_change] = False
        minima.assign_continuation(rows, result)
        rows = rows[has_sign_change]
        if len(rows) == 0:
            break
    return minima


def _restrict_to_orthant(problem: Problem, points: Array) -> Problem:
    """Bound each non-smooth parameter to the sign that it has in `points`."""
    is_restricted = np.zeros(points.shape, dtype=bool)
    is_restricted[:, problem.objective.nonsmooth_indices] = True
    is_restricted &= (problem.lower < 0) & (problem.upper > 0)
    return replace(
        problem,
        lower=np.where(is_restricted & (points >= 0), _ONE_SIDED_ZERO, problem.lower),
        upper=np.where(is_restricted & (points < 0), -_ONE_SIDED_ZERO, problem.upper),
    )
