"""Decide from the model alone whether the asymptotic formulae are accurate enough.

The indicators are evaluated at the 95% limits, whichever test is requested, so that all tests of
one model use one calculator. `scripts/calibrate_calctype.py` compares the thresholds with toys.
"""

import math
from dataclasses import dataclass

import numpy as np

from hepfit.errors import HepfitError
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.poi_profiles import AsimovType, PoiProfiles
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.hypothesis_tests.asymptotic_bias import MIN_RATE, compute_sqrt_q_bias
from hepfit.inference.hypothesis_tests.asymptotic_limits import (
    MEDIAN_EQUATION,
    OBSERVED_EQUATION,
    ClsEquations,
)
from hepfit.likelihood.model import Model
from hepfit.likelihood.sampling import DataDistribution
from hepfit.minimize.options import FitLevel, MinimizerOptions
from hepfit.numerics.arrays import Array, Mask
from hepfit.numerics.blas import limit_blas_threads

type _Limit = tuple[ProfileLikelihood, float]  # a data set and its 95% limit

_CONFIDENCE_LEVEL = 0.95
_MAX_SMALL_PARAMETER_COUNT = 10
_MAX_DENSE_PARAMETER_COUNT = 300  # the bias needs determinants of dense matrices
_MIN_COUPLED_SHIFT = 1e-9  # a parameter that the signal shifts less is unrelated to it
_MIN_EXCESS_Q0 = 4.0  # an excess below 2 sigma does not need an accurate p-value
# Above this Kullback-Leibler divergence of the data from the background, CLb is below about 0.02.
_MIN_DEFICIT_DIVERGENCE = 1.5
# Large uncertainties inflate the effective count of a few events, but make sqrt(q) non-linear too.
_MAX_NONLINEARITY = 0.19
_MIN_NONLINEAR_EVENT_COUNT = 150.0
# The options are tried in this order; the fast first choice suffices unless a fit fails.
_MINIMIZER_OPTIONS = (MinimizerOptions("newton", "off"), MinimizerOptions())


@dataclass(frozen=True)
class _Thresholds:
    min_event_count: float
    max_bias: float  # in standard deviations; a limit changes by about a third of it
    max_bound_fraction: float  # a nuisance parameter's shift over its distance to its bound


# Limits are kept accurate to 5% for small models, whose toys are cheap, and to 15% for large ones.
_SMALL_MODEL = _Thresholds(min_event_count=50.0, max_bias=0.07, max_bound_fraction=0.5)
_LARGE_MODEL = _Thresholds(min_event_count=8.0, max_bias=0.3, max_bound_fraction=0.85)


@dataclass(frozen=True)
class Diagnosis:
    """Why a model needs toys, and what is needed to configure them.

    Attributes:
        reason: Why the formulae fail, as a clause for warnings.
        is_small_model: Whether few enough parameters are coupled to the POI for cheap toys.
        signal_scale: The larger of the POI's best fit and its uncertainty.
        has_deficit: Whether the data have a deficit that few background toys reach.
    """

    reason: str
    is_small_model: bool
    signal_scale: float
    has_deficit: bool


def diagnose_asymptotics(model: Model, asimov_type: AsimovType) -> Diagnosis | None:
    """Return why the formulae fail for this model, or None if they hold.

    A model without a limit gets None too, and the calculation itself then reports the cause.
    """
    centered_parameters = model.parameters.with_start(model.parameters.centered_start)
    centered_model = model.with_parameter_table(centered_parameters)
    for options in _MINIMIZER_OPTIONS:
        try:
            with limit_blas_threads():
                fitter = Fitter(centered_model, options)
                profiles = PoiProfiles(fitter, asimov_type, allow_empty_background=True)
                return _diagnose_profiles(profiles)
        except HepfitError:
            continue
    return None


def _diagnose_profiles(profiles: PoiProfiles) -> Diagnosis | None:
    equations = [MEDIAN_EQUATION]
    if profiles.observed is not None:
        equations.append(OBSERVED_EQUATION)
    cls_equations = ClsEquations(profiles, _CONFIDENCE_LEVEL, "qtilde")
    limit_values = cls_equations.estimate_limits(np.array(equations))
    if not np.isfinite(limit_values).all():
        return None
    median_limit, *observed_limits = limit_values.tolist()
    profiles.fit_values(observed_limits, [median_limit, median_limit / 2], FitLevel.LOCAL)
    limits = [(profiles.asimov, median_limit)]
    if profiles.observed is not None:
        limits.append((profiles.observed, observed_limits[0]))

    # Masked and unrelated channels add parameters that the signal does not shift.
    is_coupled = np.abs(_compute_shifts(profiles.asimov, median_limit)) > _MIN_COUPLED_SHIFT
    is_coupled[profiles.poi_index] = True
    reason = _find_failure_reason(profiles, limits, median_limit, is_coupled)
    if reason is None:
        return None
    signal_scale = median_limit / 2
    has_deficit = False
    if profiles.observed is not None:
        signal_scale = max(profiles.observed.best_value, signal_scale)
        has_deficit = _has_deficit(profiles.observed, observed_limits[0], profiles.asimov_point)
    return Diagnosis(
        reason=reason,
        is_small_model=_is_small_model(is_coupled),
        # Rounded, so that a checkpoint does not depend on the last digits of a fit.
        signal_scale=float(f"{signal_scale:.3g}"),
        has_deficit=has_deficit,
    )


def _is_small_model(is_coupled: Mask) -> bool:
    return bool(np.count_nonzero(is_coupled) <= _MAX_SMALL_PARAMETER_COUNT)


def _find_failure_reason(
    profiles: PoiProfiles, limits: list[_Limit], median_limit: float, is_coupled: Mask
) -> str | None:
    """Return the first indicator that is beyond its threshold, in words."""
    model = profiles.model
    is_small_model = _is_small_model(is_coupled)
    thresholds = _SMALL_MODEL if is_small_model else _LARGE_MODEL

    event_count = _compute_min_event_count(profiles, limits)
    if event_count < thresholds.min_event_count:
        return f"the result depends on about {event_count:.2g} events"

    (sqrt_q, half_sqrt_q), _ = profiles.asimov.compute_sqrt_q([median_limit, median_limit / 2])
    nonlinearity = 1 - sqrt_q / (2 * half_sqrt_q)
    if nonlinearity > _MAX_NONLINEARITY and event_count < _MIN_NONLINEAR_EVENT_COUNT:
        return f"the profile likelihood of {profiles.poi_name} is far from a parabola"

    bound_fractions = _compute_bound_fractions(profiles, limits)
    if bound_fractions.max() > thresholds.max_bound_fraction:
        return f"{model.parameters.labels[bound_fractions.argmax()]} is close to its bound"

    # With same-sign variations, the expansion behind the bias overestimates it many times.
    can_estimate_bias = is_small_model or (
        np.count_nonzero(is_coupled) <= _MAX_DENSE_PARAMETER_COUNT
        and not model.likelihood.same_sign_counts.any()
    )
    if can_estimate_bias:
        bias = compute_sqrt_q_bias(profiles.asimov, median_limit, is_coupled)
        if abs(bias) > thresholds.max_bias:
            return "large uncertainties bias the test statistic"
    return None


def _compute_shifts(profile: ProfileLikelihood, poi_value: float) -> Array:
    """Return the conditional fit minus the free fit."""
    shifts: Array = profile.conditional_fits[poi_value].point - profile.free_fit.points[0]
    return shifts


def _has_deficit(
    observed_profile: ProfileLikelihood, limit: float, background_point: Array
) -> bool:
    background = DataDistribution.from_point(observed_profile.model, background_point)
    null = DataDistribution.from_point(
        observed_profile.model, observed_profile.conditional_fits[limit].point
    )
    tilted = background.tilt_away_from(null, observed_profile.data)
    return bool(tilted.compute_log_ratio(background, tilted.mean) > _MIN_DEFICIT_DIVERGENCE)


def _compute_bound_fractions(profiles: PoiProfiles, limits: list[_Limit]) -> Array:
    """Return the largest fraction of its distance to a bound that each parameter shifts.

    Only nuisance parameters with a normal constraint count, if they shift by more than its sigma.
    """
    parameters = profiles.model.parameters
    fractions = np.zeros(len(parameters))
    for profile, limit in limits:
        best_point = profile.free_fit.points[0]
        shifts = _compute_shifts(profile, limit)
        distances = np.where(
            shifts < 0, best_point - parameters.lower, parameters.upper - best_point
        )
        is_pulled = (parameters.normal_precisions * shifts**2 > 1) & (distances > 0)
        limit_fractions = np.abs(shifts[is_pulled]) / distances[is_pulled]
        fractions[is_pulled] = np.maximum(fractions[is_pulled], limit_fractions)
    fractions[profiles.poi_index] = 0.0
    return fractions


def _compute_min_event_count(profiles: PoiProfiles, limits: list[_Limit]) -> float:
    """Return the lowest effective event count behind the limits and any notable excess."""
    model = profiles.model
    event_counts = []
    for profile, limit in limits:
        null_data = model.compute_asimov_data(profile.conditional_fits[limit].point)
        best_data = model.compute_asimov_data(profile.free_fit.points[0])
        rates = np.maximum(np.maximum(null_data, best_data), MIN_RATE)
        differences = null_data - best_data
        event_counts.append(_compute_event_count(model, differences, differences / rates, rates))

    observed = profiles.observed
    if observed is not None and _MIN_EXCESS_Q0 < observed.compute_q(0.0) < math.inf:
        null_data = model.compute_asimov_data(observed.conditional_fits[0.0].point)
        best_data = model.compute_asimov_data(observed.free_fit.points[0])
        rates = np.maximum(best_data, MIN_RATE)
        log_ratios = np.log(rates / np.maximum(null_data, MIN_RATE))
        event_counts.append(_compute_event_count(model, best_data - null_data, log_ratios, rates))
    return min(event_counts)


def _compute_event_count(model: Model, differences: Array, weights: Array, rates: Array) -> float:
    """Return the mean of a single Poisson count that is as skewed as the weighted sum of the data.

    The arrays cover all data. Normally distributed data add variance but no skewness.
    """
    is_poisson = model.likelihood.is_poisson
    magnitudes = np.abs(weights[is_poisson])
    variance = magnitudes**2 @ rates[is_poisson]
    variance += np.sum(
        differences**2 / model.likelihood.compute_data_variances(rates), where=~is_poisson
    )
    third_cumulant = magnitudes**3 @ rates[is_poisson]
    return float(variance**3 / third_cumulant**2) if third_cumulant else math.inf
