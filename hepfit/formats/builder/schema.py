"""The keys of a build configuration, with their types."""

from typing import Annotated, Any, Literal

import msgspec

from hepfit.structs import FiniteFloat, PositiveFloat
from hepfit.workspace.analysis_file import ParameterSection

FORMAT_VERSION = 1
MAX_BIN_COUNT = 1_000_000  # in all channels, with the underflow and overflow of each axis

type StringList = Annotated[str | list[str], msgspec.Meta(description="one or more strings")]
type ExpressionText = Annotated[str | int | float, msgspec.Meta(description="an expression")]
type FlowMode = Literal["drop", "merge", "merge-under", "merge-over"]
type RebinFactor = Annotated[
    int, msgspec.Meta(ge=1, le=MAX_BIN_COUNT, description=f"an integer from 1 to {MAX_BIN_COUNT:,}")
]


class SourceSection(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The keys that say where a histogram comes from, which most tables accept."""

    file: StringList | None = None
    tree: str | None = None
    # A path in the file, a histogram object, an array, or a mapping from channels to these.
    histogram: Any = None
    sumw2: Any = None
    variable: StringList | None = None
    cut: ExpressionText | None = None
    weight: ExpressionText | None = None


class BuildChannelSection(SourceSection, kw_only=True):
    """A table under `channels`."""

    # `edges` and `bins` have one list for each axis, or the list of a single axis.
    edges: list[Any] | None = None
    bins: list[Any] | None = None
    rebin: RebinFactor | None = None
    flow: FlowMode | None = None
    blind: bool = False
    label: str | None = None
    axis_label: str | None = None


class BuildSampleSection(SourceSection, kw_only=True):
    """A table under `samples`."""

    channels: StringList = "*"
    normfactors: StringList = msgspec.field(default_factory=list)
    scale: FiniteFloat = 1.0
    staterror: bool = True
    label: str | None = None


class VariationSection(SourceSection, kw_only=True):
    """The table `up` or `down` of a systematic."""

    replace: dict[str, ExpressionText] | None = None
    variation: str | None = None


class SystematicSection(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A table under `systematics`."""

    samples: StringList = "*"
    channels: StringList = "*"
    up: PositiveFloat | VariationSection | None = None
    down: PositiveFloat | VariationSection | None = None
    symmetrize: bool = False
    smooth: bool = False
    component: Literal["both", "shape", "normalization"] = msgspec.field(
        name="part", default="both"
    )


class PruneSection(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The relative changes up to which a modifier is omitted; by default, rounding error."""

    shape: PositiveFloat = 1e-12
    normalization: PositiveFloat = 1e-12


class BuildFile(SourceSection, kw_only=True):
    """The top-level table."""

    version: int = FORMAT_VERSION
    poi: str | None = None
    nominal: str = "nominal"
    flow: FlowMode | None = None
    prune: PruneSection = msgspec.field(default_factory=PruneSection)
    channels: dict[str, BuildChannelSection] = msgspec.field(default_factory=dict)
    samples: dict[str, BuildSampleSection] = msgspec.field(default_factory=dict)
    systematics: dict[str, SystematicSection] = msgspec.field(default_factory=dict)
    data: SourceSection | None = None
    parameters: dict[str, ParameterSection] = msgspec.field(default_factory=dict)
