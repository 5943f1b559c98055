"""L-BFGS for a batch of similar problems, preconditioned with the Hessian of a reference problem.

A gradient costs a tenth of a Hessian or less, and a preconditioned fit needs about ten gradients.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hepfit.minimize.newton import SUFFICIENT_DECREASE, compute_backtracking_factor, minimize_newton
from hepfit.minimize.problem import MinimizationResult, Problem
from hepfit.numerics.arrays import Array, Indices, Mask, split_rows
from hepfit.numerics.factorization import Factorization

# A row that needs more iterations, or shorter steps, is faster with Newton's method.
_MAX_ITERATION_COUNT = 40
_MIN_STEP_LENGTH = 1e-3
_DEFAULT_HISTORY_LENGTH = 10  # the typical iteration count
_MAX_CUTOFF_EDM = 3e-3  # a row above its cutoff stops at this EDM
_STEP_EXPANSION = 2.0  # multiplies the step length after a step with negative curvature


@dataclass(frozen=True, slots=True)
class _SecantPair:
    """One iteration of the history.

    Attributes:
        step: The change of the parameters.
        gradient_change: The change of the gradient.
        weight: 1 / (step . gradient_change), or 0 to ignore a row; (batch, 1).
    """

    step: Array
    gradient_change: Array
    weight: Array

    def select_rows(self, rows: Indices) -> _SecantPair:
        return _SecantPair(self.step[rows], self.gradient_change[rows], self.weight[rows])


class SecantHistory:
    """The latest iterations of a batch, which define the L-BFGS inverse Hessian of each row."""

    def __init__(self, max_length: int = _DEFAULT_HISTORY_LENGTH) -> None:
        self._max_length = max_length
        self._pairs: deque[_SecantPair] = deque(maxlen=max_length)

    def select_rows(self, rows: Indices) -> SecantHistory:
        """Return the history of the rows at the indices `rows`."""
        history = SecantHistory(self._max_length)
        history._pairs.extend(pair.select_rows(rows) for pair in self._pairs)
        return history

    def add_iteration(self, steps: Array, gradient_changes: Array) -> Mask:
        """Record an iteration, and return which rows have a positive curvature and so use it."""
        curvatures = np.vecdot(steps, gradient_changes)
        is_convex: Mask = curvatures > 0
        weights = np.where(is_convex, 1 / curvatures, 0.0)
        self._pairs.append(_SecantPair(steps, gradient_changes, weights[:, None]))
        return is_convex

    def compute_directions(
        self, gradients: Array, apply_preconditioner: Callable[[Array], Array]
    ) -> Array:
        """Apply the two-loop recursion (Nocedal, Math. Comp. 35 (1980) 773) to `-gradients`."""
        directions = -gradients
        alphas = []
        for pair in reversed(self._pairs):
            alpha = pair.weight * np.vecdot(pair.step, directions)[:, None]
            directions -= alpha * pair.gradient_change
            alphas.append(alpha)
        directions = apply_preconditioner(directions)
        for pair, alpha in zip(self._pairs, reversed(alphas), strict=True):
            beta = pair.weight * np.vecdot(pair.gradient_change, directions)[:, None]
            directions += (alpha - beta) * pair.step
        return directions


class PreconditionedLbfgs:
    """A `LocalMinimizer` for problems whose minima resemble a reference minimum.

    Attributes:
        reference_point: The reference minimum.
        penalty_weight: The penalty weight of the reference minimum. The preconditioner is valid
            only for this weight.
        variances: The diagonal of the inverse Gauss-Newton Hessian at the reference minimum.
    """

    def __init__(
        self,
        reference_problem: Problem,
        reference_minimum: MinimizationResult,
        edm_tolerance: float,
    ) -> None:
        self._edm_tolerance = edm_tolerance
        self.reference_point: Array = reference_minimum.points[0]
        self.penalty_weight = float(reference_minimum.penalty_weights[0])
        problem = reference_problem.with_penalty_weights(reference_minimum.penalty_weights)
        hessian = problem.evaluate_points(reference_minimum.points).hessian
        factorization = Factorization.from_hessian(hessian.to_gauss_newton(), problem.is_fixed)
        self._apply_preconditioner = factorization.build_solver(0)
        self.variances = factorization.compute_inverse_diagonal(0)

    def __call__(self, problem: Problem, start_points: Array, cutoffs: Array) -> MinimizationResult:
        """Minimize each row, and continue slowly converging rows with Newton's method."""
        minima = MinimizationResult.from_start_points(problem, problem.clip_points(start_points))
        is_finished = np.zeros(len(problem), dtype=bool)
        rows = np.flatnonzero(problem.penalty_weights == self.penalty_weight)
        if len(rows):
            is_finished = self._minimize_rows(problem.select_rows(rows), minima, rows, cutoffs)
        for rows in split_rows(np.flatnonzero(~is_finished), problem.objective.batch_size):
            result = minimize_newton(problem.select_rows(rows), minima.points[rows], cutoffs[rows])
            minima.assign_continuation(rows, result)
        return minima

    def _minimize_rows(
        self, problem: Problem, minima: MinimizationResult, rows: Indices, cutoffs: Array
    ) -> Mask:
        """Update `rows` of `minima`, and return whether each row of `minima` is finished."""
        is_finished = np.zeros(len(cutoffs), dtype=bool)
        points = minima.points[rows]
        current = problem.evaluate_points(points)
        values = current.value
        gradients = current.gradient
        step_lengths = np.ones(len(rows))
        history = SecantHistory()
        for iteration_count in range(_MAX_ITERATION_COUNT):
            is_free = ~problem.find_active_set(points, gradients)
            directions = history.compute_directions(gradients * is_free, self._apply_preconditioner)
            directions *= is_free
            edms = -np.vecdot(gradients, directions) / 2
            is_converged = np.abs(edms) < self._edm_tolerance
            exceeds_cutoff = (np.abs(edms) < _MAX_CUTOFF_EDM) & (values > cutoffs[rows])
            minima.points[rows] = points
            minima.values[rows] = values
            minima.is_converged[rows] = is_converged
            minima.iteration_counts[rows] = iteration_count
            minima.edms[rows] = edms
            is_finished[rows] = is_converged | exceeds_cutoff

            is_active = ~is_finished[rows] & (edms > 0) & (step_lengths > _MIN_STEP_LENGTH)
            if not is_active.any():
                break
            if not is_active.all():
                active_rows = np.flatnonzero(is_active)
                problem = problem.select_rows(active_rows)
                history = history.select_rows(active_rows)
                rows = rows[active_rows]
                points = points[active_rows]
                values = values[active_rows]
                gradients = gradients[active_rows]
                is_free = is_free[active_rows]
                directions = directions[active_rows]
                step_lengths = step_lengths[active_rows]

            trial_points = problem.clip_points(points + step_lengths[:, None] * directions)
            trial = problem.evaluate_points(trial_points)
            steps = trial_points - points
            linear_changes = np.minimum(np.vecdot(gradients, steps), 0.0)
            changes = trial.value - values
            is_accepted = changes <= SUFFICIENT_DECREASE * linear_changes

            is_updated = is_accepted[:, None] & is_free
            gradient_changes = np.where(is_updated, trial.gradient - gradients, 0.0)
            is_convex = history.add_iteration(steps, gradient_changes)

            expansions = np.where(is_convex, 1 / step_lengths, _STEP_EXPANSION)
            contractions = compute_backtracking_factor(linear_changes, changes)
            step_lengths *= np.where(is_accepted, expansions, contractions)
            points = np.where(is_accepted[:, None], trial_points, points)
            gradients = np.where(is_accepted[:, None], trial.gradient, gradients)
            values = np.where(is_accepted, trial.value, values)
        return is_finished
