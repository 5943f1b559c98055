"""Solve the asymptotic CLs curves for the observed and expected upper limits."""

import numpy as np
from scipy.special import ndtr, ndtri, ndtri_exp

from hepfit.formatting import format_name_list
from hepfit.inference.fitting.crossings import find_crossings, refine_crossings
from hepfit.inference.fitting.poi_profiles import PoiProfiles
from hepfit.inference.hypothesis_tests.asymptotic_formulae import (
    BAND_SIGMAS,
    TestStatistic,
    compute_log_tails,
)
from hepfit.inference.hypothesis_tests.results import BAND_LABELS
from hepfit.minimize.options import FitLevel
from hepfit.numerics.arrays import Array, Indices, Mask
from hepfit.results.warnings import ResultWarning, WarningCode

# An equation index counts the five expected limits first and the observed limit last, so that a
# blind test omits only the last equation. A `Calculation` has the observed limit first: expected
# equation i corresponds to row i + 1, and `OBSERVED_EQUATION` to `OBSERVED_ROW`.
EXPECTED_EQUATION_COUNT = len(BAND_SIGMAS)
MEDIAN_EQUATION = EXPECTED_EQUATION_COUNT // 2
OBSERVED_EQUATION = EXPECTED_EQUATION_COUNT
_EQUATION_LABELS = (*(f"expected {label}" for label in BAND_LABELS), "observed")

# A limit does not exist if it is this many times the estimate from the rates alone.
_MAX_LIMIT_RATIO = 1e6
_RELATIVE_DERIVATIVE_STEP = 1e-6
# A limit this close to an infeasible value is the end of the feasible range.
_RELATIVE_FEASIBILITY_TOLERANCE = 1e-4


class ClsEquations:
    """The equations CLs = 1 - `confidence_level`, each in a form nearly linear in the POI."""

    def __init__(
        self, profiles: PoiProfiles, confidence_level: float, statistic: TestStatistic
    ) -> None:
        self._profiles = profiles
        self._statistic = statistic
        # With q_A the statistic of the Asimov data, the expected CLs at N sigmas is
        # Phi(N - sqrt(q_A)) / Phi(N), so each expected limit is at a threshold on sqrt(q_A).
        # The median CLs is 2 Phi(-sqrt(q_A)). `_compute_equivalent_sqrt_q` inverts that formula for
        # the observed CLs, so the observed equation has the threshold of the median equation.
        thresholds = BAND_SIGMAS - ndtri((1 - confidence_level) * ndtr(BAND_SIGMAS))
        self._thresholds: Array = np.append(thresholds, thresholds[MEDIAN_EQUATION])

    def compute_initial_estimates(self) -> Array:
        """Estimate the limit of each equation from the rates alone."""
        guesses = self._profiles.estimate_uncertainty() * self._thresholds
        best_fit = self._profiles.best_fit
        if best_fit is None:
            return guesses[:EXPECTED_EQUATION_COUNT]
        guesses[OBSERVED_EQUATION] += max(best_fit, 0.0)
        return guesses

    def estimate_limits(self, equations: Indices) -> Array:
        """Return the limits of some equations to about 1%, from local fits."""
        guesses = self.compute_initial_estimates()[equations]
        return self._refine_limits(equations, guesses, _MAX_LIMIT_RATIO * guesses, FitLevel.LOCAL)

    def solve_limits(self) -> Array:
        """Return the limit of each equation; infinite if the limit does not exist."""
        observed = self._profiles.observed
        if observed is None:
            return self._find_limits()
        return observed.run_at_lowest_minimum(self._find_limits)

    def collect_warnings(self, limits: Array) -> list[ResultWarning]:
        """Report the limits that are not a crossing of CLs."""
        name = self._profiles.poi_name
        warnings = []
        if np.isinf(limits).any():
            message = (
                f"there is no {_format_equations(np.isinf(limits))} limit: {name} is degenerate "
                "with other parameters, so CLs stays above 1 - cl"
            )
            warnings.append(ResultWarning(WarningCode.UNBOUNDED_LIMIT, message, [name]))
        infeasible_values = [
            value
            for profile in self._profiles.profiles
            for value, fit in profile.conditional_fits.items()
            if value != 0 and not fit.is_feasible
        ]
        max_value = min(infeasible_values, default=np.inf)
        is_at_zero_rate = limits > (1 - _RELATIVE_FEASIBILITY_TOLERANCE) * max_value
        if is_at_zero_rate.any():
            message = (
                f"the {_format_equations(is_at_zero_rate)} limit is where a rate would turn "
                "negative, not where CLs crosses 1 - cl"
            )
            warnings.append(ResultWarning(WarningCode.LIMIT_AT_ZERO_RATE, message, [name]))
        return warnings

    def _find_limits(self) -> Array:
        guesses = self.compute_initial_estimates()
        max_limits = _MAX_LIMIT_RATIO * guesses
        limits = find_crossings(self._evaluate_residuals, guesses, max_limits)
        if self._profiles.observed is not None and np.isfinite(limits[OBSERVED_EQUATION]):
            # The refinement takes one iteration, unless MIGRAD finds a lower minimum.
            equations = np.array([OBSERVED_EQUATION])
            limits[equations] = self._refine_limits(
                equations, limits[equations], max_limits[equations], FitLevel.MIGRAD_REFINED
            )
        return limits

    def _refine_limits(
        self, equations: Indices, guesses: Array, max_limits: Array, level: FitLevel
    ) -> Array:
        def evaluate_rows(rows: Indices, values: Array, level: FitLevel) -> tuple[Array, Array]:
            return self._evaluate_residuals(equations[rows], values, level)

        return refine_crossings(evaluate_rows, guesses, max_limits, level)

    def _evaluate_residuals(
        self, equations: Indices, values: Array, level: FitLevel
    ) -> tuple[Array, Array]:
        """Return sqrt(q) minus the threshold for each equation, and its derivative by the POI."""
        poi_values = values.tolist()
        has_observed = equations[-1] == OBSERVED_EQUATION
        self._profiles.fit_values([poi_values[-1]] if has_observed else [], poi_values, level)
        sqrt_q, derivatives = self._profiles.asimov.compute_sqrt_q(poi_values)
        if has_observed:
            sqrt_q[-1], derivatives[-1] = self._compute_equivalent_sqrt_q(
                poi_values[-1], sqrt_q[-1], derivatives[-1]
            )
        return sqrt_q - self._thresholds[equations], derivatives

    def _compute_equivalent_sqrt_q(
        self, poi_value: float, asimov_sqrt_q: float, asimov_derivative: float
    ) -> tuple[float, float]:
        """Solve observed CLs = 2 Phi(-x) for x, and return x and its derivative by the POI."""
        observed = self._profiles.observed
        assert observed is not None
        sqrt_q = derivative = 0.0
        if poi_value > observed.best_value:
            (sqrt_q,), (derivative,) = observed.compute_sqrt_q([poi_value])
        if not np.isfinite(sqrt_q + asimov_sqrt_q):
            return np.inf, asimov_derivative
        step = _RELATIVE_DERIVATIVE_STEP * poi_value
        offsets = np.array([0.0, step])
        log_clsb, log_clb = compute_log_tails(
            self._statistic,
            np.abs(sqrt_q + offsets * derivative),
            np.abs(asimov_sqrt_q + offsets * asimov_derivative),
        )
        converted, shifted = -ndtri_exp(log_clsb - log_clb - np.log(2))
        return converted, (shifted - converted) / step


def _format_equations(is_selected: Mask) -> str:
    labels = [_EQUATION_LABELS[equation] for equation in np.flatnonzero(is_selected)]
    return format_name_list(labels, max_count=len(_EQUATION_LABELS))
