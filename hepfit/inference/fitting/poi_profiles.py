"""The profile likelihoods of the parameter of interest (POI) on observed and on Asimov data."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.inference.fitting.conditional_fits import ConditionalFit
from hepfit.inference.fitting.covariance import Covariance
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.profile_likelihood import (
    FREE_FIT,
    FitRequest,
    ProfileLikelihood,
    fit_profiles,
)
from hepfit.likelihood.constraint_types import Constraint
from hepfit.likelihood.model import Model
from hepfit.minimize.options import FitLevel
from hepfit.numerics.arrays import Array
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_choice

AsimovType = Literal["postfit", "prefit"]

POI_TOLERANCE = 1e-6  # a fitted POI this close to 0 or to a bound counts as equal to it
# Nuisance parameters typically widen the POI's statistical uncertainty by this factor.
_TYPICAL_UNCERTAINTY_INFLATION = 1.3
_MIN_BIN_VARIANCE = 0.5  # keeps a bin without background from dominating an estimate


def estimate_counting_uncertainty(model: Model, point: Array, poi_index: int) -> float:
    """Estimate the POI's uncertainty from the rates alone, with the other parameters at `point`."""
    points = np.array([point, point])
    points[:, poi_index] = [0.0, 1.0]
    background, total = model.expected_data(points)[:, : model.bin_count]
    if (total == background).all():
        name = model.parameters.labels[poi_index]
        raise InputError(f"the POI {name} changes no bin, so it has no limit")
    is_poisson = model.likelihood.is_poisson[: model.bin_count]
    # Gaussian bins are scaled to unit variance.
    variances = np.where(is_poisson, np.abs(background) + _MIN_BIN_VARIANCE, 1.0)
    information = np.sum((total - background) ** 2 / variances)
    return float(_TYPICAL_UNCERTAINTY_INFLATION / np.sqrt(information))


class PoiProfiles:
    """The fits behind a hypothesis test.

    The POI's own bounds do not apply, since test statistics are defined only for a lower bound of
    0 or for none. Blinded bins are included: their Asimov data come from a fit to the other bins.

    Args:
        fitter: The model and the minimizer options.
        asimov_type: Whether the Asimov data have fitted or nominal nuisance parameters.
        poi_nonnegative: Whether the free fits have a lower bound of 0.
        asimov_poi_value: The POI in the Asimov data. None selects the best fit.
        initial_values: Values of the POI whose observed fits join the first batch.
        allow_empty_background: Whether a bin may have counts that only the signal can produce.
        likelihood: A likelihood of `fitter`, whose free fit is shared if the POI's bounds agree.

    Attributes:
        observed: The profile on the observations; None with pre-fit Asimov data or blinded bins.
        asimov: The profile on the Asimov data.
        asimov_point: The parameters that generate the Asimov data.
    """

    def __init__(
        self,
        fitter: Fitter,
        asimov_type: AsimovType,
        *,
        poi_nonnegative: bool = True,
        asimov_poi_value: float | None = 0.0,
        initial_values: Sequence[float] = (),
        allow_empty_background: bool = False,
        profile: ProfileLikelihood | None = None,
    ) -> None:
        validate_choice(asimov_type, "kind of Asimov data", get_args(AsimovType), "`asimov`")
        self.model = fitter.model.with_excluded_bins(fitter.model.masks.is_masked)
        self.fitter = Fitter(self.model, fitter.options)
        self.poi_index = self.model.poi_index
        self.poi_name = self.model.parameters.labels[self.poi_index]
        self._poi_bounds = (0.0 if poi_nonnegative else -np.inf, np.inf)
        self._asimov_warnings: list[ResultWarning] = []
        self._require_valid_rates(self._build_prefit_point(0.0))

        self.observed: ProfileLikelihood | None = None
        if asimov_type == "postfit" and not self.model.is_blind:
            if profile is None or profile.model is not self.model:
                profile = ProfileLikelihood(self.fitter)
            observed = profile.with_scanned_parameters([self.poi_index], bounds=self._poi_bounds)
            values = (FREE_FIT, asimov_poi_value, *initial_values)
            fit_profiles([(observed, value) for value in values], FitLevel.MIGRAD_REFINED)
            point = self._find_postfit_point(observed, asimov_poi_value, allow_empty_background)
            self.observed = observed
        elif asimov_poi_value is None:
            raise InputError("an interval needs the observations, and some are blinded")
        else:
            if asimov_type == "postfit":
                point = self._fit_visible_bins(fitter, asimov_poi_value)
            else:
                point = self._build_prefit_point(asimov_poi_value)
            self._require_valid_rates(point)
        self.asimov_point: Array = point
        self.asimov = self._build_asimov_profile(asimov_type, asimov_poi_value)

    @property
    def best_fit(self) -> float | None:
        """The POI in the free fit to the observations, or None if `observed` is None."""
        return None if self.observed is None else self.observed.best_value

    @property
    def profiles(self) -> list[ProfileLikelihood]:
        """The observed profile, unless it is None, then the Asimov profile."""
        return [self.asimov] if self.observed is None else [self.observed, self.asimov]

    def fit_values(
        self, observed_values: Sequence[float], asimov_values: Sequence[float], level: FitLevel
    ) -> None:
        """Make the conditional fits to both data sets, as one batch."""
        requests: list[FitRequest] = [(self.asimov, value) for value in asimov_values]
        if self.observed is not None:
            requests += [(self.observed, value) for value in observed_values]
        fit_profiles(requests, level)

    def compute_rates(self, poi_value: float) -> Array:
        """Return the rates at `poi_value`, with the other parameters as in the Asimov data."""
        point = self.asimov_point.copy()
        point[self.poi_index] = poi_value
        return self.model.expected_data(point)[: self.model.bin_count]

    def estimate_uncertainty(self) -> float:
        """Estimate the POI's uncertainty without a fit."""
        return estimate_counting_uncertainty(self.model, self.asimov_point, self.poi_index)

    def collect_warnings(self, poi_value: float) -> list[ResultWarning]:
        """Return the warnings about the model, the free fits and the fits at `poi_value`."""
        points = []
        for profile in self.profiles:
            points.append(profile.free_fit.points[0])
            fit = profile.conditional_fits.get(poi_value)
            if fit is not None and fit.is_feasible:
                points.append(fit.point)
        bound_warnings = self.fitter.collect_bound_warnings(np.array(points), self.poi_index)
        warnings = [*self.model.warnings, *bound_warnings, *self._asimov_warnings]

        name = self.poi_name
        lower = self.model.parameters.lower[self.poi_index]
        upper = self.model.parameters.upper[self.poi_index]
        if self.best_fit is not None and not lower - POI_TOLERANCE <= self.best_fit <= upper:
            message = (
                f"the best fit {name} = {self.best_fit:.4g} is outside its bounds "
                f"[{lower:g}, {upper:g}], which tests do not apply"
            )
            warnings.append(ResultWarning(WarningCode.BEST_FIT_OUTSIDE_BOUNDS, message, [name]))
        signal_value = 1.0 if poi_value == 0 else poi_value
        if (self.compute_rates(0.0) == self.compute_rates(signal_value)).all():
            message = f"the POI {name} changes no bin, so the data do not constrain it"
            warnings.append(ResultWarning(WarningCode.POI_WITHOUT_EFFECT, message, [name]))
        return warnings

    def _build_prefit_point(self, poi_value: float) -> Array:
        point = self.model.parameters.prefit
        point[self.poi_index] = poi_value
        return point

    def _require_valid_rates(self, point: Array) -> None:
        self.model.likelihood.require_valid_rates(
            point, f"with {self.poi_name} = {point[self.poi_index]:g}"
        )

    def _find_postfit_point(
        self,
        observed_profile: ProfileLikelihood,
        poi_value: float | None,
        allow_empty_background: bool,
    ) -> Array:
        best_point: Array = observed_profile.free_fit.points[0]
        if poi_value is None:
            return best_point
        if observed_profile.conditional_fits[poi_value].is_feasible or not allow_empty_background:
            return observed_profile.get_feasible_point(poi_value)
        is_constrained = self.model.parameters.constraint != Constraint.NONE
        point = np.where(is_constrained, self.model.parameters.prefit, best_point)
        point[self.poi_index] = 0.0
        self._require_valid_rates(point)
        message = (
            f"the likelihood is zero at {self.poi_name} = 0, since a bin has counts but no "
            "background; the Asimov data have nominal systematics and the fitted free factors"
        )
        self._asimov_warnings.append(
            ResultWarning(WarningCode.ZERO_BACKGROUND_LIKELIHOOD, message, [self.poi_name])
        )
        return point

    def _fit_visible_bins(self, blind_fitter: Fitter, poi_value: float) -> Array:
        """Return the conditional fit to the bins that are not blinded."""
        profile = ProfileLikelihood(blind_fitter, [self.poi_index])
        profile.fit_values([poi_value], FitLevel.MIGRAD_REFINED)
        point = profile.get_feasible_point(poi_value)
        self._asimov_warnings += _collect_assumed_value_warnings(
            blind_fitter, point, self.poi_index
        )
        return point

    def _build_asimov_profile(
        self, asimov_type: AsimovType, poi_value: float | None
    ) -> ProfileLikelihood:
        data = self.model.compute_asimov_data(self.asimov_point)
        auxiliary_bins = _find_auxiliary_bins(self.model) if asimov_type == "prefit" else []
        exact_minimum = None
        if auxiliary_bins:
            # As in Combine: a gmN starts at N + 1, but its auxiliary count stays N.
            data[auxiliary_bins] = self.model.observations[auxiliary_bins]
        else:
            exact_minimum = self.fitter.build_exact_minimum(data, self.asimov_point)
        profile = ProfileLikelihood(
            self.fitter,
            [self.poi_index],
            data=data,
            bounds=self._poi_bounds,
            free_fit=exact_minimum,
        )
        if exact_minimum is None:
            fit_profiles([(profile, FREE_FIT), (profile, poi_value)], FitLevel.MIGRAD_REFINED)
        elif poi_value is not None:
            profile.conditional_fits[poi_value] = ConditionalFit(
                self.asimov_point, deviance=0.0, derivative=0.0, level=FitLevel.MIGRAD_REFINED
            )
        return profile


def _find_auxiliary_bins(model: Model) -> list[int]:
    """Return the fitted bins that hold the known auxiliary count of a gamma constraint."""
    channel_names = model.workspace.analysis.auxiliary_channels
    indices = [
        bin_slice.start
        for channel, bin_slice in model.workspace.iter_bin_slices()
        if channel.name in channel_names
    ]
    return [
        index
        for index in indices
        if not (model.excluded_bins[index] or np.isnan(model.observations[index]))
    ]


def _collect_assumed_value_warnings(
    blind_fitter: Fitter, point: Array, poi_index: int
) -> list[ResultWarning]:
    """Report the parameters that the visible bins leave undetermined at the minimum `point`."""
    is_poi = np.arange(len(point)) == poi_index
    model = blind_fitter.model.with_fixed_parameters(is_poi, point)
    fitter = Fitter(model, blind_fitter.options)
    minimum = fitter.fit_batch(model.data[None], fitter.build_bounds(), point[None], FitLevel.LOCAL)
    flat_indices = np.flatnonzero(Covariance(fitter, model.data, minimum).is_flat)
    if not len(flat_indices):
        return []
    labels = model.parameters.labels
    assignments = [f"{labels[index]} = {point[index]:.3g}" for index in flat_indices]
    message = (
        f"constrained only by blinded bins: {format_name_list(assignments)} is assumed; set "
        "other start values to change that"
    )
    subjects = [labels[index] for index in flat_indices]
    return [ResultWarning(WarningCode.BLINDED_PARAMETER_ASSUMED, message, subjects)]
