"""MIGRAD, in coordinates that are whitened with the exact Hessian.

Minuit receives only the free global parameters: its cost is cubic in their number, and it
mishandles supplied second derivatives if any parameter is fixed or bounded. The whitening keeps the
per-bin parameters at their conditional minimum, and the bounds are enforced by clipping.
"""

from dataclasses import dataclass

import numpy as np
from iminuit import Minuit

from hepfit.minimize.problem import MinimizationResult, Problem
from hepfit.numerics.arrays import Array, Mask
from hepfit.numerics.factorization import Factorization

_MAX_RUN_COUNT = 60  # each run has a new whitening
_MAX_CALL_COUNT = 2000  # function calls per run
_EDM_PER_TOL = 0.002  # MIGRAD stops at an EDM of this times its `tol`
_MIGRAD_TOLERANCE_RATIO = 0.1  # a margin, since MIGRAD only estimates the Hessian
_NOISE_RATIO = 1e-3  # changes below this fraction of the EDM tolerance are rounding noise
_MAX_VALUE = 1e100  # Minuit accepts neither infinity nor NaN


@dataclass(frozen=True, slots=True)
class _EvaluatedPoint:
    point: Array
    value: float
    gradient: Array


def minimize_migrad(problem: Problem, start_points: Array, _cutoffs: Array) -> MinimizationResult:
    """Minimize each row with MIGRAD. No row stops early at its cutoff."""
    options = problem.options
    minima = MinimizationResult.from_start_points(problem, problem.clip_points(start_points))
    rows = np.arange(len(problem))
    for _ in range(_MAX_RUN_COUNT):
        subproblem = problem.select_rows(rows)
        points = minima.points[rows]
        current = subproblem.evaluate_points(points)
        active_set = subproblem.find_active_set(points, current.gradient)
        gradients = np.where(active_set, 0.0, current.gradient)
        factorization = Factorization.from_hessian(current.hessian, active_set)
        steps = factorization.solve(-gradients)
        edms = np.where(factorization.is_positive, -np.vecdot(gradients, steps) / 2, np.nan)

        values = current.value.copy()
        start_tolerances = options.compute_edm_tolerances(values)
        for row in np.flatnonzero(np.isfinite(edms)).tolist():
            origin = _EvaluatedPoint(points[row], values[row], gradients[row])
            tolerance = float(start_tolerances[row])
            axes = _build_axes(factorization, row, active_set[row], origin, steps[row], tolerance)
            row_problem = subproblem.select_rows(np.array([row]))
            best = _WhitenedProblem(row_problem, origin, axes, tolerance).run_migrad()
            minima.points[rows[row]] = best.point
            values[row] = best.value

        tolerances = options.compute_edm_tolerances(values)
        is_stalled = ~(current.value - values >= _NOISE_RATIO * tolerances)
        # MIGRAD's EDM can be inaccurate, so convergence uses the exact EDM at the start of the run.
        is_converged = edms < tolerances * np.where(is_stalled, options.stalled_edm_factor, 1)
        minima.values[rows] = values
        minima.is_converged[rows] = is_converged
        minima.iteration_counts[rows] += 1
        minima.edms[rows] = edms
        rows = rows[~(is_converged | is_stalled)]
        if len(rows) == 0:
            break
    return minima


def _build_axes(
    factorization: Factorization,
    row: int,
    active_set: Mask,
    origin: _EvaluatedPoint,
    newton_step: Array,
    tolerance: float,
) -> Array:
    """Return the whitening matrix, (parameter, axis), with axes of one standard deviation."""
    is_free_global = ~active_set[factorization.partition.global_indices]
    axes = factorization.compute_whitening(row)[:, is_free_global]
    # A further axis lets the per-bin parameters reach their conditional minimum.
    per_bin_step = newton_step + axes @ (origin.gradient @ axes)
    squared_length = -origin.gradient @ per_bin_step
    if squared_length > _NOISE_RATIO * tolerance:
        axes = np.column_stack([axes, per_bin_step / np.sqrt(squared_length)])
    return np.where(active_set[:, None], 0.0, axes)


class _MinuitWithoutCovariance(Minuit):  # type: ignore[misc]
    def _make_covariance(self) -> None:
        """Skip the copy of MIGRAD's covariance, which is unused and takes longer than the fit."""


class _WhitenedProblem:
    """One row of a problem as a function of z, where the parameters are origin + axes @ z."""

    def __init__(
        self, problem: Problem, origin: _EvaluatedPoint, axes: Array, tolerance: float
    ) -> None:
        self._problem = problem
        self._origin = origin.point
        self._axes = axes
        self._tolerance = tolerance
        self._last_z = np.zeros(axes.shape[1])
        self._last = origin
        self._best = origin

    def run_migrad(self) -> _EvaluatedPoint:
        """Return the lowest point that MIGRAD evaluates."""
        axis_count = len(self._last_z)
        if axis_count == 0:
            return self._best
        second_derivatives = np.ones(axis_count)
        minuit = _MinuitWithoutCovariance(
            self._compute_value,
            self._last_z,
            grad=self._compute_gradient,
            g2=lambda _: second_derivatives,
            name=tuple(map(str, range(axis_count))),
        )
        minuit.strategy = 0
        minuit.tol = _MIGRAD_TOLERANCE_RATIO * self._tolerance / _EDM_PER_TOL
        minuit.migrad(_MAX_CALL_COUNT, iterate=1)
        return self._best

    def _evaluate_point(self, z: Array) -> _EvaluatedPoint:
        """Evaluate once for both the value and the gradient."""
        if not np.array_equal(z, self._last_z):
            points = self._problem.clip_points(self._origin + self._axes @ z)
            evaluation = self._problem.evaluate_points(points)
            self._last_z = z.copy()
            self._last = _EvaluatedPoint(points[0], evaluation.value[0], evaluation.gradient[0])
            if self._last.value < self._best.value:
                self._best = self._last
        return self._last

    def _compute_value(self, z: Array) -> float:
        return float(np.fmin(self._evaluate_point(z).value, _MAX_VALUE))

    def _compute_gradient(self, z: Array) -> Array:
        evaluated = self._evaluate_point(z)
        is_unclipped = evaluated.point == self._origin + self._axes @ z
        gradient: Array = np.where(is_unclipped, evaluated.gradient, 0.0) @ self._axes
        if gradient @ gradient > _NOISE_RATIO * self._tolerance:
            return gradient
        # A line search along a gradient that is only rounding noise would cost a dozen calls.
        return 0 * gradient
