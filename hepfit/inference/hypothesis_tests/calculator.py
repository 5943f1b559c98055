"""The interface of a calculator, and the numbers that it returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Protocol, Self

from hepfit.inference.hypothesis_tests.asymptotic_formulae import BAND_SIGMAS
from hepfit.results.base import Provenance
from hepfit.results.warnings import ResultWarning

# The rows of a column with an expected band: the observed value, then the five quantiles. The
# equations of `asymptotic_limits` have the observed value last instead.
OBSERVED_ROW = 0
MEDIAN_ROW = 3
BAND_ROW_COUNT = 1 + len(BAND_SIGMAS)


class Column(StrEnum):
    """A quantity that a calculator computes. The value is the prefix of its JSON keys."""

    CLS = "CLs"
    CLSB = "CLsb"
    CLB = "CLb"
    P0 = "p0"
    Z = "Z"
    LIMIT = "limit"
    INTERVAL = "interval"


@dataclass(frozen=True, slots=True)
class CalculatedValue:
    """One number of a result.

    Attributes:
        value: The number; None for an observed value of a blind test, or if toys cannot resolve it.
        mc_error: One Monte Carlo standard deviation, if the value comes from toys.
        upper_bound: The 95% bound on an observed value that toys cannot resolve.
    """

    value: float | None = None
    mc_error: float | None = None
    upper_bound: float | None = None


@dataclass(frozen=True, slots=True)
class ToyCounts:
    """How many toys were fitted, retried and dropped, and their seeds."""

    total: int
    retried: int
    failed: int
    seeds: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Calculation:
    """The output of any calculator.

    Attributes:
        columns: The rows of each quantity, with the main quantity first. The observed value
            precedes the expected values. An interval has its upper end first. A CLs curve has
            `BAND_ROW_COUNT` rows for each of `poi_values`.
        poi_name: The name of the POI.
        best_fit: The POI in the free fit; None in a blind test.
        warnings: The warnings of the result.
        source: The provenance of the workspace.
        poi_values: The values of the POI in a CLs curve.
        theory: The treatment of theory uncertainties, in words.
        theory_at: The values of the theory parameters for the first row, in a worst-case treatment.
        worst_cases: For each row, the asymptotic calculation at its theory point.
        toy_counts: The numbers of toys; None for the asymptotic formulae.
        asymptotic: The asymptotic calculation, if toys were selected automatically.
    """

    columns: Mapping[Column, Sequence[CalculatedValue]]
    poi_name: str
    best_fit: float | None
    warnings: tuple[ResultWarning, ...]
    source: Provenance
    poi_values: tuple[float, ...] = ()
    theory: str | None = None
    theory_at: Mapping[str, float] | None = None
    worst_cases: Sequence[Calculation] = ()
    toy_counts: ToyCounts | None = None
    asymptotic: Calculation | None = None

    def get_values(self, column: Column) -> list[float | None]:
        """Return the value in each row of a column."""
        return [row.value for row in self.columns[column]]

    def get_interval(self) -> tuple[float, float]:
        """Return the lower and the upper end of an interval, which are never unresolved."""
        high, low = self.get_values(Column.INTERVAL)
        assert low is not None
        assert high is not None
        return low, high

    def with_warnings(self, warnings: Iterable[ResultWarning]) -> Self:
        """Return a copy with more warnings."""
        return replace(self, warnings=(*self.warnings, *warnings))

    def with_theory_description(
        self, theory: str | None, at: Mapping[str, float] | None = None
    ) -> Self:
        """Return a copy that records its treatment and its theory point."""
        return replace(self, theory=theory, theory_at=at)


class Calculator(Protocol):
    """Computes the numbers of the one `HypothesisTest` that it was created for."""

    def compute_cls(self) -> Calculation:
        """Return CLs, CLs+b and CLb at the tested value, observed and at five quantiles."""

    def compute_significance(self) -> Calculation:
        """Return p0 and Z, observed and at the median."""

    def find_upper_limits(self) -> Calculation:
        """Return the observed and the five expected upper limits."""

    def compute_cls_curve(self, poi_values: Sequence[float], *, is_default: bool) -> Calculation:
        """Return CLs at each value of the POI. Call `find_upper_limits` first.

        If `is_default`, the calculator may replace `poi_values` by values that already have toys.
        """

    def find_interval(self) -> Calculation:
        """Return the upper and the lower end of the interval."""
