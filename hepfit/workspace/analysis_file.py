"""The schema of the TOML analysis file, and its conversion to an `Analysis`."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct, field

from hepfit.errors import InputError
from hepfit.files import FilePath, format_path, read_toml
from hepfit.structs import FiniteFloat, PositiveFloat, convert_struct
from hepfit.validation import validate_bounds, validate_edges, validate_string
from hepfit.workspace.analysis import (
    DEFAULT_INTERPOLATION_CODES,
    Analysis,
    ConstraintTable,
    DisplayLabels,
    Interpolation,
    ParameterOverrides,
    Scale,
    TheorySettings,
)
from hepfit.workspace.expressions import parse_expression

FORMAT_VERSION = 1

type _Names = str | list[str]
type _HistosysCode = Literal["code4p", "code0", "code2"]
type _NormsysCode = Literal["code4", "code1", "combine"]
type _ConstraintName = Literal["gaussian", "poisson", "none"]


class _Section(Struct, forbid_unknown_fields=True):
    """A TOML table. Its field names are keys of the file format, and must not change."""


class _CodesByNameSection(_Section):
    histosys: dict[str, _HistosysCode] = {}
    normsys: dict[str, _NormsysCode] = {}


class _InterpolationSection(_Section):
    histosys: _HistosysCode | None = None
    normsys: _NormsysCode | None = None
    by_name: _CodesByNameSection = field(default_factory=_CodesByNameSection)
    ranges: dict[str, PositiveFloat] = field(name="reach", default_factory=dict)
    sample_ranges: dict[str, dict[str, dict[str, PositiveFloat]]] = field(
        name="sample_reach", default_factory=dict
    )
    clip: bool = False
    rescale: _Names = []


class ParameterSection(_Section):
    """The settings of one parameter. `bounds` is validated by `to_overrides`."""

    start: FiniteFloat | None = None
    bounds: Any = None
    fixed: bool | None = None

    def to_overrides(self, location: str) -> ParameterOverrides:
        """Return the validated settings."""
        bounds = None
        if self.bounds is not None:
            bounds = validate_bounds(self.bounds, f"{location}, bounds")
        return ParameterOverrides(self.start, bounds, self.fixed)


class _ScaleSection(_Section):
    samples: _Names
    formula: Any
    channels: _Names = "*"


class _TheorySection(_Section):
    treatment: str | None = None
    parameters: _Names | None = None
    half_width: FiniteFloat | None = None


class _ChannelSection(_Section):
    label: str | None = None
    variable: str | None = None
    edges: Any = None


class _SampleSection(_Section):
    label: str | None = None


class _AnalysisFile(_Section):
    version: Any = FORMAT_VERSION
    interpolation: _InterpolationSection = field(default_factory=_InterpolationSection)
    pois: _Names = []
    parameters: dict[str, ParameterSection] = {}
    formulas: dict[str, Any] = {}
    scales: list[_ScaleSection] = field(name="scale", default_factory=list)
    theory: _TheorySection = field(default_factory=_TheorySection)
    constraints: dict[str, _ConstraintName | dict[str, Any]] = {}
    yield_dependent_staterrors: _Names = field(name="moving_errors", default_factory=list)
    groups: dict[str, _Names] = {}
    channels: dict[str, _ChannelSection] = {}
    samples: dict[str, _SampleSection] = {}
    mask: _Names = []
    blind: _Names = []
    auxiliary_channels: dict[str, str] = {}
    gaussian_channels: _Names | None = None
    mass: PositiveFloat | None = None
    sqrt_s: PositiveFloat | None = None
    measurement: str | None = None


def read_analysis(source: FilePath | Mapping[str, Any] | Analysis | None) -> Analysis:
    """Read an analysis file, or a dict with the same content."""
    if isinstance(source, Analysis):
        return source
    if source is None:
        return Analysis()
    if isinstance(source, Mapping):
        return _parse_analysis(source, "analysis")
    return _parse_analysis(read_toml(source), format_path(source))


def require_version(content: Mapping[str, Any], location: str, supported_version: int) -> None:
    """Raise if `content` has a key "version" other than `supported_version`."""
    version = content.get("version", supported_version)
    if version != supported_version:
        raise InputError(
            f"{location} has version {version!r}, but this hepfit reads version {supported_version}"
        )


def _parse_analysis(content: Mapping[str, Any], location: str) -> Analysis:
    require_version(content, location, FORMAT_VERSION)
    file = convert_struct(content, _AnalysisFile, location)
    return Analysis(
        interpolation=_parse_interpolation(file.interpolation),
        pois=_to_tuple(file.pois),
        parameters={
            name: section.to_overrides(f"{location}, parameters.{name}")
            for name, section in file.parameters.items()
        },
        formulas={
            name: parse_expression(text, f"{location}, formulas.{name}")
            for name, text in file.formulas.items()
        },
        scales=tuple(
            _parse_scale(section, f"{location}, scale {index}")
            for index, section in enumerate(file.scales)
        ),
        theory=TheorySettings(
            file.theory.treatment,
            _to_optional_tuple(file.theory.parameters),
            file.theory.half_width,
        ),
        constraints={
            name: _parse_constraint(value, f"{location}, constraints.{name}")
            for name, value in file.constraints.items()
        },
        interpolation_ranges=file.interpolation.ranges,
        sample_interpolation_ranges={
            (name, channel, sample): half_width
            for name, ranges_by_channel in file.interpolation.sample_ranges.items()
            for channel, ranges_by_sample in ranges_by_channel.items()
            for sample, half_width in ranges_by_sample.items()
        },
        clips_samples=file.interpolation.clip,
        rescaled_channels=_to_tuple(file.interpolation.rescale),
        yield_dependent_staterrors=_to_tuple(file.yield_dependent_staterrors),
        groups={name: _to_tuple(patterns) for name, patterns in file.groups.items()},
        channels={
            name: _parse_channel_labels(section, f"{location}, channels.{name}")
            for name, section in file.channels.items()
        },
        samples={name: DisplayLabels(section.label) for name, section in file.samples.items()},
        mask=_to_tuple(file.mask),
        blind=_to_tuple(file.blind),
        auxiliary_channels=file.auxiliary_channels,
        gaussian_channels=_to_optional_tuple(file.gaussian_channels),
        mass=file.mass,
        sqrt_s=file.sqrt_s,
        measurement=file.measurement,
        explicit_keys=frozenset([*content, *content.get("interpolation", ())]),
    )


def _to_tuple(names: _Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _to_optional_tuple(names: _Names | None) -> tuple[str, ...] | None:
    return None if names is None else _to_tuple(names)


def _parse_interpolation(section: _InterpolationSection) -> dict[str, Interpolation]:
    histosys_code = section.histosys or DEFAULT_INTERPOLATION_CODES["histosys"]
    normsys_code = section.normsys or DEFAULT_INTERPOLATION_CODES["normsys"]
    return {
        "histosys": Interpolation(histosys_code, section.by_name.histosys),
        "normsys": Interpolation(normsys_code, section.by_name.normsys),
    }


def _parse_scale(section: _ScaleSection, location: str) -> Scale:
    formula = parse_expression(section.formula, f"{location}, formula")
    return Scale(_to_tuple(section.samples), _to_tuple(section.channels), formula)


def _parse_constraint(value: str | Mapping[str, Any], location: str) -> str | ConstraintTable:
    if isinstance(value, str):
        return value
    settings = dict(value)
    default_type_name = "poisson" if "events" in settings else "normal"
    raw_type_name = settings.pop("type", default_type_name)
    type_name = validate_string(raw_type_name, f"{location}, type")
    return ConstraintTable(type_name, settings, location)


def _parse_channel_labels(section: _ChannelSection, location: str) -> DisplayLabels:
    if section.edges is None:
        return DisplayLabels(section.label, section.variable)
    edges = validate_edges(section.edges, f"{location}, edges")
    return DisplayLabels(section.label, section.variable, edges)
