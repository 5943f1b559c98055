"""List every histogram that a build needs, and find its files before any is read."""

import math
from dataclasses import replace
from pathlib import Path

from hepfit.errors import InputError
from hepfit.formats.builder.config import (
    BuildConfig,
    ChannelSample,
    SourceSettings,
    SystematicConfig,
)
from hepfit.formats.builder.sources import (
    HistogramSource,
    RootSource,
    SourceContext,
    resolve_source,
)
from hepfit.validation import validate_choice
from hepfit.workspace.expressions import find_names
from hepfit.workspace.schema import format_location

MAX_FILLED_BIN_COUNT = 100_000_000  # in all histograms that are filled from trees

# A factor or a source for "up", "down" or both.
type VariationSources = dict[str, float | HistogramSource]


class BuildPlan:
    """The source of each histogram. Relative paths start from `directory`.

    Attributes:
        locations: Every distinct source, with its name in messages.
        nominal_sources: The source of each sample in each channel.
        data_sources: The source of each channel's observations.
        variation_sources: For each systematic, the sources of each sample that it varies.
    """

    def __init__(self, config: BuildConfig, directory: Path) -> None:
        self._config = config
        self._directory = directory
        self._filled_bin_count = 0
        self.locations: dict[HistogramSource, str] = {}
        self.nominal_sources = {
            target: self._add_source(target, self._list_sections(target))
            for target in config.channel_samples
        }
        self.data_sources = {
            name: self._add_data_source(name, config.data)
            for name, channel in config.channels.items()
            if config.data is not None and not channel.section.blind
        }
        self.variation_sources = {
            name: self._add_systematic(name, systematic)
            for name, systematic in config.systematics.items()
        }

    @property
    def input_paths(self) -> set[Path]:
        """All files that the build reads."""
        root_sources = [source for source in self.locations if isinstance(source, RootSource)]
        return {path for source in root_sources for path in source.paths}

    def list_channel_sources(self, channel: str) -> list[HistogramSource]:
        """Return the sources of a channel: nominal samples, then variations, then data."""
        targets = [target for target in self.nominal_sources if target.channel == channel]
        sources = [self.nominal_sources[target] for target in targets]
        for sources_by_target in self.variation_sources.values():
            for target in targets:
                variations = sources_by_target.get(target, {}).values()
                sources += [source for source in variations if not isinstance(source, float)]
        if channel in self.data_sources:
            sources.append(self.data_sources[channel])
        return sources

    def _list_sections(self, target: ChannelSample) -> list[SourceSettings]:
        config = self._config
        channel = config.channels[target.channel]
        return [config.source, channel.source, config.samples[target.sample].source]

    def _add_data_source(self, channel: str, data: SourceSettings) -> HistogramSource:
        shared_sections = [self._config.source, self._config.channels[channel].source]
        unweighted_sections = [replace(section, weight=None) for section in shared_sections]
        return self._add_source(ChannelSample(channel, "data"), [*unweighted_sections, data])

    def _add_source(
        self, target: ChannelSample, sections: list[SourceSettings], variation: str | None = None
    ) -> HistogramSource:
        location = format_location(target.channel, target.sample)
        variation_name = self._config.section.nominal
        if variation is not None:
            location += f", variation {variation}"
            variation_name = variation
        if sections[-1].variation_name is not None:
            variation_name = sections[-1].variation_name
        placeholders = {
            "channel": target.channel,
            "sample": target.sample,
            "variation": variation_name,
        }
        edges = self._config.channels[target.channel].edges
        context = SourceContext(self._directory, placeholders, edges, location)
        source = resolve_source(sections, context)
        if source not in self.locations:
            self._count_filled_bins(source, location)
            self.locations[source] = location
        return source

    def _count_filled_bins(self, source: HistogramSource, location: str) -> None:
        if not isinstance(source, RootSource) or source.fill_request is None:
            return
        self._filled_bin_count += math.prod(source.fill_request.binning.shape)
        if self._filled_bin_count > MAX_FILLED_BIN_COUNT:
            raise InputError(
                f"{location} takes the histograms over the limit of {MAX_FILLED_BIN_COUNT:,} bins "
                "in total"
            )

    def _add_systematic(
        self, name: str, systematic: SystematicConfig
    ) -> dict[ChannelSample, VariationSources]:
        sources: dict[ChannelSample, VariationSources] = {}
        for target in systematic.channel_samples:
            sources[target] = {}
            for direction, variation in systematic.variations.items():
                if isinstance(variation, SourceSettings):
                    sections = [*self._list_sections(target), variation]
                    source = self._add_source(target, sections, f"{name}_{direction}")
                    sources[target][direction] = source
                else:
                    sources[target][direction] = variation
        for direction, variation in systematic.variations.items():
            if all(
                sources[target][direction] == self.nominal_sources[target] for target in sources
            ):
                raise InputError(
                    f"{systematic.location}: {direction} changes no sample's histogram"
                )
            if isinstance(variation, SourceSettings) and variation.replacements:
                self._require_used_branches(variation, systematic.channel_samples)
        return sources

    def _require_used_branches(
        self, variation: SourceSettings, targets: list[ChannelSample]
    ) -> None:
        """Reject the replacement of an unused branch: a typo would omit part of a variation."""
        sections = [section for target in targets for section in self._list_sections(target)]
        used_names = {
            name
            for section in (variation, *sections)
            for expression in (*(section.variables or ()), section.cut, section.weight)
            if expression is not None
            for name in find_names(expression)
        }
        location = f"{variation.location}, replace"
        for name in variation.replacements or ():
            validate_choice(name, "branch in use", sorted(used_names), location)
