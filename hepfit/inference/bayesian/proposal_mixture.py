"""The proposal of the importance sampler: a mixture of multivariate Student's t distributions.

The mixture models some coordinates only by their magnitudes, and learns their signs as a table of
probabilities, so the 2^k mirror images of a mode need one component. Some components always lie at
the best fit, because a narrow mode can be invisible at a low inverse temperature.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from hepfit.numerics.arrays import Array, Indices, get_diagonal

# The table of signs has 2^k entries.
MAX_MIRRORED_COUNT = 10

_FITTED_COMPONENT_COUNT = 5
_EM_ITERATION_COUNT = 10
_DEGREES_OF_FREEDOM = 7.0
# The total probability of the components at the best fit.
_BEST_FIT_PROBABILITY = 0.25
# The fraction of `_BEST_FIT_PROBABILITY` for the component that approximates the mode itself.
_MODE_FRACTION = 0.5
# These fractions of probability are spread evenly, so every component and sign pattern is sampled.
_UNIFORM_COMPONENT_FRACTION = 0.1
_MIN_UNIFORM_SIGN_FRACTION = 0.1
_MAX_EXTRA_UNIFORM_SIGN_FRACTION = 0.5
# Samples below this fraction of a typical weight are omitted from the fit, to save time.
_MIN_RELATIVE_WEIGHT = 0.02
# Regularization that keeps the covariances positive definite and the component weights above 0.
_RELATIVE_RIDGE = 1e-6
_MIN_VARIANCE = 1e-24
_MIN_RESPONSIBILITY = 1e-300


@dataclass(frozen=True, slots=True, eq=False)
class ModeApproximation:
    """A Gaussian at the best fit, and the priors, in the coordinates of the sampler."""

    center: Array
    covariance: Array
    prior_means: Array
    prior_sigmas: Array


@dataclass(frozen=True, slots=True, eq=False)
class _Components:
    probabilities: Array  # (component,)
    means: Array  # (component, dimension)
    cholesky_factors: Array  # (component, dimension, dimension)

    def compute_log_terms(self, points: Array) -> Array:
        """Return ln of each component's term of the density, as (component, point)."""
        dimension_count = points.shape[1]
        exponent = (_DEGREES_OF_FREEDOM + dimension_count) / 2
        log_constant = (
            gammaln(exponent)
            - gammaln(_DEGREES_OF_FREEDOM / 2)
            - dimension_count / 2 * math.log(_DEGREES_OF_FREEDOM * math.pi)
        )
        log_scales = np.log(get_diagonal(self.cholesky_factors)).sum(axis=1)
        log_prefactors = log_constant + np.log(self.probabilities) - log_scales
        whitened = (points - self.means[:, None]) @ np.linalg.inv(self.cholesky_factors).mT
        log_kernels = exponent * np.log1p(np.vecdot(whitened, whitened) / _DEGREES_OF_FREEDOM)
        log_terms: Array = log_prefactors[:, None] - log_kernels
        return log_terms


class ProposalMixture:
    """A mixture fitted to weighted points; `mirrored_columns` are modeled by their magnitudes."""

    def __init__(
        self,
        points: Array,
        weights: Array,
        mirrored_columns: Indices,
        mode: ModeApproximation,
        rng: np.random.Generator,
    ) -> None:
        self._mirrored_columns = mirrored_columns
        self._sign_bits = 2 ** np.arange(len(mirrored_columns))
        effective_count = float(1 / (weights @ weights))
        sign_patterns = (points[:, mirrored_columns] < 0) @ self._sign_bits
        pattern_weights = np.bincount(sign_patterns, weights, 2 ** len(mirrored_columns))
        self._sign_probabilities = _smooth_sign_probabilities(pattern_weights, effective_count)

        is_relevant = weights > _MIN_RELATIVE_WEIGHT / effective_count
        folded_points = points[is_relevant]
        folded_points[:, mirrored_columns] = np.abs(folded_points[:, mirrored_columns])
        relevant_weights = weights[is_relevant] / weights[is_relevant].sum()
        self._components = _merge_components(
            _fit_components(folded_points, relevant_weights, effective_count, rng),
            _build_best_fit_components(mode, mirrored_columns),
        )

    def sample_points(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Return points and ln of their density; draws with a negative magnitude are rejected."""
        components = self._components
        indices = rng.choice(len(components.probabilities), count, p=components.probabilities)
        deviates = rng.standard_normal((count, components.means.shape[1]))
        deviates *= np.sqrt(_DEGREES_OF_FREEDOM / rng.chisquare(_DEGREES_OF_FREEDOM, (count, 1)))
        offsets = np.vecdot(components.cholesky_factors[indices], deviates[:, None])
        points = components.means[indices] + offsets
        points = points[(points[:, self._mirrored_columns] >= 0).all(axis=1)]

        patterns = rng.choice(
            len(self._sign_probabilities), len(points), p=self._sign_probabilities
        )
        log_densities = logsumexp(components.compute_log_terms(points), axis=0)
        log_densities += np.log(self._sign_probabilities[patterns])
        points[:, self._mirrored_columns] *= np.where(patterns[:, None] & self._sign_bits, -1, 1)
        return points, log_densities


def _smooth_sign_probabilities(pattern_weights: Array, effective_count: float) -> Array:
    """Mix the weights with a uniform distribution, whose fraction grows for sparse samples."""
    pattern_count = len(pattern_weights)
    sparsity = pattern_count / (pattern_count + effective_count)
    uniform_fraction = _MIN_UNIFORM_SIGN_FRACTION + _MAX_EXTRA_UNIFORM_SIGN_FRACTION * sparsity
    return (1 - uniform_fraction) * pattern_weights + uniform_fraction / pattern_count


def _fit_components(
    points: Array, weights: Array, effective_count: float, rng: np.random.Generator
) -> _Components:
    """Fit components to weighted points by expectation maximization."""
    total_covariance = np.atleast_2d(np.cov(points.T, aweights=weights, bias=True))
    total_covariance += np.diag(_RELATIVE_RIDGE * np.diag(total_covariance) + _MIN_VARIANCE)
    # A component with few samples is shrunk toward the covariance of all samples.
    shrinkage_weight = (len(total_covariance) + 2) / effective_count / 2
    components = _Components(
        probabilities=np.full(_FITTED_COMPONENT_COUNT, 1 / _FITTED_COMPONENT_COUNT),
        means=points[rng.choice(len(points), _FITTED_COMPONENT_COUNT, p=weights)],
        cholesky_factors=np.linalg.cholesky(np.array([total_covariance] * _FITTED_COMPONENT_COUNT)),
    )
    uniform_probability = _UNIFORM_COMPONENT_FRACTION / _FITTED_COMPONENT_COUNT
    for _ in range(_EM_ITERATION_COUNT):
        responsibilities = softmax(components.compute_log_terms(points), axis=0)
        responsibilities = responsibilities * weights + _MIN_RESPONSIBILITY
        masses = responsibilities.sum(axis=1)
        means = responsibilities @ points / masses[:, None]
        offsets = points - means[:, None]
        scatter_matrices = (offsets * responsibilities[..., None]).mT @ offsets
        covariances = scatter_matrices + shrinkage_weight * total_covariance
        covariances /= (masses + shrinkage_weight)[:, None, None]
        probabilities = (1 - _UNIFORM_COMPONENT_FRACTION) * masses + uniform_probability
        components = _Components(probabilities, means, np.linalg.cholesky(covariances))
    return components


def _build_best_fit_components(mode: ModeApproximation, mirrored_columns: Indices) -> _Components:
    """Return the mode itself, and for each axis a copy that follows the prior along that axis."""
    dimension_count = len(mode.center)
    signs = np.ones(dimension_count)
    signs[mirrored_columns] = np.copysign(1.0, mode.center[mirrored_columns])
    follows_prior = np.eye(dimension_count + 1, dimension_count, k=-1, dtype=bool)
    means = np.where(follows_prior, mode.prior_means, signs * mode.center)
    means[:, mirrored_columns] = np.abs(means[:, mirrored_columns])
    factors = np.where(follows_prior, 0.0, signs)
    covariances = mode.covariance * factors[:, None] * factors[..., None]
    get_diagonal(covariances)[:] += np.where(follows_prior, mode.prior_sigmas**2, 0.0)
    axis_probabilities = np.full(dimension_count, (1 - _MODE_FRACTION) / dimension_count)
    probabilities = np.append(_MODE_FRACTION, axis_probabilities)
    return _Components(probabilities, means, np.linalg.cholesky(covariances))


def _merge_components(fitted: _Components, best_fit: _Components) -> _Components:
    fitted_probabilities = (1 - _BEST_FIT_PROBABILITY) * fitted.probabilities
    return _Components(
        probabilities=np.append(
            fitted_probabilities, _BEST_FIT_PROBABILITY * best_fit.probabilities
        ),
        means=np.concatenate([fitted.means, best_fit.means]),
        cholesky_factors=np.concatenate([fitted.cholesky_factors, best_fit.cholesky_factors]),
    )
