"""The change of the POI when each nuisance parameter is shifted."""

from dataclasses import dataclass

import numpy as np

from hepfit.formatting import format_name_list
from hepfit.inference.diagnostics.formatting import convert_nan_to_none
from hepfit.inference.diagnostics.parameter_uncertainties import (
    get_interval_ends,
    get_parameter_uncertainties,
)
from hepfit.inference.diagnostics.prefit_constraints import PrefitConstraints
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.minimize.options import FitLevel
from hepfit.numerics.arrays import MEMORY_ELEMENT_COUNT, Array, Indices, split_by_memory
from hepfit.results.warnings import ResultWarning, WarningCode

_EDM_TOLERANCE = 1e-8  # limits the POI's numerical error to 1e-4 of its uncertainty
_MIN_BATCH_SIZE = 16
_MAX_PREDICTED_SIGMA_COUNT = 3  # the covariance does not predict larger changes

IMPACT_KEYS = ("prefit_up", "prefit_down", "postfit_up", "postfit_down", "linear")


@dataclass(frozen=True, slots=True)
class Impact:
    """The changes of the POI when one parameter is fixed away from its best fit.

    An undefined change is None.

    Attributes:
        prefit_up: The change for a shift up by the width of the constraint.
        prefit_down: The change for a shift down by the width of the constraint.
        postfit_up: The change for a shift to the upper end of the 68% interval.
        postfit_down: The change for a shift to the lower end of the 68% interval.
        linear: The change that the covariance predicts for a shift up by the Hessian uncertainty.
    """

    prefit_up: float | None
    prefit_down: float | None
    postfit_up: float | None
    postfit_down: float | None
    linear: float | None

    @property
    def changes(self) -> tuple[float | None, ...]:
        """`prefit_up`, `prefit_down`, `postfit_up` and `postfit_down`."""
        return self.prefit_up, self.prefit_down, self.postfit_up, self.postfit_down

    @property
    def magnitude(self) -> float:
        """The larger absolute post-fit change or, without any, the larger pre-fit change."""
        for sides in ((self.postfit_up, self.postfit_down), (self.prefit_up, self.prefit_down)):
            magnitudes = [abs(change) for change in sides if change is not None]
            if magnitudes:
                return max(magnitudes)
        return 0.0

    def to_json_fields(self) -> dict[str, float | None]:
        """Return the fields under the keys of the JSON and CSV output."""
        return dict(zip(IMPACT_KEYS, (*self.changes, self.linear), strict=True))


def rank_impacts(
    profile: ProfileLikelihood, poi_index: int, max_count: int | None, *, refit: bool
) -> tuple[dict[str, Impact], list[ResultWarning]]:
    """Return the impacts by name in descending order, and the warnings about them."""
    hessian_uncertainties = profile.covariance.uncertainties
    indices, linear_impacts = _select_parameter_indices(profile, poi_index, max_count)
    sigmas = PrefitConstraints.from_model(profile.model).sigmas
    uncertainties = get_parameter_uncertainties(profile)
    # The shifts are (parameter, shift), in the order of `Impact.changes`.
    shifts = np.column_stack([sigmas, -sigmas, uncertainties.up, -uncertainties.down])[indices]

    if refit:
        changes, warnings = _refit_shifts(profile, poi_index, indices, shifts)
    else:
        derivatives = linear_impacts / hessian_uncertainties[indices]
        changes = shifts * derivatives[:, None]
        warnings = []

    rows = convert_nan_to_none(np.column_stack([changes, linear_impacts]))
    labels = profile.model.parameters.labels
    impacts = {labels[index]: Impact(*row) for index, row in zip(indices, rows, strict=True)}
    ranked_names = sorted(impacts, key=lambda name: -impacts[name].magnitude)
    return {name: impacts[name] for name in ranked_names}, warnings


def _select_parameter_indices(
    profile: ProfileLikelihood, poi_index: int, max_count: int | None
) -> tuple[Indices, Array]:
    """Return the parameters with the largest post-fit impacts, and their linear impacts."""
    covariance = profile.covariance
    is_nuisance = ~profile.model.parameters.fixed
    is_nuisance[poi_index] = False
    indices = np.flatnonzero(is_nuisance)
    covariances = covariance.compute_column(poi_index)[indices]
    linear_impacts = covariances / covariance.uncertainties[indices]
    magnitudes = np.zeros(len(is_nuisance))
    magnitudes[indices] = np.abs(np.nan_to_num(linear_impacts))
    # The covariance misses a parameter whose shifts move the POI in the same direction.
    interval_ends = get_interval_ends(profile)
    end_changes = interval_ends.points[:, :, poi_index] - profile.best_point[poi_index]
    magnitudes[interval_ends.indices] = np.abs(end_changes).max(axis=1)
    order = np.argsort(-magnitudes[indices], kind="stable")[:max_count]
    return indices[order], linear_impacts[order]


def _refit_shifts(
    profile: ProfileLikelihood, poi_index: int, indices: Indices, shifts: Array
) -> tuple[Array, list[ResultWarning]]:
    """Return the change of the POI for each finite shift, and the warnings."""
    parameters = profile.model.parameters
    is_defined = np.isfinite(shifts)
    fixed_indices = np.repeat(indices, is_defined.sum(axis=1))
    target_values = profile.best_point[fixed_indices] + shifts[is_defined]
    lower = parameters.lower[fixed_indices]
    upper = parameters.upper[fixed_indices]
    fixed_values = np.clip(target_values, lower, upper)
    poi_values = _fit_poi_values(profile, poi_index, fixed_indices, fixed_values)
    changes = np.full(shifts.shape, np.nan)
    changes[is_defined] = poi_values - profile.best_point[poi_index]

    is_clipped = ~np.isclose(fixed_values, target_values, rtol=1e-9, atol=1e-12)
    warning_cases = [
        (is_clipped, WarningCode.SHIFT_CLIPPED, "are clipped at its bounds"),
        (np.isnan(poi_values), WarningCode.SHIFT_INFEASIBLE, "have zero likelihood, and no impact"),
    ]
    warnings = []
    for is_affected, code, predicate in warning_cases:
        if is_affected.any():
            names = dict.fromkeys(parameters.labels[index] for index in fixed_indices[is_affected])
            message = f"some shifts of {format_name_list(names)} {predicate}"
            warnings.append(ResultWarning(code, message, names))
    return changes, warnings


def _fit_poi_values(
    profile: ProfileLikelihood, poi_index: int, fixed_indices: Indices, fixed_values: Array
) -> Array:
    """Return the fitted POI with each parameter fixed in turn; NaN for an infeasible value."""
    fitter = profile.fitter
    labels = profile.model.parameters.labels
    data = profile.data
    preconditioner = fitter.build_preconditioner(
        data[None], fitter.build_bounds(), profile.free_fit, _EDM_TOLERANCE
    )
    batches = split_by_memory(
        len(fixed_indices),
        len(labels) + len(data),
        max_element_count=MEMORY_ELEMENT_COUNT,
        min_batch_size=_MIN_BATCH_SIZE,
    )
    poi_values = np.empty(len(fixed_indices))
    for batch in batches:
        indices = fixed_indices[batch]
        values = fixed_values[batch]
        rows = np.arange(len(batch))
        lower, upper = fitter.build_bounds(len(batch))
        lower[rows, indices] = values
        upper[rows, indices] = values
        batch_data = np.broadcast_to(data, (len(batch), len(data)))
        starts = np.clip(_predict_minima(profile, indices, values), lower, upper)
        minima = fitter.fit_batch(
            batch_data, (lower, upper), starts, FitLevel.MULTISTART, preconditioner=preconditioner
        )
        has_failed = ~minima.is_converged & ~minima.is_infeasible
        if has_failed.any():
            row = int(has_failed.argmax())
            condition = f" with {labels[indices[row]]} = {values[row]:g}"
            raise fitter.build_fit_error(batch_data, minima, row, condition)
        profile.require_lowest_minimum(minima)
        poi_values[batch] = np.where(minima.is_converged, minima.points[:, poi_index], np.nan)
    return poi_values


def _predict_minima(profile: ProfileLikelihood, indices: Indices, values: Array) -> Array:
    """Return the minimum that the covariance predicts with each parameter fixed in turn."""
    covariance = profile.covariance
    unique_indices, inverse = np.unique(indices, return_inverse=True)
    columns = np.array([covariance.compute_column(index) for index in unique_indices.tolist()])
    variances = covariance.uncertainties[indices] ** 2
    scaled_shifts = (values - profile.best_point[indices]) / variances
    changes = columns[inverse] * scaled_shifts[:, None]
    max_changes = _MAX_PREDICTED_SIGMA_COUNT * covariance.uncertainties
    changes = np.nan_to_num(np.clip(changes, -max_changes, max_changes))
    points: Array = profile.best_point + changes
    return points
