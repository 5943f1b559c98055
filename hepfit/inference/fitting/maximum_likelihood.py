"""The maximum-likelihood fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hepfit.errors import FitError, InputError
from hepfit.formatting import format_name_list
from hepfit.inference.fitting.linearity import ASYMMETRY_TOLERANCE, select_uncertainties
from hepfit.inference.fitting.minos import find_minos_interval
from hepfit.inference.fitting.parameter_intervals import find_parameter_intervals
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood, RestartFailedError
from hepfit.inference.fitting.results import Estimate, Fit
from hepfit.inference.fitting.treatment import (
    AppliedTreatment,
    IntervalEstimate,
    TreatmentLike,
    apply_treatment,
)
from hepfit.likelihood.model import Model
from hepfit.likelihood.parameters import Parameters
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.numerics.arrays import Array
from hepfit.numerics.grids import IntervalBounds
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_strings

# The minimizer leaves a parameter at a non-differentiable point closer than this to 0.
_NONSMOOTH_POINT_TOLERANCE = 1e-29
# An interval that replaces a Hessian uncertainty also describes only the basin of the best fit.
# Only `minos` intervals use multistart.
_LOCAL_OPTIONS = MinimizerOptions("newton", "off")


def fit(
    model: Model,
    *,
    minos: str | Sequence[str] = (),
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Fit:
    """Find the parameters that maximize the likelihood, and their uncertainties.

    Args:
        model: The model returned by `load`.
        minos: The names of the parameters that also get a 68% profile-likelihood interval.
            By default, none.
        theory: A treatment from `hepfit.theory`, or its name. By default, the model's own. Except
            under "none" and "profile", only the POIs and the `minos` parameters get an
            uncertainty, which is half of their interval.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        The estimate of every parameter, -2 ln L and the covariance.

    Raises:
        InputError: An argument is invalid, no bin is left to fit, or the likelihood is zero.
        FitError: The fit did not converge.
    """
    return run_fit(apply_treatment(model, theory), MinimizerOptions(optimizer, search), minos)


def run_fit(
    treatment: AppliedTreatment, options: MinimizerOptions, minos: str | Sequence[str] = ()
) -> Fit:
    """Compute the result of `fit` from the treatment's shared profile likelihood."""
    parameters = treatment.model.parameters
    minos_indices = _select_free_indices(parameters, validate_strings(minos or (), "`minos`"))
    poi_indices = map(parameters.get_index, treatment.model.pois)
    free_poi_indices = [index for index in poi_indices if not parameters.fixed[index]]
    interval_indices = list(dict.fromkeys([*free_poi_indices, *minos_indices]))

    estimates = treatment.estimate_intervals(options, interval_indices)
    profile = treatment.get_profile(options)
    if estimates is None:
        result = profile.run_at_lowest_minimum(lambda: _build_fit(profile, minos_indices))
    elif interval_indices:
        result = profile.run_at_lowest_minimum(lambda: _build_fit(profile, []))
        estimate_by_index = dict(zip(interval_indices, estimates, strict=True))
        result = _replace_uncertainties(result, parameters, estimate_by_index)
    else:
        raise InputError(
            f"`theory` ({treatment.description}) gives only intervals, but the model has no free "
            "POI; name a parameter in `minos`"
        )
    return result.with_theory_description(treatment.description)


def _select_free_indices(parameters: Parameters, names: Sequence[str]) -> list[int]:
    """Return the free components of the named parameters."""
    indices: list[int] = []
    for name in names:
        components = range(len(parameters))[parameters.get_slice(name)]
        free_components = [index for index in components if not parameters.fixed[index]]
        if not free_components:
            raise InputError(f"`minos` names {name}, which is fixed and has no interval")
        indices += free_components
    return indices


def _build_fit(free_profile: ProfileLikelihood, minos_indices: Sequence[int]) -> Fit:
    model = free_profile.model
    parameters = model.parameters
    intervals: dict[int, IntervalBounds] = {}
    for index in minos_indices:
        profile = free_profile.with_scanned_parameters([index])
        scale = free_profile.covariance.get_scale(index)
        low, high = find_minos_interval(profile, 1.0, scale).tolist()
        intervals[index] = (low, high)
    uncertainties = _compute_uncertainties(free_profile)

    point = free_profile.best_point
    point = np.where(np.abs(point) < _NONSMOOTH_POINT_TOLERANCE, 0.0, point)
    estimates = map(
        Estimate,
        point.tolist(),
        [None if math.isnan(value) else value for value in uncertainties.tolist()],
        [intervals.get(index) for index in range(len(parameters))],
        parameters.fixed.tolist(),
        free_profile.fitter.is_at_bound(point).tolist(),
        strict=True,
    )
    return Fit(
        parameters=dict(zip(parameters.labels, estimates, strict=True)),
        twice_nll=free_profile.minimum,
        pois=model.pois,
        _model_parameters=parameters,
        _covariance=free_profile.covariance,
        warnings=(
            *model.warnings,
            *free_profile.fitter.collect_bound_warnings(point[None]),
            *free_profile.covariance.collect_warnings(),
            *_collect_missing_uncertainty_warnings(free_profile, uncertainties),
            *_collect_interval_warnings(parameters, intervals),
        ),
        source=model.workspace.source,
    )


def _compute_uncertainties(profile: ProfileLikelihood) -> Array:
    """Return the Hessian uncertainties, with half the profile interval for each invalid one.

    A Hessian uncertainty is invalid if the Hessian is not positive definite, if it exceeds the
    parameter's whole range, or if it assumes that another parameter stays at its bound.
    """
    parameters = profile.model.parameters
    covariance = profile.covariance
    uncertainties = covariance.uncertainties.copy()
    is_invalid = uncertainties > parameters.upper - parameters.lower
    if covariance.at_active_bound.any():
        is_invalid |= covariance.unbounded_uncertainties > (1 + ASYMMETRY_TOLERANCE) * uncertainties
    if not covariance.is_positive_definite and not covariance.is_flat.any():
        is_invalid[:] = True
    indices = np.flatnonzero(is_invalid & (uncertainties > 0))
    try:
        ends = find_parameter_intervals(profile, indices, _LOCAL_OPTIONS)
    except RestartFailedError:  # the best fit is kept, but no uncertainty is valid
        return np.where(parameters.fixed, 0.0, np.nan)
    except FitError:
        uncertainties[indices] = np.nan
        return uncertainties
    uncertainties[indices] = select_uncertainties(uncertainties[indices], ends.distances).symmetric
    return uncertainties


def _replace_uncertainties(
    result: Fit, parameters: Parameters, interval_estimates: Mapping[int, IntervalEstimate]
) -> Fit:
    """Replace the Hessian uncertainties, which a treatment invalidates, by its intervals."""
    estimates = {
        name: replace(estimate, error=0.0 if estimate.fixed else None)
        for name, estimate in result.parameters.items()
    }
    intervals = {index: estimate.interval for index, estimate in interval_estimates.items()}
    warnings = [*result.warnings, *_collect_interval_warnings(parameters, intervals)]
    for index, interval_estimate in interval_estimates.items():
        name = parameters.labels[index]
        low, high = interval_estimate.interval
        estimates[name] = replace(
            estimates[name],
            value=interval_estimate.value,
            error=(high - low) / 2,
            interval=(low, high),
            best_fit_range=interval_estimate.best_fit_range,
        )
        warnings += interval_estimate.warnings
    return replace(result, parameters=estimates, warnings=tuple(warnings), _covariance=None)


def _collect_missing_uncertainty_warnings(
    profile: ProfileLikelihood, uncertainties: Array
) -> list[ResultWarning]:
    is_missing = np.isnan(uncertainties) & ~np.isnan(profile.covariance.uncertainties)
    if not is_missing.any():
        return []
    labels = [profile.model.parameters.labels[index] for index in np.flatnonzero(is_missing)]
    message = (
        f"no uncertainty is given for {format_name_list(labels)}: the Hessian approximation is "
        "invalid, and no end of the profile-likelihood interval was found"
    )
    return [ResultWarning(WarningCode.MISSING_UNCERTAINTY, message, labels)]


def _collect_interval_warnings(
    parameters: Parameters, intervals: Mapping[int, IntervalBounds]
) -> list[ResultWarning]:
    labels = [
        parameters.labels[index]
        for index, (low, high) in intervals.items()
        if low == parameters.lower[index] or high == parameters.upper[index]
    ]
    if not labels:
        return []
    message = f"the interval of {format_name_list(labels)} ends at a bound"
    return [ResultWarning(WarningCode.INTERVAL_AT_BOUND, message, labels)]
