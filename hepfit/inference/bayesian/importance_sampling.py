"""Adaptive importance sampling from a prior to a multimodal posterior.

The likelihood is raised to an inverse temperature that increases to 1, and at each stage a mixture
is fitted to the weighted samples. Only samples of the last mixture are kept, so the estimate of the
evidence is unbiased.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import logsumexp, softmax

from hepfit.errors import FitError
from hepfit.inference.bayesian.proposal_mixture import ModeApproximation, ProposalMixture
from hepfit.numerics.arrays import Array, Indices, Mask
from hepfit.numerics.root_finding import bisect

# The sample count and the target effective count of a stage are c0 + c1 d + c2 d^2 in d dimensions,
# because a covariance has O(d^2) entries to estimate.
_STAGE_SAMPLE_COUNT_COEFFICIENTS = (600, 300, 10)
_STAGE_EFFECTIVE_COUNT_COEFFICIENTS = (60, 25, 1)
# A stage with less than this fraction of the target effective count caps its largest weights, so
# that the next mixture does not collapse onto a few samples.
_MIN_UNCAPPED_FRACTION = 0.5
_CAPPED_SAMPLE_FRACTION = 0.25

_MIN_INVERSE_TEMPERATURE = 1e-10
_MIN_INVERSE_TEMPERATURE_GROWTH = 1.5
_BISECTION_ITERATION_COUNT = 14
# The adaptation ends after 6 stages at inverse temperature 1; an uncapped stage counts as 3 stages.
_FINAL_STAGE_COUNT = 6
_UNCAPPED_STAGE_WEIGHT = 3

_MAX_BATCH_SIZE = 100_000
_MAX_SAMPLE_COUNT = 3_000_000
# Above this effective sample count, the error estimate of ln Z is reliable.
_MIN_EFFECTIVE_COUNT = 400
# Below this effective sample count, the error estimate is meaningless and the sampler fails.
_MIN_USABLE_EFFECTIVE_COUNT = 100


class SamplingTarget(Protocol):
    """A prior and a likelihood. Points are rows."""

    @property
    def dimension_count(self) -> int:
        """The number of coordinates."""

    @property
    def mirrored_columns(self) -> Indices:
        """The coordinates in which a mode can have a mirror image at the opposite sign."""

    def sample_prior(self, rng: np.random.Generator, count: int) -> Array:
        """Return `count` points from the prior."""

    def evaluate_log_densities(self, coordinates: Array, /) -> tuple[Array, Array]:
        """Return ln of the prior density and ln of the likelihood."""

    def approximate_mode(self) -> ModeApproximation:
        """Return a Gaussian at the best fit."""


@dataclass(frozen=True, slots=True, eq=False)
class ImportanceSamples:
    """Weighted points, whose weights sum to 1, and the evidence with its relative error."""

    points: Array
    weights: Array
    log_evidence: float
    log_evidence_error: float


def run_importance_sampling(
    target: SamplingTarget, precision: float, min_effective_count: float, rng: np.random.Generator
) -> ImportanceSamples:
    """Sample until ln Z has the error `precision`, with `min_effective_count` effective samples."""
    batch_size = _evaluate_count(_STAGE_SAMPLE_COUNT_COEFFICIENTS, target.dimension_count)
    mixture = _adapt_mixture(target, batch_size, rng)
    min_effective_count = max(min_effective_count, _MIN_EFFECTIVE_COUNT)

    point_batches = []
    log_weights = np.empty(0)
    sample_count = 0
    while True:
        points, log_proposals = mixture.sample_points(rng, batch_size)
        log_priors, log_likelihoods = target.evaluate_log_densities(points)
        point_batches.append(points)
        log_weights = np.append(log_weights, log_priors + log_likelihoods - log_proposals)
        sample_count += batch_size
        effective_count = _compute_effective_count(log_weights)
        error = math.sqrt(max(1 / effective_count - 1 / sample_count, 0.0))
        is_converged = error < precision and effective_count > min_effective_count
        if is_converged or sample_count >= _MAX_SAMPLE_COUNT:
            break
        batch_size = min(sample_count, _MAX_BATCH_SIZE)

    if not effective_count > _MIN_USABLE_EFFECTIVE_COUNT:
        raise FitError(
            f"importance sampling reached {effective_count:.0f} effective samples of "
            f"{sample_count:,}, expected over {_MIN_USABLE_EFFECTIVE_COUNT}; sample fewer "
            "parameters, or pass `nuisances='profiled'`"
        )
    log_evidence = float(logsumexp(log_weights)) - math.log(sample_count)
    return ImportanceSamples(
        np.concatenate(point_batches), softmax(log_weights), log_evidence, error
    )


def _adapt_mixture(
    target: SamplingTarget, sample_count: int, rng: np.random.Generator
) -> ProposalMixture:
    """Fit mixtures at increasing inverse temperatures, and return the last mixture."""
    mode = target.approximate_mode()
    target_count = _evaluate_count(_STAGE_EFFECTIVE_COUNT_COEFFICIENTS, target.dimension_count)
    # The first sample is discarded, so that a seed gives the same result in every version.
    target.sample_prior(rng, 1)
    points = target.sample_prior(rng, sample_count)
    _, log_likelihoods = target.evaluate_log_densities(points)
    log_prior_weights = np.zeros(sample_count)
    inverse_temperature = 0.0
    final_stage_count = 0
    while True:
        is_feasible = np.isfinite(log_likelihoods)
        if is_feasible.sum() <= target.dimension_count + 1:
            raise FitError(
                f"the likelihood is nonzero at only {is_feasible.sum()} of {len(points):,} "
                "samples; narrow the prior"
            )
        points = points[is_feasible]
        log_likelihoods = log_likelihoods[is_feasible]
        log_prior_weights = log_prior_weights[is_feasible]
        inverse_temperature = _find_next_inverse_temperature(
            log_prior_weights,
            log_likelihoods,
            inverse_temperature,
            min(target_count, len(points) / 2),
        )
        log_weights = log_prior_weights + inverse_temperature * log_likelihoods
        is_capped = (
            not _compute_effective_count(log_weights) > _MIN_UNCAPPED_FRACTION * target_count
        )
        if is_capped:
            capped_count = min(int(_CAPPED_SAMPLE_FRACTION * target_count), len(points))
            log_weights = np.minimum(log_weights, np.sort(log_weights)[-capped_count])
        mixture = ProposalMixture(points, softmax(log_weights), target.mirrored_columns, mode, rng)

        if inverse_temperature == 1:
            final_stage_count += 1 if is_capped else _UNCAPPED_STAGE_WEIGHT
        if final_stage_count >= _FINAL_STAGE_COUNT:
            return mixture
        points, log_proposals = mixture.sample_points(rng, sample_count)
        log_priors, log_likelihoods = target.evaluate_log_densities(points)
        log_prior_weights = log_priors - log_proposals


def _find_next_inverse_temperature(
    log_prior_weights: Array, log_likelihoods: Array, current_value: float, min_count: float
) -> float:
    """Return the highest inverse temperature that leaves `min_count` effective samples."""

    def has_too_few_samples(log_inverse_temperature: Array) -> Mask:
        log_weights = log_prior_weights + np.exp(log_inverse_temperature) * log_likelihoods
        return ~np.greater_equal([_compute_effective_count(log_weights)], min_count)

    log_upper = np.zeros(1)
    if not has_too_few_samples(log_upper):
        return 1.0
    min_value = _MIN_INVERSE_TEMPERATURE_GROWTH * current_value
    log_lower = np.log(np.clip([min_value], _MIN_INVERSE_TEMPERATURE, 1.0))
    log_lower, _ = bisect(has_too_few_samples, log_lower, log_upper, _BISECTION_ITERATION_COUNT)
    return math.exp(log_lower.item())


def _compute_effective_count(log_weights: Array) -> float:
    return float(1 / np.sum(softmax(log_weights) ** 2))


def _evaluate_count(coefficients: tuple[int, ...], dimension_count: int) -> int:
    return int(np.polynomial.polynomial.polyval(dimension_count, coefficients))
