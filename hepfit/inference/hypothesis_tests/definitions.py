"""The four hypothesis tests: what each needs from a calculator, and how it builds its result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, get_args, override

from scipy.special import ndtr

from hepfit.errors import InputError
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.poi_profiles import AsimovType, PoiProfiles
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.hypothesis_tests.asymptotic_formulae import (
    BAND_SIGMAS,
    NONNEGATIVE_POI_STATISTICS,
    ONE_SIDED_STATISTICS,
    TestStatistic,
)
from hepfit.inference.hypothesis_tests.calculator import (
    BAND_ROW_COUNT,
    Calculation,
    Calculator,
    Column,
)
from hepfit.inference.hypothesis_tests.results import (
    Band,
    HypoTest,
    HypothesisTestResult,
    Interval,
    Significance,
    ToyReport,
    UpperLimit,
)
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_choice, validate_confidence_level, validate_float

_BAND_QUANTILES = tuple(ndtr(BAND_SIGMAS).tolist())
_MIN_USUAL_CONFIDENCE_LEVEL = 0.5  # a lower one is probably meant as 1 - cl


@dataclass(frozen=True, kw_only=True)
class HypothesisTest(ABC):
    """The settings of a test. Each subclass validates the settings that it uses.

    Attributes:
        test_statistic: The test statistic.
        asimov_type: How the Asimov data are generated.
        poi_value: The tested value of the POI or, for a discovery, its expected value.
        confidence_level: The confidence level of a limit or an interval.
    """

    test_statistic: TestStatistic = "qtilde"
    asimov_type: AsimovType = "postfit"
    poi_value: float = 0.0
    confidence_level: float = 0.0

    # The quantiles under the alternative hypothesis at which expected results are reported.
    expected_quantiles: ClassVar[tuple[float, ...]] = ()
    # The number of hypotheses that toys are drawn from: the null, and any alternative.
    hypothesis_count: ClassVar[int] = 2
    # The number of values of the POI that the test solves for, if it reads the observations.
    crossing_count: ClassVar[int] = 0
    # Whether a bin may have counts that only the signal can produce.
    allows_empty_background: ClassVar[bool] = False

    @property
    def asimov_poi_value(self) -> float | None:
        """The POI in the Asimov data of the alternative hypothesis; None for the best fit."""
        return 0.0

    @property
    def is_one_sided(self) -> bool:
        """Whether the statistic is 0 for a best fit above the tested value."""
        return self.test_statistic in ONE_SIDED_STATISTICS

    @property
    def has_two_sided_tail(self) -> bool:
        """Whether the alternative hypothesis populates only one side of the null's tail."""
        return False

    def build_profiles(
        self,
        fitter: Fitter,
        initial_values: Sequence[float] = (),
        profile: ProfileLikelihood | None = None,
    ) -> PoiProfiles:
        """Make the free fit and the Asimov data of this test."""
        return PoiProfiles(
            fitter,
            self.asimov_type,
            poi_nonnegative=self.test_statistic in NONNEGATIVE_POI_STATISTICS,
            asimov_poi_value=self.asimov_poi_value,
            initial_values=initial_values,
            allow_empty_background=self.allows_empty_background,
            profile=profile,
        )

    @abstractmethod
    def compute_result(self, calculator: Calculator) -> HypothesisTestResult:
        """Run the calculator, and return the result of this test."""


@dataclass(frozen=True, kw_only=True)
class ClsTest(HypothesisTest):
    """The exclusion of `poi_value` with CLs."""

    expected_quantiles = _BAND_QUANTILES

    def __post_init__(self) -> None:
        require_testable_values(self.test_statistic, [validate_float(self.poi_value, "`mu`")])

    @property
    @override
    def has_two_sided_tail(self) -> bool:
        return not self.is_one_sided

    @override
    def compute_result(self, calculator: Calculator) -> HypoTest:
        return self._build_result(calculator.compute_cls())

    def _build_result(self, calculation: Calculation) -> HypoTest:
        cls, expected_cls = _split_band(calculation, Column.CLS)
        clsb, expected_clsb = _split_band(calculation, Column.CLSB)
        clb, expected_clb = _split_band(calculation, Column.CLB)
        asymptotic = calculation.asymptotic
        return HypoTest(
            mu=float(self.poi_value),
            test_stat=self.test_statistic,
            cls=cls,
            clsb=clsb,
            clb=clb,
            expected=expected_cls,
            expected_clsb=expected_clsb,
            expected_clb=expected_clb,
            asymptotic=None if asymptotic is None else self._build_result(asymptotic),
            **_build_common_fields(calculation),
        )


@dataclass(frozen=True, kw_only=True)
class DiscoveryTest(HypothesisTest):
    """The test of the background-only hypothesis, with `poi_value` as the expected signal."""

    test_statistic: TestStatistic = "ttilde"  # at a POI of 0, this is q0

    expected_quantiles = (0.5,)

    def __post_init__(self) -> None:
        if validate_float(self.poi_value, "`mu`") <= 0:
            raise InputError(f"the expected signal `mu` must be positive, got {self.poi_value:g}")

    @property
    @override
    def asimov_poi_value(self) -> float:
        return float(self.poi_value)

    @override
    def compute_result(self, calculator: Calculator) -> Significance:
        return self._build_result(calculator.compute_significance())

    def _build_result(self, calculation: Calculation) -> Significance:
        p_values: list[Any] = calculation.get_values(Column.P0)
        significances: list[Any] = calculation.get_values(Column.Z)
        p0, p0_expected = p_values
        z, z_expected = significances
        asymptotic = calculation.asymptotic
        return Significance(
            mu=float(self.poi_value),
            p0=p0,
            z=z,
            p0_expected=p0_expected,
            z_expected=z_expected,
            asymptotic=None if asymptotic is None else self._build_result(asymptotic),
            **_build_common_fields(calculation),
        )


@dataclass(frozen=True, kw_only=True)
class UpperLimitTest(HypothesisTest):
    """The values of the POI at which CLs falls to 1 - `confidence_level`."""

    expected_quantiles = _BAND_QUANTILES
    crossing_count = BAND_ROW_COUNT
    allows_empty_background = True

    def __post_init__(self) -> None:
        validate_confidence_level(self.confidence_level)
        require_testable_values(self.test_statistic, [])
        if not self.is_one_sided:
            raise InputError(
                "an upper limit needs a one-sided `test_stat`, qtilde or q, got "
                f"{self.test_statistic}"
            )

    @override
    def compute_result(self, calculator: Calculator) -> UpperLimit:
        return self._build_result(calculator.find_upper_limits())

    def collect_warnings(self) -> list[ResultWarning]:
        """Report a confidence level that is probably a mistake."""
        if self.confidence_level >= _MIN_USUAL_CONFIDENCE_LEVEL:
            return []
        message = f"the confidence level is only {self.confidence_level:.3g}; 95% is 0.95"
        return [ResultWarning(WarningCode.LOW_CONFIDENCE_LEVEL, message)]

    def _build_result(self, calculation: Calculation) -> UpperLimit:
        calculation = calculation.with_warnings(self.collect_warnings())
        observed, expected = _split_band(calculation, Column.LIMIT)
        asymptotic = calculation.asymptotic
        return UpperLimit(
            cl=float(self.confidence_level),
            test_stat=self.test_statistic,
            observed=observed,
            expected=expected,
            asymptotic=None if asymptotic is None else self._build_result(asymptotic),
            **_build_common_fields(calculation),
        )


@dataclass(frozen=True, kw_only=True)
class FeldmanCousinsTest(HypothesisTest):
    """The values of the POI whose two-sided p-value is above 1 - `confidence_level`."""

    test_statistic: TestStatistic = "ttilde"

    hypothesis_count = 1
    crossing_count = 2

    def __post_init__(self) -> None:
        validate_confidence_level(self.confidence_level)

    @property
    @override
    def asimov_poi_value(self) -> None:
        return None

    @override
    def compute_result(self, calculator: Calculator) -> Interval:
        calculation = calculator.find_interval()
        low, high = calculation.get_interval()
        assert calculation.best_fit is not None
        return Interval(
            cl=float(self.confidence_level),
            low=low,
            high=high,
            best_fit=calculation.best_fit,
            **_build_common_fields(calculation),
        )


def require_testable_values(statistic: str, poi_values: Sequence[float]) -> None:
    """Raise `InputError` unless `statistic` has a CLs at all of `poi_values`."""
    if statistic == "q0":
        raise InputError(
            "`test_stat='q0'` tests only the background and has no CLs; use significance"
        )
    validate_choice(statistic, "test statistic", get_args(TestStatistic), "`test_stat`")
    min_value = min(poi_values, default=0.0)
    if statistic != "t" and min_value < 0:
        raise InputError(
            f"`test_stat={statistic!r}` needs a non-negative POI, got {min_value:g}; "
            "`test_stat='t'` allows negative values"
        )


def _split_band(calculation: Calculation, column: Column) -> tuple[float | None, Band]:
    values: list[Any] = calculation.get_values(column)
    observed, *expected = values
    return observed, Band(*expected)


def _build_common_fields(calculation: Calculation) -> dict[str, Any]:
    return {
        "poi": calculation.poi_name,
        "toys": _build_toy_report(calculation),
        "warnings": calculation.warnings,
        "source": calculation.source,
        "theory": calculation.theory,
        "theory_at": calculation.theory_at,
    }


def _build_toy_report(calculation: Calculation) -> ToyReport | None:
    counts = calculation.toy_counts
    if counts is None:
        return None
    errors: dict[str, Any] = {}
    upper_bounds = {}
    for column, rows in calculation.columns.items():
        if column is Column.INTERVAL:
            high, low = rows
            errors["interval"] = (low.mc_error, high.mc_error)
            continue
        observed, *expected = rows
        expected_errors = tuple(row.mc_error for row in expected)
        errors[f"{column}_obs"] = observed.mc_error
        errors[f"{column}_exp"] = expected_errors if len(expected) > 1 else expected_errors[0]
        if observed.upper_bound is not None:
            upper_bounds[f"{column}_obs"] = observed.upper_bound
    return ToyReport(
        count=counts.total,
        retried=counts.retried,
        failed=counts.failed,
        seeds=counts.seeds,
        errors=errors,
        below=upper_bounds,
    )
