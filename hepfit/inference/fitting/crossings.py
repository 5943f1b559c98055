"""Find where functions of conditional fits cross zero, with one batch of fits per iteration."""

from collections.abc import Callable

from hepfit.minimize.options import FitLevel
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.root_finding import find_roots

# Takes rows, a distance for each row, and the level of the fits. Returns the residuals in standard
# deviations, which are negative at distance 0, and their derivatives by the distance.
type ResidualFunction = Callable[[Indices, Array, FitLevel], tuple[Array, Array]]

# A Newton step of this relative size leaves an error of about its square.
_STEP_TOLERANCES = {FitLevel.LOCAL: 1e-2, FitLevel.MULTISTART: 3e-4, FitLevel.MIGRAD_REFINED: 3e-4}


def find_crossings(evaluate: ResidualFunction, guesses: Array, max_distances: Array) -> Array:
    """Return the root of each residual, or infinity if there is none within `max_distances`."""
    # Multistart costs more than the local fits, so it runs only near the roots.
    estimates = refine_crossings(evaluate, guesses, max_distances, FitLevel.LOCAL)
    return refine_crossings(evaluate, estimates, max_distances, FitLevel.MULTISTART)


def refine_crossings(
    evaluate: ResidualFunction, guesses: Array, max_distances: Array, level: FitLevel
) -> Array:
    """Return the root of each residual, with all fits at one level."""
    return find_roots(
        lambda rows, distances: evaluate(rows, distances, level),
        guesses,
        max_distances,
        _STEP_TOLERANCES[level],
    )
