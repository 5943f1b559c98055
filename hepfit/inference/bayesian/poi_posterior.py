"""Integration of the posterior of the POI, by the cheapest method that reaches the precision."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hepfit.errors import FitError, InputError
from hepfit.formatting import format_name_list
from hepfit.inference.bayesian.flat_priors import find_integration_bounds, select_unbounded_indices
from hepfit.inference.bayesian.hamiltonian_monte_carlo import HamiltonianSampler
from hepfit.inference.bayesian.marginal_quadrature import iter_quadrature_estimates
from hepfit.inference.bayesian.multimodality import find_bimodal_parameters
from hepfit.inference.bayesian.posterior_support import PosteriorSupport, find_posterior_support
from hepfit.inference.bayesian.priors import normalize_prior_name, validate_prior_name
from hepfit.inference.bayesian.sampling_target import MAX_SAMPLED_PARAMETER_COUNT, PosteriorTarget
from hepfit.inference.bayesian.weighted_samples import WeightedSamples
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.poi_profiles import estimate_counting_uncertainty
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions
from hepfit.numerics.arrays import Array
from hepfit.numerics.blas import limit_blas_threads
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import (
    validate_bounds,
    validate_confidence_level,
    validate_probability,
    validate_seed,
)

type PoiPrior = Literal["flat", "uniform", "1/sqrt"]
# Maps a posterior and a probability to an upper limit, or to the two ends of an interval.
type EndFinder = Callable[[WeightedSamples, float], Array]

MAX_FREE_PARAMETER_COUNT = 2000
# An error estimate is itself uncertain, so a warning requires error > factor * precision.
PRECISION_WARNING_FACTOR = 1.2

_PRIOR_EXPONENTS = {"flat": 0.0, "1/sqrt": -0.5}
_DEFAULT_QUADRATURE_PRECISION = 0.001
_DEFAULT_SAMPLING_PRECISION = 0.01
# Random samples are split into replicas, whose scatter gives the integration error.
_REPLICA_COUNT = 32
_MIN_ITERATION_COUNT = 40
_MAX_ITERATION_COUNT = 5000
# The chains are extended to the predicted length plus a margin, within a range of factors.
_EXTENSION_MARGIN = 1.2
_EXTENSION_FACTOR_RANGE = (1.5, 4.0)
_MAX_STUCK_CHAIN_FRACTION = 0.02
# No sample lies exactly on the prior's lower end, so an interval is extended to that end if the gap
# is below this fraction of the interval's length.
_LOWER_END_TOLERANCE = 1e-3


@dataclass(frozen=True, slots=True, kw_only=True)
class IntegrationOptions:
    """The validated arguments of `bayesian_limit` and `credible_interval`."""

    confidence_level: float
    prior: PoiPrior
    prior_range: Sequence[float]
    precision: float | None
    seed: int
    minimizer: MinimizerOptions

    def __post_init__(self) -> None:
        validate_confidence_level(self.confidence_level)
        validate_prior_name(self.prior, list(_PRIOR_EXPONENTS))
        validate_seed(self.seed)
        lower, upper = validate_bounds(self.prior_range, "`prior_range`")
        if lower == upper or math.isinf(lower):
            raise InputError(
                "expected a non-empty `prior_range` with a finite lower end, "
                f"got [{lower:g}, {upper:g}]"
            )
        if lower < 0 and self.prior_exponent:
            raise InputError(
                f"the lower end of `prior_range` must be at least 0 for the prior {self.prior}, "
                f"got {lower:g}"
            )
        if self.precision is not None:
            validate_probability(self.precision, "`precision`", _DEFAULT_SAMPLING_PRECISION)

    @property
    def prior_exponent(self) -> float:
        """The exponent k of the prior density POI^k."""
        return _PRIOR_EXPONENTS[normalize_prior_name(self.prior)]

    @property
    def prior_description(self) -> str:
        """The prior and its range, as text."""
        lower, upper = self.prior_range
        return f"{normalize_prior_name(self.prior)} on [{lower:g}, {upper:g}]"

    @property
    def quadrature_precision(self) -> float:
        """The relative error at which quadrature stops."""
        return _DEFAULT_QUADRATURE_PRECISION if self.precision is None else self.precision

    @property
    def sampling_precision(self) -> float:
        """The relative error at which sampling stops."""
        return _DEFAULT_SAMPLING_PRECISION if self.precision is None else self.precision


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class PosteriorSummary:
    """An upper limit, or the two ends of an interval, with the errors of the integration.

    `relative_error` is the largest of `errors`, divided by the length of the interval.
    """

    ends: list[float]
    errors: list[float]
    relative_error: float
    method: str
    density: tuple[Array, Array]
    warnings: tuple[ResultWarning, ...] = ()


def summarize_posterior(
    model: Model, options: IntegrationOptions, find_ends: EndFinder
) -> PosteriorSummary:
    """Integrate out all nuisance parameters, and apply `find_ends` to the POI's posterior."""
    poi_index = model.poi_index
    poi_name = model.parameters.labels[poi_index]
    model = model.with_parameters(bounds={poi_name: options.prior_range})
    _require_parameter_count(model)
    profile = ProfileLikelihood(Fitter(model, options.minimizer), [poi_index])
    expected_sigma = estimate_counting_uncertainty(model, profile.best_point, poi_index)
    support = find_posterior_support(profile, expected_sigma)

    unbounded_indices = np.setdiff1d(select_unbounded_indices(model), [poi_index])
    if len(unbounded_indices):
        supported_model = model.with_parameters(bounds={poi_name: (support.lower, support.upper)})
        bounds = find_integration_bounds(supported_model, unbounded_indices)
        fitter = Fitter(model.with_parameters(bounds=bounds), options.minimizer)
        profile = ProfileLikelihood(fitter, [poi_index])

    integrator = _PosteriorIntegrator(profile, support, options, find_ends)
    with limit_blas_threads():
        summary = integrator.integrate_posterior()
    warnings = []
    if support.is_truncated:
        message = (
            f"the posterior is truncated at {poi_name} = {support.upper:.3g}, where its density is "
            "below exp(-10) of the maximum"
        )
        warnings.append(ResultWarning(WarningCode.TRUNCATED_POSTERIOR, message, [poi_name]))
    if summary.relative_error > PRECISION_WARNING_FACTOR * options.sampling_precision:
        message = (
            f"the integration reached a precision of {summary.relative_error:.2%}, "
            f"expected {options.sampling_precision:.2%}"
        )
        warnings.append(ResultWarning(WarningCode.INTEGRATION_PRECISION, message))
    return replace(summary, warnings=tuple(warnings))


def _require_parameter_count(model: Model) -> None:
    free_count = np.count_nonzero(~model.parameters.fixed)
    if free_count > MAX_FREE_PARAMETER_COUNT:
        raise InputError(
            f"{free_count:,} free parameters are over the limit of {MAX_FREE_PARAMETER_COUNT:,}"
        )


@dataclass(frozen=True, eq=False)
class _PosteriorIntegrator:
    profile: ProfileLikelihood  # the profile of the POI, with `prior_range` as its bounds
    support: PosteriorSupport
    options: IntegrationOptions
    find_ends: EndFinder

    @property
    def _poi_index(self) -> int:
        return int(self.profile.indices[0])

    @property
    def _poi_name(self) -> str:
        return self.profile.model.parameters.labels[self._poi_index]

    def integrate_posterior(self) -> PosteriorSummary:
        """Try quadrature, Markov chains and importance sampling, in that order."""
        bimodal_names = find_bimodal_parameters(
            self.profile.fitter, self.profile.best_point, self._poi_index
        )
        if bimodal_names:
            failure = (
                f"the posterior has separate modes in {format_name_list(bimodal_names)}, which "
                f"cannot be sampled with over "
                f"{MAX_SAMPLED_PARAMETER_COUNT} free parameters; bound each to "
                "one sign, and compare the results"
            )
            return self._run_importance_sampling(failure)
        summary = self._run_quadrature() or self._run_markov_chains()
        if summary is not None:
            return summary
        failure = (
            f"over {_MAX_STUCK_CHAIN_FRACTION:.0%} of the Markov chains did not move; check for "
            "rates near zero and for unconstrained parameters"
        )
        return self._run_importance_sampling(failure)

    def _run_quadrature(self) -> PosteriorSummary | None:
        """Integrate by quadrature; return None if it misses the default precision of sampling."""
        summary = None
        for replicas in iter_quadrature_estimates(
            self.profile, self.support, self.options.prior_exponent, self.options.seed
        ):
            summary = self._summarize_replicas(replicas, "quadrature")
            if summary.relative_error < self.options.quadrature_precision:
                break
        if summary is None or summary.relative_error > _DEFAULT_SAMPLING_PRECISION:
            return None
        return summary

    def _run_markov_chains(self) -> PosteriorSummary | None:
        """Sample by Hamiltonian Monte Carlo; return None if too many chains are stuck."""
        precision = self.options.sampling_precision
        sampler = HamiltonianSampler(
            self._build_truncated_model(),
            self.profile.best_point,
            self._poi_index,
            self.options.prior_exponent,
            self.options.seed,
        )
        samples = sampler.sample_poi(_MIN_ITERATION_COUNT)
        while True:
            replicas = [
                WeightedSamples(np.sort(values), np.ones(len(values)), is_random=True)
                for values in samples.T.reshape(_REPLICA_COUNT, -1)
            ]
            summary = self._summarize_replicas(replicas, "Markov chains")
            if summary.relative_error < precision or len(samples) >= _MAX_ITERATION_COUNT:
                break
            predicted_factor = _EXTENSION_MARGIN * (summary.relative_error / precision) ** 2
            factor = np.clip(predicted_factor, *_EXTENSION_FACTOR_RANGE)
            iteration_count = min(math.ceil(factor * len(samples)), _MAX_ITERATION_COUNT)
            samples = np.concatenate([samples, sampler.sample_poi(iteration_count - len(samples))])
        stuck_fraction = (np.ptp(samples, axis=0) == 0).mean()
        return None if stuck_fraction > _MAX_STUCK_CHAIN_FRACTION else summary

    def _run_importance_sampling(self, failure_message: str) -> PosteriorSummary:
        """Sample from the priors, which finds every mode but allows only a few parameters."""
        model = self._build_truncated_model()
        if np.count_nonzero(~model.parameters.fixed) > MAX_SAMPLED_PARAMETER_COUNT:
            raise FitError(failure_message)
        target = PosteriorTarget(model, {self._poi_name: None}, "integrated")
        # A quantile in the tail has about twice the relative error of the evidence.
        precision = self.options.sampling_precision / 2
        samples = target.sample_posterior(precision, [self.options.seed], for_intervals=True)
        has_weight = samples.weights > 0
        values = samples.points[has_weight, 0]
        weights = samples.weights[has_weight] * values**self.options.prior_exponent
        replicas = [
            WeightedSamples.from_random_samples(
                values[offset::_REPLICA_COUNT], weights[offset::_REPLICA_COUNT]
            )
            for offset in range(_REPLICA_COUNT)
        ]
        return self._summarize_replicas(replicas, "importance sampling")

    def _build_truncated_model(self) -> Model:
        prior_lower, _ = self.options.prior_range
        bounds = {self._poi_name: (prior_lower, self.support.upper)}
        return self.profile.model.with_parameters(bounds=bounds)

    def _summarize_replicas(
        self, replicas: Sequence[WeightedSamples], method: str
    ) -> PosteriorSummary:
        confidence_level = self.options.confidence_level
        posterior = WeightedSamples.from_replicas(replicas)
        ends = self.find_ends(posterior, confidence_level)
        replica_ends = [self.find_ends(replica, confidence_level) for replica in replicas]
        errors = np.std(replica_ends, axis=0) / math.sqrt(max(len(replicas) - 1, 1))
        prior_lower, _ = self.options.prior_range
        lower_end = ends[0] if len(ends) > 1 else max(prior_lower, 0.0)
        length = ends[-1] - lower_end
        if posterior.is_random:
            is_at_lower_end = np.abs(ends - self.support.lower) < _LOWER_END_TOLERANCE * length
            ends[is_at_lower_end] = self.support.lower
        return PosteriorSummary(
            ends=ends.tolist(),
            errors=errors.tolist(),
            relative_error=float(errors.max() / abs(length)),
            method=method,
            density=posterior.estimate_density(),
        )
