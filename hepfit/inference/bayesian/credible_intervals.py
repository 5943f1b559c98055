"""Bayesian upper limits and credible intervals of the POI."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hepfit.errors import InputError
from hepfit.inference.bayesian.poi_posterior import (
    IntegrationOptions,
    PoiPrior,
    summarize_posterior,
)
from hepfit.inference.bayesian.results import BayesianLimit, CredibleInterval
from hepfit.inference.bayesian.weighted_samples import WeightedSamples
from hepfit.inference.fitting.asimov import create_asimov_data
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.poi_profiles import AsimovType
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.results.warnings import ResultWarning, WarningCode, deduplicate_warnings
from hepfit.validation import validate_choice


def bayesian_limit(
    model: Model,
    *,
    cl: float = 0.95,
    prior: PoiPrior = "flat",
    prior_range: Sequence[float] = (0.0, math.inf),
    asimov: AsimovType = "postfit",
    precision: float | None = None,
    seed: int = 0,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> BayesianLimit:
    """Compute the value of the POI below which a given fraction of its posterior lies.

    All nuisance parameters are integrated out. The prior of each is its constraint or, without a
    constraint, flat within its bounds.

    Args:
        model: The model returned by `load`.
        cl: The posterior probability below the limit. The default is 0.95.
        prior: The prior of the POI: "flat" (the default; also "uniform") or "1/sqrt".
        prior_range: The range in which `prior` is nonzero, by default from 0 to infinity. The
            POI's own bounds do not apply.
        asimov: The nuisance parameters of the Asimov data for the expected limit: "postfit" (the
            default) from a background-only fit, or "prefit", which omits the observed limit.
        precision: The relative integration error at which to stop. The default is 0.001 for
            quadrature, and 0.01 for the Markov chains that many or skewed parameters need.
        seed: Random seed of the integration.
        theory: A treatment of theory uncertainties, or its name: "none", "worst-case", or one that
            selects a Gaussian or flat prior. The default is the model's own.
        optimizer: "auto" (the default), "newton" or "minuit".
        search: The effort of the search for lower minima: "off", "standard" (the default) or
            "thorough".

    Returns:
        The observed limit (None for a blinded model) and the expected limit.

    Raises:
        InputError: An argument is invalid, the model has no POI or over 2,000 free parameters, or
            the posterior cannot be normalized.
        FitError: A fit or the integration did not converge.
    """
    options = IntegrationOptions(
        confidence_level=cl,
        prior=prior,
        prior_range=prior_range,
        precision=precision,
        seed=seed,
        minimizer=MinimizerOptions(optimizer, search),
    )
    validate_choice(asimov, "kind of Asimov data", ["postfit", "prefit"], "`asimov`")
    worst_observed, worst_median = _apply_bayesian_treatment(model, theory).select_worst_case(
        partial(_compute_limit, options=options, asimov_type=asimov), _get_limit_scores
    )
    errors = worst_observed.errors | {"limit_median": worst_median.errors["limit_median"]}
    return replace(worst_observed, median=worst_median.median, errors=errors)


def credible_interval(
    model: Model,
    *,
    cl: float = 0.95,
    prior: PoiPrior = "flat",
    prior_range: Sequence[float] = (0.0, math.inf),
    precision: float | None = None,
    seed: int = 0,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> CredibleInterval:
    """Compute the shortest interval that holds a given fraction of the POI's posterior.

    All nuisance parameters are integrated out. The prior of each is its constraint or, without a
    constraint, flat within its bounds.

    Args:
        model: The model returned by `load`.
        cl: The posterior probability of the interval. The default is 0.95.
        prior: The prior of the POI: "flat" (the default; also "uniform") or "1/sqrt".
        prior_range: The range in which `prior` is nonzero, by default from 0 to infinity. The
            POI's own bounds do not apply.
        precision: The integration error at which to stop, relative to the length of the interval.
            The default is 0.001 for quadrature, and 0.01 for Markov chains.
        seed: Random seed of the integration.
        theory: A treatment of theory uncertainties, or its name: "none", "worst-case", or one that
            selects a Gaussian or flat prior. The default is the model's own.
        optimizer: "auto" (the default), "newton" or "minuit".
        search: The effort of the search for lower minima: "off", "standard" (the default) or
            "thorough".

    Returns:
        The ends of the interval, with their integration errors.

    Raises:
        InputError: An argument is invalid, the model is blinded, it has no POI or over 2,000 free
            parameters, or the posterior cannot be normalized.
        FitError: A fit or the integration did not converge.
    """
    options = IntegrationOptions(
        confidence_level=cl,
        prior=prior,
        prior_range=prior_range,
        precision=precision,
        seed=seed,
        minimizer=MinimizerOptions(optimizer, search),
    )
    highest, lowest = _apply_bayesian_treatment(model, theory).select_worst_case(
        partial(_compute_interval, options=options), _get_interval_scores
    )
    low_error, _ = lowest.errors["interval"]
    _, high_error = highest.errors["interval"]
    return replace(highest, low=lowest.low, errors={"interval": [low_error, high_error]})


def _apply_bayesian_treatment(model: Model, theory: TreatmentLike | None) -> AppliedTreatment:
    """Apply `theory`. All parameters are integrated, so `Profile` only selects their priors."""
    treatment = apply_treatment(model, theory)
    if treatment.prior_description is None:
        return treatment
    return AppliedTreatment(treatment.model, treatment.prior_description)


def _get_limit_scores(limit: BayesianLimit) -> list[float]:
    observed = limit.median if limit.observed is None else limit.observed
    return [observed, limit.median]


def _get_interval_scores(interval: CredibleInterval) -> list[float]:
    return [interval.high, -interval.low]


def _compute_limit(
    model: Model, options: IntegrationOptions, asimov_type: AsimovType
) -> BayesianLimit:
    observed = None
    if asimov_type != "prefit" and not model.is_blind:
        observed = summarize_posterior(model, options, WeightedSamples.compute_upper_limit)
    asimov_model, asimov_warnings = _build_asimov_model(model, options.minimizer, asimov_type)
    expected = summarize_posterior(asimov_model, options, WeightedSamples.compute_upper_limit)

    summaries = [expected] if observed is None else [observed, expected]
    warnings = [warning for summary in summaries for warning in summary.warnings]
    return BayesianLimit(
        observed=None if observed is None else observed.ends[0],
        median=expected.ends[0],
        errors={
            "limit_obs": None if observed is None else observed.errors[0],
            "limit_median": expected.errors[0],
        },
        poi=model.parameters.labels[model.poi_index],
        cl=options.confidence_level,
        prior=options.prior_description,
        method=" and ".join(dict.fromkeys(summary.method for summary in summaries)),
        density=summaries[0].density,
        warnings=deduplicate_warnings([*model.warnings, *warnings, *asimov_warnings]),
        source=model.workspace.source,
    )


def _build_asimov_model(
    model: Model, minimizer: MinimizerOptions, asimov_type: AsimovType
) -> tuple[Model, list[ResultWarning]]:
    fitter = Fitter(model, minimizer)
    warnings = []
    try:
        data = create_asimov_data(fitter, asimov_type)
    except InputError:
        # Events in a bin without background make the background-only likelihood zero.
        data = create_asimov_data(fitter, "prefit")
        message = "the background-only likelihood is zero, so the expected limit is pre-fit"
        warnings.append(ResultWarning(WarningCode.PREFIT_EXPECTED_LIMIT, message))
    return model.with_excluded_bins(model.masks.is_masked).with_data(data), warnings


def _compute_interval(model: Model, options: IntegrationOptions) -> CredibleInterval:
    if model.is_blind:
        raise InputError("an interval requires the observations, but some bins are blinded")
    summary = summarize_posterior(model, options, WeightedSamples.find_shortest_interval)
    low, high = summary.ends
    return CredibleInterval(
        low=low,
        high=high,
        errors={"interval": summary.errors},
        poi=model.parameters.labels[model.poi_index],
        cl=options.confidence_level,
        prior=options.prior_description,
        method=summary.method,
        density=summary.density,
        warnings=(*model.warnings, *summary.warnings),
        source=model.workspace.source,
    )
