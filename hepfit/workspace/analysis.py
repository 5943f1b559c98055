"""The analysis settings, which extend a workspace beyond pyhf's schema."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hepfit.errors import InputError
from hepfit.workspace.expressions import Expression, serialize_expression

DEFAULT_INTERPOLATION_CODES = {"histosys": "code4p", "normsys": "code4"}  # as in pyhf
TREATMENTS_WITHOUT_RANGE = ("none", "profile", "marginal")  # they reject `half_width`


@dataclass(frozen=True, slots=True)
class Interpolation:
    """The interpolation codes of one modifier type.

    Attributes:
        default: The code of the modifiers that are not in `by_name`.
        by_name: The codes of individual modifiers.
    """

    default: str
    by_name: Mapping[str, str] = field(default_factory=dict)

    def get_code(self, modifier_name: str) -> str:
        """Return the code of one modifier."""
        return self.by_name.get(modifier_name, self.default)


@dataclass(frozen=True, slots=True)
class Scale:
    """A formula that multiplies some samples.

    Attributes:
        samples: Patterns for the names of the samples.
        channels: Patterns for the names of their channels.
        formula: The factor.
    """

    samples: tuple[str, ...]
    channels: tuple[str, ...]
    formula: Expression


@dataclass(frozen=True, slots=True)
class ParameterOverrides:
    """Settings of one parameter. None leaves a setting unchanged.

    Attributes:
        start: The start value, or the value of a fixed parameter.
        bounds: The lower and upper bound.
        fixed: Whether the parameter is fixed.
    """

    start: float | None = None
    bounds: tuple[float, float] | None = None
    fixed: bool | None = None

    def merge_overrides(self, override: ParameterOverrides) -> ParameterOverrides:
        """Return a copy in which each setting of `override` that is not None takes precedence."""
        return ParameterOverrides(
            _resolve_value(self.start, override.start),
            _resolve_value(self.bounds, override.bounds),
            _resolve_value(self.fixed, override.fixed),
        )


@dataclass(frozen=True, slots=True)
class ConstraintTable:
    """The constraint of an otherwise free parameter, which its constraint type validates.

    Attributes:
        type_name: The name of a registered constraint type.
        settings: The other keys of the table.
        location: The file and key, for error messages.
    """

    type_name: str
    settings: Mapping[str, Any]
    location: str = field(default="analysis, constraints", compare=False)


@dataclass(frozen=True, slots=True)
class DisplayLabels:
    """The presentation of a channel or sample in tables and plots.

    Attributes:
        label: The displayed name.
        variable: The label of the axis.
        edges: The bin edges of each axis.
    """

    label: str | None = None
    variable: str | None = None
    edges: tuple[tuple[float, ...], ...] = ()


@dataclass(frozen=True, slots=True)
class TheorySettings:
    """The default treatment of theory uncertainties. None leaves a setting unchanged.

    Attributes:
        treatment: The name of the treatment.
        parameters: Patterns for the names of the theory parameters.
        half_width: The range of a flat prior or bias, in standard deviations.
    """

    treatment: str | None = None
    parameters: tuple[str, ...] | None = None
    half_width: float | None = None

    def merge_overrides(self, override: TheorySettings) -> TheorySettings:
        """Return a copy in which each setting of `override` that is not None takes precedence.

        A half-width is not inherited by a different treatment.
        """
        is_same_treatment = self.treatment is None or override.treatment in (None, self.treatment)
        inherited_half_width = self.half_width if is_same_treatment else None
        return TheorySettings(
            override.treatment or self.treatment,
            override.parameters or self.parameters,
            _resolve_value(inherited_half_width, override.half_width),
        )


def _build_default_interpolation() -> dict[str, Interpolation]:
    return {
        modifier_type: Interpolation(code)
        for modifier_type, code in DEFAULT_INTERPOLATION_CODES.items()
    }


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """The content of an analysis file.

    Attributes:
        interpolation: The interpolation codes of histosys and normsys.
        pois: The parameters of interest, which replace the measurement's POI.
        parameters: New parameters, and overrides for the workspace's parameters.
        formulas: Named subexpressions of the scales.
        scales: Formulas that multiply samples.
        theory: The default treatment of theory uncertainties.
        constraints: For each parameter, "gaussian", "poisson", "none" or a new constraint.
        interpolation_ranges: For each histosys, the half-width of its nonlinear range.
        sample_interpolation_ranges: The half-width for each (histosys, channel, sample). It takes
            precedence over `interpolation_ranges`.
        clips_samples: Whether the yields of samples with a histosys are clipped at 0.
        rescaled_channels: Patterns for the channels in which a clipped sample keeps its total.
        yield_dependent_staterrors: The staterrors that follow Combine's autoMCStats.
        groups: Name patterns for each group of parameters.
        channels: The labels of channels.
        samples: The labels of samples.
        mask: Patterns for the masked bins.
        blind: Patterns for the blinded bins.
        auxiliary_channels: The one-bin channels that are gamma constraints, with the normfactor
            that each constrains.
        gaussian_channels: The channels that are exports of Gaussian measurements, or None to
            detect them.
        mass: The mass hypothesis of the signal, in GeV.
        sqrt_s: The collision energy, in TeV.
        measurement: The only measurement for which these settings are valid.
        explicit_keys: The keys that the file has, since even a default value overrides a base.
    """

    interpolation: Mapping[str, Interpolation] = field(default_factory=_build_default_interpolation)
    pois: tuple[str, ...] = ()
    parameters: Mapping[str, ParameterOverrides] = field(default_factory=dict)
    formulas: Mapping[str, Expression] = field(default_factory=dict)
    scales: tuple[Scale, ...] = ()
    theory: TheorySettings = field(default_factory=TheorySettings)
    constraints: Mapping[str, str | ConstraintTable] = field(default_factory=dict)
    interpolation_ranges: Mapping[str, float] = field(default_factory=dict)
    sample_interpolation_ranges: Mapping[tuple[str, str, str], float] = field(default_factory=dict)
    clips_samples: bool = False
    rescaled_channels: tuple[str, ...] = ()
    yield_dependent_staterrors: tuple[str, ...] = ()
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    channels: Mapping[str, DisplayLabels] = field(default_factory=dict)
    samples: Mapping[str, DisplayLabels] = field(default_factory=dict)
    mask: tuple[str, ...] = ()
    blind: tuple[str, ...] = ()
    auxiliary_channels: Mapping[str, str] = field(default_factory=dict)
    gaussian_channels: tuple[str, ...] | None = None
    mass: float | None = None
    sqrt_s: float | None = None
    measurement: str | None = None
    explicit_keys: frozenset[str] = field(default=frozenset(), compare=False)

    def merge_overrides(self, override: Analysis) -> Analysis:
        """Return a copy in which the settings of `override` take precedence, name by name.

        Scales, masks and blinding accumulate instead.
        """

        def resolve_setting[T](key: str, base_value: T, override_value: T) -> T:
            is_set = bool(override_value) or key in override.explicit_keys
            return override_value if is_set else base_value

        parameters = dict(self.parameters)
        for name, settings in override.parameters.items():
            parameters[name] = parameters.get(name, settings).merge_overrides(settings)
        return Analysis(
            interpolation=self._merge_interpolation(override),
            pois=resolve_setting("pois", self.pois, override.pois),
            parameters=parameters,
            formulas={**self.formulas, **override.formulas},
            scales=self.scales + override.scales,
            theory=self.theory.merge_overrides(override.theory),
            constraints={**self.constraints, **override.constraints},
            interpolation_ranges={**self.interpolation_ranges, **override.interpolation_ranges},
            sample_interpolation_ranges={
                **self.sample_interpolation_ranges,
                **override.sample_interpolation_ranges,
            },
            clips_samples=resolve_setting("clip", self.clips_samples, override.clips_samples),
            rescaled_channels=resolve_setting(
                "rescale", self.rescaled_channels, override.rescaled_channels
            ),
            yield_dependent_staterrors=resolve_setting(
                "moving_errors",
                self.yield_dependent_staterrors,
                override.yield_dependent_staterrors,
            ),
            groups={**self.groups, **override.groups},
            channels={**self.channels, **override.channels},
            samples={**self.samples, **override.samples},
            mask=self.mask + override.mask,
            blind=self.blind + override.blind,
            auxiliary_channels={**self.auxiliary_channels, **override.auxiliary_channels},
            gaussian_channels=_resolve_value(self.gaussian_channels, override.gaussian_channels),
            mass=_resolve_value(self.mass, override.mass),
            sqrt_s=_resolve_value(self.sqrt_s, override.sqrt_s),
            measurement=_resolve_value(self.measurement, override.measurement),
            explicit_keys=self.explicit_keys | override.explicit_keys,
        )

    def _merge_interpolation(self, override: Analysis) -> dict[str, Interpolation]:
        merged = {}
        for modifier_type, default_code in DEFAULT_INTERPOLATION_CODES.items():
            base_codes = self.interpolation[modifier_type]
            override_codes = override.interpolation[modifier_type]
            is_set = (
                modifier_type in override.explicit_keys or override_codes.default != default_code
            )
            merged[modifier_type] = Interpolation(
                override_codes.default if is_set else base_codes.default,
                {**base_codes.by_name, **override_codes.by_name},
            )
        return merged

    def select_measurement(self, requested_name: str | None) -> str | None:
        """Return the name of the measurement to use, or None for the first of the workspace."""
        if requested_name is None:
            return self.measurement
        if self.measurement not in (None, requested_name):
            raise InputError(
                f"the analysis settings are for measurement {self.measurement}, not "
                f"{requested_name}; convert the model again with `measurement={requested_name!r}`"
            )
        return requested_name

    def to_fingerprint_content(self) -> dict[str, Any]:
        """Return the JSON whose digest checkpoints store. Its keys and layout must not change.

        Default values are omitted, so that a new key does not change existing digests. Checkpoints
        store the measurement separately. The mass and the energy act only through the scales, and
        a Gaussian channel is equivalent to its export.
        """
        content = {
            "pois": self.pois,
            "parameters": {
                name: [settings.start, settings.bounds, settings.fixed]
                for name, settings in self.parameters.items()
            },
            "formulas": {
                name: serialize_expression(formula) for name, formula in self.formulas.items()
            },
            "scales": [
                [scale.samples, scale.channels, serialize_expression(scale.formula)]
                for scale in self.scales
            ],
            "constraints": {
                name: _serialize_constraint(constraint)
                for name, constraint in self.constraints.items()
            },
            "reach": dict(self.interpolation_ranges),
            "sample_ranges": sorted(self.sample_interpolation_ranges.items()),
            "clip": self.clips_samples,
            "rescaled_channels": self.rescaled_channels,
            "moving_errors": self.yield_dependent_staterrors,
            "groups": dict(self.groups),
            "channels": _serialize_labels(self.channels),
            "samples": _serialize_labels(self.samples),
            "mask": self.mask,
            "blind": self.blind,
            "auxiliary_channels": dict(self.auxiliary_channels),
        }
        if self.interpolation != _build_default_interpolation():
            content["interpolation"] = {
                modifier_type: {"default": codes.default, "by_name": dict(codes.by_name)}
                for modifier_type, codes in self.interpolation.items()
            }
        theory = self.theory
        if theory != TheorySettings():
            content["theory"] = [theory.treatment, theory.parameters, theory.half_width]
        return {key: value for key, value in content.items() if value}


def _resolve_value[T](base_value: T | None, override_value: T | None) -> T | None:
    return base_value if override_value is None else override_value


def _serialize_constraint(constraint: str | ConstraintTable) -> Any:
    match constraint:
        case ConstraintTable("normal", {"mean": int() | float() as mean, "sigma": sigma}):
            return [float(mean), float(sigma)]
        case ConstraintTable("poisson", {"events": int() | float() as events}):
            return [float(events)]
        case ConstraintTable(type_name, settings):
            return [type_name, dict(settings)]
    return constraint


def _serialize_labels(labels_by_name: Mapping[str, DisplayLabels]) -> dict[str, Any]:
    return {
        name: [labels.label, labels.variable, labels.edges]
        for name, labels in labels_by_name.items()
    }
