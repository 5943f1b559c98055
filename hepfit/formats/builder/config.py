"""Validate a build configuration, and parse its expressions, binnings and name patterns."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.builder.schema import (
    FORMAT_VERSION,
    MAX_BIN_COUNT,
    BuildChannelSection,
    BuildFile,
    BuildSampleSection,
    SourceSection,
    SystematicSection,
    VariationSection,
)
from hepfit.formats.root.branch_expressions import parse_branch_expression
from hepfit.structs import convert_struct
from hepfit.validation import (
    build_value_error,
    has_only_numbers,
    validate_edges,
    validate_floats,
    validate_integer,
    validate_mapping,
    validate_name_patterns,
    validate_strings,
)
from hepfit.workspace.analysis_file import require_version
from hepfit.workspace.expressions import Expression

_FLOW_BIN_COUNT = 2  # on each axis

type BinEdges = tuple[tuple[float, ...], ...]


@dataclass(frozen=True, kw_only=True)
class SourceSettings:
    """The parsed source keys of one table. None means that a key is absent."""

    location: str
    file_patterns: tuple[str, ...] | None = None
    tree: str | None = None
    histogram: Any = None
    sumw2: Any = None
    variables: tuple[Expression, ...] | None = None
    cut: Expression | None = None
    weight: Expression | None = None
    replacements: Mapping[str, Expression] | None = None
    variation_name: str | None = None


@dataclass(frozen=True, kw_only=True)
class ChannelConfig:
    """A channel, with the top-level defaults applied to `flow_mode` and `axis_label`."""

    section: BuildChannelSection
    source: SourceSettings
    edges: BinEdges | None
    flow_mode: str | None
    axis_label: str | None


@dataclass(frozen=True, kw_only=True)
class SampleConfig:
    """A sample, with the channels that it is in."""

    section: BuildSampleSection
    source: SourceSettings
    channel_names: list[str]
    normfactor_names: tuple[str, ...]


@dataclass(frozen=True)
class ChannelSample:
    """One sample in one channel."""

    channel: str
    sample: str


@dataclass(frozen=True, kw_only=True)
class SystematicConfig:
    """A systematic, with a factor or a source for "up", "down" or both as its `variations`."""

    section: SystematicSection
    location: str
    variations: dict[str, float | SourceSettings]
    channel_samples: list[ChannelSample]


@dataclass(frozen=True, kw_only=True)
class BuildConfig:
    """A validated configuration; `section` and `source` describe the top-level table."""

    section: BuildFile
    source: SourceSettings
    channels: dict[str, ChannelConfig]
    samples: dict[str, SampleConfig]
    systematics: dict[str, SystematicConfig]
    data: SourceSettings | None

    @property
    def channel_samples(self) -> list[ChannelSample]:
        """Each sample in each of its channels."""
        return _list_channel_samples(self.samples)


def parse_build_config(content: Any, location: str) -> BuildConfig:
    """Validate the parsed TOML of a configuration; `location` names it in messages."""
    # A later version may have unknown keys, so the version is checked first.
    mapping = validate_mapping(content, location, optional_keys=None)
    require_version(mapping, location, FORMAT_VERSION)
    file = convert_struct(content, BuildFile, location)
    source = _parse_source(file, location)
    for key, tables in (("channels", file.channels), ("samples", file.samples)):
        if not tables:
            raise InputError(f"{location} has no {key}; add a table such as [{key}.NAME]")
    channels = _parse_channels(file, location)
    samples = {
        name: _parse_sample(section, channels, f"{location}, samples.{name}")
        for name, section in file.samples.items()
    }
    systematics = {
        name: _parse_systematic(section, channels, samples, f"{location}, systematics.{name}")
        for name, section in file.systematics.items()
    }
    data = None if file.data is None else _parse_source(file.data, f"{location}, data")
    return BuildConfig(
        section=file,
        source=source,
        channels=channels,
        samples=samples,
        systematics=systematics,
        data=data,
    )


def _parse_source(section: SourceSection, location: str) -> SourceSettings:
    if section.tree is not None and section.histogram is not None:
        raise InputError(f"{location}: expected a tree or a histogram, got both")
    variables = None
    if section.variable is not None:
        variables = tuple(
            parse_branch_expression(text, f"{location}, variable")
            for text in validate_strings(section.variable, location)
        )
    return SourceSettings(
        location=location,
        file_patterns=None if section.file is None else validate_strings(section.file, location),
        tree=section.tree,
        histogram=section.histogram,
        sumw2=section.sumw2,
        variables=variables,
        cut=_parse_optional_expression(section.cut, f"{location}, cut"),
        weight=_parse_optional_expression(section.weight, f"{location}, weight"),
    )


def _parse_optional_expression(text: str | float | None, location: str) -> Expression | None:
    return None if text is None else parse_branch_expression(text, location)


def _parse_channels(file: BuildFile, file_location: str) -> dict[str, ChannelConfig]:
    channels = {}
    remaining_bin_count = MAX_BIN_COUNT
    for name, section in file.channels.items():
        location = f"{file_location}, channels.{name}"
        edges = _parse_binning(section, remaining_bin_count, location)
        remaining_bin_count -= _count_bins(len(axis_edges) - 1 for axis_edges in edges or ())
        variable = file.variable if section.variable is None else section.variable
        axis_label = section.axis_label
        if axis_label is None and variable is not None:
            axis_label = ", ".join(validate_strings(variable, location))
        channels[name] = ChannelConfig(
            section=section,
            source=_parse_source(section, location),
            edges=edges,
            flow_mode=section.flow or file.flow,
            axis_label=axis_label,
        )
    return channels


@dataclass(frozen=True)
class _RegularAxis:
    bin_count: int
    lower: float
    upper: float

    def compute_edges(self) -> list[float]:
        edges: list[float] = np.linspace(self.lower, self.upper, self.bin_count + 1).tolist()
        return edges


def _parse_binning(
    section: BuildChannelSection, max_bin_count: int, location: str
) -> BinEdges | None:
    values = {"edges": section.edges, "bins": section.bins, "rebin": section.rebin}
    given_keys = [key for key, value in values.items() if value is not None]
    if len(given_keys) > 1:
        raise InputError(
            f"{location}: expected only one of edges, bins and rebin, "
            f"got {' and '.join(given_keys)}"
        )
    if section.edges is not None:
        edges = validate_edges(section.edges, f"{location}, edges")
        _require_bin_limit([len(axis_edges) - 1 for axis_edges in edges], max_bin_count, location)
        return edges
    if section.bins is None:
        return None
    raw_axes = [section.bins] if has_only_numbers(section.bins) else section.bins
    axes = [_parse_regular_axis(raw_axis, f"{location}, bins") for raw_axis in raw_axes]
    # The limit is checked before any edges are allocated.
    _require_bin_limit([axis.bin_count for axis in axes], max_bin_count, location)
    return validate_edges([axis.compute_edges() for axis in axes], f"{location}, bins")


def _parse_regular_axis(raw_axis: Any, location: str) -> _RegularAxis:
    match validate_floats(raw_axis, location, "element"):
        case [count, lower, upper] if lower < upper:
            bin_count = validate_integer(count, location, 1, MAX_BIN_COUNT)
            return _RegularAxis(bin_count, float(lower), float(upper))
    raise build_value_error(location, "[count, low, high] with low < high", raw_axis)


def _count_bins(axis_bin_counts: Iterable[int]) -> int:
    return math.prod(bin_count + _FLOW_BIN_COUNT for bin_count in axis_bin_counts)


def _require_bin_limit(axis_bin_counts: list[int], max_bin_count: int, location: str) -> None:
    # Each axis at least doubles the bin count, so `max_axis_count` axes already exceed the limit.
    max_axis_count = MAX_BIN_COUNT.bit_length()
    if _count_bins(axis_bin_counts[:max_axis_count]) > max_bin_count:
        raise InputError(
            f"{location} takes the channels over the limit of {MAX_BIN_COUNT:,} bins, "
            "including underflow and overflow"
        )


def _parse_sample(
    section: BuildSampleSection, channel_names: Iterable[str], location: str
) -> SampleConfig:
    return SampleConfig(
        section=section,
        source=_parse_source(section, location),
        channel_names=_select_names(section.channels, channel_names, "channel", location),
        normfactor_names=validate_strings(section.normfactors, location),
    )


def _parse_systematic(
    section: SystematicSection,
    channel_names: Iterable[str],
    samples: Mapping[str, SampleConfig],
    location: str,
) -> SystematicConfig:
    variations = {
        direction: _parse_variation(variation, f"{location}, {direction}")
        for direction, variation in (("up", section.up), ("down", section.down))
        if variation is not None
    }
    if not variations:
        raise InputError(f"{location}: expected up, down or both")
    selected_channels = _select_names(section.channels, channel_names, "channel", location)
    selected_samples = _select_names(section.samples, samples, "sample", location)
    candidates = _list_channel_samples({name: samples[name] for name in selected_samples})
    channel_samples = [pair for pair in candidates if pair.channel in selected_channels]
    return SystematicConfig(
        section=section, location=location, variations=variations, channel_samples=channel_samples
    )


def _parse_variation(variation: float | VariationSection, location: str) -> float | SourceSettings:
    if not isinstance(variation, VariationSection):
        return variation
    replacements = None
    if variation.replace is not None:
        replacements = {
            branch: parse_branch_expression(text, f"{location}, replace.{branch}")
            for branch, text in variation.replace.items()
        }
    source = _parse_source(variation, location)
    return replace(source, replacements=replacements, variation_name=variation.variation)


def _select_names(
    patterns: str | list[str], names: Iterable[str], kind: str, location: str
) -> list[str]:
    return validate_name_patterns(validate_strings(patterns, location), names, kind, location)


def _list_channel_samples(samples: Mapping[str, SampleConfig]) -> list[ChannelSample]:
    return [
        ChannelSample(channel_name, sample_name)
        for sample_name, sample in samples.items()
        for channel_name in sample.channel_names
    ]
