"""Find the roots of many increasing functions at once."""

from collections.abc import Callable

import numpy as np

from hepfit.errors import FitError
from hepfit.numerics.arrays import Array, Indices, Mask

# Takes the unfinished rows and a distance for each; returns the values and their derivatives.
type IncreasingFunction = Callable[[Indices, Array], tuple[Array, Array]]

_MAX_ITERATION_COUNT = 100
# Newton's method overshoots where a function is nearly flat.
_MAX_GROWTH_FACTOR = 10.0
# Inside a bracket, a Newton step that shrinks less than this is no faster than bisection.
_MAX_STEP_RATIO = 0.7
# A bracket that starts at 0 has no geometric mean, so its upper end is divided by this.
_SHRINK_FACTOR = 4.0
# A bracket of this relative width locates a discontinuity.
_MIN_RELATIVE_BRACKET_WIDTH = 1e-6
# A function that is positive at this fraction of the guess is taken to have no positive root.
_MIN_GUESS_FRACTION = 1e-18
# Where the derivative diverges, a small step alone does not show a root.
_MAX_RESIDUAL = 0.1


def find_roots(
    evaluate: IncreasingFunction, guesses: Array, max_distances: Array, step_tolerance: float
) -> Array:
    """Find the distance at which each function, negative at 0, turns positive.

    This is Newton's method inside a bracket. SciPy's solvers cannot combine both for a batch.

    Args:
        evaluate: The functions, scaled so that a value of 1 is far from a root.
        guesses: The first distance to evaluate, for each function.
        max_distances: The end of each search. A function with a maximum distance of 0 is skipped.
        step_tolerance: The relative size of the last Newton step. The relative error of a root is
            about `step_tolerance**2`.

    Returns:
        The roots; infinite for a function that is still negative at its maximum distance.

    Raises:
        FitError: The search did not converge.
    """
    roots = np.full(len(guesses), np.inf)
    rows = np.flatnonzero(max_distances > 0)
    first_distances = np.minimum(guesses, max_distances)
    distances = first_distances[rows]
    lower = np.zeros(len(rows))
    upper = np.full(len(rows), np.inf)
    previous_steps = np.full(len(rows), np.inf)
    for _ in range(_MAX_ITERATION_COUNT):
        if not len(rows):
            return roots
        values, derivatives = evaluate(rows, distances)
        lower = np.where(values < 0, distances, lower)
        upper = np.where(values < 0, upper, distances)

        with np.errstate(all="ignore"):
            newton_distances = distances - values / derivatives
        steps = np.abs(newton_distances - distances)
        is_accepted = (derivatives > 0) & (newton_distances > 0)
        is_accepted &= (newton_distances >= lower) & (newton_distances <= upper)
        is_accepted &= np.isinf(upper) | (steps < _MAX_STEP_RATIO * previous_steps)
        next_distances = np.where(is_accepted, newton_distances, _split_brackets(lower, upper))
        next_distances = np.minimum(next_distances, _MAX_GROWTH_FACTOR * distances)
        next_distances = np.minimum(next_distances, max_distances[rows])

        is_converged = is_accepted & (steps < step_tolerance * distances)
        is_converged &= np.abs(values) < _MAX_RESIDUAL
        is_converged |= upper - lower < _MIN_RELATIVE_BRACKET_WIDTH * distances
        roots[rows[is_converged]] = next_distances[is_converged]
        is_near_zero = next_distances < _MIN_GUESS_FRACTION * first_distances[rows]
        if (is_near_zero & ~is_converged).any():
            break

        is_active = ~is_converged & (lower < max_distances[rows])
        previous_steps = np.abs(next_distances - distances)[is_active]
        rows = rows[is_active]
        distances = next_distances[is_active]
        lower = lower[is_active]
        upper = upper[is_active]
    raise FitError(
        f"the search for a crossing point did not converge for {len(rows)} of {len(guesses)} "
        "functions"
    )


def _split_brackets(lower: Array, upper: Array) -> Array:
    """Return the geometric mean of each bracket, or `upper / _SHRINK_FACTOR` if `lower` is 0."""
    has_lower_end = lower > 0
    geometric_means = np.sqrt(lower * np.where(has_lower_end, upper, 0.0))
    return np.where(has_lower_end, geometric_means, upper / _SHRINK_FACTOR)


def bisect(
    is_above_root: Callable[[Array], Mask], lower: Array, upper: Array, iteration_count: int
) -> tuple[Array, Array]:
    """Halve each bracket `iteration_count` times, and return its final lower and upper end."""
    for _ in range(iteration_count):
        midpoints = (lower + upper) / 2
        is_above = is_above_root(midpoints)
        lower = np.where(is_above, lower, midpoints)
        upper = np.where(is_above, midpoints, upper)
    return lower, upper
