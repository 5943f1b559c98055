"""The commands for the diagnostics of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

import click

import hepfit
from hepfit.cli.definition import OptionGroup, define_command
from hepfit.cli.messages import list_given_flags, reject_options
from hepfit.cli.options.execution import EXECUTION, ExecutionOptions
from hepfit.cli.options.model import MODEL, MODEL_WITH_ASIMOV, AnyModelOptions, ModelOptions
from hepfit.cli.options.output import (
    FORMAT,
    OUTPUT_WITH_PLOT,
    STANDARD_OUTPUT,
    TABULAR_OUTPUT_WITH_PLOT,
    OutputOptions,
)
from hepfit.cli.options.statistics import CONFIDENCE_LEVEL
from hepfit.cli.options.toys import TOYS, ToyOptions
from hepfit.cli.options.workspace import WorkspaceOptions
from hepfit.cli.paths import OUTPUT_FILE, PLOT_FILE
from hepfit.files import format_path, get_suffix
from hepfit.formatting import escape_control_characters


class _PlotSizeArguments(TypedDict, total=False):
    max_parameters: int


@dataclass(frozen=True)
class PlotSizeOptions:
    """The number of parameters in a plot; None for the default of the plot function."""

    max_parameter_count: int | None

    def __post_init__(self) -> None:
        if "--plot" not in list_given_flags():
            reject_options("--max-plotted", reason="requires --plot")

    def to_arguments(self) -> _PlotSizeArguments:
        """Return the keyword arguments of the plot functions."""
        if self.max_parameter_count is None:
            return {}
        return {"max_parameters": self.max_parameter_count}


def _build_plot_size_group(default_count: int) -> OptionGroup:
    option = click.Option(
        ["--max-plotted", "max_parameter_count"],
        type=click.IntRange(2),
        metavar="N",
        help=f"Plot at most N parameters. The default is {default_count}.",
    )
    return OptionGroup("plot_size", PlotSizeOptions, [option])


@define_command("pulls", MODEL_WITH_ASIMOV, TABULAR_OUTPUT_WITH_PLOT, _build_plot_size_group(60))
def run_pulls(
    model_options: AnyModelOptions, output: OutputOptions, plot_size: PlotSizeOptions
) -> None:
    """List the pull and the post-fit constraint of each parameter."""
    model_options.reject_unused_poi("requires --expected-poi for pulls")
    result = hepfit.pulls(model_options.load_model(), **model_options.fit_arguments)
    output.write_result(result, plot=lambda: hepfit.plot.pulls(result, **plot_size.to_arguments()))


@define_command(
    "correlations",
    MODEL_WITH_ASIMOV,
    click.Option(
        ["--parameter", "parameter_patterns"],
        metavar="NAME",
        multiple=True,
        help="Include only this parameter or group; * matches any text. The option is repeatable.",
    ),
    TABULAR_OUTPUT_WITH_PLOT,
    _build_plot_size_group(25),
)
def run_correlations(
    model_options: AnyModelOptions,
    parameter_patterns: Sequence[str],
    output: OutputOptions,
    plot_size: PlotSizeOptions,
) -> None:
    """Compute the correlation matrix of the fit."""
    model = model_options.load_model()
    result = hepfit.correlations(model, parameter_patterns, **model_options.fit_arguments)
    plot_arguments = plot_size.to_arguments()
    output.write_result(result, plot=lambda: hepfit.plot.correlations(result, **plot_arguments))


@define_command(
    "impacts",
    MODEL_WITH_ASIMOV,
    click.Option(
        ["--method"],
        type=click.Choice(["refit", "covariance"], case_sensitive=False),
        default="refit",
        show_default=True,
        help="Refit with each parameter shifted, or predict the shifts from the covariance.",
    ),
    click.Option(
        ["--top", "refit_count"],
        type=int,
        metavar="N",
        help="Refit only the N parameters with the largest predicted impacts. The default is all.",
    ),
    TABULAR_OUTPUT_WITH_PLOT,
    _build_plot_size_group(20),
    click.Option(
        ["--breakdown-plot", "breakdown_plot_path"],
        type=PLOT_FILE,
        help="Also plot the components of the POI's uncertainty to this .pdf, .png or .svg file.",
    ),
)
def run_impacts(
    model_options: AnyModelOptions,
    method: Literal["refit", "covariance"],
    refit_count: int | None,
    output: OutputOptions,
    plot_size: PlotSizeOptions,
    breakdown_plot_path: str | None,
) -> None:
    """Rank the impacts on the POI, and break down its uncertainty."""
    model = model_options.load_model()
    result = hepfit.impacts(model, method=method, top=refit_count, **model_options.fit_arguments)
    plot_arguments = plot_size.to_arguments()
    output.write_result(result, plot=lambda: hepfit.plot.impacts(result, **plot_arguments))
    if breakdown_plot_path:
        hepfit.plot.save(hepfit.plot.breakdown(result), breakdown_plot_path)


@define_command("gof", MODEL, TOYS, EXECUTION, OUTPUT_WITH_PLOT)
def run_goodness_of_fit(
    model_options: AnyModelOptions,
    toy_options: ToyOptions,
    execution: ExecutionOptions,
    output: OutputOptions,
) -> None:
    """Test the goodness of fit against the saturated model."""
    reject_options("--poi", reason="has no effect on the goodness of fit")
    model = model_options.load_model()
    with toy_options.open_calculator(execution) as calculator_arguments:
        result = hepfit.goodness_of_fit(
            model, **calculator_arguments, **model_options.fit_arguments
        )
    output.write_result(result, plot=lambda: hepfit.plot.goodness_of_fit(result))


@define_command(
    "yields",
    MODEL_WITH_ASIMOV,
    click.Option(
        ["--prefit", "is_prefit"],
        is_flag=True,
        help="Compute only the pre-fit yields, without a fit.",
    ),
    click.Option(
        ["--channel", "channel_patterns"],
        metavar="NAME",
        multiple=True,
        help="Include only this channel; * matches any text. The option is repeatable.",
    ),
    click.Option(
        ["--by-bin", "shows_bins"],
        is_flag=True,
        help="Show each bin in the table. JSON and CSV always include the bins.",
    ),
    TABULAR_OUTPUT_WITH_PLOT,
)
def run_yields(
    model_options: AnyModelOptions,
    is_prefit: bool,
    channel_patterns: Sequence[str],
    shows_bins: bool,
    output: OutputOptions,
) -> None:
    """Compute the pre-fit and post-fit yields with their uncertainties."""
    if is_prefit:
        reject_options("--optimizer", "--search", "--start", reason="cannot be used with --prefit")
    model = model_options.load_model()
    all_yields = hepfit.yields(model, postfit=not is_prefit, **model_options.fit_arguments)
    result = all_yields.select_channels(channel_patterns, by_bin=shows_bins)
    output.write_result(result, plot=lambda: hepfit.plot.yields(result))


@define_command(
    "report",
    MODEL,
    CONFIDENCE_LEVEL,
    TOYS,
    EXECUTION,
    click.Option(
        ["--title"],
        help="Set the title of the page. The default is the names of the workspace and patches.",
    ),
    click.Option(
        ["--output-file", "report_path"],
        type=OUTPUT_FILE,
        default="report.html",
        show_default=True,
        help="Write the page to this .html file, or to standard output for -.",
    ),
    OptionGroup("summary_output", OutputOptions, [FORMAT]),
)
def run_report(
    model_options: ModelOptions[WorkspaceOptions],
    confidence_level: float,
    toy_options: ToyOptions,
    execution: ExecutionOptions,
    title: str | None,
    report_path: str,
    summary_output: OutputOptions,
) -> None:
    """Write the fit, the limit and all diagnostics as one HTML page."""
    _require_valid_report_path(report_path)
    model = model_options.load_model()
    toys = toy_options.build_toys()
    with execution.open_work("toys") as work:
        result = hepfit.report(
            model,
            title=title or _format_default_title(model_options.source),
            cl=confidence_level,
            calctype=toy_options.resolve_calctype(),
            toys=toys,
            work=work,
            **model_options.fit_arguments,
        )
        if report_path == STANDARD_OUTPUT:
            summary_output.write_document(result.to_html(work), result.warnings)
            return
        result.save(report_path, work)
    click.echo(f"Wrote {escape_control_characters(report_path)}", err=True)
    summary_output.write_result(result)


def _require_valid_report_path(path: str) -> None:
    from hepfit.workflows.report.html import require_replaceable_report  # not needed for --help

    if path == STANDARD_OUTPUT:
        reject_options("--format", reason="cannot be used with a page on standard output")
    elif get_suffix(path) not in (".html", ".htm"):
        raise click.UsageError(f"the report is HTML, so {path} must end in .html")
    elif "--output-file" not in list_given_flags():
        require_replaceable_report(path)


def _format_default_title(source: WorkspaceOptions) -> str:
    names = [format_path(source.workspace_path), source.patch_name, *source.patches.patch_paths]
    return " + ".join(name for name in names if name)


COMMANDS = (run_pulls, run_correlations, run_impacts, run_goodness_of_fit, run_yields, run_report)
