"""Local maximization of yields over the region in which -2 ln L increases by at most 1."""

import numpy as np

from hepfit.inference.diagnostics.restarted_lbfgs import RestartedLbfgs
from hepfit.inference.diagnostics.yield_derivatives import YieldAggregator
from hepfit.inference.diagnostics.yield_objective import CONTOUR_VALUE, YieldObjective
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.minimize.penalty_method import minimize_with_penalty
from hepfit.minimize.problem import MinimizationResult, Problem
from hepfit.numerics.arrays import Array, Indices, split_rows
from hepfit.numerics.factorization import Factorization

RELATIVE_TOLERANCE = 0.01  # relative to the distance from a yield to an end of its interval

_MAX_ROUND_COUNT = 14
_MIN_BRACKET_RATIO = 1.1  # a narrower bracket of the slope has converged
_MAX_SLOPE_CHANGE_RATIO = 30.0
_MAX_PROJECTION_COUNT = 4
_MAX_PROJECTION_RATIO = 3.0  # a minimum farther from q = 1 is not projected
# The range of k in the model sqrt(q) = c * distance^k along a ray from the best fit.
_EXPONENT_BOUNDS = (0.5, 4.0)


class YieldMaximizer:
    """Maximizes signed yields by a sequence of fits of `YieldObjective`."""

    def __init__(
        self, profile: ProfileLikelihood, aggregator: YieldAggregator, central_values: Array
    ) -> None:
        self._profile = profile
        self._aggregator = aggregator
        self._central_values = central_values
        model = profile.model
        free_fit = profile.free_fit
        objective = model.likelihood.build_objective(profile.data[None])
        hessian = objective.evaluate_points(free_fit.points, free_fit.penalty_weights).hessian
        is_fixed = model.parameters.fixed[None]
        factorization = Factorization.from_hessian(hessian.to_gauss_newton(), is_fixed)
        penalty_weight = float(free_fit.penalty_weights[0])
        self._minimizer = RestartedLbfgs(factorization.build_solver(0), penalty_weight)

    def maximize_changes(
        self, indices: Indices, signs: Array, scales: Array, start_points: Array
    ) -> Array:
        """Return the largest signed change of each yield at q <= 1, or NaN if it was not found.

        Each round is one fit. The slope of the yield with respect to sqrt(q), which starts at
        `scales`, is adjusted until the fit ends near q = 1.
        """
        max_changes = np.zeros(len(indices))
        slopes = scales.copy()
        min_slopes = np.zeros(len(indices))
        max_slopes = np.full(len(indices), np.inf)
        points = start_points.copy()
        rows = np.arange(len(indices))
        for round_index in range(_MAX_ROUND_COUNT):
            minima = self._minimize(indices[rows], 2 * signs[rows] / slopes[rows], points[rows])
            points[rows] = minima.points
            sqrt_q, changes = self._evaluate(indices[rows], minima.points, minima.penalty_weights)
            is_inside = sqrt_q <= 1
            inside_changes = np.where(is_inside, changes, np.nan)
            contour_changes = self._project_to_contour(indices[rows], minima, sqrt_q)
            for candidates in (inside_changes, contour_changes):
                max_changes[rows] = np.fmax(max_changes[rows], signs[rows] * candidates)

            # No point at q <= 1 can lie below the minimum of the objective, which bounds the yield.
            upper_bounds = (CONTOUR_VALUE - minima.values) * slopes[rows] / 2
            tolerances = RELATIVE_TOLERANCE * np.maximum(max_changes[rows], scales[rows] / 2)
            is_done = upper_bounds - max_changes[rows] < tolerances
            max_slopes[rows] = np.where(is_inside, slopes[rows], max_slopes[rows])
            min_slopes[rows] = np.where(is_inside, min_slopes[rows], slopes[rows])
            # Where the profile is not concave, the fit jumps across q = 1, so the upper bound is
            # never reached and only the bracket of the slope converges.
            is_done |= max_slopes[rows] < _MIN_BRACKET_RATIO * min_slopes[rows]

            extrapolated = _extrapolate_slopes(slopes[rows], sqrt_q, round_index)
            midpoints = np.sqrt(min_slopes[rows] * max_slopes[rows])
            is_bracketed = np.isfinite(midpoints) & (midpoints > 0)
            slopes[rows] = np.where(is_bracketed, midpoints, extrapolated)
            rows = rows[~(is_done & minima.is_converged)]
            if not len(rows):
                break
        max_changes[rows] = np.nan
        return max_changes

    def _minimize(self, indices: Indices, multipliers: Array, starts: Array) -> MinimizationResult:
        lower, upper = self._profile.fitter.build_bounds(len(indices))
        penalty_weights = np.full(len(indices), self._minimizer.penalty_weight)
        objective = self._build_objective(indices, multipliers)
        problem = Problem(objective, lower, upper, penalty_weights, is_preconditioned=True)
        cutoffs = np.full(len(indices), np.inf)
        return minimize_with_penalty(self._minimizer, problem, starts, cutoffs)

    def _project_to_contour(
        self, indices: Indices, minima: MinimizationResult, sqrt_q: Array
    ) -> Array:
        """Return the yields' changes at q = 1 on the rays through `minima`; NaN if not reached."""
        best_point = self._profile.best_point
        bounds = self._profile.fitter.build_bounds()
        changes = np.full(len(indices), np.nan)
        lengths = 1 / sqrt_q  # the distance along each ray, relative to the ray's minimum
        is_near = (lengths > 1 / _MAX_PROJECTION_RATIO) & (lengths < _MAX_PROJECTION_RATIO)
        rows = np.flatnonzero(is_near)
        for _ in range(_MAX_PROJECTION_COUNT):
            if not len(rows):
                break
            steps = (minima.points[rows] - best_point) * lengths[rows, None]
            trial_points = np.clip(best_point + steps, *bounds)
            trial_sqrt_q, trial_changes = self._evaluate(
                indices[rows], trial_points, minima.penalty_weights[rows]
            )
            is_on_contour = np.abs(trial_sqrt_q - 1) < RELATIVE_TOLERANCE / 4
            changes[rows[is_on_contour]] = trial_changes[is_on_contour]
            # A power law through the minimum allows for a q that is steeper than a parabola.
            exponents = np.log(trial_sqrt_q / sqrt_q[rows]) / np.log(lengths[rows])
            exponents = np.clip(np.nan_to_num(exponents), *_EXPONENT_BOUNDS)
            lengths[rows] /= trial_sqrt_q ** (1 / exponents)
            rows = rows[~is_on_contour & np.isfinite(trial_sqrt_q)]
        return changes

    def _evaluate(
        self, indices: Indices, points: Array, penalty_weights: Array
    ) -> tuple[Array, Array]:
        """Return sqrt(q) and the change of one yield at each point."""
        objective = self._build_objective(indices, np.zeros(len(indices)))
        sqrt_q = np.empty(len(indices))
        changes = np.empty(len(indices))
        for rows in split_rows(np.arange(len(indices)), objective.gradient_batch_size):
            batch_objective = objective.select_rows(rows)
            evaluation = batch_objective.evaluate_points(points[rows], penalty_weights[rows])
            sqrt_q[rows] = np.sqrt(np.maximum(evaluation.q, 0.0))
            changes[rows] = evaluation.changes
        return sqrt_q, changes

    def _build_objective(self, indices: Indices, multipliers: Array) -> YieldObjective:
        data = self._profile.data
        batch_data = np.broadcast_to(data, (len(indices), len(data)))
        return YieldObjective(
            deviance=self._profile.model.likelihood.build_objective(batch_data),
            min_deviance=float(self._profile.free_fit.values[0]),
            aggregator=self._aggregator,
            yield_indices=indices,
            central_values=self._central_values[indices],
            multipliers=multipliers,
        )


def _extrapolate_slopes(slopes: Array, sqrt_q: Array, round_index: int) -> Array:
    """Return the slopes at which a linear yield would end at q = 1; later rounds go farther."""
    ratios = (sqrt_q * (1 + sqrt_q**2) / 2) ** (1 + round_index)
    return slopes * np.clip(ratios, 1 / _MAX_SLOPE_CHANGE_RATIO, _MAX_SLOPE_CHANGE_RATIO)
