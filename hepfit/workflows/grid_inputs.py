"""Read the points of a grid from a patchset, from patch files or from workspaces."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hepfit.errors import InputError
from hepfit.files import disable_garbage_collection
from hepfit.formats.reader import ReaderOptions
from hepfit.formatting import format_name_list
from hepfit.loading import read_patchset, read_specification
from hepfit.results.warnings import ResultWarning
from hepfit.validation import (
    require_unique_names,
    validate_choice,
    validate_name_patterns,
    validate_strings,
)
from hepfit.workspace.digest import SerializedWorkspace, compute_digest
from hepfit.workspace.parser import require_workspace
from hepfit.workspace.patches import index_patches_by_name
from hepfit.workspace.specification import Specification

type Coordinates = dict[str, list[Any]]  # by the name of the point

_NUMBER_PATTERN = r"\d{1,15}(?:\.\d{1,15})?(?:[eE][-+]?\d{1,2})?"
# A hyphen that follows a letter or a digit may be a separator; any other hyphen is a minus sign.
_SIGNED_NUMBER_PATTERN = (
    rf"(?:(?P<minus>(?<![^\W_])-)|(?P<hyphen>-))?(?P<magnitude>{_NUMBER_PATTERN})"
)
_MIN_FILE_COUNT = 2  # a background with a patch, or two workspaces
_MAX_LISTED_NAME_COUNT = 3


@dataclass(frozen=True)
class GridPoint:
    """The input of one point.

    Attributes:
        name: The name of the point.
        content: A patch or, in a grid without a background, a workspace.
        analysis: The settings that an imported model has beyond its workspace.
        warnings: The warnings from reading the point's file.
    """

    name: str
    content: SerializedWorkspace
    analysis: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def checksum(self) -> str:
        """Identifies the content and the analysis settings in a checkpoint."""
        if not self.analysis:
            return self.content.checksum
        return compute_digest([self.content.checksum, self.analysis])


@dataclass(frozen=True)
class GridInputs:
    """The inputs of all points.

    Attributes:
        background: The workspace that each point patches; None if each point is a workspace.
        points: The points that could be read.
        labels: The names of the coordinates.
        coordinates: The coordinates of each point by name, including the points in `read_errors`.
        read_errors: The error message of each point that could not be read, by name.
        warnings: The warnings that concern all points.
    """

    background: Any
    points: Sequence[GridPoint]
    labels: tuple[str, ...]
    coordinates: Coordinates
    read_errors: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[ResultWarning, ...] = ()


@disable_garbage_collection()
def read_grid_inputs(
    inputs: Sequence[Any],
    patchset: Any = None,
    patch_names: str | Sequence[str] = (),
    coordinates: str | Sequence[str] = (),
    *,
    verify_digest: bool = True,
    reader_options: ReaderOptions | None = None,
) -> GridInputs:
    """Read the points that the arguments of `hepfit.grid` with the same names describe."""
    patterns = validate_strings(patch_names, "`patch_names`")
    labels = validate_strings(coordinates, "`coordinates`")
    require_unique_names(labels, "`coordinates`", "label")
    reader_options = reader_options or ReaderOptions()
    if patchset is not None and len(inputs) == 1:
        background = read_specification(inputs[0], reader_options)
        return _read_patchset_points(background, patchset, patterns, labels, verify_digest)
    if patchset is not None or len(inputs) < _MIN_FILE_COUNT:
        raise InputError(
            "a grid takes a workspace with a patchset, a workspace with patches, or workspaces; "
            f"got {len(inputs)} input(s) {'without' if patchset is None else 'with'} `patchset`"
        )
    if patterns:
        raise InputError("`patch_names` requires `patchset`")
    if not verify_digest:
        raise InputError("`verify_digest=False` requires `patchset`")
    return _read_file_points(inputs, labels, reader_options)


def _read_patchset_points(
    background: Specification,
    source: Any,
    patterns: Sequence[str],
    requested_labels: Sequence[str],
    verify_digest: bool,
) -> GridInputs:
    require_workspace(background.workspace)
    patchset, location, warnings = read_patchset(
        source, background.workspace, verify_digest=verify_digest
    )
    patches = index_patches_by_name(patchset, location)
    names = validate_name_patterns(patterns, patches, "patch", location) if patterns else patches
    if not names:
        raise InputError(f"{location} has no patches")
    all_labels = validate_strings(patchset["metadata"].get("labels", []), f"{location}, labels")
    for label in requested_labels:
        validate_choice(label, "label", all_labels, location)
    labels = tuple(requested_labels or all_labels)

    points = []
    coordinates: Coordinates = {}
    for name in names:
        points.append(
            GridPoint(name, SerializedWorkspace(patches[name]["patch"]), background.analysis)
        )
        values = patches[name]["metadata"].get("values")
        if isinstance(values, list | tuple) and len(values) == len(all_labels):
            selected_values = [values[all_labels.index(label)] for label in labels]
            coordinates[name] = list(map(_parse_coordinate, selected_values))
        else:
            coordinates[name] = [None] * len(labels)
    return GridInputs(
        background.workspace,
        points,
        labels,
        coordinates,
        warnings=(*background.warnings, *warnings),
    )


def _parse_coordinate(value: Any) -> Any:
    """Convert a string that holds a number, and keep any other value."""
    is_numeric_string = isinstance(value, str) and re.fullmatch(rf"-?{_NUMBER_PATTERN}", value)
    return float(value) if is_numeric_string else value


def _read_file_points(
    inputs: Sequence[Any], labels: Sequence[str], reader_options: ReaderOptions
) -> GridInputs:
    names = _build_point_names(inputs)
    points: dict[str, GridPoint] = {}
    read_errors = {}
    has_patches = False
    for position, (name, source) in enumerate(zip(names, inputs, strict=True)):
        try:
            # Inputs after the first can be patches, to which the reader options do not apply.
            specification = read_specification(
                source, reader_options, ignore_unused_options=position > 0
            )
            content = SerializedWorkspace(specification.workspace)
        except InputError as error:
            read_errors[name] = str(error)
            continue
        points[name] = GridPoint(name, content, specification.analysis, specification.warnings)
        is_object = isinstance(specification.workspace, Mapping)
        if is_object and "patches" in specification.workspace:
            raise InputError(f"{name} is a patchset; pass it as `patchset`")
        has_patches |= not is_object or "patch" in specification.workspace

    background = None
    if has_patches or len(points) < _MIN_FILE_COUNT:
        background_name, *names = names
        if background_name in read_errors:
            raise InputError(read_errors[background_name])
        template = points.pop(background_name)
        background = template.content.to_json()
        require_workspace(background)
        points = {
            name: replace(template, name=name, content=point.content)
            for name, point in points.items()
        }
    labels, coordinates = _extract_coordinates(names, labels)
    return GridInputs(background, list(points.values()), labels, coordinates, read_errors)


def _build_point_names(inputs: Sequence[Any]) -> list[str]:
    """Name objects by position, and files by their stems if unique and otherwise by path."""
    paths = [
        os.fspath(source) if isinstance(source, str | os.PathLike) else str(position)
        for position, source in enumerate(inputs)
    ]
    require_unique_names(paths, "grid", "file")
    stems = [re.sub(r"(?i)(\.json)?(\.gz)?$", "", Path(path).name, count=1) for path in paths]
    return stems if len(set(stems)) == len(stems) else paths


def _extract_coordinates(
    names: Sequence[str], labels: Sequence[str]
) -> tuple[tuple[str, ...], Coordinates]:
    """Return labels and coordinates from the numbers that vary between names like m_300_12p5."""
    matches_by_name = [
        list(re.finditer(_SIGNED_NUMBER_PATTERN, re.sub(r"(?<=\d)p(?=\d)", ".", name)))
        for name in names
    ]
    axes = []
    if len(set(map(len, matches_by_name))) == 1:
        columns = map(_parse_signed_numbers, zip(*matches_by_name, strict=True))
        axes = [values for values in columns if len(set(values)) > 1]
    if labels and len(labels) != len(axes):
        raise InputError(
            f"{len(axes)} numbers vary in the names "
            f"{format_name_list(names, _MAX_LISTED_NAME_COUNT)}, but `coordinates` has "
            f"{len(labels)} labels"
        )
    default_labels = [f"x{number}" for number in range(1, len(axes) + 1)]
    coordinates = {name: [axis[index] for axis in axes] for index, name in enumerate(names)}
    return tuple(labels or default_labels), coordinates


def _parse_signed_numbers(matches: Sequence[re.Match[str]]) -> list[float]:
    """Read a hyphen as a separator if all names have one at this number."""
    is_separator = all(match["hyphen"] for match in matches)
    values = []
    for match in matches:
        is_negative = match["minus"] or (match["hyphen"] and not is_separator)
        magnitude = float(match["magnitude"])
        values.append(-magnitude if is_negative else magnitude)
    return values
