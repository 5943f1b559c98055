"""The results of all points of a grid."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, override

from hepfit.errors import InputError
from hepfit.formatting import format_name_list, format_with_uncertainty
from hepfit.inference.signal_grid.task import NuisanceMode, PointResult, Quantity
from hepfit.results.base import TabularResult
from hepfit.results.tables import Table
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_choice

# The JSON keys of each quantity that tables and CSV files show.
_KEYS_BY_QUANTITY: dict[Quantity, tuple[str, ...]] = {
    "cls": ("CLs_obs", "CLs_exp"),
    "limit": ("limit_obs", "limit_exp"),
    "significance": ("p0_obs", "Z_obs", "p0_exp", "Z_exp"),
    "best_fit": ("best_fit", "best_fit_interval"),
}
# A list becomes one column for each of these suffixes.
_BAND_SUFFIXES = ("minus_2", "minus_1", "median", "plus_1", "plus_2")
_SUFFIXES_BY_KEY = {
    "CLs_exp": _BAND_SUFFIXES,
    "limit_exp": _BAND_SUFFIXES,
    "best_fit_interval": ("low", "high"),
}
# A printed table shows only the median of a band.
_CSV_ONLY_SUFFIXES = ("minus_2", "minus_1", "plus_1", "plus_2")
_MAX_LISTED_POINT_COUNT = 2


@dataclass(frozen=True, kw_only=True, repr=False)
class Grid(TabularResult):
    """The results at many signal points.

    Index it by the name of a point. Iteration and `in` cover the points that have a result.

    Attributes:
        quantities: The quantities that were computed at each point.
        nuisances: Whether the constrained nuisance parameters were "fitted" or "nominal".
        cl: The confidence level of the limits, and of the exclusion in a plot.
        labels: The names of the coordinates.
        coordinates: The coordinates of each point by name, including the failed points.
        points: The values of all quantities by JSON key, for each point by name.
        failed: The error message of each point without a result, by name.
    """

    quantities: tuple[Quantity, ...]
    nuisances: NuisanceMode
    cl: float
    labels: tuple[str, ...]
    coordinates: Mapping[str, Sequence[float | str]]
    points: Mapping[str, PointResult]
    failed: Mapping[str, str]

    def __getitem__(self, name: str) -> PointResult:
        if name in self.failed:
            raise InputError(f"the point {name} failed: {self.failed[name]}")
        return self.points[validate_choice(name, "point", self.points)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.points)

    def __contains__(self, name: object) -> bool:
        return name in self.points

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "nuisances": self.nuisances,
            "points": {
                name: result | {"coordinates": self.coordinates[name]}
                for name, result in self.points.items()
            },
            "failed": dict(self.failed),
        }

    @override
    def _to_csv_rows(self) -> list[list[object]]:
        has_toys = any("toys" in result for result in self.points.values())
        column_names = list(self._flatten_values({}))
        header = ["name", *self.labels, *column_names]
        if has_toys:
            header += [f"{name}_mc_error" for name in column_names]
        rows: list[list[object]] = [[*header, "warnings", "error"]]
        for name, coordinates in self.coordinates.items():
            result = self.points.get(name, {})
            row = [name, *coordinates, *self._flatten_values(result).values()]
            if has_toys:
                row += self._flatten_mc_errors(result).values()
            rows.append([*row, "; ".join(result.get("warnings", [])), self.failed.get(name)])
        return rows

    @override
    def build_tables(self) -> list[Table]:
        column_names = [
            name for name in self._flatten_values({}) if not name.endswith(_CSV_ONLY_SUFFIXES)
        ]
        rows = [
            [name, *map(str, self.coordinates[name]), *self._format_cells(result, column_names)]
            for name, result in self.points.items()
        ]
        return [Table(self._format_title(), ["name", *self.labels, *column_names], rows)]

    def _flatten_values(self, values: Mapping[str, Any]) -> dict[str, float | None]:
        """Return a number or None for each column, from values by JSON key."""
        columns = {}
        for quantity in self.quantities:
            for key in _KEYS_BY_QUANTITY[quantity]:
                value = values.get(key)
                if key not in _SUFFIXES_BY_KEY:
                    columns[key] = value
                    continue
                for index, suffix in enumerate(_SUFFIXES_BY_KEY[key]):
                    columns[f"{key}_{suffix}"] = None if value is None else value[index]
        return columns

    def _flatten_mc_errors(self, result: PointResult) -> dict[str, float | None]:
        return self._flatten_values(result["toys"]["errors"] if "toys" in result else {})

    def _format_cells(self, result: PointResult, column_names: Sequence[str]) -> list[str]:
        values = self._flatten_values(result)
        errors = self._flatten_mc_errors(result)
        upper_bounds = result["toys"]["below"] if "toys" in result else {}
        return [
            f"< {upper_bounds[name]:.2g}"
            if name in upper_bounds
            else format_with_uncertainty(values[name], errors[name])
            for name in column_names
        ]

    def _format_title(self) -> str:
        title = "Signal points"
        toy_point_count = sum("toys" in result for result in self.points.values())
        if toy_point_count:
            has_only_toys = toy_point_count == len(self.points)
            title += ", from toys" if has_only_toys else f", {toy_point_count} from toys"
        if self.nuisances == "nominal":
            title += "; constrained nuisance parameters at nominal"
        return title


def summarize_point_warnings(
    points: Mapping[str, PointResult], failed: Mapping[str, str]
) -> list[ResultWarning]:
    """Return one warning for each code, with all of the points that have it as its subjects."""
    point_warnings = [
        (name, ResultWarning(WarningCode.GRID_POINT_FAILED, f"failed: {message}"))
        for name, message in failed.items()
    ]
    for name, result in points.items():
        point_warnings += [(name, warning) for warning in result["warnings"]]
    groups: dict[WarningCode | ResultWarning, list[tuple[str, ResultWarning]]] = defaultdict(list)
    for name, warning in point_warnings:
        # Stored warnings without a known code are unrelated, so they are grouped by their text.
        group_key = warning if warning.code is WarningCode.STORED_TEXT else warning.code
        groups[group_key].append((name, warning))
    return [_summarize_group(group) for group in groups.values()]


def _summarize_group(group: Sequence[tuple[str, ResultWarning]]) -> ResultWarning:
    """Quote the first warning for the points that share its text, and list the other points."""
    _, example = group[0]
    quoted_names = dict.fromkeys(name for name, warning in group if warning == example)
    other_names = dict.fromkeys(name for name, warning in group if warning != example)
    message = f"{format_name_list(quoted_names, _MAX_LISTED_POINT_COUNT)}: {example}"
    if other_names:
        others = format_name_list(other_names, _MAX_LISTED_POINT_COUNT)
        message += f" (other warnings of this kind: {others})"
    return ResultWarning(example.code, message, quoted_names | other_names)
