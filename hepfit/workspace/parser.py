"""Parse pyhf JSON into a validated `Workspace`."""

from array import array
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hepfit.errors import InputError
from hepfit.results.warnings import ResultWarning
from hepfit.validation import (
    build_value_error,
    validate_bool,
    validate_bounds,
    validate_choice,
    validate_floats,
    validate_list,
    validate_mapping,
    validate_named_objects,
    validate_string,
)
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.blinding import redact_blinded_counts
from hepfit.workspace.digest import SerializedWorkspace
from hepfit.workspace.gaussian_export import decode_gaussian_channels, parse_measurement_name
from hepfit.workspace.modifiers import parse_modifiers, validate_bin_values
from hepfit.workspace.schema import (
    PYHF_SCHEMA_VERSION,
    Channel,
    Measurement,
    ParameterSettings,
    Sample,
    Workspace,
    format_location,
)

# Parsed samples by the `id` of their JSON objects, which the owner of the cache keeps alive.
type SampleCache = Mapping[int, Sample]

_NUMERIC_SETTINGS = ("inits", "auxdata", "sigmas", "factors")


def parse_workspace(
    raw_workspace: Any,
    measurement: str | None = None,
    analysis: Analysis | None = None,
    warnings: tuple[ResultWarning, ...] = (),
    sample_cache: SampleCache | None = None,
) -> Workspace:
    """Return the validated workspace. `measurement` defaults to the first measurement.

    A caller that passes `sample_cache` must not modify `raw_workspace` afterward.

    Raises:
        InputError: The workspace is invalid.
    """
    require_workspace(raw_workspace)
    if analysis is None:
        analysis = Analysis()
    raw_workspace = redact_blinded_counts(raw_workspace, analysis)
    raw_channels = _index_section(raw_workspace, "channels", "channel")
    raw_observations = _index_section(raw_workspace, "observations", "observation")
    if not raw_channels:
        raise InputError("the workspace has no channels")
    raw_measurements = _index_section(raw_workspace, "measurements", "measurement")
    measurements = tuple(map(_parse_measurement, raw_measurements.values()))
    channels = [
        _parse_channel(raw_channels[name], raw_observations.get(name), sample_cache or {})
        for name in sorted(raw_channels)
    ]
    selected_measurement = measurements[find_measurement_index(raw_workspace, measurement)]
    exported_mass, exported_sqrt_s = parse_measurement_name(selected_measurement.name)
    return Workspace(
        channels=decode_gaussian_channels(channels, analysis),
        measurements=measurements,
        measurement=selected_measurement,
        analysis=analysis,
        source=SerializedWorkspace(raw_workspace, is_immutable=sample_cache is not None),
        warnings=warnings,
        exported_mass=exported_mass,
        exported_sqrt_s=exported_sqrt_s,
    )


def build_sample_cache(raw_workspace: Any) -> SampleCache:
    """Parse the samples that patched copies of a workspace will share."""
    cache = {}
    with suppress(InputError, LookupError, TypeError):  # a patch may repair an invalid sample
        for raw_channel in raw_workspace["channels"]:
            for raw_sample in raw_channel["samples"]:
                cache[id(raw_sample)] = _parse_sample(raw_sample, location="")
    return cache


def require_workspace(raw_workspace: Any) -> None:
    """Raise unless the JSON has the top-level keys and the version of a workspace."""
    is_patch = isinstance(raw_workspace, list)
    is_patchset = isinstance(raw_workspace, Mapping) and "patches" in raw_workspace
    if is_patch or is_patchset:
        kind = "patch" if is_patch else "patchset"
        raise InputError(
            f"the input looks like a {kind}, not a workspace; pass the background workspace "
            f"first, and this input as `{kind}`"
        )
    validate_mapping(
        raw_workspace, "workspace", ["channels", "measurements"], ["observations", "version"]
    )
    version = raw_workspace.get("version", PYHF_SCHEMA_VERSION)
    if version != PYHF_SCHEMA_VERSION:
        raise build_value_error("workspace, version", repr(PYHF_SCHEMA_VERSION), version)


def find_measurement_index(raw_workspace: Mapping[str, Any], name: str | None) -> int:
    """Return the index of the measurement `name`, or 0 if `name` is None."""
    names = list(_index_section(raw_workspace, "measurements", "measurement"))
    if not names:
        raise InputError("the workspace has no measurements")
    if name is None:
        return 0
    return names.index(validate_choice(name, "measurement", names))


def _index_section(
    raw_workspace: Mapping[str, Any], key: str, kind: str
) -> dict[str, Mapping[str, Any]]:
    return validate_named_objects(raw_workspace.get(key, []), "workspace", kind)


def _parse_channel(
    raw_channel: Mapping[str, Any],
    raw_observation: Mapping[str, Any] | None,
    sample_cache: SampleCache,
) -> Channel:
    name = raw_channel["name"]
    location = format_location(name)
    validate_mapping(raw_channel, location, ["name", "samples"])
    raw_samples = validate_named_objects(raw_channel["samples"], location, "sample")
    if not raw_samples:
        raise InputError(f"{location} has no samples")
    samples = []
    for sample_name in sorted(raw_samples):
        raw_sample = raw_samples[sample_name]
        sample = sample_cache.get(id(raw_sample))
        if sample is None:
            sample = _parse_sample(raw_sample, format_location(name, sample_name))
        samples.append(sample)

    bin_count = len(samples[0].nominal)
    for sample in samples:
        if len(sample.nominal) != bin_count:
            raise InputError(
                f"{format_location(name, sample.name)} has {len(sample.nominal)} bins but sample "
                f"{samples[0].name} has {bin_count}; give every sample in a channel the same "
                "binning"
            )
    if raw_observation is None:
        return Channel(name, tuple(samples), observed=None)
    observed = _parse_observation(raw_observation, bin_count, f"observation of {location}")
    return Channel(name, tuple(samples), observed)


def _parse_observation(
    raw_observation: Mapping[str, Any], bin_count: int, location: str
) -> array[float]:
    validate_mapping(raw_observation, location, ["name", "data"])
    counts = validate_bin_values(raw_observation["data"], bin_count, location)
    min_count = min(counts)
    if min_count < 0:
        raise InputError(
            f"{location}, bin {counts.index(min_count)}: the count {min_count:g} is negative"
        )
    return array("d", counts)


def _parse_sample(raw_sample: Mapping[str, Any], location: str) -> Sample:
    validate_mapping(raw_sample, location, ["name", "data", "modifiers"])
    nominal = array("d", validate_floats(raw_sample["data"], f"{location}, data"))
    modifiers = parse_modifiers(raw_sample["modifiers"], len(nominal), location)
    return Sample(raw_sample["name"], nominal, modifiers)


def _parse_measurement(raw_measurement: Mapping[str, Any]) -> Measurement:
    name = raw_measurement["name"]
    location = f"measurement {name}"
    validate_mapping(raw_measurement, location, ["name", "config"])
    config = validate_mapping(
        raw_measurement["config"], f"{location}, config", ["poi", "parameters"]
    )
    raw_parameters = validate_named_objects(config["parameters"], location, "parameter")
    settings = {
        parameter_name: _parse_settings(raw_settings, f"{location}, parameter {parameter_name}")
        for parameter_name, raw_settings in raw_parameters.items()
    }
    poi = validate_string(config["poi"], f"{location}, poi")
    return Measurement(name, poi, settings)


def _parse_settings(raw_settings: Mapping[str, Any], location: str) -> ParameterSettings:
    validate_mapping(raw_settings, location, ["name"], [*_NUMERIC_SETTINGS, "bounds", "fixed"])
    columns = {}
    for key in _NUMERIC_SETTINGS:
        if key in raw_settings:
            values = validate_floats(raw_settings[key], f"{location}, {key}", "index")
            columns[key] = list(map(float, values))
    if "bounds" in raw_settings:
        bounds_location = f"{location}, bounds"
        bounds = [
            validate_bounds(raw_bounds, bounds_location)
            for raw_bounds in validate_list(raw_settings["bounds"], bounds_location)
        ]
        columns["lower"] = [lower for lower, _ in bounds]
        columns["upper"] = [upper for _, upper in bounds]
    fixed = None
    if "fixed" in raw_settings:
        fixed = validate_bool(raw_settings["fixed"], f"{location}, fixed")
    return ParameterSettings(columns, fixed)
