"""The options that override the analysis settings and the parameters of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict

import click

from hepfit.cli.definition import OptionGroup
from hepfit.cli.options.parsing import Assignments, build_assignment_option
from hepfit.cli.paths import INPUT_FILE

if TYPE_CHECKING:
    from hepfit.workspace.analysis import Analysis


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions:
    """The analysis file, and the bins to mask or blind."""

    analysis_path: str | None
    skips_discovery: bool
    masked_bins: Sequence[str] = ()
    blinded_bins: Sequence[str] = ()

    @cached_property
    def override(self) -> Analysis:
        """The settings of the analysis file, merged with --mask and --blind."""
        # These modules are not needed for --help.
        from hepfit.workspace.analysis import Analysis
        from hepfit.workspace.analysis_file import read_analysis

        masks = Analysis(mask=tuple(self.masked_bins), blind=tuple(self.blinded_bins))
        return read_analysis(self.analysis_path).merge_overrides(masks)


class ParameterArguments(TypedDict):
    """The keyword arguments of `Model.with_parameters`, which validates the values."""

    fix: Mapping[str, Any]
    free: Sequence[str]
    bounds: Mapping[str, Any]
    start: Mapping[str, Any]
    pois: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class ParameterOptions:
    """The changes to the settings of parameters."""

    fixed_values: Assignments = field(default_factory=dict)
    free_names: Sequence[str] = ()
    bounds: Assignments = field(default_factory=dict)
    start_values: Assignments = field(default_factory=dict)
    poi_names: Sequence[str] = ()

    def to_arguments(self) -> ParameterArguments:
        """Return the keyword arguments of `Model.with_parameters`."""
        return ParameterArguments(
            fix=self.fixed_values,
            free=self.free_names,
            bounds=self.bounds,
            start=self.start_values,
            pois=self.poi_names,
        )


_FILE_OPTIONS = (
    click.Option(
        ["--analysis", "analysis_path"],
        type=INPUT_FILE,
        help="Override the model's settings with this analysis file (TOML).",
    ),
    click.Option(
        ["--no-analysis", "skips_discovery"],
        is_flag=True,
        help="Ignore NAME.analysis.toml beside the file NAME.json, which is applied by default.",
    ),
)
_MASK_OPTIONS = (
    click.Option(
        ["--mask", "masked_bins"],
        metavar="CHANNEL",
        multiple=True,
        help="Exclude a channel from fits, or some of its bins as in SR[2] or SR[2:5]; * matches "
        "any text. The option is repeatable.",
    ),
    click.Option(
        ["--blind", "blinded_bins"],
        metavar="CHANNEL",
        multiple=True,
        help="Exclude a channel or some of its bins from fits, and never read their observed "
        "counts. The syntax is the same as for --mask.",
    ),
)

ANALYSIS = OptionGroup("analysis", AnalysisOptions, _FILE_OPTIONS)
ANALYSIS_WITH_MASKS = OptionGroup("analysis", AnalysisOptions, [*_FILE_OPTIONS, *_MASK_OPTIONS])

PARAMETERS = OptionGroup(
    "parameters",
    ParameterOptions,
    [
        click.Option(
            ["--poi", "poi_names"],
            metavar="NAME",
            multiple=True,
            help="Use this parameter of interest instead of the measurement's POI. The option is "
            "repeatable.",
        ),
        build_assignment_option(
            ["--fix", "fixed_values"],
            metavar="NAME[=VALUE]",
            requires_value=False,
            help_text="Fix a parameter or group at VALUE, by default at its start value. The "
            "option is repeatable.",
        ),
        click.Option(
            ["--free", "free_names"],
            metavar="NAME",
            multiple=True,
            help="Free a parameter that the model fixes. The option is repeatable.",
        ),
        build_assignment_option(
            ["--bounds"],
            metavar="NAME=LOW,HIGH",
            help_text="Set the bounds of a parameter, which may be -inf or inf. The option is "
            "repeatable.",
        ),
        build_assignment_option(
            ["--start", "start_values"],
            metavar="NAME=VALUE",
            help_text="Set the start value of a parameter. The option is repeatable.",
        ),
    ],
)
