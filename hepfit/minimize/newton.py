"""Damped Newton's method with an active set, for a batch of bounded problems."""

from dataclasses import dataclass

import numpy as np

from hepfit.minimize.problem import Evaluation, MinimizationResult, Problem
from hepfit.numerics.arrays import Array, Mask
from hepfit.numerics.block_hessian import BlockHessian
from hepfit.numerics.factorization import (
    FIXED_PARAMETER_PENALTY,
    RELATIVE_RIDGE,
    Factorization,
    eliminate_blocks,
)

MAX_ITERATION_COUNT = 200  # most fits need about ten

# The line search uses Armijo's condition with the customary safeguards.
SUFFICIENT_DECREASE = 1e-4
_MIN_BACKTRACKING_FACTOR = 0.1
_MAX_BACKTRACKING_FACTOR = 0.5
_MAX_BACKTRACK_COUNT = 12

# The damping starts at `_INITIAL_DAMPING`, and is reset to 0 below `_MIN_DAMPING`.
_INITIAL_DAMPING = 1e-3
_MIN_DAMPING = 1e-5
_MAX_DAMPING = 1e14  # the steps are then below the rounding of the parameters
_DAMPING_REDUCTION = 10.0  # divides the damping after a full step
_MIN_DAMPED_EDM_RATIO = 100.0  # below this EDM / tolerance, the damping is reset to 0
_SHORT_STEP_LENGTH = 0.2  # a step length up to this value increases the damping
_MIN_STEP_LENGTH_FOR_DAMPING = 0.01  # limits one increase of the damping to a factor of 100

# Below this EDM the quadratic model is accurate enough to compare a row with its cutoff.
_MAX_CUTOFF_EDM = 0.02
# The relative error of the EDM is of third order: at most this factor times sqrt(EDM).
_EDM_ERROR_FACTOR = 3.0
_NEGLIGIBLE_GAIN = 3e-4  # a row stops if its minimum is less than this far below its cutoff

# The numbers of rounds in `_restrict_steps_to_bounds` that fix one parameter, and that fix every
# parameter that crosses a bound.
_SINGLE_BOUND_ROUND_COUNT = 6
_BULK_BOUND_ROUND_COUNT = 3
_BOUND_OVERSHOOT = 1 + 1e-15  # so that clipping puts a parameter exactly on its bound

# A point with an indefinite Hessian and an EDM below `_SADDLE_EDM` is a saddle point. A step along
# the most negative eigenvector must lower the objective by at least `_SADDLE_EDM`. The step lengths
# are in standard deviations.
_SADDLE_EDM = 1e-3
_SADDLE_STEP_LENGTHS = np.outer([1, -1], 4.0 ** np.arange(-3, 5)).reshape(-1, 1)


@dataclass(frozen=True, slots=True)
class _NewtonSteps:
    steps: Array
    edms: Array  # NaN where the Hessian is not finite
    is_convex: Mask


@dataclass(frozen=True, slots=True)
class _LineSearchResult:
    points: Array
    values: Array
    step_lengths: Array  # as fractions of the full steps
    evaluation: Evaluation | None  # at `points`, if it was computed


def minimize_newton(problem: Problem, start_points: Array, cutoffs: Array) -> MinimizationResult:
    """Minimize each row, but stop a row as soon as its minimum must be above its cutoff."""
    options = problem.options
    points = problem.clip_points(start_points)
    minima = MinimizationResult.from_start_points(problem, points)
    rows = np.arange(len(problem))
    damping = np.zeros(len(problem))
    current = problem.evaluate_points(points)
    for iteration_count in range(1, MAX_ITERATION_COUNT + 1):
        newton = _compute_steps(problem, points, current, damping)
        edms = newton.edms
        is_undamped = damping == 0
        is_converged = is_undamped & (edms < options.compute_edm_tolerances(current.value))
        exceeds_cutoff = is_undamped & _is_above_cutoff(current.value, newton, cutoffs[rows])
        is_final = is_converged | exceeds_cutoff | ~np.isfinite(edms)

        line_search = _search_line(problem, points, current, newton.steps, is_final)
        points = line_search.points
        edm_ratios = edms / options.compute_edm_tolerances(line_search.values)
        is_stalled = is_undamped & (line_search.step_lengths == 0)
        is_converged |= is_stalled & (edm_ratios < options.stalled_edm_factor)
        minima.points[rows] = points
        minima.values[rows] = line_search.values
        minima.is_converged[rows] = is_converged
        minima.iteration_counts[rows] = iteration_count
        minima.edms[rows] = edms

        damping = _update_damping(damping, line_search.step_lengths, edm_ratios)
        is_active = ~(is_final | is_converged) & (damping < _MAX_DAMPING)
        if not is_active.any():
            break
        if is_active.all():
            current = line_search.evaluation or problem.evaluate_points(points)
            continue
        active_rows = np.flatnonzero(is_active)
        rows = rows[active_rows]
        points = points[active_rows]
        damping = damping[active_rows]
        problem = problem.select_rows(active_rows)
        current = problem.evaluate_points(points)
    return minima


def _is_above_cutoff(values: Array, newton: _NewtonSteps, cutoffs: Array) -> Mask:
    """Return which rows cannot get significantly below their cutoffs."""
    is_candidate: Mask = values > cutoffs
    if not is_candidate.any():
        return is_candidate
    edms = newton.edms
    max_gains = edms * (1 + _EDM_ERROR_FACTOR * np.sqrt(np.abs(edms)))
    is_candidate &= newton.is_convex & (edms < _MAX_CUTOFF_EDM)
    is_candidate &= values - max_gains > cutoffs - _NEGLIGIBLE_GAIN
    return is_candidate


def _update_damping(damping: Array, step_lengths: Array, edm_ratios: Array) -> Array:
    """Increase the damping after a short step, and reduce it after a full step."""
    stays_damped = (damping > _MIN_DAMPING) & (edm_ratios > _MIN_DAMPED_EDM_RATIO)
    reduced = np.where(stays_damped, damping / _DAMPING_REDUCTION, 0.0)
    increased = np.maximum(damping, _INITIAL_DAMPING)
    increased /= np.maximum(step_lengths, _MIN_STEP_LENGTH_FOR_DAMPING)
    after_partial_step = np.where(step_lengths > _SHORT_STEP_LENGTH, damping, increased)
    return np.where(step_lengths == 1, reduced, after_partial_step)


def _compute_steps(
    problem: Problem, points: Array, current: Evaluation, damping: Array
) -> _NewtonSteps:
    hessian = current.hessian
    active_set = problem.find_active_set(points, current.gradient)
    if damping.any():
        # A model is assumed to be nearly linear over one unit, or the parameter's size if larger.
        metric = np.minimum(hessian.compute_scales(), 1 / np.maximum(points**2, 1.0))
        hessian = hessian.with_damping(damping[:, None] * metric)
    gradients = np.where(active_set, 0.0, current.gradient)
    factorization = Factorization.from_hessian(hessian, active_set)
    steps = np.where(active_set, 0.0, factorization.solve(-gradients))
    edms = np.where(factorization.is_positive, -np.vecdot(gradients, steps) / 2, np.nan)
    steps = _restrict_steps_to_bounds(problem, points, hessian, gradients, active_set, steps)
    is_saddle = ~factorization.is_exact & (edms < _SADDLE_EDM)
    for row in np.flatnonzero(is_saddle).tolist():
        step = _find_saddle_step(problem, points, current, hessian, active_set, row)
        if step is not None:
            steps[row] = step
            edms[row] = 1.0  # any value above the tolerance
    return _NewtonSteps(steps, edms, factorization.is_exact)


def _restrict_steps_to_bounds(
    problem: Problem,
    points: Array,
    hessian: BlockHessian,
    gradients: Array,
    active_set: Mask,
    steps: Array,
) -> Array:
    """Return steps that stay within the bounds.

    Each round follows a step to its first bound, fixes that parameter there, and solves for the
    remaining free parameters. With clipping alone, the free parameters would compensate for the
    part of the step that is clipped. Thousands of parameters can reach a bound in one step, so the
    last rounds fix all of them at once, which does not guarantee descent.
    """
    targets = points + steps
    path_ends = points
    is_fixed = active_set
    for round_index in range(_SINGLE_BOUND_ROUND_COUNT + _BULK_BOUND_ROUND_COUNT):
        clipped = problem.clip_points(targets)
        crosses_bound = (clipped != targets) & ~is_fixed
        if not crosses_bound.any():
            break
        rows = np.flatnonzero(crosses_bound.any(axis=1))
        if round_index < _SINGLE_BOUND_ROUND_COUNT:
            remaining_steps = targets - path_ends
            fractions = np.where(crosses_bound, (clipped - path_ends) / remaining_steps, 1.0)
            min_fractions = fractions.min(axis=1, keepdims=True)
            crosses_bound &= fractions <= min_fractions
            advanced = path_ends + min_fractions * remaining_steps
            path_ends = np.where(crosses_bound, clipped, advanced)
        is_fixed = is_fixed | crosses_bound
        right_sides = np.where(is_fixed, FIXED_PARAMETER_PENALTY * (clipped - points), -gradients)
        factorization = Factorization.from_hessian(hessian.select_rows(rows), is_fixed[rows])
        solved = points[rows] + factorization.solve(right_sides[rows])
        targets[rows] = np.where(is_fixed[rows], clipped[rows], solved)
    if is_fixed is active_set:
        return steps
    for end_points in (path_ends, problem.clip_points(targets)):
        bounded_steps = (end_points - points) * _BOUND_OVERSHOOT
        is_descent = np.vecdot(gradients, bounded_steps) < 0
        steps = np.where(is_descent[:, None], bounded_steps, steps)
    return steps


def _find_saddle_step(
    problem: Problem,
    points: Array,
    current: Evaluation,
    hessian: BlockHessian,
    active_set: Mask,
    row: int,
) -> Array | None:
    """Return a step that descends along the most negative eigenvector, if there is one."""
    rows = np.array([row])
    hessian = hessian.select_rows(rows)
    scales = hessian.compute_scales()
    diagonal = np.where(active_set[rows], FIXED_PARAMETER_PENALTY, RELATIVE_RIDGE * scales)
    elimination = eliminate_blocks(hessian, 1.0, diagonal)
    [schur_complement] = elimination.schur_complement
    is_usable = schur_complement.size > 0 and np.isfinite(schur_complement).all()
    if not (elimination.is_positive[0] and is_usable):
        return None

    sigmas = (scales + diagonal)[0, hessian.partition.global_indices] ** -0.5
    _, eigenvectors = np.linalg.eigh(schur_complement * sigmas * sigmas[:, None])
    global_direction = eigenvectors[:, 0] * sigmas
    per_bin_direction = -(elimination.elimination_matrix @ global_direction)
    [direction] = hessian.partition.join_vectors(global_direction[None], per_bin_direction)
    steps = _SADDLE_STEP_LENGTHS * np.where(active_set[row], 0.0, direction)

    trial_problem = problem.select_rows(np.repeat(rows, len(steps)))
    trial = trial_problem.evaluate_points(trial_problem.clip_points(points[row] + steps))
    values = np.nan_to_num(trial.value, nan=np.inf)
    if values.min() > current.value[row] - _SADDLE_EDM:
        return None
    best_step: Array = steps[values.argmin()]
    return best_step


def _search_line(
    problem: Problem, points: Array, current: Evaluation, steps: Array, is_final: Mask
) -> _LineSearchResult:
    """Shorten each step until it descends. A final step is tried only at its full length."""
    trial_points = problem.clip_points(points + steps)
    trial = problem.evaluate_points(trial_points)
    linear_changes = np.minimum(np.vecdot(current.gradient, trial_points - points), 0.0)
    is_accepted = trial.value <= current.value + SUFFICIENT_DECREASE * linear_changes
    step_lengths = np.ones(len(points))
    if is_accepted.all():
        return _LineSearchResult(trial_points, trial.value, step_lengths, trial)

    end_points = np.where(is_accepted[:, None], trial_points, points)
    values = np.where(is_accepted, trial.value, current.value)
    rows = np.flatnonzero(~is_accepted & ~is_final)
    steps = steps[rows]
    linear_changes = linear_changes[rows]
    changes = (trial.value - current.value)[rows]
    for _ in range(_MAX_BACKTRACK_COUNT):
        if len(rows) == 0:
            break
        factors = compute_backtracking_factor(linear_changes, changes)
        steps = steps * factors[:, None]
        step_lengths[rows] *= factors
        subproblem = problem.select_rows(rows)
        trial_points = subproblem.clip_points(points[rows] + steps)
        changes = subproblem.evaluate_points(trial_points).value - current.value[rows]
        displacements = trial_points - points[rows]
        linear_changes = np.minimum(np.vecdot(current.gradient[rows], displacements), 0.0)

        is_descent = changes < SUFFICIENT_DECREASE * linear_changes
        accepted_rows = rows[is_descent]
        end_points[accepted_rows] = trial_points[is_descent]
        values[accepted_rows] += changes[is_descent]
        is_accepted[accepted_rows] = True
        is_rejected = ~is_descent
        rows = rows[is_rejected]
        steps = steps[is_rejected]
        linear_changes = linear_changes[is_rejected]
        changes = changes[is_rejected]
    return _LineSearchResult(end_points, values, np.where(is_accepted, step_lengths, 0.0), None)


def compute_backtracking_factor(linear_changes: Array, changes: Array) -> Array:
    """Return the minimum of the parabola through a rejected step, as a fraction of that step."""
    fractions = -linear_changes / (2 * (changes - linear_changes))
    # Unlike clip, fmax replaces the NaN of a step that overflowed.
    factors: Array = np.fmin(np.fmax(fractions, _MIN_BACKTRACKING_FACTOR), _MAX_BACKTRACKING_FACTOR)
    return factors
