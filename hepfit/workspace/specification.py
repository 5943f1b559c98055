"""The result of every reader, and constructors for the objects of pyhf JSON."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from hepfit.files import STANDARD_INPUT, FilePath
from hepfit.results.warnings import ResultWarning
from hepfit.workspace.schema import PYHF_SCHEMA_VERSION

type JsonObject = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Specification:
    """A model as a reader returns it, before validation.

    Attributes:
        workspace: The pyhf JSON.
        analysis: The content of an analysis file, for what pyhf JSON cannot express: formulas,
            gamma constraints, mass, energy and so on.
        warnings: The warnings of the reader.
        input_paths: The absolute paths of the files that were read.
    """

    workspace: Any
    analysis: JsonObject = field(default_factory=dict)
    warnings: tuple[ResultWarning, ...] = ()
    input_paths: frozenset[Path] = frozenset()

    def with_input_paths(self, paths: Iterable[FilePath]) -> Self:
        """Return a copy with `paths`, except for standard input, as its `input_paths`."""
        input_paths = frozenset(Path(path).resolve() for path in paths if path != STANDARD_INPUT)
        return replace(self, input_paths=input_paths)


def build_modifier(name: str, modifier_type: str, data: Any = None) -> JsonObject:
    """Return a modifier. `data` is JSON or an array."""
    if hasattr(data, "tolist"):
        data = data.tolist()
    return {"name": name, "type": modifier_type, "data": data}


def build_normsys(name: str, hi: float, lo: float) -> JsonObject:
    """Return a normsys with the factors `hi` and `lo`."""
    return build_modifier(name, "normsys", {"hi": float(hi), "lo": float(lo)})


def build_histosys(name: str, hi: Any, lo: Any) -> JsonObject:
    """Return a histosys with the arrays of yields `hi` and `lo`."""
    return build_modifier(name, "histosys", {"hi_data": hi.tolist(), "lo_data": lo.tolist()})


def build_sample(name: str, yields: Any, modifiers: list[JsonObject]) -> JsonObject:
    """Return a sample with an array of nominal `yields`."""
    return {"name": name, "data": yields.tolist(), "modifiers": modifiers}


def build_measurement(name: str, poi: str, settings: Mapping[str, JsonObject]) -> JsonObject:
    """Return a measurement with `settings` by parameter name. Empty settings are omitted."""
    parameters = [
        {"name": parameter_name, **parameter_settings}
        for parameter_name, parameter_settings in settings.items()
        if parameter_settings
    ]
    return {"name": name, "config": {"poi": poi, "parameters": parameters}}


def build_range_settings(start: float, lower: float, upper: float) -> JsonObject:
    """Return the settings for the start value and the bounds of a scalar parameter."""
    return {"inits": [start], "bounds": [[lower, upper]]}


def build_workspace(
    channels: Mapping[str, list[JsonObject]],
    observed: Mapping[str, Any],
    measurements: Sequence[JsonObject],
) -> JsonObject:
    """Return a workspace from the samples and the array of observed counts of each channel."""
    return {
        "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
        "observations": [
            {"name": name, "data": counts.tolist()} for name, counts in observed.items()
        ],
        "measurements": list(measurements),
        "version": PYHF_SCHEMA_VERSION,
    }


def drop_empty_values(content: Mapping[str, Any]) -> JsonObject:
    """Return `content` without its empty or false values."""
    return {key: value for key, value in content.items() if value}
