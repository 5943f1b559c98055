"""Restarted L-BFGS, for objectives whose Hessian is known only approximately.

Newton's method converges only linearly with such a Hessian, so it serves as a preconditioner.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hepfit.minimize.lbfgs import SecantHistory
from hepfit.minimize.newton import SUFFICIENT_DECREASE, compute_backtracking_factor
from hepfit.minimize.problem import MinimizationResult, Problem
from hepfit.numerics.arrays import Array, Indices, split_rows
from hepfit.numerics.factorization import Factorization

# Takes the indices of some rows and a vector for each, and applies their inverse Hessians.
type Preconditioner = Callable[[Indices, Array], Array]

_EDM_TOLERANCE = 1.5e-3
_STALLED_EDM_TOLERANCE = 2e-2  # for a minimum at which the gradient is discontinuous
_MIN_STEP_LENGTH = 1e-4
_MAX_ITERATION_COUNT = 25
_MAX_RESTART_COUNT = 8
_RELATIVE_DAMPING = 1e-9  # keeps steps along a flat direction finite


@dataclass(frozen=True)
class RestartedLbfgs:
    """A `LocalMinimizer` that starts with one Hessian for all rows, valid at `penalty_weight`."""

    apply_inverse_hessian: Callable[[Array], Array]
    penalty_weight: float

    def __call__(self, problem: Problem, start_points: Array, cutoffs: Array) -> MinimizationResult:
        """Minimize each row. Rows that do not converge continue with their own Hessians."""
        minima = MinimizationResult.from_start_points(problem, problem.clip_points(start_points))
        rows = np.flatnonzero(problem.penalty_weights == self.penalty_weight)
        if len(rows):
            result = _minimize(problem.select_rows(rows), minima.points[rows], self._precondition)
            minima.assign_rows(rows, result)
        for rows in split_rows(np.flatnonzero(~minima.is_converged), problem.objective.batch_size):
            result = _minimize_with_restarts(problem.select_rows(rows), minima.points[rows])
            minima.assign_rows(rows, result)
        return minima

    def _precondition(self, rows: Indices, vectors: Array) -> Array:
        return self.apply_inverse_hessian(vectors)


def _minimize_with_restarts(problem: Problem, start_points: Array) -> MinimizationResult:
    """Precondition each row with its own Hessian, until a restart no longer lowers its value."""
    minima = MinimizationResult.from_start_points(problem, start_points)
    rows = np.arange(len(problem))
    for _ in range(_MAX_RESTART_COUNT):
        batch = problem.select_rows(rows)
        points = minima.points[rows]
        current = batch.evaluate_points(points)
        hessian = current.hessian.to_gauss_newton()
        hessian = hessian.with_damping(_RELATIVE_DAMPING * hessian.compute_scales())
        active_set = batch.find_active_set(points, current.gradient)
        factorization = Factorization.from_hessian(hessian, active_set)
        result = _minimize(batch, points, partial(_solve_rows, factorization))
        decreases = current.value - result.values
        tolerances = np.where(result.is_converged, _STALLED_EDM_TOLERANCE, 2 * _EDM_TOLERANCE)
        result.is_converged[:] = decreases < tolerances
        minima.assign_rows(rows, result)
        rows = rows[~result.is_converged & np.isfinite(result.values)]
        if not len(rows):
            break
    return minima


def _solve_rows(factorization: Factorization, rows: Indices, vectors: Array) -> Array:
    return factorization.select_rows(rows).solve(vectors)


def _minimize(
    problem: Problem, start_points: Array, precondition: Preconditioner
) -> MinimizationResult:
    minima = MinimizationResult.from_start_points(problem, start_points)
    rows = np.arange(len(problem))
    points = start_points
    current = problem.evaluate_points(points)
    values = current.value
    gradients = current.gradient
    step_lengths = np.ones(len(rows))
    history = SecantHistory(max_length=_MAX_ITERATION_COUNT)
    for _ in range(_MAX_ITERATION_COUNT):
        is_free = ~problem.find_active_set(points, gradients)
        directions = history.compute_directions(gradients * is_free, partial(precondition, rows))
        directions *= is_free
        edms = -np.vecdot(gradients, directions) / 2
        minima.is_converged[rows] = np.abs(edms) < _EDM_TOLERANCE
        minima.values[rows] = values
        active_rows = np.flatnonzero((edms >= _EDM_TOLERANCE) & (step_lengths > _MIN_STEP_LENGTH))
        if not len(active_rows):
            break
        if len(active_rows) < len(rows):
            problem = problem.select_rows(active_rows)
            history = history.select_rows(active_rows)
            rows = rows[active_rows]
            points = points[active_rows]
            values = values[active_rows]
            gradients = gradients[active_rows]
            is_free = is_free[active_rows]
            directions = directions[active_rows]
            step_lengths = step_lengths[active_rows]
            edms = edms[active_rows]

        # The region of interest is one standard deviation wide, so no step is longer than that.
        step_lengths = np.minimum(step_lengths, edms**-0.5)
        trial_points = problem.clip_points(points + step_lengths[:, None] * directions)
        trial = problem.evaluate_points(trial_points)
        steps = trial_points - points
        linear_changes = np.minimum(np.vecdot(gradients, steps), 0.0)
        changes = trial.value - values
        is_accepted = changes <= SUFFICIENT_DECREASE * linear_changes
        gradient_changes = np.where(is_accepted[:, None] & is_free, trial.gradient - gradients, 0.0)
        is_convex = history.add_iteration(steps, gradient_changes)

        expanded_lengths = np.where(is_convex, 1.0, 2 * step_lengths)
        contracted_lengths = step_lengths * compute_backtracking_factor(linear_changes, changes)
        step_lengths = np.where(is_accepted, expanded_lengths, contracted_lengths)
        points = np.where(is_accepted[:, None], trial_points, points)
        gradients = np.where(is_accepted[:, None], trial.gradient, gradients)
        values = np.where(is_accepted, trial.value, values)
        minima.points[rows] = points
        minima.values[rows] = values
    return minima
