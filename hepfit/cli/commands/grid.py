"""The command for signal grids."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import click

import hepfit
from hepfit.cli.definition import OptionGroup, define_command
from hepfit.cli.messages import reject_options
from hepfit.cli.options.analysis import AnalysisOptions, ParameterOptions
from hepfit.cli.options.execution import EXECUTION_WITH_CHECKPOINT, ExecutionOptions
from hepfit.cli.options.minimizer import FitOptions
from hepfit.cli.options.model import ASIMOV_TYPE, MODEL_SETTINGS, AsimovName
from hepfit.cli.options.output import TABULAR_OUTPUT_WITH_PLOT, OutputOptions
from hepfit.cli.options.statistics import CONFIDENCE_LEVEL, ONE_SIDED_STATISTIC, OneSidedStatistic
from hepfit.cli.options.theory import TheoryOptions
from hepfit.cli.options.toys import TOYS_WITH_PRECISION, ToyOptions
from hepfit.cli.options.workspace import FILE_FORMAT, PATCHES, FileFormatOptions, PatchOptions
from hepfit.cli.paths import INPUT_FILE
from hepfit.errors import FitError
from hepfit.formatting import format_name_list

type QuantityName = Literal["cls", "limit", "significance", "best_fit"]


@dataclass(frozen=True, kw_only=True)
class GridSourceOptions:
    """The files that define the points of a grid."""

    input_paths: Sequence[str]
    patches: PatchOptions
    patch_patterns: Sequence[str]
    coordinate_names: Sequence[str]
    file_format: FileFormatOptions

    @property
    def has_patches_as_points(self) -> bool:
        """Whether each --patch is a point, as neither a patchset nor FILES define points."""
        return not self.patches.patchset_path and len(self.input_paths) == 1

    @property
    def point_paths(self) -> Sequence[str]:
        """The workspace, followed by the patches or workspaces that are points."""
        if self.has_patches_as_points:
            return [*self.input_paths, *self.patches.patch_paths]
        return self.input_paths

    @property
    def shared_patch_paths(self) -> Sequence[str]:
        """The patches that apply to every point."""
        return [] if self.has_patches_as_points else self.patches.patch_paths


@dataclass(frozen=True, kw_only=True)
class GridQuantityOptions:
    """The quantities to compute at each point, and their definitions."""

    has_cls: bool
    has_limit: bool
    has_significance: bool
    has_best_fit: bool
    poi_value: float
    nuisances: Literal["fitted", "nominal"]
    confidence_level: float
    test_statistic: OneSidedStatistic
    asimov_type: AsimovName

    @property
    def names(self) -> list[QuantityName]:
        """The selected quantities; CLs by default."""
        is_selected: dict[QuantityName, bool] = {
            "cls": self.has_cls,
            "limit": self.has_limit,
            "significance": self.has_significance,
            "best_fit": self.has_best_fit,
        }
        return [name for name in is_selected if is_selected[name]] or ["cls"]

    def reject_unused_options(self, *, has_plot: bool) -> None:
        """Reject the options that none of the selected quantities uses."""
        has_cls = "cls" in self.names
        if not has_cls and not self.has_significance:
            reject_options("--test-poi", reason="requires --cls or --significance")
        if not has_cls and not self.has_limit:
            reject_options("--test-stat", reason="requires --cls or --limit")
        if not self.has_limit and not (has_cls and has_plot):
            reject_options("--cl", reason="requires --limit, or --cls with --plot")


_SOURCE = OptionGroup(
    "source",
    GridSourceOptions,
    [
        click.Argument(
            ["input_paths"],
            type=INPUT_FILE,
            nargs=-1,
            required=True,
            metavar="WORKSPACE [FILES]...",
        ),
        PATCHES,
        click.Option(
            ["--patch-name", "patch_patterns"],
            metavar="NAME",
            multiple=True,
            help="Use only this patch of --patchset; * matches any text. The option is repeatable.",
        ),
        click.Option(
            ["--coordinate", "coordinate_names"],
            metavar="NAME",
            multiple=True,
            help="Keep this label of the patchset as a coordinate, or give this name to the next "
            "number that varies in the file names. The option is repeatable. The default is all "
            "labels, or x1, x2 and so on.",
        ),
        FILE_FORMAT,
    ],
)

_QUANTITIES = OptionGroup(
    "quantities",
    GridQuantityOptions,
    [
        click.Option(
            ["--cls", "has_cls"],
            is_flag=True,
            help="Compute CLs. This is the default if no quantity is selected.",
        ),
        click.Option(["--limit", "has_limit"], is_flag=True, help="Compute upper limits."),
        click.Option(
            ["--significance", "has_significance"],
            is_flag=True,
            help="Compute the local discovery p-value.",
        ),
        click.Option(
            ["--best-fit", "has_best_fit"],
            is_flag=True,
            help="Compute the fitted POI with its 68% interval.",
        ),
        click.Option(
            ["--test-poi", "--expected-poi", "poi_value"],
            default=1.0,
            show_default=True,
            help="Set the value of the POI that --cls tests and that --significance expects.",
        ),
        click.Option(
            ["--nuisances"],
            type=click.Choice(["fitted", "nominal"], case_sensitive=False),
            default="fitted",
            show_default=True,
            help="Fit the constrained parameters, or fix them at their nominal values.",
        ),
        CONFIDENCE_LEVEL,
        ONE_SIDED_STATISTIC,
        ASIMOV_TYPE,
    ],
)


@define_command(
    "grid",
    _SOURCE,
    _QUANTITIES,
    *MODEL_SETTINGS,
    TOYS_WITH_PRECISION,
    EXECUTION_WITH_CHECKPOINT,
    TABULAR_OUTPUT_WITH_PLOT,
)
def run_grid(
    source: GridSourceOptions,
    quantities: GridQuantityOptions,
    analysis: AnalysisOptions,
    parameters: ParameterOptions,
    theory: TheoryOptions,
    minimizer: FitOptions,
    toy_options: ToyOptions,
    execution: ExecutionOptions,
    output: OutputOptions,
) -> None:
    """Compute CLs or limits at many signal points.

    The points are the patches of --patchset, or FILES: patches of WORKSPACE, or more workspaces.
    """
    from hepfit.workflows.grid_inputs import read_grid_inputs  # not needed for --help

    quantities.reject_unused_options(has_plot=bool(output.plot_path))
    toys = toy_options.build_toys()
    inputs = read_grid_inputs(
        source.point_paths,
        source.patches.patchset_path,
        source.patch_patterns,
        source.coordinate_names,
        verify_digest=not source.patches.allows_digest_mismatch,
        reader_options=source.file_format.to_reader_options(analysis),
    )
    if output.plot_path:
        from hepfit.plot.grid_data import select_grid_axes  # imports Matplotlib

        # Coordinates that cannot be plotted are rejected before the computation.
        select_grid_axes(inputs.labels, inputs.coordinates, quantities.names)
    with execution.open_work("points") as work:
        result = hepfit.grid(
            inputs,
            patch=source.shared_patch_paths,
            measurement=source.file_format.measurement,
            analysis=analysis.override,
            parameters=parameters.to_arguments(),
            quantities=quantities.names,
            mu=quantities.poi_value,
            cl=quantities.confidence_level,
            test_stat=quantities.test_statistic,
            asimov=quantities.asimov_type,
            nuisances=quantities.nuisances,
            calctype=toy_options.resolve_calctype(),
            toys=toys,
            work=work,
            theory=theory.get_single_request().create_treatment(analysis.override.theory),
            **minimizer.to_arguments(),
        )
    output.write_result(result, plot=lambda: hepfit.plot.draw_grid_overview(result))
    _require_complete_grid(result)


def _require_complete_grid(result: hepfit.Grid) -> None:
    if result.failed:
        raise FitError(
            f"{len(result.failed)} of {len(result.coordinates)} points failed "
            f"({format_name_list(result.failed)}); the other points were written"
        )


COMMANDS = (run_grid,)
