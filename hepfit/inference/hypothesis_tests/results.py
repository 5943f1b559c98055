"""The results of tests, limits and intervals, whether from asymptotic formulae or from toys."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, override

from hepfit.formatting import format_number, format_with_uncertainty
from hepfit.inference.hypothesis_tests.asymptotic_formulae import TestStatistic
from hepfit.results.base import Result
from hepfit.results.tables import Table

BAND_LABELS = ("-2σ", "-1σ", "median", "+1σ", "+2σ")


class Band(NamedTuple):
    """Five quantiles of a result under the background-only hypothesis, in pyhf's order.

    Attributes:
        minus_2: The quantile at -2 standard deviations, the least signal-like.
        minus_1: The quantile at -1 standard deviation.
        median: The median.
        plus_1: The quantile at +1 standard deviation.
        plus_2: The quantile at +2 standard deviations.
    """

    minus_2: float
    minus_1: float
    median: float
    plus_1: float
    plus_2: float


@dataclass(frozen=True, slots=True)
class ToyReport:
    """The toys that a result was computed from, summed over hypotheses and tested values.

    Attributes:
        count: The number of toys.
        retried: The number of toys whose first fit did not converge.
        failed: The number of toys whose retry did not converge either. The result excludes them.
        seeds: The seeds of the runs.
        errors: The Monte Carlo error (one standard deviation) of each value, by its JSON key.
        below: The 95% upper bound on each observed value that is None because its tail has too few
            toys, by its JSON key.
    """

    count: int
    retried: int
    failed: int
    seeds: tuple[int, ...]
    errors: Mapping[str, Any]
    below: Mapping[str, float]


@dataclass(frozen=True, kw_only=True, repr=False)
class HypothesisTestResult(Result):
    """The base of the results of tests, limits and intervals.

    Attributes:
        poi: The name of the parameter of interest.
        toys: The counts and errors of the toys, or None for the asymptotic formulae.
        asymptotic: The asymptotic result for comparison if `calctype="auto"` selected toys, and
            otherwise None.
    """

    poi: str
    toys: ToyReport | None = None
    asymptotic: Self | None = None

    @property
    def calctype(self) -> str:
        """The calculator that was used: "toybased" or "asymptotics"."""
        return "asymptotics" if self.toys is None else "toybased"

    @abstractmethod
    def _get_calculated_fields(self) -> dict[str, Any]:
        """Return the numbers that depend on the calculator, by JSON key."""

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"poi": self.poi, "calctype": self.calctype}
        if self.toys is not None:
            fields["toys"] = {
                "count": self.toys.count,
                "retried": self.toys.retried,
                "failed": self.toys.failed,
                "seeds": self.toys.seeds,
                "errors": dict(self.toys.errors),
                "below": dict(self.toys.below),
            }
        if self.asymptotic is not None:
            fields["asymptotic"] = self.asymptotic._get_calculated_fields()
        return fields | self._get_calculated_fields()

    @override
    def format_footnotes(self) -> list[str]:
        footnotes = super().format_footnotes()
        if self.toys is None:
            return footnotes
        toys = self.toys
        seeds = f"seed {toys.seeds[0]}" if len(toys.seeds) == 1 else f"{len(toys.seeds)} seeds"
        fits = f"{toys.retried} retried, {toys.failed} failed"
        return [f"{toys.count:,} toys ({seeds}; {fits}); ± is the Monte Carlo error", *footnotes]

    @property
    def _method_label(self) -> str:
        return "asymptotic" if self.toys is None else "toy-based"

    def _format_cells(self, *keys: str) -> list[str]:
        """Return the numbers under some JSON keys as text, with their Monte Carlo errors."""
        cells = []
        for key in keys:
            values = self._get_calculated_fields()[key]
            errors = None if self.toys is None else self.toys.errors[key]
            if self.toys is not None and key in self.toys.below:
                cells.append(f"< {self.toys.below[key]:.2g}")
            elif not isinstance(values, tuple):
                cells.append(format_with_uncertainty(values, errors))
            elif errors is None:
                cells += map(format_number, values)
            else:
                cells += map(format_with_uncertainty, values, errors, strict=True)
        return cells

    def _build_band_table(self, title: str, prefix_by_heading: Mapping[str, str]) -> Table:
        """Return a table with one column for each prefix of JSON keys.

        With automatic toys, a last column has the asymptotic values of the first prefix.
        """
        header = ["", *prefix_by_heading]
        columns = [["observed", *(f"expected {label}" for label in BAND_LABELS)]]
        for prefix in prefix_by_heading.values():
            columns.append(self._format_cells(f"{prefix}_obs", f"{prefix}_exp"))
        if self.asymptotic is not None:
            heading, prefix = next(iter(prefix_by_heading.items()))
            header.append(f"asymptotic {heading}")
            columns.append(self.asymptotic._format_cells(f"{prefix}_obs", f"{prefix}_exp"))
        return Table(title, header, list(zip(*columns, strict=True)))


@dataclass(frozen=True, kw_only=True, repr=False)
class HypoTest(HypothesisTestResult):
    """The tail probabilities of one value of the POI.

    Observed values are None in a blind test. With `calctype="toybased"`, any value that the toys
    cannot resolve is None too.

    Attributes:
        mu: The tested value.
        test_stat: The test statistic.
        cls: The observed CLs, which is CLs+b / CLb.
        clsb: The observed CLs+b.
        clb: The observed CLb.
        expected: The expected band of CLs.
        expected_clsb: The expected band of CLs+b.
        expected_clb: The expected band of CLb.
    """

    mu: float
    test_stat: TestStatistic
    cls: float | None
    clsb: float | None
    clb: float | None
    expected: Band
    expected_clsb: Band
    expected_clb: Band

    @override
    def _get_calculated_fields(self) -> dict[str, Any]:
        return {
            "CLs_obs": self.cls,
            "CLs_exp": self.expected,
            "CLsb_obs": self.clsb,
            "CLsb_exp": self.expected_clsb,
            "CLb_obs": self.clb,
            "CLb_exp": self.expected_clb,
        }

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return super()._to_json_fields() | {"test_poi": self.mu, "test_stat": self.test_stat}

    @override
    def build_tables(self) -> list[Table]:
        title = f"Test of {self.poi} = {self.mu:g} ({self._method_label}, {self.test_stat})"
        return [self._build_band_table(title, {"CLs": "CLs", "CLs+b": "CLsb", "CLb": "CLb"})]


@dataclass(frozen=True, kw_only=True, repr=False)
class Significance(HypothesisTestResult):
    """The p-value of the background-only hypothesis.

    Observed values are None in a blind test. With `calctype="toybased"`, any value that the toys
    cannot resolve is None too.

    Attributes:
        mu: The value of the POI that the expected values assume.
        p0: The observed p-value.
        z: The observed significance, in standard deviations.
        p0_expected: The median p-value if the POI is `mu`.
        z_expected: The median significance if the POI is `mu`.
    """

    mu: float
    p0: float | None
    z: float | None
    p0_expected: float
    z_expected: float

    @override
    def _get_calculated_fields(self) -> dict[str, Any]:
        return {
            "p0_obs": self.p0,
            "Z_obs": self.z,
            "p0_exp": self.p0_expected,
            "Z_exp": self.z_expected,
        }

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return super()._to_json_fields() | {"expected_poi": self.mu}

    @override
    def build_tables(self) -> list[Table]:
        header = ["", "p0", "Z"]
        columns = [
            ["observed", f"expected for {self.poi} = {self.mu:g}"],
            self._format_cells("p0_obs", "p0_exp"),
            self._format_cells("Z_obs", "Z_exp"),
        ]
        if self.asymptotic is not None:
            header.append("asymptotic Z")
            columns.append(self.asymptotic._format_cells("Z_obs", "Z_exp"))
        title = f"Test of {self.poi} = 0 ({self._method_label}, q0)"
        return [Table(title, header, list(zip(*columns, strict=True)))]


@dataclass(frozen=True, kw_only=True, repr=False)
class UpperLimit(HypothesisTestResult):
    """The values of the POI at which CLs falls to 1 - `cl`.

    A limit that does not exist is infinite.

    Attributes:
        cl: The confidence level.
        test_stat: The test statistic.
        observed: The observed limit, or None in a blind test.
        expected: The band of expected limits.
    """

    cl: float
    test_stat: TestStatistic
    observed: float | None
    expected: Band

    @override
    def _get_calculated_fields(self) -> dict[str, Any]:
        return {"limit_obs": self.observed, "limit_exp": self.expected}

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return super()._to_json_fields() | {"cl": self.cl, "test_stat": self.test_stat}

    @override
    def build_tables(self) -> list[Table]:
        method = f"{self._method_label} CLs, {self.test_stat}"
        title = f"Upper limit at {100 * self.cl:.10g}% CL ({method})"
        return [self._build_band_table(title, {self.poi: "limit"})]


@dataclass(frozen=True, kw_only=True, repr=False)
class CLsScan(Result):
    """CLs as a function of the POI. It is NaN where a rate would be negative.

    Attributes:
        values: The values of the POI.
        observed: The observed CLs at each value, or None in a blind test.
        expected: The expected band of CLs at each value.
        limit: The upper limit, which is solved for and does not depend on `values`. With toys,
            `limit.toys.errors` also has the Monte Carlo errors of the curves.
    """

    values: tuple[float, ...]
    observed: tuple[float, ...] | None
    expected: tuple[Band, ...]
    limit: UpperLimit

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        curves = {"values": self.values, "CLs_obs": self.observed, "CLs_exp": self.expected}
        return curves | self.limit._to_json_fields()

    @override
    def build_tables(self) -> list[Table]:
        rows = []
        for index, value in enumerate(self.values):
            observed = None if self.observed is None else self.observed[index]
            rows.append([f"{value:.6g}", *map(format_number, [observed, *self.expected[index]])])
        header = [self.limit.poi, "observed", *BAND_LABELS]
        return [Table("CLs, observed and expected", header, rows), *self.limit.build_tables()]

    @override
    def format_footnotes(self) -> list[str]:
        return self.limit.format_footnotes()


@dataclass(frozen=True, kw_only=True, repr=False)
class Interval(HypothesisTestResult):
    """A Feldman-Cousins interval.

    Attributes:
        cl: The confidence level.
        low: The lower end; 0 where the interval is an upper limit.
        high: The upper end; infinite if the interval is unbounded.
        best_fit: The best fit of the POI, which is non-negative.
    """

    cl: float
    low: float
    high: float
    best_fit: float

    @override
    def _get_calculated_fields(self) -> dict[str, Any]:
        return {"interval": (self.low, self.high)}

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return super()._to_json_fields() | {"best_fit": self.best_fit, "cl": self.cl}

    @override
    def build_tables(self) -> list[Table]:
        low, high = self._format_cells("interval")
        rows = [["lower end", low], ["best fit", format_number(self.best_fit)], ["upper end", high]]
        title = f"Feldman-Cousins interval at {100 * self.cl:.10g}% CL"
        return [Table(title, ["", self.poi], rows)]
