"""Reconstruction of the likelihoods of published searches from tables of their limits."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.files import FilePath
from hepfit.formatting import format_name_list
from hepfit.higgs.bundled_names import is_bundled_name
from hepfit.higgs.reconstruction.gaussian import Gaussian
from hepfit.higgs.reconstruction.limit_tables import (
    DEFAULT_CONFIDENCE_LEVEL,
    LimitChannel,
    LimitTable,
    normalize_coordinate_name,
    read_limit_table,
)
from hepfit.higgs.reconstruction.result import Reconstruction
from hepfit.higgs.standard_model.data_tables import DATA_DIRECTORY
from hepfit.numerics.arrays import Array
from hepfit.results.base import StoredProvenance
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import (
    require_unique_names,
    validate_choice,
    validate_confidence_level,
    validate_float,
    validate_floats,
    validate_list,
    validate_name_patterns,
    validate_probability,
    validate_strings,
)
from hepfit.workspace.digest import compute_digest

type LimitSources = FilePath | Sequence[FilePath]

BUNDLED_LIMIT_TABLES = ("cms-2011", "atlas-2011")
BUNDLED_LIMIT_ENERGY = 7.0  # TeV
# The limit on the number of channels times the number of coordinate values.
MAX_LIKELIHOOD_COUNT = 2_000_000

_COMBINATION_NAME = re.compile(r"(?i)combin|(?<![a-z])(total|sum)(?![a-z])")


def reconstruct(
    tables: LimitSources,
    at: ArrayLike | None = None,
    *,
    cl: float | None = None,
    table_cl: float | None = None,
    coordinate: str | None = None,
    channels: str | Sequence[str] = (),
) -> Reconstruction:
    """Reconstruct each channel's likelihood from its observed and expected limit, and combine them.

    Args:
        tables: "cms-2011", "atlas-2011", the path of a CSV file with the columns channel, observed
            and expected, or a list of these.
        at: One value of the coordinate, or several. The default is every value in the tables.
        cl: The confidence level of the result. The default is the level of the tables, or 0.95 if
            they have several levels.
        table_cl: The confidence level of tables without a cl column. The default is 0.95.
        coordinate: The title of the coordinate's column. The default is a mass, or else the only
            other numeric column.
        channels: Names or patterns of the channels to use, in which * matches any text. The default
            is all.

    Returns:
        The likelihood of each channel, and the combined limits.

    Raises:
        InputError: A table or an argument is invalid, no channel covers a value of `at`, or a
            channel seems to be a combination of the other channels.
    """
    if cl is not None:
        validate_confidence_level(cl)
    if table_cl is not None:
        validate_probability(table_cl, "the confidence level `table_cl`", DEFAULT_CONFIDENCE_LEVEL)
    limit_tables = _read_tables(tables, coordinate, table_cl)
    coordinate = limit_tables[0].coordinate
    all_channels = [channel for table in limit_tables for channel in table.channels]
    selected_channels = _select_channels(all_channels, channels)
    values = _select_coordinate_values(at, coordinate, selected_channels)
    covering_channels, likelihoods = _reconstruct_likelihoods(selected_channels, coordinate, values)

    warnings = [warning for table in limit_tables for warning in table.warnings]
    has_assumed_level = not all(table.has_confidence_level for table in limit_tables)
    if has_assumed_level and cl not in (None, DEFAULT_CONFIDENCE_LEVEL):
        message = "the table states no confidence level, so its limits are taken to be at 95% CL"
        warnings.append(ResultWarning(WarningCode.ASSUMED_CONFIDENCE_LEVEL, message))
    if cl is None:
        levels = {channel.confidence_level for channel in selected_channels}
        cl = levels.pop() if len(levels) == 1 else DEFAULT_CONFIDENCE_LEVEL
    return Reconstruction(
        cl=cl,
        coordinate=coordinate,
        values=values,
        likelihoods=likelihoods,
        _limit_channels=tuple(covering_channels),
        warnings=tuple(warnings),
        source=StoredProvenance(_compute_channel_digest(covering_channels)),
    )


def _read_tables(
    tables: LimitSources, coordinate: str | None, table_cl: float | None
) -> list[LimitTable]:
    sources = (
        [tables] if isinstance(tables, str | os.PathLike) else validate_list(tables, "`tables`")
    )
    if not sources:
        raise InputError("expected at least one table in `tables`, got none")
    limit_tables = [_read_table(source, coordinate, table_cl) for source in sources]
    if len({normalize_coordinate_name(table.coordinate) for table in limit_tables}) > 1:
        titles = format_name_list(table.coordinate or "none" for table in limit_tables)
        raise InputError(f"expected the same coordinate in all tables, got {titles}")
    return limit_tables


def _read_table(source: object, coordinate: str | None, table_cl: float | None) -> LimitTable:
    if is_bundled_name(source):
        name = validate_choice(source, "table of limits or file", BUNDLED_LIMIT_TABLES)
        if table_cl not in (None, DEFAULT_CONFIDENCE_LEVEL):
            raise InputError(f"the limits of {name} are at 95% CL, but `table_cl` is {table_cl:g}")
        return _read_bundled_table(name, coordinate)
    if isinstance(source, str | os.PathLike):
        return read_limit_table(source, coordinate, table_cl)
    raise InputError(f"`tables`: expected a table's name or path, got a {type(source).__name__}")


@cache
def _read_bundled_table(name: str, coordinate: str | None) -> LimitTable:
    table = read_limit_table(DATA_DIRECTORY / f"{name}.csv", coordinate, DEFAULT_CONFIDENCE_LEVEL)
    channels = [replace(channel, sqrt_s=BUNDLED_LIMIT_ENERGY) for channel in table.channels]
    return replace(table, channels=channels)


def _select_channels(
    channels: Sequence[LimitChannel], patterns: str | Sequence[str]
) -> list[LimitChannel]:
    names = [channel.name for channel in channels]
    require_unique_names(names, "the tables", "channel")
    patterns = validate_strings(patterns, "`channels`")
    if patterns:
        selected_names = set(validate_name_patterns(patterns, names, "channel"))
        return [channel for channel in channels if channel.name in selected_names]
    combination_names = [name for name in names if _COMBINATION_NAME.search(name)]
    if 0 < len(combination_names) < len(names):
        raise InputError(
            f"{format_name_list(combination_names)} may contain the other channels' events, which "
            "would count twice; select with `channels`, or pass `channels='*'` to use all"
        )
    return list(channels)


def _select_coordinate_values(
    at: ArrayLike | None, coordinate: str | None, channels: Sequence[LimitChannel]
) -> float | Array | None:
    """Return None without a coordinate, a number for one value, and an array for a scan."""
    if coordinate is None:
        if at is not None:
            raise InputError(f"`at` requires a table with a coordinate column, got {at}")
        return None
    if at is None:
        values = np.unique(np.concatenate([channel.coordinates for channel in channels]))
        if len(values) == 1:
            return float(values[0])
    elif np.ndim(at):
        values = np.array(validate_floats(at, "`at`", "entry"), dtype=float)
    else:
        return validate_float(at, "`at`")
    if len(values) * len(channels) > MAX_LIKELIHOOD_COUNT:
        raise InputError(
            f"{len(channels):,} channels at {len(values):,} values are over the limit of "
            f"{MAX_LIKELIHOOD_COUNT:,} likelihoods; select values with `at`"
        )
    return values


def _reconstruct_likelihoods(
    channels: Sequence[LimitChannel], coordinate: str | None, values: float | Array | None
) -> tuple[list[LimitChannel], Gaussian]:
    """Return the channels that cover any of `values`, and their likelihoods along the last axis."""
    coordinates = np.atleast_1d(0.0 if values is None else values)
    likelihoods = [channel.reconstruct_likelihoods(coordinates) for channel in channels]
    means = np.column_stack([likelihood.mean for likelihood in likelihoods])
    sigmas = np.column_stack([likelihood.sigma for likelihood in likelihoods])
    is_covered = np.isfinite(sigmas)
    uncovered_values = coordinates[~is_covered.any(axis=1)]
    if uncovered_values.size:
        raise InputError(
            f"no channel covers {coordinate} = {uncovered_values[0]:g}, and limits are not "
            "extrapolated"
        )
    indices = np.flatnonzero(is_covered.any(axis=0))
    shape = (len(values), len(indices)) if isinstance(values, np.ndarray) else (len(indices),)
    stacked_likelihoods = Gaussian(
        means[:, indices].reshape(shape), sigmas[:, indices].reshape(shape)
    )
    return [channels[index] for index in indices.tolist()], stacked_likelihoods


def _compute_channel_digest(channels: Sequence[LimitChannel]) -> str:
    content = [
        [
            channel.name,
            channel.coordinates.tolist(),
            channel.observed.tolist(),
            channel.expected.tolist(),
            channel.confidence_level,
        ]
        for channel in channels
    ]
    return compute_digest(content)
