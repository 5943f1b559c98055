"""Removal of the POI's bounds, since a POI at an active bound would have no impacts."""

from collections.abc import Sequence

import numpy as np

from hepfit.errors import HepfitError, InputError
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.likelihood.model import Model
from hepfit.results.warnings import ResultWarning, WarningCode

_MAX_REMOVED_BOUND_SIGMA_COUNT = 3.0  # bounds farther from the best fit are kept
_UNCERTAINTY_AT_BOUND = 1e-9  # replaces NaN, so that only the active bound is removed
_BOUND_TOLERANCE = 1e-6


def release_poi(profile: ProfileLikelihood, poi_index: int) -> ProfileLikelihood:
    """Return a likelihood whose POI can move in both directions from its best fit.

    Bounds near the best fit are removed. If a rate of zero then constrains the POI, the Asimov data
    of the best fit replace the data.

    Raises:
        InputError: The data do not determine the POI, or it cannot be released.
    """
    model = profile.model
    name = model.parameters.labels[poi_index]
    if profile.covariance.is_flat[poi_index]:
        raise InputError(
            f"the fitted bins do not determine {name}, so its impacts are undefined; for the "
            "expected impacts, use Asimov data (`with_asimov_data`, or --expected-poi)"
        )
    released_model = _remove_near_bounds(profile, poi_index)
    if _is_poi_at_bound(profile, poi_index) or not _has_uncertainty(profile, poi_index):
        return _refit_released_model(profile, released_model, poi_index)
    # Beyond the bound of a formula's input there is often a mirror image of the minimum.
    if released_model is model or poi_index in model.likelihood.formula_input_indices:
        return profile
    fitter = Fitter(released_model, profile.fitter.options)
    return ProfileLikelihood(fitter, free_fit=profile.free_fit)


def collect_crossed_bound_warnings(
    profile: ProfileLikelihood, poi_index: int, poi_values: Sequence[float]
) -> list[ResultWarning]:
    """Report `poi_values` beyond an inactive bound; `release_poi` reports an active bound."""
    parameters = profile.model.parameters
    is_below = min(poi_values) < parameters.lower[poi_index] - _BOUND_TOLERANCE
    is_above = max(poi_values) > parameters.upper[poi_index] + _BOUND_TOLERANCE
    if not (is_below or is_above) or _is_poi_at_bound(profile, poi_index):
        return []
    name = parameters.labels[poi_index]
    message = f"{name} goes past its bound, which impacts do not apply"
    return [ResultWarning(WarningCode.POI_BOUND_LIFTED, message, [name])]


def _is_poi_at_bound(profile: ProfileLikelihood, poi_index: int) -> bool:
    return bool(profile.fitter.is_at_bound(profile.best_point)[poi_index])


def _has_uncertainty(profile: ProfileLikelihood, poi_index: int) -> bool:
    return bool(profile.covariance.uncertainties[poi_index] > 0)


def _remove_near_bounds(profile: ProfileLikelihood, poi_index: int) -> Model:
    model = profile.model
    bounds = np.array([model.parameters.lower[poi_index], model.parameters.upper[poi_index]])
    uncertainty = profile.covariance.uncertainties[poi_index]
    uncertainty = np.nan_to_num(uncertainty, nan=_UNCERTAINTY_AT_BOUND)
    distances = np.abs(bounds - profile.best_point[poi_index])
    is_near = distances <= _MAX_REMOVED_BOUND_SIGMA_COUNT * uncertainty
    if not is_near.any():
        return model
    new_bounds = np.where(is_near, [-np.inf, np.inf], bounds).tolist()
    return model.with_parameters(bounds={model.parameters.labels[poi_index]: new_bounds})


def _refit_released_model(
    profile: ProfileLikelihood, released_model: Model, poi_index: int
) -> ProfileLikelihood:
    name = released_model.parameters.labels[poi_index]
    best_value = profile.best_point[poi_index]

    observed_model = released_model
    if _is_poi_at_bound(profile, poi_index):
        message = f"{name} is at its bound, {best_value:g}, which impacts do not apply"
        warning = ResultWarning(WarningCode.POI_BOUND_LIFTED, message, [name])
        observed_model = released_model.with_warnings(warning)
    refit = _try_refit(profile, observed_model, poi_index)
    if refit is not None:
        negative_bins = observed_model.likelihood.find_negative_rate_bins(refit.free_fit.points)
        if len(negative_bins) == 0:
            return refit

    message = (
        f"a rate at zero constrains {name}, so the data are simulated: the Asimov data of the "
        f"best fit, with {name} = {best_value:.4g}"
    )
    asimov_data = profile.model.compute_asimov_data(profile.best_point)
    asimov_model = released_model.with_data(asimov_data)
    asimov_model = asimov_model.with_warnings(ResultWarning(WarningCode.ASIMOV_DATA, message))
    refit = _try_refit(profile, asimov_model, poi_index)
    if refit is None:
        raise InputError(
            f"{name} cannot move in both directions from {best_value:g}, so its impacts are "
            "undefined"
        )
    return refit


def _try_refit(
    profile: ProfileLikelihood, model: Model, poi_index: int
) -> ProfileLikelihood | None:
    """Fit `model` from the best fit; return None if the fit fails or gives no POI uncertainty."""
    fitter = Fitter(model, profile.fitter.options)
    try:
        refit = ProfileLikelihood(fitter, free_fit=fitter.fit_observed_data(profile.best_point))
        return refit if _has_uncertainty(refit, poi_index) else None
    except HepfitError:
        return None
