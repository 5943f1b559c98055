"""The posterior of the POI by quasi-random quadrature over the nuisance parameters."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from hepfit.inference.bayesian.posterior_support import NEGLIGIBLE_DELTA_TWICE_NLL, PosteriorSupport
from hepfit.inference.bayesian.weighted_samples import WeightedSamples
from hepfit.inference.fitting.laplace import Proposal
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.numerics.arrays import Array
from hepfit.numerics.quadrature import QuadratureRule, sample_sobol_nodes

# Above this dimension, Markov chains are faster.
MAX_DIMENSION_COUNT = 30
# The scatter of independent replicas gives the integration error.
_REPLICA_COUNT = 8
_NODE_COUNTS = (128, 512, 2048, 8192)
# The number of POI values with nuisance parameters (one integral each), and without (one fit each).
_INTEGRATED_VALUE_COUNT = 65
_FITTED_VALUE_COUNT = 1025
_INTERPOLATED_BIN_COUNT = 20_000
# The factor on the proposal's sigma in one dimension; the posterior can have heavier tails.
_PROPOSAL_WIDENING = 1.25
# Within 3 sigma of the mode, this fraction of the nodes must be effective.
_MIN_EFFICIENCY = 0.25
_CORE_DELTA_TWICE_NLL = 9.0


def iter_quadrature_estimates(
    profile: ProfileLikelihood, support: PosteriorSupport, prior_exponent: float, seed: int
) -> Iterator[list[WeightedSamples]]:
    """Yield independent replicas of the posterior, with an increasing number of nodes.

    The prior of the POI is POI^prior_exponent. The iteration ends early if the nuisance parameters
    are too many or too far from Gaussian.

    Yields:
        The replicas for one number of nodes.
    """
    free_indices = np.flatnonzero(~profile.model.parameters.fixed)
    nuisance_indices = np.setdiff1d(free_indices, profile.indices)
    dimension_count = len(nuisance_indices)
    if dimension_count > MAX_DIMENSION_COUNT:
        return
    coordinates = np.linspace(
        support.to_coordinate(support.lower),
        support.to_coordinate(support.upper),
        _INTEGRATED_VALUE_COUNT if dimension_count else _FITTED_VALUE_COUNT,
    )
    twice_nll, modes = profile.fit_points(support.to_values(coordinates)[:, None])
    if not dimension_count:
        delta_twice_nll = twice_nll - twice_nll.min()
        yield [_interpolate_posterior(coordinates, delta_twice_nll, support, prior_exponent)]
        return

    rows = np.flatnonzero(twice_nll < profile.minimum + 2 * NEGLIGIBLE_DELTA_TWICE_NLL)
    is_in_core = twice_nll[rows] < profile.minimum + _CORE_DELTA_TWICE_NLL
    proposal = Proposal.from_conditional_fits(profile, modes[rows], nuisance_indices)
    proposal.covariances[:] *= _PROPOSAL_WIDENING ** (2 / dimension_count**0.5)
    for node_count in _NODE_COUNTS:
        log_integrals, efficiencies = _integrate_replicas(
            proposal, dimension_count, node_count, seed
        )
        if not (efficiencies[is_in_core] > _MIN_EFFICIENCY).all():
            return
        replica_twice_nll = np.full((_REPLICA_COUNT, len(coordinates)), np.inf)
        replica_twice_nll[:, rows] = -2 * log_integrals.T
        yield [
            _interpolate_posterior(coordinates, delta_twice_nll, support, prior_exponent)
            for delta_twice_nll in replica_twice_nll - replica_twice_nll.min()
        ]


def _integrate_replicas(
    proposal: Proposal, dimension_count: int, node_count: int, seed: int
) -> tuple[Array, Array]:
    """Return ln of the integrals (fit, replica), and the effective fraction of each fit's nodes."""
    generators = np.random.default_rng([seed, node_count]).spawn(_REPLICA_COUNT)
    nodes = np.concatenate(
        [sample_sobol_nodes(dimension_count, node_count, generator) for generator in generators]
    )
    # The weights of each replica sum to 1.
    rule = QuadratureRule(np.log(nodes), np.full(len(nodes), 1 / node_count), tolerance=0.0)
    log_integrals = []
    log_effective_counts = []
    for _, log_terms in proposal.iter_log_terms(rule):
        log_integrals.append(logsumexp(log_terms.reshape(-1, _REPLICA_COUNT, node_count), axis=2))
        log_squared_sums = 2 * logsumexp(log_terms, axis=1)
        log_effective_counts.append(log_squared_sums - logsumexp(2 * log_terms, axis=1))
    return np.concatenate(log_integrals), np.exp(np.concatenate(log_effective_counts)) / len(nodes)


def _interpolate_posterior(
    coordinates: Array, delta_twice_nll: Array, support: PosteriorSupport, prior_exponent: float
) -> WeightedSamples:
    from scipy.interpolate import CubicSpline  # slow to import

    # The bins are narrowest at the lower end, where the prior can diverge.
    fractions = np.linspace(0, 1, _INTERPOLATED_BIN_COUNT + 1) ** 2
    edge_coordinates = coordinates[0] + (coordinates[-1] - coordinates[0]) * fractions
    edges = support.to_values(edge_coordinates)
    spline = CubicSpline(coordinates, np.exp(-delta_twice_nll / 2))
    likelihoods = np.maximum(spline((edge_coordinates[:-1] + edge_coordinates[1:]) / 2), 0.0)
    prior_masses = np.diff(edges ** (1 + prior_exponent))
    # A first value without weight lets an interval begin exactly at the lower end.
    values = np.append(edges[0], (edges[:-1] + edges[1:]) / 2)
    return WeightedSamples(values, np.append(0.0, likelihoods * prior_masses), is_random=False)
