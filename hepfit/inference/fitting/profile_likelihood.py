"""The free fit and the conditional fits of one data set, each made once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final

import numpy as np

from hepfit.errors import FitError
from hepfit.inference.fitting.conditional_batches import ConditionalBatchFitter
from hepfit.inference.fitting.conditional_fits import ConditionalFit, compute_start_point
from hepfit.inference.fitting.covariance import Covariance
from hepfit.inference.fitting.fitter import Bounds, Fitter
from hepfit.inference.fitting.local_minima import fit_candidate_minima, select_distinct_minima
from hepfit.likelihood.model import Model
from hepfit.minimize.options import FitLevel
from hepfit.minimize.problem import MinimizationResult
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.grids import IntervalBounds
from hepfit.results.warnings import ResultWarning

# A conditional fit this far below the free fit, in -2 ln L, restarts the free fit. It is the
# accuracy of the least precise fits: predicted minima, and factors that diverge.
_RESTART_TOLERANCE = 1e-3
MIN_SQRT_Q = 5e-7  # keeps the derivative of sqrt(q) finite at the best fit

# In place of a value in a `FitRequest`, this requests the fit with the scanned parameter free.
FREE_FIT: Final = None

# A profile of one scanned parameter, and the value to fix the parameter at or `FREE_FIT`.
type FitRequest = tuple[ProfileLikelihood, float | None]


class FreeFitRestartedError(FitError):
    """The free fit has moved to a lower minimum, so the current computation is out of date."""


class RestartFailedError(FitError):
    """The free fit does not reach the deviance of a conditional fit."""


@dataclass(eq=False)
class _SharedState:
    """The free fit and the derived results that all profiles of one data set share."""

    free_fit: MinimizationResult | None = None
    cache: dict[object, Any] = field(default_factory=dict)  # valid for this free fit only


class ProfileLikelihood:
    """-2 ln L as a function of the scanned parameters, with all other parameters profiled.

    Whenever a conditional fit ends below the free fit, the free fit restarts from there.
    `fit_values` caches the fits of a single parameter, for root finding. Calling the object
    evaluates many points of any number of parameters, for scans and integrals.

    Args:
        fitter: The model and the minimizer options.
        indices: The scanned parameters. Without any, the object holds only the free fit.
        data: The data set, by default `model.data`. Only `fit_values` supports other data.
        bounds: Replaces the bounds of the single scanned parameter in the free fit.
        free_fit: The free fit as a batch of one row, if it is known.
    """

    def __init__(
        self,
        fitter: Fitter,
        indices: Sequence[int] | Indices = (),
        *,
        data: Array | None = None,
        bounds: IntervalBounds | None = None,
        free_fit: MinimizationResult | None = None,
    ) -> None:
        self.fitter = fitter
        self.indices: Indices = np.asarray(indices, dtype=np.intp)
        self.conditional_fits: dict[float, ConditionalFit] = {}
        self._data = data
        self._bounds = bounds
        self._shared = _SharedState(free_fit)
        self._candidate_minima: MinimizationResult | None = None

    def with_scanned_parameters(
        self,
        indices: Sequence[int] | Indices,
        *,
        bounds: IntervalBounds | None = None,
        share_local_minima: bool = False,
    ) -> ProfileLikelihood:
        """Return the profile of other parameters; it shares the free fit if no bound changes."""
        profile = ProfileLikelihood(self.fitter, indices, data=self._data, bounds=bounds)
        if np.array_equal(profile._build_free_bounds(), self._build_free_bounds()):
            profile._shared = self._shared
        if share_local_minima:
            profile._candidate_minima = self.local_minima
        return profile

    @property
    def model(self) -> Model:
        """The model of `fitter`."""
        return self.fitter.model

    @property
    def data(self) -> Array:
        """The fitted data. A model may lack observations, so they are read only on demand."""
        return self.model.data if self._data is None else self._data

    # The free fit

    @property
    def free_fit(self) -> MinimizationResult:
        """The lowest minimum so far, as a batch of one row."""
        if self._shared.free_fit is None:
            self.fitter.require_fitted_bins()
            minimum = self._fit_freely(self.model.parameters.start, include_default_start=True)
            if not minimum.is_converged[0]:
                raise self.fitter.build_fit_error(self.data[None], minimum, 0)
            self._shared.free_fit = minimum
        return self._shared.free_fit

    @property
    def local_minima(self) -> MinimizationResult:
        """The free fit, then the secondary minima that differ in the scanned parameters."""
        candidates = self._find_candidate_minima()
        return select_distinct_minima(candidates, self.indices, self.free_fit)

    @property
    def best_point(self) -> Array:
        """All parameters at the lowest of `local_minima`."""
        self._find_candidate_minima()
        point: Array = self.free_fit.points[0]
        return point

    @property
    def minimum(self) -> float:
        """-2 ln L at `best_point`."""
        self._find_candidate_minima()
        return float(self.free_fit.values[0]) + self._saturated_twice_nll

    @property
    def covariance(self) -> Covariance:
        """The covariance at the free fit."""
        return self.compute_once(_compute_covariance)

    def compute_once[T](self, compute: Callable[[ProfileLikelihood], T]) -> T:
        """Return `compute(self)`, cached for all profiles of this free fit until it restarts."""
        cache = self._shared.cache
        if compute not in cache:
            cache[compute] = compute(self)
        result: T = cache[compute]
        return result

    def collect_warnings(self) -> list[ResultWarning]:
        """Return the model's warnings, and the active bounds and flat directions of the fit."""
        bound_warnings = self.fitter.collect_bound_warnings(self.free_fit.points)
        return [*self.model.warnings, *bound_warnings, *self.covariance.collect_warnings()]

    # Restarts

    def run_at_lowest_minimum[T](self, compute: Callable[[], T]) -> T:
        """Return `compute()`, repeated until the free fit does not restart during the call."""
        while True:
            free_fit = self.free_fit
            try:
                result = compute()
            except FreeFitRestartedError:
                if self.free_fit is free_fit:  # raised for another likelihood
                    raise
                continue
            if self.free_fit is free_fit:
                return result

    def require_lowest_minimum(self, minima: MinimizationResult) -> None:
        """Compare the free fit with conditional fits that the caller has made.

        Raises:
            FreeFitRestartedError: A fit in `minima` was lower, and the free fit has restarted.
                `run_at_lowest_minimum` catches this error.
        """
        deviances = np.where(minima.is_converged, minima.values, np.inf)
        if self._restart_if_lower(minima.points, deviances):
            raise FreeFitRestartedError("a conditional fit ended below the free fit")

    def _restart_if_lower(self, points: Array, deviances: Array) -> bool:
        """Restart the free fit from the lowest of `points` within its bounds, if below the fit."""
        previous_deviance = self.free_fit.values[0]
        rows = np.flatnonzero(deviances < previous_deviance - _RESTART_TOLERANCE)
        if len(rows):
            lower, upper = self._build_free_bounds()
            rows = rows[((lower <= points[rows]) & (points[rows] <= upper)).all(axis=1)]
        if not len(rows):
            return False
        row = rows[deviances[rows].argmin()]
        minimum = self._fit_freely(points[row], include_default_start=False)
        # Every restart must make progress, so that `run_at_lowest_minimum` terminates.
        max_deviance = min(
            deviances[row] + _RESTART_TOLERANCE, previous_deviance - _RESTART_TOLERANCE / 2
        )
        if not (minimum.is_converged[0] and minimum.values[0] <= max_deviance):
            raise RestartFailedError(
                f"a conditional fit is {previous_deviance - deviances[row]:.3g} below the free fit "
                "in -2 ln L, and the free fit did not converge from there; try other start values"
            )
        self._shared.free_fit = minimum
        self._shared.cache = {}
        return True

    def _fit_freely(self, start_point: Array, *, include_default_start: bool) -> MinimizationResult:
        return self.fitter.fit_batch(
            self.data[None],
            self._build_free_bounds(),
            start_point[None],
            FitLevel.MIGRAD_REFINED,
            include_default_start=include_default_start,
        )

    def _build_free_bounds(self) -> Bounds:
        lower, upper = self.fitter.build_bounds()
        if self._bounds is not None:
            lower[0, self.index], upper[0, self.index] = self._bounds
        return lower, upper

    def _find_candidate_minima(self) -> MinimizationResult:
        if not len(self.indices):
            return self.free_fit
        if self._candidate_minima is None:
            candidates = fit_candidate_minima(self.fitter, self.data, self.indices, self.free_fit)
            deviances = np.where(candidates.is_converged, candidates.values, np.inf)
            self._restart_if_lower(candidates.points, deviances)
            self._candidate_minima = candidates
        return self._candidate_minima

    # Many points of any number of parameters

    def __call__(self, values: Array) -> Array:
        """Return -2 ln L for each row of `values`, (point, parameter)."""
        twice_nll, _ = self.fit_points(values)
        return twice_nll

    def fit_points(self, values: Array) -> tuple[Array, Array]:
        """Return -2 ln L and the fitted point for each row of `values`, (point, parameter)."""
        minima = self.local_minima
        batch_fitter = ConditionalBatchFitter(self.fitter, self.indices, minima.values[0])
        deviances, points = batch_fitter.fit_from_minima(values, minima.points)
        self._restart_if_lower(points, deviances)
        return deviances + self._saturated_twice_nll, points

    def fit_from_starts(
        self, indices: Indices, values: Array, start_points: Array, level: FitLevel
    ) -> tuple[Array, Array]:
        """Return -2 ln L and the fitted points with any parameters fixed, without a restart."""
        batch_fitter = ConditionalBatchFitter(self.fitter, indices, self.free_fit.values[0])
        deviances, points = batch_fitter.fit_from_starts(values, start_points, level)
        return deviances + self._saturated_twice_nll, points

    @cached_property
    def _saturated_twice_nll(self) -> float:
        return float(self.model.likelihood.compute_saturated_twice_nll(self.data[None])[0])

    # Cached fits of a single parameter

    @cached_property
    def index(self) -> int:
        """The index of the single scanned parameter."""
        (index,) = self.indices.tolist()
        return int(index)

    @property
    def bounds(self) -> IntervalBounds:
        """The bounds of the single scanned parameter in the free fit."""
        if self._bounds is not None:
            return self._bounds
        parameters = self.model.parameters
        return float(parameters.lower[self.index]), float(parameters.upper[self.index])

    @property
    def best_value(self) -> float:
        """The single scanned parameter in the free fit."""
        return float(self.free_fit.points[0, self.index])

    def fit_values(self, values: Sequence[float], level: FitLevel) -> None:
        """Add the fits at `values` to `conditional_fits`, skipping fits cached at this level."""
        fit_profiles([(self, value) for value in values], level)

    def get_feasible_point(self, value: float) -> Array:
        """Return the point of a conditional fit, or raise its error if `value` is infeasible."""
        fit = self.conditional_fits[value]
        if fit.error is not None:
            raise fit.error
        return fit.point

    def compute_q(self, value: float) -> float:
        """Return -2 ln of the profile likelihood ratio at a value that has been fitted."""
        return max(self.conditional_fits[value].deviance - float(self.free_fit.values[0]), 0.0)

    def compute_sqrt_q(self, values: Sequence[float]) -> tuple[Array, Array]:
        """Return sqrt(q), which is nearly linear, and its derivative at fitted values."""
        sqrt_q = np.sqrt([self.compute_q(value) for value in values])
        derivatives = np.array([self.conditional_fits[value].derivative for value in values])
        return sqrt_q, derivatives / (2 * np.maximum(sqrt_q, MIN_SQRT_Q))

    def _has_fit(self, value: float | None, level: FitLevel) -> bool:
        if value is FREE_FIT:
            return self._shared.free_fit is not None
        return value in self.conditional_fits and self.conditional_fits[value].level >= level

    def _compute_start_point(self, value: float | None) -> Array:
        if value is FREE_FIT:
            return self.model.parameters.start
        known_fits = self.conditional_fits.values()
        return compute_start_point(
            self.fitter, self.data, self.index, value, self._shared.free_fit, known_fits
        )

    def _store_fit(
        self,
        value: float | None,
        level: FitLevel,
        data: Array,
        minima: MinimizationResult,
        row: int,
    ) -> None:
        """Keep one row of a batch. Raise if it failed, unless only its value is infeasible."""
        deviance = float(minima.values[row])
        error = None
        if not minima.is_converged[row]:
            label = self.model.parameters.labels[self.index]
            condition = "" if value is FREE_FIT else f" with {label} = {value:g}"
            error = self.fitter.build_fit_error(data, minima, row, condition)
            if value is FREE_FIT or not minima.is_infeasible[row]:
                raise error
            deviance = np.inf
        if value is FREE_FIT:
            self._shared.free_fit = minima.select_rows(np.array([row]))
            return
        derivative = float(minima.gradients[row, self.index])
        fit = ConditionalFit(minima.points[row], deviance, derivative, level, error)
        self.conditional_fits[value] = fit

    def _compare_with_free_fit(self) -> None:
        if self._shared.free_fit is None:
            return
        fits = self.conditional_fits.values()
        points = np.array([fit.point for fit in fits])
        self._restart_if_lower(points, np.array([fit.deviance for fit in fits]))


def fit_profiles(requests: Sequence[FitRequest], level: FitLevel) -> None:
    """Make the missing fits of several data sets as one batch.

    All profiles must have the same fitter and the same single parameter.
    """
    missing = [
        (profile, value)
        for profile, value in dict.fromkeys(requests)
        if not profile._has_fit(value, level)
    ]
    if not missing:
        return
    profiles = list(dict.fromkeys(profile for profile, _ in missing))
    fitter = profiles[0].fitter
    index = profiles[0].index
    lower, upper = fitter.build_bounds(len(missing))
    for row, (profile, value) in enumerate(missing):
        lower[row, index], upper[row, index] = (
            profile.bounds if value is FREE_FIT else (value, value)
        )
    data = np.array([profile.data for profile, _ in missing])
    start_points = np.array([profile._compute_start_point(value) for profile, value in missing])
    minima = fitter.fit_batch(data, (lower, upper), start_points, level, include_default_start=True)
    for row, (profile, value) in enumerate(missing):
        profile._store_fit(value, level, data, minima, row)
    for profile in profiles:
        profile._compare_with_free_fit()


def _compute_covariance(profile: ProfileLikelihood) -> Covariance:
    return Covariance(profile.fitter, profile.data, profile.free_fit)
