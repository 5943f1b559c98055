"""The ranking of parameters by their impact on the POI, and the breakdown of its uncertainty."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, override

from hepfit.formatting import compute_decimal_count, format_decimals, format_with_uncertainty
from hepfit.inference.diagnostics.impact_ranking import IMPACT_KEYS, Impact, rank_impacts
from hepfit.inference.diagnostics.parameter_uncertainties import collect_interval_warnings
from hepfit.inference.diagnostics.poi_bounds import collect_crossed_bound_warnings, release_poi
from hepfit.inference.diagnostics.pulls import (
    PULL_INTERVAL_KEYS,
    PULL_VALUE_KEYS,
    Pull,
    compute_pulls,
)
from hepfit.inference.diagnostics.uncertainty_breakdown import (
    UncertaintyComponent,
    compute_breakdown,
)
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.results.base import TabularResult
from hepfit.results.tables import Table
from hepfit.validation import validate_choice, validate_integer

ImpactMethod = Literal["refit", "covariance"]

_MAX_TOP = 10**9


@dataclass(frozen=True, kw_only=True, repr=False)
class Impacts(TabularResult):
    """The result of `impacts`. Index it with a parameter's name, or iterate over the names.

    Attributes:
        poi: The name of the parameter of interest.
        best_fit: The fitted value of the POI.
        method: "refit" or "covariance".
        ranking: The impact of each parameter, from the largest post-fit impact down.
        pulls: The pulls of the parameters in `ranking`.
        breakdown: The components of the POI's uncertainty, under the keys "total", "statistical",
            "systematic", "mc_statistical" and "other_systematic".
        groups: The component of each group of the analysis file.
    """

    poi: str
    best_fit: float
    method: ImpactMethod
    ranking: Mapping[str, Impact]
    pulls: Mapping[str, Pull]
    breakdown: Mapping[str, UncertaintyComponent]
    groups: Mapping[str, UncertaintyComponent]

    def __getitem__(self, name: str) -> Impact:
        return self.ranking[validate_choice(name, "ranked parameter", self.ranking)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.ranking)

    def list_components(self) -> list[tuple[str, UncertaintyComponent]]:
        """Return the labels and components of `breakdown` and `groups`, in display order."""
        return [
            ("total", self.breakdown["total"]),
            ("statistical", self.breakdown["statistical"]),
            ("systematic", self.breakdown["systematic"]),
            ("MC statistical", self.breakdown["mc_statistical"]),
            *self.groups.items(),
            ("other systematic", self.breakdown["other_systematic"]),
        ]

    def _to_ranking_fields(self, name: str) -> dict[str, Any]:
        return self.pulls[name].to_json_fields() | self.ranking[name].to_json_fields()

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {
            "poi": self.poi,
            "best_fit": self.best_fit,
            "method": self.method,
            "ranking": [{"name": name} | self._to_ranking_fields(name) for name in self.ranking],
            "breakdown": {key: value.to_json_fields() for key, value in self.breakdown.items()},
            "groups": {name: value.to_json_fields() for name, value in self.groups.items()},
        }

    @override
    def _to_csv_rows(self) -> Iterator[list[object]]:
        keys = PULL_VALUE_KEYS + IMPACT_KEYS + PULL_INTERVAL_KEYS
        yield ["parameter", *keys]
        for name in self.ranking:
            fields = self._to_ranking_fields(name)
            yield [name, *(fields[key] for key in keys)]

    @override
    def build_tables(self) -> list[Table]:
        decimal_count = compute_decimal_count(self.breakdown["total"].error) + 1
        return [
            self._build_breakdown_table(decimal_count),
            self._build_ranking_table(decimal_count),
        ]

    def _build_breakdown_table(self, decimal_count: int) -> Table:
        keys = ["error", "down", "up"] if self.method == "refit" else ["error"]
        rows = []
        for label, component in self.list_components():
            fields = component.to_json_fields()
            rows.append([label, *(format_decimals(fields[key], decimal_count) for key in keys)])
        estimate = format_with_uncertainty(self.best_fit, self.breakdown["total"].error)
        return Table(f"Uncertainty of {self.poi} = {estimate}", ["source", *keys], rows)

    def _build_ranking_table(self, decimal_count: int) -> Table:
        rows = []
        for name, impact in self.ranking.items():
            changes = impact.to_json_fields().values()
            cells = [format_decimals(change, decimal_count, sign="+") for change in changes]
            rows.append([name, str(self.pulls[name]), *cells])
        method_text = "by refits" if self.method == "refit" else "from the covariance"
        header = ["parameter", "pull or value", *(key.replace("_", " ") for key in IMPACT_KEYS)]
        return Table(f"Impacts on {self.poi}, {method_text}", header, rows)


def impacts(
    model: Model,
    *,
    method: ImpactMethod = "refit",
    top: int | None = None,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Impacts:
    """Rank the parameters by their impact on the POI, and break down its uncertainty.

    Args:
        model: The model returned by `load`. Bounds of the POI near its best fit are removed.
        method: "refit" makes four fits for each parameter; "covariance" predicts them linearly.
        top: The number of parameters to rank, by their post-fit impacts. By default, all.
        theory: The treatment of theory uncertainties or its name; it must be "none" or a profile
            treatment. By default, the model's own.
        optimizer: "auto" (Newton's method, refined by MIGRAD), "newton" or "minuit".
        search: The effort spent on finding lower minima: "standard", "thorough" or "off".

    Returns:
        The ranking with the pulls, and the components of the POI's uncertainty.

    Raises:
        InputError: An argument is invalid, or the model has no free POI that the data determine.
        FitError: A fit did not converge.
    """
    treatment = apply_treatment(model, theory)
    validate_choice(method, "method", get_args(ImpactMethod), "`method`")
    if top is not None:
        top = validate_integer(top, "`top`", 1, _MAX_TOP)
    return run_impacts(treatment, MinimizerOptions(optimizer, search), method=method, top=top)


def run_impacts(
    treatment: AppliedTreatment,
    options: MinimizerOptions,
    *,
    method: ImpactMethod = "refit",
    top: int | None = None,
) -> Impacts:
    """Compute `impacts` from the profile likelihood that `treatment` holds."""
    model = treatment.require_profile_treatment("impacts")
    poi_index = model.poi_index
    bounded_profile = treatment.get_profile(options)
    profile = release_poi(bounded_profile, poi_index)
    result = profile.run_at_lowest_minimum(
        lambda: _compute_impacts(profile, poi_index, method, top)
    )
    bound_warnings = collect_crossed_bound_warnings(
        bounded_profile, poi_index, _list_poi_values(result)
    )
    result = result.with_warnings(*bound_warnings, *collect_interval_warnings(profile))
    return result.with_theory_description(treatment.description)


def _compute_impacts(
    profile: ProfileLikelihood, poi_index: int, method: ImpactMethod, top: int | None
) -> Impacts:
    refit = method == "refit"
    ranking, ranking_warnings = rank_impacts(profile, poi_index, top, refit=refit)
    breakdown, groups = compute_breakdown(profile, poi_index, refit=refit)
    pulls = compute_pulls(profile)
    return Impacts(
        poi=profile.model.parameters.labels[poi_index],
        best_fit=float(profile.best_point[poi_index]),
        method=method,
        ranking=ranking,
        pulls={name: pulls[name] for name in ranking},
        breakdown=breakdown,
        groups=groups,
        warnings=(*profile.collect_warnings(), *ranking_warnings),
        source=profile.model.workspace.source,
    )


def _list_poi_values(result: Impacts) -> list[float]:
    """Return every value of the POI that the result implies."""
    total = result.breakdown["total"]
    changes = [0.0, total.up, None if total.down is None else -total.down]
    for impact in result.ranking.values():
        changes += impact.changes
    return [result.best_fit + change for change in changes if change is not None]
