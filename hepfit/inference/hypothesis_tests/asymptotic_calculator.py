"""Tests, limits and intervals of one model from the asymptotic formulae."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import override

import numpy as np
from scipy.special import ndtr, ndtri

from hepfit.errors import FitError
from hepfit.inference.fitting.minos import find_minos_interval
from hepfit.inference.fitting.poi_profiles import POI_TOLERANCE, PoiProfiles
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.hypothesis_tests.asymptotic_formulae import (
    compute_expected_log_tails,
    compute_log_tails,
)
from hepfit.inference.hypothesis_tests.asymptotic_limits import (
    EXPECTED_EQUATION_COUNT,
    MEDIAN_EQUATION,
    OBSERVED_EQUATION,
    ClsEquations,
)
from hepfit.inference.hypothesis_tests.calculator import (
    CalculatedValue,
    Calculation,
    Calculator,
    Column,
)
from hepfit.inference.hypothesis_tests.definitions import HypothesisTest
from hepfit.likelihood.poisson import compute_poisson_deviance
from hepfit.minimize.options import FitLevel
from hepfit.numerics.arrays import Array
from hepfit.results.warnings import ResultWarning, WarningCode

# With 5 expected events, the asymptotic limit of a single count is about 10% too low.
_MIN_BACKGROUND_EVENT_COUNT = 5.0
_MIN_BACKGROUND_RATE = 1e-100  # avoids a division by zero

type _Values = Mapping[Column, Sequence[float | None]]


class AsymptoticCalculator(Calculator):
    """Evaluates the asymptotic formulae for the model of `profile`."""

    def __init__(self, profile: ProfileLikelihood, test: HypothesisTest) -> None:
        self._profile = profile
        self._test = test

    @override
    def compute_cls(self) -> Calculation:
        poi_value = float(self._test.poi_value)
        profiles = self._build_profiles([poi_value])
        values = self._compute_tail_probabilities(profiles, [poi_value], FitLevel.MIGRAD_REFINED)
        for profile in profiles.profiles:
            profile.get_feasible_point(poi_value)  # raises where the likelihood is zero
        return _build_calculation(profiles, values, _collect_warnings(profiles, poi_value))

    @override
    def compute_cls_curve(self, poi_values: Sequence[float], *, is_default: bool) -> Calculation:
        profiles = self._build_profiles()
        values = self._compute_tail_probabilities(profiles, poi_values, FitLevel.MULTISTART)
        calculation = _build_calculation(profiles, {Column.CLS: values[Column.CLS]}, [])
        return replace(calculation, poi_values=tuple(poi_values))

    @override
    def compute_significance(self) -> Calculation:
        profiles, z_expected, warnings = self._compute_expected_significance()
        z = p0 = None
        if profiles.observed is not None:
            profiles.observed.get_feasible_point(0.0)  # raises where the likelihood is zero
            has_excess = profiles.observed.best_value > 0
            z = math.sqrt(profiles.observed.compute_q(0.0)) if has_excess else 0.0
            p0 = float(ndtr(-z))
        values = {Column.P0: [p0, float(ndtr(-z_expected))], Column.Z: [z, z_expected]}
        return _build_calculation(profiles, values, [*_collect_warnings(profiles, 0.0), *warnings])

    @override
    def find_upper_limits(self) -> Calculation:
        profiles = self._build_profiles()
        equations = ClsEquations(profiles, self._test.confidence_level, self._test.test_statistic)
        limits = equations.solve_limits()
        expected = limits[:EXPECTED_EQUATION_COUNT].tolist()
        observed = None if profiles.observed is None else float(limits[OBSERVED_EQUATION])

        # The warnings describe the fits at the main limit or else at the first finite limit.
        main_limit = expected[MEDIAN_EQUATION] if observed is None else observed
        reported_value = next(filter(math.isfinite, [main_limit, *limits.tolist()]), None)
        if reported_value is None:
            reported_value = float(equations.compute_initial_estimates()[MEDIAN_EQUATION])
        warnings = _collect_warnings(profiles, reported_value) + equations.collect_warnings(limits)
        return _build_calculation(profiles, {Column.LIMIT: [observed, *expected]}, warnings)

    @override
    def find_interval(self) -> Calculation:
        """Return the interval from Wilks's theorem."""
        profiles = self._build_profiles()
        assert profiles.observed is not None
        sigma_count = float(ndtri((1 + self._test.confidence_level) / 2))
        scale = profiles.estimate_uncertainty()
        with np.errstate(invalid="ignore"):
            low, high = find_minos_interval(profiles.observed, sigma_count, scale).tolist()
        return _build_calculation(profiles, {Column.INTERVAL: [high, low]}, [])

    def _build_profiles(self, initial_values: Sequence[float] = ()) -> PoiProfiles:
        return self._test.build_profiles(self._profile.fitter, initial_values, self._profile)

    @np.errstate(invalid="ignore")
    def _compute_tail_probabilities(
        self, profiles: PoiProfiles, poi_values: Sequence[float], level: FitLevel
    ) -> _Values:
        """Return the observed and expected rows of each value; NaN where it is infeasible."""
        statistic = self._test.test_statistic
        profiles.fit_values(poi_values, poi_values, level)
        asimov_sqrt_q = self._compute_sqrt_statistic(profiles.asimov, poi_values)
        expected = _compute_cls_columns(*compute_expected_log_tails(statistic, asimov_sqrt_q))
        observed = None
        if profiles.observed is not None:
            sqrt_q = self._compute_sqrt_statistic(profiles.observed, poi_values)
            observed = _compute_cls_columns(*compute_log_tails(statistic, sqrt_q, asimov_sqrt_q))
        values: dict[Column, list[float | None]] = {column: [] for column in expected}
        for column, rows in values.items():
            for index, band in enumerate(expected[column].tolist()):
                rows.append(None if observed is None else float(observed[column][index]))
                rows.extend(band)
        return values

    def _compute_sqrt_statistic(
        self, profile: ProfileLikelihood, poi_values: Sequence[float]
    ) -> Array:
        sqrt_q, _ = profile.compute_sqrt_q(poi_values)
        if self._test.is_one_sided:
            sqrt_q[np.less(poi_values, profile.best_value)] = 0.0
        return sqrt_q

    def _compute_expected_significance(self) -> tuple[PoiProfiles, float, list[ResultWarning]]:
        """Return the profiles with their fits at 0, the median significance, and warnings."""
        try:
            profiles = self._build_profiles([0.0])
            profiles.fit_values([], [0.0], FitLevel.MIGRAD_REFINED)
        except FitError as error:
            if self._test.asimov_type == "prefit" or self._profile.model.is_blind:
                raise
            # The observed significance does not depend on a signal that is too large to fit.
            profiles = PoiProfiles(self._profile.fitter, "postfit", profile=self._profile)
            z_expected = math.nan
            reason = str(error)
        else:
            z_expected = math.sqrt(profiles.asimov.compute_q(0.0))
            if not math.isinf(z_expected):
                return profiles, z_expected, []
            reason = "a bin expects signal but no background"
        name = profiles.poi_name
        message = (
            f"there is no expected significance for {name} = {self._test.poi_value:g}: {reason}"
        )
        warning = ResultWarning(WarningCode.NO_EXPECTED_SIGNIFICANCE, message, [name])
        return profiles, z_expected, [warning]


def _compute_cls_columns(log_clsb: Array, log_clb: Array) -> dict[Column, Array]:
    return {
        Column.CLS: np.exp(log_clsb - log_clb),
        Column.CLSB: np.exp(log_clsb),
        Column.CLB: np.exp(log_clb),
    }


def _build_calculation(
    profiles: PoiProfiles, values: _Values, warnings: Sequence[ResultWarning]
) -> Calculation:
    return Calculation(
        columns={column: list(map(CalculatedValue, rows)) for column, rows in values.items()},
        poi_name=profiles.poi_name,
        best_fit=profiles.best_fit,
        warnings=tuple(warnings),
        source=profiles.model.workspace.source,
    )


def _collect_warnings(profiles: PoiProfiles, poi_value: float) -> list[ResultWarning]:
    """Return the warnings of the fits, and the reasons to distrust the formulae at `poi_value`."""
    name = profiles.poi_name
    warnings = profiles.collect_warnings(poi_value)
    if profiles.observed is not None and _is_limited_by_zero_rate(profiles.observed):
        message = (
            f"a rate at zero keeps {name} from going further below 0, which the formulae for this "
            "statistic do not allow for; use qtilde or ttilde"
        )
        warnings.append(ResultWarning(WarningCode.POI_LIMITED_BY_ZERO_RATE, message, [name]))
    event_count = _count_sensitive_background(profiles, 1.0 if poi_value == 0 else poi_value)
    if event_count < _MIN_BACKGROUND_EVENT_COUNT:
        message = (
            "too few events for asymptotic formulae: the bins that give most of the sensitivity "
            f"expect {event_count:.2g} background events, so the result can be off by 10% or "
            "more; use toys"
        )
        warnings.append(ResultWarning(WarningCode.LOW_EVENT_COUNT, message))
    return warnings


def _is_limited_by_zero_rate(profile: ProfileLikelihood) -> bool:
    """Return whether a rate at zero bounds a POI that the statistic allows to be negative."""
    lower, _ = profile.bounds
    if lower >= 0 or profile.best_value >= POI_TOLERANCE:
        return False
    return bool(len(profile.model.likelihood.find_negative_rate_bins(profile.free_fit.points)))


def _count_sensitive_background(profiles: PoiProfiles, poi_value: float) -> float:
    """Return the background in the bins of highest S/B that give half of the sensitivity."""
    is_poisson = profiles.model.likelihood.is_poisson[: profiles.model.bin_count]
    background = profiles.compute_rates(0.0)
    total = profiles.compute_rates(poi_value)
    gaussian_sensitivity = np.sum((total - background)[~is_poisson] ** 2)
    background = np.maximum(background[is_poisson], 0.0)
    total = np.maximum(total[is_poisson], 0.0)
    if (background == total).all():
        return math.inf
    order = np.argsort(-np.abs(total - background) / np.maximum(background, _MIN_BACKGROUND_RATE))
    sensitivities = np.cumsum(compute_poisson_deviance(background, total)[order])
    if gaussian_sensitivity > sensitivities[-1]:
        return math.inf
    bin_count = np.searchsorted(sensitivities, (sensitivities[-1] + gaussian_sensitivity) / 2) + 1
    return float(background[order[:bin_count]].sum())
