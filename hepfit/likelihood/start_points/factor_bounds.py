"""Start points that move a weakly constrained normfactor to or from its lower bound."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hepfit.likelihood.likelihood import CompiledLikelihood
from hepfit.likelihood.start_points.minima import compute_inverse_diagonals, evaluate_minima
from hepfit.minimize.multistart import MinimaBatch, StartPoint
from hepfit.minimize.penalty_method import minimize_with_penalty
from hepfit.minimize.problem import LocalMinimizer
from hepfit.numerics.arrays import Indices

_TOTAL_PULL = 3.0  # a plausible sum in quadrature over all normsys of a sample
# The threshold on a sample's nonlinear yield increase at `_TOTAL_PULL`, relative to the yield of
# its channel. In published models that ratio is either below 1 or far above 10.
_MIN_RELATIVE_GAIN = 2.0
# A lower minimum at the bound requires that moving the factor to the bound increases the deviance
# by less than its current value. The Hessian overestimates that increase by up to this ratio.
_MAX_OVERESTIMATE_RATIO = 3.0
_MAX_PREDICTED_INCREASE = 30.0  # other parameters never compensate for a larger increase
_MAX_RELEASE_GAIN = 2.0  # the decrease of the deviance from freeing the factor again


def find_replaceable_factors(likelihood: CompiledLikelihood) -> Indices:
    """Return the non-negative, non-POI normfactors of channels that one sample can dominate.

    Many large normsys on a small sample multiply, so that with moderate pulls the sample can
    provide the whole yield of its channel.
    """
    parameters = likelihood.parameters
    layout = likelihood.rate_model.layout
    lower_slopes, upper_slopes = likelihood.rate_model.sample_factors.log_slopes
    log_gains = np.maximum(np.maximum(upper_slopes, -lower_slopes), 0.0)
    exponents = _TOTAL_PULL * np.linalg.norm(log_gains, axis=0)
    [sample_yields] = layout.sum_by_sample(np.abs(layout.nominal)[None])
    channel_yields = np.bincount(layout.channel_of_sample, sample_yields)
    nonlinear_gains = sample_yields * (np.expm1(exponents) - exponents)
    can_dominate = nonlinear_gains > _MIN_RELATIVE_GAIN * channel_yields[layout.channel_of_sample]

    names: set[str] = set()
    for channel_index in np.unique(layout.channel_of_sample[can_dominate]).tolist():
        for sample in layout.channels[channel_index].samples:
            if normfactors := sample.modifiers.get("normfactor"):
                names.update(normfactors.names)
    names.difference_update(likelihood.pois)
    indices = np.array(sorted(map(parameters.get_index, names)), dtype=np.intp)
    return indices[parameters.lower[indices] >= 0]


@dataclass(frozen=True, slots=True)
class FactorBoundGenerator:
    """A `StartGenerator` that moves a factor to its lower bound, or from there to 1.

    A barrier can lie between the two states, so the other parameters are first fitted with the
    factor fixed at its new value.

    Attributes:
        factor_indices: The result of `find_replaceable_factors`.
        local_minimizer: The algorithm for the fits with a fixed factor.
    """

    factor_indices: Indices
    local_minimizer: LocalMinimizer

    def generate_starts(self, minima: MinimaBatch) -> Iterator[StartPoint]:
        """Yield the conditional minima below the current deviance plus `_MAX_RELEASE_GAIN`."""
        problem = minima.problem
        deviances = evaluate_minima(minima).value
        distances = (minima.points - problem.lower)[:, self.factor_indices]
        variances = 2 * compute_inverse_diagonals(minima)[:, self.factor_indices]
        max_increases = np.minimum(_MAX_OVERESTIMATE_RATIO * deviances, _MAX_PREDICTED_INCREASE)
        is_near_bound = distances**2 < max_increases[:, None] * variances
        rows, columns = (is_near_bound & ~problem.is_fixed[:, self.factor_indices]).nonzero()
        if len(rows) == 0:
            return

        lower = problem.lower[rows]
        upper = problem.upper[rows]
        coordinates = (np.arange(len(rows)), self.factor_indices[columns])
        unit_values = np.clip(1.0, lower[coordinates], upper[coordinates])
        values = np.where(distances[rows, columns] > 0, lower[coordinates], unit_values)
        lower[coordinates] = values
        upper[coordinates] = values
        conditional_problem = replace(problem.select_rows(rows), lower=lower, upper=upper)
        cutoffs = deviances[rows] + _MAX_RELEASE_GAIN
        conditional = minimize_with_penalty(
            self.local_minimizer, conditional_problem, minima.points[rows], cutoffs
        )
        for index in np.flatnonzero(conditional.is_converged & (conditional.values < cutoffs)):
            yield StartPoint(minima.rows[rows[index]], conditional.points[index])
