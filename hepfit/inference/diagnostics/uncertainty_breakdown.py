"""The contribution of each group of parameters to the uncertainty of the POI."""

from dataclasses import dataclass, replace

import numpy as np

from hepfit.inference.diagnostics.formatting import convert_nan_to_none
from hepfit.inference.diagnostics.prefit_constraints import PrefitConstraints
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.linearity import select_uncertainties
from hepfit.inference.fitting.minos import find_minos_interval
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.numerics.arrays import Array, Mask

_MC_STATISTICS_TYPES = ("shapesys", "staterror")
# Parameters of these types are systematic even if a range replaces their constraint.
_SYSTEMATIC_TYPES = ("normsys", "histosys")


@dataclass(frozen=True, slots=True)
class UncertaintyComponent:
    """One component of the POI's uncertainty.

    Attributes:
        error: The symmetric uncertainty.
        down: The lower uncertainty, from the profile likelihood; None for the method "covariance".
        up: The upper uncertainty, from the profile likelihood; None for the method "covariance".
    """

    error: float
    down: float | None
    up: float | None

    def to_json_fields(self) -> dict[str, float | None]:
        """Return the fields under the keys of the JSON output."""
        return {"error": self.error, "down": self.down, "up": self.up}


type Components = dict[str, UncertaintyComponent]


def compute_breakdown(
    profile: ProfileLikelihood, poi_index: int, *, refit: bool
) -> tuple[Components, Components]:
    """Return the standard components, and the component of each group of the analysis file.

    A group's component is the reduction of the total, in quadrature, when the group is fixed at the
    best fit. The statistical component is what remains with all systematic parameters fixed.
    """
    model = profile.model
    parameters = model.parameters
    is_nuisance = ~parameters.fixed
    is_nuisance[poi_index] = False
    is_constrained = np.isfinite(PrefitConstraints.from_model(model).sigmas)
    is_systematic = is_nuisance & (is_constrained | parameters.mask_by_type(_SYSTEMATIC_TYPES))
    is_mc_statistical = is_systematic & parameters.mask_by_type(_MC_STATISTICS_TYPES)
    group_masks = {
        name: is_nuisance & model.select_parameters(patterns)
        for name, patterns in model.workspace.analysis.groups.items()
    }
    is_grouped = np.any([is_mc_statistical, *group_masks.values()], axis=0)

    total = _compute_variances(profile, poi_index, np.zeros_like(is_nuisance), refit)
    statistical = _compute_variances(profile, poi_index, is_systematic, refit)

    def subtract_from_total(remaining: Array) -> UncertaintyComponent:
        with np.errstate(invalid="ignore"):  # both variances can be infinite
            return _build_component(total - remaining)

    def compute_group_component(is_member: Mask) -> UncertaintyComponent:
        if not is_member.any():
            return subtract_from_total(total)
        return subtract_from_total(_compute_variances(profile, poi_index, is_member, refit))

    standard_components = {
        "total": _build_component(total),
        "statistical": _build_component(statistical),
        "systematic": subtract_from_total(statistical),
        "mc_statistical": compute_group_component(is_mc_statistical),
        "other_systematic": compute_group_component(is_systematic & ~is_grouped),
    }
    group_components = {name: compute_group_component(mask) for name, mask in group_masks.items()}
    return standard_components, group_components


def _compute_variances(
    free_profile: ProfileLikelihood, poi_index: int, is_fixed: Mask, refit: bool
) -> Array:
    """Return the Hessian variance, then the squared distances to both ends of the interval."""
    variance = free_profile.covariance.compute_conditional_variance(poi_index, is_fixed)
    if not refit:
        return np.array([variance, np.nan, np.nan])
    profile = _build_poi_profile(free_profile, poi_index, is_fixed)
    interval = find_minos_interval(profile, sigma_count=1.0, scale=np.sqrt(variance))
    squared_distances = (interval - free_profile.best_point[poi_index]) ** 2
    return np.array([variance, *squared_distances])


def _build_poi_profile(
    profile: ProfileLikelihood, poi_index: int, is_fixed: Mask
) -> ProfileLikelihood:
    if not is_fixed.any():
        return profile.with_scanned_parameters([poi_index])
    model = profile.model.with_fixed_parameters(is_fixed, profile.best_point)
    # With parameters fixed, a multistart could only find the minima of a different model.
    options = replace(profile.fitter.options, search="off")
    return ProfileLikelihood(Fitter(model, options), [poi_index], free_fit=profile.free_fit)


def _build_component(variances: Array) -> UncertaintyComponent:
    variances = np.where(np.isfinite(variances), np.maximum(variances, 0.0), np.nan)
    symmetric, down, up = np.sqrt(variances)
    if np.isfinite([down, up]).all():
        (symmetric,) = select_uncertainties(np.array([symmetric]), np.array([[down, up]])).symmetric
    return UncertaintyComponent(*convert_nan_to_none(np.array([symmetric, down, up])))
