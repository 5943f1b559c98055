"""The joint posterior of several parameters, and the evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, override

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list, format_number, format_with_uncertainty
from hepfit.inference.bayesian.evidence import apply_prior_treatment, collect_evidence_warnings
from hepfit.inference.bayesian.priors import Prior, validate_priors
from hepfit.inference.bayesian.sampling_target import NuisanceMethod, PosteriorTarget
from hepfit.inference.bayesian.weighted_samples import WeightedSamples
from hepfit.inference.fitting.treatment import TreatmentLike
from hepfit.likelihood.model import Model
from hepfit.numerics.arrays import Array
from hepfit.numerics.grids import SIGMA_PROBABILITIES, IntervalBounds, compute_credible_thresholds
from hepfit.results.base import Result
from hepfit.results.tables import Table, format_csv
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_choice, validate_probability, validate_seed, validate_strings

_REPORTED_PROBABILITIES = SIGMA_PROBABILITIES[:2].tolist()  # 1 and 2 sigma
# Samples below this fraction of the largest weight change no result, and are dropped.
_MIN_RELATIVE_WEIGHT = 1e-7
# No sample lies exactly on the end of a prior, so an interval is extended to that end if the gap
# is below this fraction of the interval's length.
_PRIOR_END_TOLERANCE = 0.01
# A posterior counts as truncated if its interval of this probability reaches a bound.
_TRUNCATION_PROBABILITY = 0.95

_DEFAULT_BIN_COUNT = 400
_HISTOGRAM_PROBABILITY_RANGE = (1e-4, 1 - 1e-4)
_ONE_SIGMA_PROBABILITY = 0.683
# The kernel's width is the modes' width times this power of the effective sample size.
_BANDWIDTH_EXPONENT = -1 / 7
_MIN_RELATIVE_DENSITY = 1e-12


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class JointPosterior(Result):
    """The result of `posterior`. `result[name]` gives the samples of one parameter.

    Attributes:
        parameters: The names of the parameters.
        samples: The sampled values, shape (sample, parameter).
        weights: The weight of each sample; they sum to 1.
        log_evidence: ln Z, with the constants of pyhf's likelihood.
        log_evidence_error: The numerical error of ln Z.
        nuisances: Whether the other parameters were "integrated" or "profiled".
        ranges: The range of each parameter's prior.
    """

    parameters: tuple[str, ...]
    samples: Array
    weights: Array
    log_evidence: float
    log_evidence_error: float
    nuisances: NuisanceMethod
    ranges: Mapping[str, IntervalBounds]

    def __getitem__(self, name: str) -> Array:
        validate_choice(name, "parameter", self.parameters)
        return self.samples[:, self.parameters.index(name)]

    @property
    def effective_sample_count(self) -> float:
        """The number of unweighted samples that would give the same precision."""
        return float(1 / (self.weights @ self.weights))

    def compute_quantiles(self, name: str, probabilities: Sequence[float]) -> Array:
        """Compute quantiles of one parameter's marginal posterior.

        Args:
            name: The parameter.
            probabilities: Cumulative probabilities, between 0 and 1.

        Returns:
            The quantile for each probability.

        Raises:
            InputError: `name` is not among `parameters`.
        """
        marginal = WeightedSamples.from_random_samples(self[name], self.weights)
        return marginal.compute_quantiles(np.array(probabilities))

    def intervals(self, name: str, cl: float = 0.6827) -> tuple[IntervalBounds, ...]:
        """Find the highest-density set of one parameter's marginal posterior.

        Args:
            name: The parameter.
            cl: The probability of the set. The default is 0.6827.

        Returns:
            The lower and upper end of each interval of the set, in ascending order.

        Raises:
            InputError: `name` is not among `parameters`, or `cl` is not between 0 and 1.
        """
        marginal = WeightedSamples.from_random_samples(self[name], self.weights)
        prior_ends = np.array(self.ranges[name])
        intervals = []
        for ends in marginal.find_highest_density_intervals(validate_probability(cl, "`cl`", 0.95)):
            is_at_prior_end = np.abs(ends - prior_ends) < _PRIOR_END_TOLERANCE * np.ptp(ends)
            lower, upper = np.where(is_at_prior_end, prior_ends, ends).tolist()
            intervals.append((lower, upper))
        return tuple(intervals)

    def estimate_density(
        self, *names: str, probabilities: Sequence[float] = (), bin_count: int = _DEFAULT_BIN_COUNT
    ) -> tuple[list[Array], Array, Array]:
        """Estimate the marginal density of some parameters from a smoothed histogram.

        Smoothing only ranks the bins. The thresholds sum the unsmoothed weights, so smoothing does
        not widen the regions.

        Args:
            *names: The parameters.
            probabilities: The probabilities of the highest-density regions. The default is none.
            bin_count: The number of bins on each axis. The default is 400.

        Returns:
            The bin centers of each axis, -2 ln(density / maximum) in each bin, and the threshold
            on that quantity for each of `probabilities`.

        Raises:
            InputError: A name is not among `parameters`.
        """
        from scipy.ndimage import gaussian_filter  # slow to import

        ranges = [
            tuple(self.compute_quantiles(name, _HISTOGRAM_PROBABILITY_RANGE)) for name in names
        ]
        columns = [self[name] for name in names]
        histogram, edges = np.histogramdd(columns, bin_count, ranges, weights=self.weights)
        bandwidth_factor = self.effective_sample_count**_BANDWIDTH_EXPONENT
        bandwidths = [
            _estimate_mode_width(histogram, axis) * bandwidth_factor for axis in range(len(names))
        ]
        density = gaussian_filter(histogram, bandwidths)
        relative_density = np.maximum(density / density.max(), _MIN_RELATIVE_DENSITY)
        delta_twice_nll = -2 * np.log(relative_density)
        thresholds = compute_credible_thresholds(
            delta_twice_nll.ravel(), (histogram / relative_density).ravel(), probabilities
        )
        centers = [(axis_edges[:-1] + axis_edges[1:]) / 2 for axis_edges in edges]
        return centers, delta_twice_nll, thresholds

    def to_csv(self) -> str:
        """Return the weights and the samples as CSV text, with one row for each sample."""
        rows = np.column_stack([self.weights, self.samples]).tolist()
        return format_csv([["weight", *self.parameters], *rows])

    def _compute_median(self, name: str) -> float:
        return float(self.compute_quantiles(name, [0.5])[0])

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        summaries = {
            name: {
                "mean": float(self.weights @ self[name]),
                "median": self._compute_median(name),
                "intervals": [self.intervals(name, cl) for cl in _REPORTED_PROBABILITIES],
            }
            for name in self.parameters
        }
        return {
            "parameters": summaries,
            "log_evidence": self.log_evidence,
            "log_evidence_error": self.log_evidence_error,
            "effective_samples": self.effective_sample_count,
            "others": self.nuisances,
        }

    @override
    def build_tables(self) -> list[Table]:
        rows = []
        for name in self.parameters:
            row = [name, format_number(self._compute_median(name))]
            for cl in _REPORTED_PROBABILITIES:
                intervals = (f"[{low:.3g}, {high:.3g}]" for low, high in self.intervals(name, cl))
                row.append(" and ".join(intervals))
            rows.append(row)
        log_evidence = format_with_uncertainty(self.log_evidence, self.log_evidence_error)
        header = ["parameter", "median", *(f"{cl:.2%}" for cl in _REPORTED_PROBABILITIES)]
        return [Table(f"Posterior; ln Z = {log_evidence}", header, rows)]


def _estimate_mode_width(histogram: Array, axis: int) -> float:
    """Return the modes' standard deviation in bins, which their separation does not affect."""
    other_axes = tuple(index for index in range(histogram.ndim) if index != axis)
    sorted_masses = np.sort(histogram.sum(axis=other_axes))[::-1]
    bin_count = int(np.searchsorted(np.cumsum(sorted_masses), _ONE_SIGMA_PROBABILITY))
    return max(bin_count / 2, 1.0)


def posterior(
    model: Model,
    priors: Mapping[str, Prior | None] | Sequence[str] | None = None,
    *,
    nuisances: NuisanceMethod = "integrated",
    precision: float = 0.01,
    seed: int = 0,
    theory: TreatmentLike | None = None,
) -> JointPosterior:
    """Sample the joint posterior of some parameters, and compute the evidence.

    Args:
        model: The model returned by `load`.
        priors: The parameters to report, by default the POIs: a list of names, or a mapping from
            each name to a prior or None. A prior replaces the parameter's bounds. With None, the
            prior is the parameter's constraint or else flat within its bounds, with the density 1
            if a bound is infinite.
        nuisances: "integrated" (the default) samples the other parameters too, up to 40 in total.
            "profiled" allows any number of parameters, but only approximates the evidence.
        precision: The error of ln Z at which to stop, by default 0.01. The effective sample size
            is about 1/precision^2.
        seed: Random seed.
        theory: A treatment of theory uncertainties, or its name: "none", or one that selects a
            prior, such as "marginal". The default is the model's own.

    Returns:
        The weighted samples and the evidence.

    Raises:
        InputError: An argument is invalid, the posterior cannot be normalized, or the posterior of
            a normfactor peaks at its upper bound.
        FitError: The sampler did not converge.
    """
    treated_model, theory_description = apply_prior_treatment(model, theory)
    if priors is None:
        if not model.pois:
            raise InputError("the model has no POI; name the parameters to sample in `priors`")
        priors = model.pois
    if not isinstance(priors, Mapping):
        priors = dict.fromkeys(validate_strings(priors, "`priors`"))
    if not priors:
        raise InputError("`priors` must name at least one parameter, got none")
    validate_priors(priors, allow_default=True)
    target = PosteriorTarget(treated_model, priors, nuisances)
    samples = target.sample_posterior(precision, [validate_seed(seed)], for_intervals=True)
    is_relevant = samples.weights > _MIN_RELATIVE_WEIGHT * samples.weights.max()
    weights = samples.weights[is_relevant]
    result = JointPosterior(
        parameters=tuple(priors),
        samples=samples.points[is_relevant, : len(priors)],
        weights=weights / weights.sum(),
        log_evidence=samples.log_evidence,
        log_evidence_error=samples.log_evidence_error,
        nuisances=nuisances,
        ranges={name: target.get_prior_range(name) for name in priors},
        warnings=(),
        source=model.workspace.source,
        theory=theory_description,
    )

    warnings = [*model.warnings]
    warnings += collect_evidence_warnings(nuisances, samples.log_evidence_error, precision)
    for name, prior in priors.items():
        if prior is None:
            warnings += _collect_truncation_warnings(result, name, model)
    if names := target.improper_prior_names:
        message = (
            f"the flat prior of {format_name_list(names)} has no finite bounds, so ln Z takes its "
            "density as 1; only models that share it can be compared"
        )
        warnings.append(ResultWarning(WarningCode.IMPROPER_PRIOR, message, names))
    return replace(result, warnings=tuple(warnings))


def _collect_truncation_warnings(
    result: JointPosterior, name: str, model: Model
) -> list[ResultWarning]:
    """Warn if the bounds truncate the posterior; a workspace's bounds are seldom a prior."""
    lower_bound, upper_bound = result.ranges[name]
    intervals = result.intervals(name, _TRUNCATION_PROBABILITY)
    lower_end = float(np.min(intervals))
    reaches_upper_bound = np.max(intervals) == upper_bound
    peaks_at_upper_bound = reaches_upper_bound and lower_end > (lower_bound + upper_bound) / 2
    if peaks_at_upper_bound and model.parameters.types.get(name) == ("normfactor",):
        raise InputError(
            f"the posterior of {name} peaks at its upper bound {upper_bound:g}; pass a prior or "
            "wider bounds"
        )
    # A lower bound of 0 is a physical limit.
    reaches_lower_bound = lower_end == lower_bound and lower_bound != 0
    if not (reaches_upper_bound or reaches_lower_bound):
        return []
    message = (
        f"the posterior of {name} is truncated by its bounds [{lower_bound:g}, {upper_bound:g}], "
        "which serve as its prior"
    )
    return [ResultWarning(WarningCode.TRUNCATED_POSTERIOR, message, [name])]
