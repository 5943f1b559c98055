"""The uncertainties of all parameters: from the Hessian where it is accurate, else profiled."""

import numpy as np

from hepfit.formatting import format_name_list
from hepfit.inference.fitting.linearity import (
    IntervalEnds,
    Uncertainties,
    find_nonlinear_per_bin_parameters,
    find_nonlinear_quantities,
    select_uncertainties,
)
from hepfit.inference.fitting.parameter_intervals import find_parameter_intervals
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.numerics.arrays import Mask
from hepfit.results.warnings import ResultWarning, WarningCode


def get_interval_ends(profile: ProfileLikelihood) -> IntervalEnds:
    """Return the cached intervals of the global and the non-parabolic per-bin parameters."""
    return profile.compute_once(_find_interval_ends)


def get_parameter_uncertainties(profile: ProfileLikelihood) -> Uncertainties:
    """Return the cached uncertainties. Call it inside `profile.run_at_lowest_minimum`."""
    return profile.compute_once(_compute_uncertainties)


def collect_interval_warnings(profile: ProfileLikelihood) -> list[ResultWarning]:
    """Report the parameters that have no interval, although they are not on a flat direction."""
    uncertainties = get_parameter_uncertainties(profile)
    is_missing = np.isnan(uncertainties.down + uncertainties.up) & ~profile.covariance.is_flat
    if not is_missing.any():
        return []
    names = [profile.model.parameters.labels[index] for index in np.flatnonzero(is_missing)]
    message = (
        f"no uncertainty is given for {format_name_list(names)}: the profile likelihood is "
        "unbounded, or its fit failed"
    )
    return [ResultWarning(WarningCode.MISSING_UNCERTAINTY, message, names)]


def _find_determined_parameters(profile: ProfileLikelihood) -> Mask:
    return ~profile.model.parameters.fixed & ~profile.covariance.is_flat


def _find_interval_ends(profile: ProfileLikelihood) -> IntervalEnds:
    model = profile.model
    is_selected = find_nonlinear_per_bin_parameters(model, profile.best_point, profile.covariance)
    is_selected[model.likelihood.rate_model.partition.global_indices] = True
    is_selected &= _find_determined_parameters(profile)
    return find_parameter_intervals(profile, np.flatnonzero(is_selected))


def _compute_uncertainties(profile: ProfileLikelihood) -> Uncertainties:
    covariance = profile.covariance
    linear_uncertainties = covariance.uncertainties
    interval_ends = get_interval_ends(profile)
    distances = np.column_stack([linear_uncertainties, linear_uncertainties])
    distances[interval_ends.indices] = interval_ends.distances

    # A per-bin parameter inherits the non-linearity of the global parameters correlated with it.
    is_nonlinear = find_nonlinear_quantities(
        np.copy, profile.best_point, covariance, interval_ends, linear_uncertainties
    )
    is_nonlinear &= _find_determined_parameters(profile)
    is_nonlinear[interval_ends.indices] = False
    remaining_indices = np.flatnonzero(is_nonlinear)
    distances[remaining_indices] = find_parameter_intervals(profile, remaining_indices).distances

    uncertainties = select_uncertainties(linear_uncertainties, distances)
    uncertainties.symmetric[covariance.at_active_bound] = np.nan
    return uncertainties
