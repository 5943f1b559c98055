"""Quadrature of a batch of nearly Gaussian functions over a box."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from hepfit.numerics.arrays import Array
from hepfit.numerics.grids import build_mesh

_PRODUCT_RULE_ORDERS = (3, 4, 6, 10, 18, 36, 90)
_SOBOL_PAIR_COUNTS = (16, 64, 256, 1024, 4096)
# The cost of a product rule is exponential in the dimension.
_MAX_PRODUCT_DIMENSION_COUNT = 3
_MAX_NODE_COUNT = 8192
# Sobol rules converge more slowly than product rules, so their tolerance is looser.
_PRODUCT_RULE_TOLERANCE = 0.003
_SOBOL_RULE_TOLERANCE = 0.02
# Half the resolution of SciPy's 30-bit Sobol points, so that no node is 0.
_SOBOL_OFFSET = 2.0**-31
# Keeps the complement of a node above 0, so that its logarithm is finite.
_MAX_LOG_NODE = -1e-300


@dataclass(frozen=True, slots=True, eq=False)
class QuadratureRule:
    """Nodes and weights in the unit cube.

    Attributes:
        log_nodes: The logarithms of the nodes, shape (node, dimension).
        weights: The weight of each node. The weights sum to 1.
        tolerance: The change of -2 ln(integral) from the previous rule that counts as converged.
    """

    log_nodes: Array
    weights: Array
    tolerance: float


def build_product_rule(dimension_count: int, order: int) -> QuadratureRule:
    """Return the rule that `transform_nodes` maps to Gauss-Hermite nodes in an unbounded box."""
    axis_nodes, axis_weights = np.polynomial.hermite_e.hermegauss(order)
    log_nodes = build_mesh([log_ndtr(axis_nodes)] * dimension_count)
    weights = build_mesh([axis_weights / axis_weights.sum()] * dimension_count).prod(axis=1)
    return QuadratureRule(log_nodes, weights, _PRODUCT_RULE_TOLERANCE)


def build_legendre_rule(dimension_count: int, order: int) -> tuple[Array, Array]:
    """Return the Gauss-Legendre nodes of one axis of [-1, 1]^k, and the weights of their mesh."""
    axis_nodes, axis_weights = np.polynomial.legendre.leggauss(order)
    return axis_nodes, build_mesh([axis_weights] * dimension_count).prod(axis=1)


def sample_sobol_nodes(
    dimension_count: int, node_count: int, seed: int | np.random.Generator
) -> Array:
    """Return scrambled Sobol points in the open unit cube, shape (node, dimension)."""
    from scipy.stats.qmc import Sobol  # slow to import

    return Sobol(dimension_count, seed=seed).random(node_count) + _SOBOL_OFFSET


def iter_quadrature_rules(dimension_count: int) -> Iterator[QuadratureRule]:
    """Yield rules with an increasing number of nodes."""
    if dimension_count <= _MAX_PRODUCT_DIMENSION_COUNT:
        for order in _PRODUCT_RULE_ORDERS:
            if order**dimension_count <= _MAX_NODE_COUNT:
                yield build_product_rule(dimension_count, order)
        return
    for pair_count in _SOBOL_PAIR_COUNTS:
        nodes = sample_sobol_nodes(dimension_count, pair_count, seed=pair_count)
        antithetic_nodes = np.concatenate([nodes, 1 - nodes])
        weights = np.full(2 * pair_count, 0.5 / pair_count)
        yield QuadratureRule(np.log(antithetic_nodes), weights, _SOBOL_RULE_TOLERANCE)


def transform_nodes(
    rule: QuadratureRule, means: Array, covariances: Array, bounds: Array
) -> tuple[Array, Array]:
    """Map `rule` to Gaussians truncated to `bounds`, which has the shape (2, dimension).

    Each coordinate follows its Gaussian conditional on the previous coordinates (Genz, J. Comput.
    Graph. Stat. 1 (1992) 141), and the weights divide that density out.

    Returns:
        The nodes (batch, node, dimension) and the logarithms of their weights (batch, node).
    """
    cholesky_factors = np.linalg.cholesky(covariances)
    nodes = np.repeat(means[:, None], len(rule.weights), axis=1)
    log_weights = np.tile(np.log(rule.weights), (len(means), 1))
    for axis in range(means.shape[1]):
        sigmas = cholesky_factors[:, axis, axis, None]
        lower, upper = (bounds[:, axis, None, None] - nodes[..., axis]) / sigmas
        deviates, log_masses = _invert_truncated_normal(rule.log_nodes[:, axis], lower, upper)
        nodes[..., axis:] += deviates[..., None] * cholesky_factors[:, None, axis:, axis]
        log_weights += log_masses + deviates**2 / 2 + np.log(np.sqrt(2 * np.pi) * sigmas)
    return np.clip(nodes, *bounds), log_weights


def _invert_truncated_normal(
    log_probabilities: Array, lower: Array, upper: Array
) -> tuple[Array, Array]:
    """Return quantiles of the standard normal on [lower, upper], and ln of its mass there."""
    # The distribution function is accurate only in the lower tail, so upper-tail intervals are
    # reflected.
    is_reflected = lower + upper > 0
    tail_lower = np.where(is_reflected, -upper, lower)
    tail_upper = np.where(is_reflected, -lower, upper)
    log_complements = np.log(-np.expm1(np.minimum(log_probabilities, _MAX_LOG_NODE)))
    log_fractions = np.where(is_reflected, log_complements, log_probabilities)

    log_lower_cdf = log_ndtr(tail_lower)
    log_upper_cdf = log_ndtr(tail_upper)
    log_masses = log_upper_cdf + np.log(-np.expm1(log_lower_cdf - log_upper_cdf))
    log_cdf = np.minimum(np.logaddexp(log_lower_cdf, log_fractions + log_masses), 0.0)
    quantiles = np.clip(ndtri_exp(log_cdf), tail_lower, tail_upper)
    return np.where(is_reflected, -quantiles, quantiles), log_masses
