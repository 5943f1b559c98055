"""Resolve the source of each histogram of a build, and read all of them."""

import glob
import operator
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.builder.config import BinEdges, SourceSettings
from hepfit.formats.histograms import Histogram
from hepfit.formats.labels import align_labels
from hepfit.formats.paths import format_missing_file_error
from hepfit.formats.root.branch_expressions import substitute_branches
from hepfit.formats.root.files import RootFileCache, is_histogram_class
from hepfit.formats.root.filling import FillRequest, fill_histograms
from hepfit.formats.root.histograms import convert_histogram
from hepfit.formats.root.selection import Binning
from hepfit.validation import validate_choice, validate_floats, validate_mapping
from hepfit.workspace.expressions import Expression

_PLACEHOLDER = re.compile(r"\{(\w*)\}")


@dataclass(frozen=True)
class RootSource:
    """A stored histogram or, with a `fill_request`, a tree; its sum over all `paths`."""

    paths: tuple[Path, ...]
    object_path: str
    fill_request: FillRequest | None = None


type HistogramSource = RootSource | Histogram


@dataclass(frozen=True)
class SourceContext:
    """What a source depends on besides its settings.

    Attributes:
        directory: The base directory of relative paths.
        placeholders: The values of {channel}, {sample} and {variation}.
        edges: The channel's bin edges, or None if its configuration has none.
        location: The name of the histogram in messages.
    """

    directory: Path
    placeholders: Mapping[str, str]
    edges: BinEdges | None
    location: str

    def expand_placeholders(self, template: str) -> str:
        """Substitute the placeholders in a path."""

        def get_value(match: re.Match[str]) -> str:
            name = validate_choice(match[1], "placeholder", self.placeholders, self.location)
            return self.placeholders[name]

        return _PLACEHOLDER.sub(get_value, template)


def resolve_source(sections: Sequence[SourceSettings], context: SourceContext) -> HistogramSource:
    """Merge the sections. A later section overrides each key, but all cuts and weights apply."""
    location = context.location
    object_indices = [
        index
        for index, section in enumerate(sections)
        if section.tree is not None or section.histogram is not None
    ]
    if not object_indices:
        raise InputError(f"{location}: neither a tree nor a histogram is given")
    object_index = object_indices[-1]
    object_section = sections[object_index]
    if object_section.tree is not None:
        return RootSource(
            _find_files(sections, context),
            context.expand_placeholders(object_section.tree),
            _build_fill_request(sections, context),
        )

    _reject_tree_keys(sections, location)
    histogram = _select_channel_value(object_section.histogram, context)
    # An earlier sumw2 belongs to an earlier histogram.
    sumw2_values = [section.sumw2 for section in sections[object_index:]]
    sumw2 = _select_channel_value(_get_last_value(sumw2_values), context)
    if sumw2 is not None and (isinstance(histogram, str) or hasattr(histogram, "axes")):
        raise InputError(f"{location}: sumw2 requires an array; a histogram has its own variances")
    if isinstance(histogram, str):
        return RootSource(_find_files(sections, context), context.expand_placeholders(histogram))
    return _convert_object(histogram, sumw2, location)


def _get_last_value[T](values: Sequence[T | None]) -> T | None:
    return next((value for value in reversed(values) if value is not None), None)


def _reject_tree_keys(sections: Sequence[SourceSettings], location: str) -> None:
    for section in sections:
        values = {"cut": section.cut, "replace": section.replacements, "weight": section.weight}
        for key, value in values.items():
            if value is not None:
                raise InputError(f"{location}: {key} needs a tree, and cannot change a histogram")


def _select_channel_value(value: Any, context: SourceContext) -> Any:
    if not isinstance(value, Mapping):
        return value
    channel = context.placeholders["channel"]
    return validate_mapping(value, context.location, [channel], optional_keys=None)[channel]


def _convert_object(histogram: Any, sumw2: Any, location: str) -> Histogram:
    """Convert a histogram of uproot or hist, or an array."""
    if hasattr(histogram, "member") and is_histogram_class(histogram.classname):
        return convert_histogram(histogram, location)
    if hasattr(histogram, "axes") and hasattr(histogram, "variances"):
        return Histogram.from_plottable(histogram, location)
    values = _validate_array(histogram, location)
    if sumw2 is None:
        return Histogram.from_arrays(values, [0.0] * len(values), location)
    variances = _validate_array(sumw2, location)
    if len(variances) != len(values) or min(variances) < 0:
        raise InputError(
            f"{location}: expected {len(values)} non-negative numbers for sumw2, "
            f"got {len(variances)} with the minimum {min(variances):g}"
        )
    return Histogram.from_arrays(values, variances, location)


def _validate_array(array: Any, location: str) -> list[float]:
    return validate_floats(array.ravel() if isinstance(array, np.ndarray) else array, location)


def _find_files(sections: Sequence[SourceSettings], context: SourceContext) -> tuple[Path, ...]:
    patterns = _get_last_value([section.file_patterns for section in sections])
    if not patterns:
        raise InputError(f"{context.location}: no file is given")
    # A file counts once, even if several paths lead to it.
    unique_paths = {
        path.resolve(): path
        for pattern in patterns
        for path in _expand_glob(context.expand_placeholders(pattern), context)
    }
    return tuple(unique_paths.values())


def _expand_glob(pattern: str, context: SourceContext) -> list[Path]:
    directory = context.directory
    names: list[str] = []
    with suppress(OSError, ValueError):  # the pattern is not a valid path
        if (directory / pattern).is_file():
            return [directory / pattern]
        names = glob.glob(pattern, root_dir=directory, recursive=True)  # noqa: PTH207
    if not names:
        raise InputError(f"{context.location}: {format_missing_file_error([directory / pattern])}")
    return [directory / name for name in sorted(names)]


def _build_fill_request(sections: Sequence[SourceSettings], context: SourceContext) -> FillRequest:
    variables = _get_last_value([section.variables for section in sections])
    if not variables or context.edges is None or len(variables) != len(context.edges):
        raise InputError(
            f"{context.location}: a tree needs a variable, and edges or bins for each variable; "
            f"got {len(variables or ())} variable(s) and {len(context.edges or ())} binning(s)"
        )
    replacements = _get_last_value([section.replacements for section in sections]) or {}

    def apply_replacements(expressions: Iterable[Expression | None]) -> tuple[Expression, ...]:
        return tuple(
            substitute_branches(expression, replacements)
            for expression in expressions
            if expression is not None
        )

    cuts = apply_replacements(section.cut for section in sections)
    weights = apply_replacements(section.weight for section in sections)
    return FillRequest(Binning(apply_replacements(variables), context.edges, cuts), weights)


def read_sources(
    locations: Mapping[HistogramSource, str], sources_with_variances: Collection[HistogramSource]
) -> dict[HistogramSource, Histogram]:
    """Read the sources that are the keys of `locations`, opening each file once."""
    summands: dict[HistogramSource, list[Histogram]] = defaultdict(list)
    sources_by_path: dict[Path, list[RootSource]] = defaultdict(list)
    for source in locations:
        if isinstance(source, Histogram):
            summands[source].append(source)
        else:
            for path in source.paths:
                sources_by_path[path].append(source)
    for path, sources in sources_by_path.items():
        histograms = _read_file(path, sources, locations, sources_with_variances)
        for source in sources:
            summands[source].append(histograms[source])
    return {
        source: reduce(operator.add, align_labels(histograms))
        for source, histograms in summands.items()
    }


def _read_file(
    path: Path,
    sources: Sequence[RootSource],
    locations: Mapping[HistogramSource, str],
    sources_with_variances: Collection[HistogramSource],
) -> dict[RootSource, Histogram]:
    histograms = {}
    requests_by_tree: dict[str, dict[RootSource, FillRequest]] = defaultdict(dict)
    with RootFileCache() as files:
        for source in sources:
            if source.fill_request is None:
                location = locations[source]
                histograms[source] = files.read_histogram(path, source.object_path, location)
            else:
                requests_by_tree[source.object_path][source] = source.fill_request
        for tree_name, requests in requests_by_tree.items():
            request_locations = {request: locations[source] for source, request in requests.items()}
            requests_with_variances = {
                request for source, request in requests.items() if source in sources_with_variances
            }
            filled = fill_histograms(
                files, path, tree_name, request_locations, requests_with_variances
            )
            histograms |= {source: filled[request] for source, request in requests.items()}
    return histograms
