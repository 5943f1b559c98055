"""Predict minima at many nearby values of the fixed parameters, without new Hessians."""

import numpy as np

from hepfit.minimize.problem import MinimizationResult, Problem
from hepfit.numerics.arrays import Indices
from hepfit.numerics.factorization import FIXED_PARAMETER_PENALTY, Factorization

_MAX_ITERATION_COUNT = 3  # a row that needs more iterations is too far from its reference
# The EDM is subtracted from the value, so the remaining error is a small fraction of this
# tolerance.
_EDM_TOLERANCE = 3e-4
# The reference Hessian is invalid if the EDM or the increase of the objective exceeds this value,
# which is one standard deviation.
_MAX_CHANGE = 1.0


class ReferenceMinima:
    """Minima whose Hessians predict how the minimum moves with the fixed parameters."""

    def __init__(self, problem: Problem, minima: MinimizationResult) -> None:
        self._minima = minima
        self._active_set = problem.find_active_set(minima.points, minima.gradients)
        problem = problem.with_penalty_weights(minima.penalty_weights)
        factorizations = []
        for rows in problem.split_rows(np.arange(len(problem))):
            hessian = problem.select_rows(rows).evaluate_points(minima.points[rows]).hessian
            factorizations.append(Factorization.from_hessian(hessian, self._active_set[rows]))
        self._factorization = Factorization.from_batches(factorizations)

    def predict_minima(self, problem: Problem, reference_rows: Indices) -> MinimizationResult:
        """Minimize each row from its reference. An unconverged row ends at a good start point."""
        problem = problem.with_penalty_weights(self._minima.penalty_weights[reference_rows])
        origins = self._minima.points[reference_rows]
        active_set = self._active_set[reference_rows]
        factorization = self._factorization.select_rows(reference_rows)
        projected = problem.clip_points(origins)
        shifts = factorization.solve(FIXED_PARAMETER_PENALTY * (projected - origins))
        predicted = problem.clip_points(np.where(active_set, projected, origins + shifts))
        minima = MinimizationResult.from_start_points(problem, predicted)

        rows = np.arange(len(problem))
        is_active = factorization.is_exact & self._minima.is_converged[reference_rows]
        for _ in range(_MAX_ITERATION_COUNT):
            if not is_active.all():
                active_rows = np.flatnonzero(is_active)
                rows = rows[active_rows]
                active_set = active_set[active_rows]
                problem = problem.select_rows(active_rows)
                factorization = factorization.select_rows(active_rows)
            if len(rows) == 0:
                break
            points = minima.points[rows]
            current = problem.evaluate_points(points)
            gradients = np.where(active_set, 0.0, current.gradient)
            steps = np.where(active_set, 0.0, factorization.solve(-gradients))
            edms = -np.vecdot(gradients, steps) / 2
            end_points = points + steps

            # The reference Hessian is valid only with the same active set, on the same side of
            # each non-differentiable point, and without an active penalty.
            keeps_active_set = problem.find_active_set(points, current.gradient) == active_set
            keeps_active_set &= problem.clip_points(end_points) == end_points
            keeps_sign = (points * end_points)[:, problem.objective.nonsmooth_indices] > 0
            is_valid = keeps_active_set.all(axis=1) & keeps_sign.all(axis=1)
            is_valid &= ~current.penalty_errors.any(axis=1)
            is_valid &= (current.value < minima.values[rows] + _MAX_CHANGE) & (edms < _MAX_CHANGE)

            is_converged = is_valid & (edms < _EDM_TOLERANCE)
            minima.points[rows[is_valid]] = end_points[is_valid]
            minima.values[rows] = current.value - edms
            minima.is_converged[rows] = is_converged
            minima.iteration_counts[rows] += 1
            minima.edms[rows] = edms
            is_active = is_valid & ~is_converged
        return minima
