"""Assemble the histograms of a build into a workspace."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.builder.config import BuildConfig, ChannelConfig, ChannelSample
from hepfit.formats.builder.plan import BuildPlan
from hepfit.formats.builder.rebinning import ChannelBinner
from hepfit.formats.builder.sources import HistogramSource, read_sources
from hepfit.formats.builder.variations import build_systematic_modifiers
from hepfit.formats.histograms import Histogram
from hepfit.formatting import format_name_list
from hepfit.numerics.arrays import Array
from hepfit.validation import build_value_error, validate_choice
from hepfit.workspace.analysis_file import ParameterSection
from hepfit.workspace.specification import (
    JsonObject,
    Specification,
    build_measurement,
    build_modifier,
    build_sample,
    build_workspace,
    drop_empty_values,
)


@np.errstate(all="ignore")  # the workspace parser reports any number that is not finite
def build_specification(config: BuildConfig, directory: Path) -> Specification:
    """Read all histograms and build the workspace; relative paths start from `directory`."""
    plan = BuildPlan(config, directory)
    histograms = read_sources(plan.locations, set(plan.nominal_sources.values()))
    samples = {}
    observations = {}
    channel_labels = {}
    for name, channel in config.channels.items():
        targets = [target for target in plan.nominal_sources if target.channel == name]
        if not targets:
            raise InputError(f"{channel.source.location}: no sample is in this channel")
        binner = ChannelBinner(
            channel,
            {source: histograms[source] for source in plan.list_channel_sources(name)},
            [plan.nominal_sources[target] for target in targets],
        )
        samples[name] = [_build_channel_sample(target, config, plan, binner) for target in targets]
        if name in plan.data_sources:
            observations[name] = binner.build_histogram(plan.data_sources[name]).values
        channel_labels[name] = _build_channel_labels(channel, binner.reference)
    workspace = build_workspace(samples, observations, [_build_measurement(config)])
    analysis = _build_analysis(config, channel_labels)
    return Specification(workspace, analysis).with_input_paths(plan.input_paths)


def _build_channel_sample(
    target: ChannelSample, config: BuildConfig, plan: BuildPlan, binner: ChannelBinner
) -> JsonObject:
    sample = config.samples[target.sample]
    scale = sample.section.scale
    nominal = binner.build_histogram(plan.nominal_sources[target]).with_scale(scale)
    nominal_yields = nominal.values.reshape(nominal.shape)

    def compute_variation(source: float | HistogramSource) -> float | Array:
        if isinstance(source, float):
            return source
        return binner.build_histogram(source).with_scale(scale).values.reshape(nominal.shape)

    modifiers = [build_modifier(name, "normfactor") for name in sample.normfactor_names]
    if sample.section.staterror and nominal.uncertainties.any():
        name = f"staterror_{target.channel}"
        modifiers.append(build_modifier(name, "staterror", nominal.uncertainties))
    for name, systematic in config.systematics.items():
        sources = plan.variation_sources[name].get(target)
        if sources is not None:
            variations = {direction: compute_variation(sources[direction]) for direction in sources}
            modifiers += build_systematic_modifiers(
                name, systematic, nominal_yields, variations, config.section.prune
            )
    return build_sample(target.sample, nominal.values, modifiers)


def _build_channel_labels(channel: ChannelConfig, reference: Histogram) -> JsonObject:
    labels = {
        "label": channel.section.label,
        "variable": channel.axis_label,
        "edges": reference.display_edges,
    }
    return drop_empty_values(labels)


def _build_analysis(config: BuildConfig, channel_labels: Mapping[str, JsonObject]) -> JsonObject:
    analysis = {
        "blind": [name for name, channel in config.channels.items() if channel.section.blind],
        "channels": drop_empty_values(channel_labels),
        "samples": {
            name: {"label": sample.section.label}
            for name, sample in config.samples.items()
            if sample.section.label is not None
        },
    }
    return drop_empty_values(analysis)


def _build_measurement(config: BuildConfig) -> JsonObject:
    location = config.source.location
    all_names = [name for sample in config.samples.values() for name in sample.normfactor_names]
    normfactor_names = list(dict.fromkeys(all_names))
    poi = _select_poi(config.section.poi, normfactor_names, location)
    valid_names = [*normfactor_names, *config.systematics]
    settings = {}
    for name, section in config.section.parameters.items():
        validate_choice(name, "parameter", valid_names, f"{location}, parameters")
        settings[name] = _build_parameter_settings(section, f"{location}, parameters.{name}")
    return build_measurement("measurement", poi, settings)


def _select_poi(requested_poi: str | None, normfactor_names: list[str], location: str) -> str:
    """Return the name of the POI, or "" for none."""
    if requested_poi:
        return validate_choice(requested_poi, "normfactor", normfactor_names, f"{location}, poi")
    if requested_poi == "" or not normfactor_names:
        return ""
    if len(normfactor_names) > 1:
        raise InputError(
            f"{location}: the POI is ambiguous among the normfactors "
            f"{format_name_list(normfactor_names)}; set the key poi"
        )
    return normfactor_names[0]


def _build_parameter_settings(section: ParameterSection, location: str) -> JsonObject:
    overrides = section.to_overrides(location)
    settings: JsonObject = {}
    if overrides.start is not None:
        settings["inits"] = [overrides.start]
    if overrides.bounds is not None:
        if not np.isfinite(overrides.bounds).all():
            raise build_value_error(location, "finite bounds for a workspace", overrides.bounds)
        settings["bounds"] = [list(overrides.bounds)]
    if overrides.fixed is not None:
        settings["fixed"] = overrides.fixed
    return settings
