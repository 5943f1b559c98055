"""The results of Bayesian limits and credible intervals."""

from dataclasses import dataclass
from typing import Any, override

from hepfit.formatting import format_percentage, format_with_uncertainty
from hepfit.numerics.arrays import Array
from hepfit.results.base import Result
from hepfit.results.tables import Table


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BayesianResult(Result):
    """The fields that results from the posterior of the POI share.

    Attributes:
        poi: The name of the parameter of interest.
        cl: The posterior probability of the limit or interval.
        prior: The prior of the POI and its range, as text.
        method: The integration method, as text.
        errors: The numerical errors of the integration, by the result's JSON keys.
        density: Values of the POI, and the posterior density at each value.
    """

    poi: str
    cl: float
    prior: str
    method: str
    errors: dict[str, Any]
    density: tuple[Array, Array]

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {
            "poi": self.poi,
            "cl": self.cl,
            "prior": self.prior,
            "method": self.method,
            "calctype": "bayesian",
            "integration_errors": self.errors,
        }

    @override
    def format_footnotes(self) -> list[str]:
        footnote = f"prior {self.prior}; ± is the error of the integration ({self.method})"
        return [footnote, *super().format_footnotes()]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BayesianLimit(BayesianResult):
    """The result of `bayesian_limit`.

    Attributes:
        observed: The observed limit, or None for a blinded model or pre-fit Asimov data.
        median: The limit for the background-only Asimov data.
        errors: The integration errors of both limits, under "limit_obs" and "limit_median".
    """

    observed: float | None
    median: float

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return super()._to_json_fields() | {
            "limit_obs": self.observed,
            "limit_median": self.median,
            "limit_exp": [None, None, self.median, None, None],
        }

    @override
    def build_tables(self) -> list[Table]:
        rows = [
            ["observed", format_with_uncertainty(self.observed, self.errors["limit_obs"])],
            ["expected median", format_with_uncertainty(self.median, self.errors["limit_median"])],
        ]
        return [
            Table(f"Bayesian upper limit at {format_percentage(self.cl)}", ["", self.poi], rows)
        ]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CredibleInterval(BayesianResult):
    """The result of `credible_interval`: the shortest interval that holds `cl` of the posterior.

    Attributes:
        low: The lower end of the interval.
        high: The upper end of the interval.
        errors: The integration errors of both ends, under "interval".
    """

    low: float
    high: float

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return super()._to_json_fields() | {"interval": (self.low, self.high)}

    @override
    def build_tables(self) -> list[Table]:
        low_error, high_error = self.errors["interval"]
        rows = [
            ["lower end", format_with_uncertainty(self.low, low_error)],
            ["upper end", format_with_uncertainty(self.high, high_error)],
        ]
        return [
            Table(
                f"Shortest credible interval at {format_percentage(self.cl)}", ["", self.poi], rows
            )
        ]
