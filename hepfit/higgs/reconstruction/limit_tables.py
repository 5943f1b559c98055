"""The reader of CSV tables of observed and expected upper limits."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepfit.errors import InputError
from hepfit.files import FilePath, format_path
from hepfit.formats.columns import find_unused_data_columns, require_no_columns
from hepfit.formats.csv_tables import CsvRow, normalize_name, read_csv_table
from hepfit.formatting import format_name_list, format_unknown_name_error
from hepfit.higgs.measurements.compositions import (
    COMPOSITION_COLUMNS,
    FRACTION_COLUMN_ALIASES,
    parse_composition,
)
from hepfit.higgs.reconstruction.counting import find_violated_conditions
from hepfit.higgs.reconstruction.gaussian import Gaussian
from hepfit.higgs.standard_model.processes import PartialComposition
from hepfit.numerics.arrays import Array
from hepfit.results.warnings import ResultWarning, WarningCode

DEFAULT_CONFIDENCE_LEVEL = 0.95
MAX_ROW_COUNT = 200_000
MAX_CHANNEL_COUNT = 1000

# Beyond this ratio of the two limits, the yields of a workspace lose digits.
_MAX_LIMIT_RATIO = 1e4
# A lower value in a cl column is probably 1 - cl.
_MIN_CONFIDENCE_LEVEL = 0.5
_LISTED_CHANNEL_COUNT = 6

_COLUMN_ALIASES = {
    "channel": ("id", "name"),
    "observed": ("obs", "observed_limit", "limit_obs"),
    "expected": ("exp", "expected_limit", "limit_exp", "limit_median"),
    "cl": ("confidence_level", "confidence", "cl%"),
    "events": ("n_obs",),
    "background": ("n_b",),
    "background_error": ("dn_b",),
    "signal": ("n_s",),
    "signal_error": ("dn_s",),
}
_REQUIRED_COLUMNS = {"channel", "observed", "expected"}
# Each of these columns must have the same value in all rows of a channel.
_CHANNEL_COLUMNS = ("cl", "sqrt_s_tev", *COMPOSITION_COLUMNS)
_VALID_COLUMNS = (*_COLUMN_ALIASES, *_CHANNEL_COLUMNS)
_MASS_COLUMN = re.compile(r"mass|^mh|^m$|^m.{0,8}[kmgt]ev$")
_MASS_UNIT = re.compile(r"[kmt]ev$")
# Quantiles of the expected limit, such as exp_m1 or "expected +2 sigma".
_BAND_COLUMN = re.compile(
    r"(limit)?exp(ected)?(limit)?(\+|p|m|plus|minus|up|down)?[12](s|sig|sigma|σ)?(up|down)?"
)
_NUMBER_START = re.compile(r"[-+.0-9]")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class LimitChannel:
    """The published limits of one channel.

    Attributes:
        name: The channel's name.
        coordinates: The values of the table's coordinate, ascending; [0] if the table has none.
        observed: The observed limit at each coordinate.
        expected: The median expected limit at each coordinate.
        confidence_level: The confidence level of the limits.
        composition: The signal processes; empty if the table names none.
        sqrt_s: The collision energy in TeV, if the table states it.
    """

    name: str
    coordinates: Array
    observed: Array
    expected: Array
    confidence_level: float
    composition: PartialComposition
    sqrt_s: float | None

    def reconstruct_likelihoods(self, coordinates: Array) -> Gaussian:
        """Return the likelihood at each of `coordinates`; it is NaN outside the channel's range."""
        observed = self._interpolate_limits(self.observed, coordinates)
        expected = self._interpolate_limits(self.expected, coordinates)
        return Gaussian.from_limits(observed, expected, self.confidence_level)

    def _interpolate_limits(self, limits: Array, coordinates: Array) -> Array:
        # Limits follow steeply falling rates, so their logarithms are closer to linear.
        log_limits = np.interp(coordinates, self.coordinates, np.log(limits), np.nan, np.nan)
        return np.asarray(np.exp(log_limits))


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitTable:
    """The channels of one file. `coordinate` is the title of a column, or None."""

    coordinate: str | None
    channels: list[LimitChannel]
    warnings: list[ResultWarning]
    has_confidence_level: bool  # False if the default confidence level was assumed


def read_limit_table(
    path: FilePath, coordinate: str | None = None, confidence_level: float | None = None
) -> LimitTable:
    """Read a table. `confidence_level` applies to rows that have no cl column."""
    location = format_path(path)
    rows = read_csv_table(
        path,
        _REQUIRED_COLUMNS.issubset,
        "channel, observed and expected",
        MAX_ROW_COUNT,
        _COLUMN_ALIASES | FRACTION_COLUMN_ALIASES,
    )
    row_groups = _group_rows_by_channel(rows)
    if len(row_groups) > MAX_CHANNEL_COUNT:
        raise InputError(
            f"{location} has {len(row_groups):,} channels, over the limit of "
            f"{MAX_CHANNEL_COUNT:,} channels"
        )
    coordinate = _select_coordinate(
        rows[0], coordinate, location, has_repeated_channels=len(row_groups) < len(rows)
    )
    channels = [_parse_channel(group, coordinate, confidence_level) for group in row_groups]

    warnings = _collect_approximation_warnings(rows)
    band_titles = [title for key, title in rows[0].titles.items() if _BAND_COLUMN.fullmatch(key)]
    if band_titles:
        message = f"{format_name_list(band_titles)}: not used; the band follows from the median"
        warnings.append(ResultWarning(WarningCode.UNUSED_COLUMN, message, band_titles))
    used_columns = [*_VALID_COLUMNS, *band_titles]
    if coordinate is not None:
        used_columns.append(coordinate)
    expected_columns = "channel, observed, expected and at most one column that `coordinate` names"
    require_no_columns(find_unused_data_columns(rows, used_columns), location, expected_columns)
    return LimitTable(
        coordinate=coordinate,
        channels=channels,
        warnings=warnings,
        has_confidence_level=confidence_level is not None
        or any(row.get_text("cl") for row in rows),
    )


def normalize_coordinate_name(title: str | None) -> str | None:
    """Return a key that is equal for two titles of the same coordinate in the same unit."""
    if title is None:
        return None
    key = normalize_name(title)
    if not _MASS_COLUMN.search(key):
        return key
    unit = _MASS_UNIT.search(key)
    return f"mass in {'gev' if unit is None else unit[0]}"


def _group_rows_by_channel(rows: Sequence[CsvRow]) -> list[list[CsvRow]]:
    groups: dict[str, list[CsvRow]] = defaultdict(list)
    for row in rows:
        name = row.get_text("channel")
        if not name:
            raise InputError(f"{row.location}: expected a channel name, got an empty cell")
        group = groups[normalize_name(name)]
        group.append(row)
        # If two spellings of one channel were read as two channels, it would count twice.
        first_name = group[0].get_text("channel")
        if name.lower().split() != first_name.lower().split():
            raise InputError(
                f"{row.location}: the channel {name!a} differs from {first_name!a} only in "
                "punctuation; spell them alike, or give them distinct names"
            )
    return list(groups.values())


def _select_coordinate(
    row: CsvRow, requested_title: str | None, location: str, *, has_repeated_channels: bool
) -> str | None:
    """Return the requested column, or a mass, or the only numeric column that can order rows."""
    reserved_keys = {"", *(normalize_name(column) for column in _VALID_COLUMNS)}
    titles_by_key = {
        key: title
        for key, title in row.titles.items()
        if not (key in reserved_keys or key.startswith("#") or _BAND_COLUMN.fullmatch(key))
    }
    if requested_title is not None:
        if normalize_name(requested_title) not in titles_by_key:
            message = format_unknown_name_error("column", requested_title, titles_by_key.values())
            raise InputError(f"{location}: {message}")
        return titles_by_key[normalize_name(requested_title)]
    titles = [title for key, title in titles_by_key.items() if _MASS_COLUMN.search(key)]
    if has_repeated_channels and not titles:
        titles = [
            title for title in titles_by_key.values() if _NUMBER_START.match(row.get_text(title))
        ]
    if len(titles) > 1:
        raise InputError(
            f"{location}: each of {format_name_list(titles)} could be the coordinate; pass "
            "`coordinate`"
        )
    return titles[0] if titles else None


def _parse_channel(
    rows: Sequence[CsvRow], coordinate: str | None, confidence_level: float | None
) -> LimitChannel:
    first_row = rows[0]
    name = first_row.get_text("channel")
    rows_by_value: dict[float, CsvRow] = {}
    for row in rows:
        value = 0.0 if coordinate is None else row.parse_float(coordinate)
        if value in rows_by_value:
            position = (
                "without a coordinate" if coordinate is None else f"at {coordinate} = {value:g}"
            )
            raise InputError(f"{row.location}: the channel {name} appears twice {position}")
        rows_by_value[value] = row
        _require_same_channel_columns(row, first_row)
    values = sorted(rows_by_value)
    observed, expected = np.array([_parse_limits(rows_by_value[value]) for value in values]).T
    has_composition = any(first_row.get_text(column) for column in COMPOSITION_COLUMNS)
    return LimitChannel(
        name=name,
        coordinates=np.array(values),
        observed=observed,
        expected=expected,
        confidence_level=_parse_confidence_level(first_row, confidence_level),
        composition=parse_composition(first_row) if has_composition else {},
        sqrt_s=first_row.parse_float("sqrt_s_tev") if first_row.get_text("sqrt_s_tev") else None,
    )


def _require_same_channel_columns(row: CsvRow, first_row: CsvRow) -> None:
    for column in _CHANNEL_COLUMNS:
        text = row.get_text(column)
        expected_text = first_row.get_text(column)
        if normalize_name(text) != normalize_name(expected_text):
            raise InputError(
                f"{row.location}, {column}: expected {expected_text!r:.40} as in the channel's "
                f"first row, got {text!r:.40}"
            )


def _parse_limits(row: CsvRow) -> tuple[float, float]:
    limits = row.parse_float("observed"), row.parse_float("expected")
    if min(limits) <= 0:
        raise InputError(f"{row.location}: expected limits above 0, got {min(limits):g}")
    if max(limits) > _MAX_LIMIT_RATIO * min(limits):
        raise InputError(
            f"{row.location}: expected limits within a factor of {_MAX_LIMIT_RATIO:g}, got "
            f"{min(limits):g} and {max(limits):g}"
        )
    return limits


def _parse_confidence_level(row: CsvRow, table_level: float | None) -> float:
    text = row.get_text("cl")
    if not text:
        return DEFAULT_CONFIDENCE_LEVEL if table_level is None else table_level
    level = row.parse_float("cl", text.removesuffix("%"))
    if level > 1:
        level /= 100
    if not _MIN_CONFIDENCE_LEVEL < level < 1:
        raise InputError(f"{row.location}, cl: expected a level such as 0.95 or 95%, got {text}")
    if table_level is not None and not math.isclose(table_level, level):
        raise InputError(
            f"{row.location} has the level {level:g}, but `table_cl` is {table_level:g}"
        )
    return level


def _collect_approximation_warnings(rows: Sequence[CsvRow]) -> list[ResultWarning]:
    violations_by_channel: dict[str, list[str]] = {}
    for row in rows:
        if not row.get_text("events"):
            continue
        if violations := find_violated_conditions(**_parse_counts(row)):
            violations_by_channel.setdefault(row.get_text("channel"), violations)
    if not violations_by_channel:
        return []
    descriptions = [
        f"{name} ({', '.join(violations)})" for name, violations in violations_by_channel.items()
    ]
    message = (
        "the Gaussian approximation may be inaccurate for "
        f"{format_name_list(descriptions, max_count=_LISTED_CHANNEL_COUNT)}"
    )
    return [ResultWarning(WarningCode.POOR_GAUSSIAN_APPROXIMATION, message, violations_by_channel)]


def _parse_counts(row: CsvRow) -> dict[str, float]:
    counts = {column: row.parse_float(column) for column in ("events", "background", "signal")}
    for column in ("background_error", "signal_error"):
        counts[column] = row.parse_float(column) if row.get_text(column) else 0.0
    for column, count in counts.items():
        if count < 0:
            raise InputError(
                f"{row.location}, {column}: expected counts of at least 0, got {count:g}"
            )
    return counts
