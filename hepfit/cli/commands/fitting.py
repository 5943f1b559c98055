"""The commands that fit a model and scan its likelihood."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import click

import hepfit
from hepfit.cli.definition import define_command
from hepfit.cli.messages import reject_options
from hepfit.cli.options.execution import (
    EXECUTION_FLAGS,
    EXECUTION_WITH_CHECKPOINT,
    ExecutionOptions,
)
from hepfit.cli.options.minimizer import FitOptions
from hepfit.cli.options.model import MODEL_WITH_ASIMOV, AnyModelOptions, AsimovOptions
from hepfit.cli.options.output import OUTPUT, OUTPUT_WITH_PLOT, OutputOptions
from hepfit.cli.options.pyhf_compatibility import PYHF_OPTIONS
from hepfit.cli.options.scan import SCAN, ScanOptions
from hepfit.cli.options.statistics import (
    CONFIDENCE_LEVEL,
    MINOS,
    ONE_SIDED_STATISTIC,
    OneSidedStatistic,
)
from hepfit.cli.options.toys import TOY_FLAGS, TOYS_WITH_PRECISION, ToyOptions
from hepfit.formatting import format_name_list

if TYPE_CHECKING:
    from hepfit.results.base import Result

_MAX_LISTED_POI_COUNT = 12


@define_command(
    "fit",
    MODEL_WITH_ASIMOV,
    MINOS,
    OUTPUT,
    *PYHF_OPTIONS,
    click.Option(
        ["--value"],
        is_flag=True,
        expose_value=False,
        help="This option is accepted for pyhf scripts; twice_nll is always reported.",
    ),
)
def run_fit(
    model_options: AnyModelOptions, minos_names: Sequence[str], output: OutputOptions
) -> None:
    """Find the best fit and its uncertainties."""
    model = model_options.load_model()
    output.write_result(hepfit.fit(model, minos=minos_names, **model_options.fit_arguments))


@define_command(
    "scan",
    MODEL_WITH_ASIMOV,
    SCAN,
    click.Option(
        ["--cls", "is_cls_scan"], is_flag=True, help="Scan CLs instead of the likelihood."
    ),
    CONFIDENCE_LEVEL,
    ONE_SIDED_STATISTIC,
    TOYS_WITH_PRECISION,
    EXECUTION_WITH_CHECKPOINT,
    OUTPUT_WITH_PLOT,
)
def run_scan(
    model_options: AnyModelOptions,
    scan: ScanOptions,
    is_cls_scan: bool,
    confidence_level: float,
    test_statistic: OneSidedStatistic,
    toy_options: ToyOptions,
    execution: ExecutionOptions,
    output: OutputOptions,
) -> None:
    """Scan the likelihood in one or two parameters, or scan CLs."""
    if not is_cls_scan:
        cls_flags = ("--cl", "--test-stat", "--calctype", *TOY_FLAGS, *EXECUTION_FLAGS)
        reject_options(*cls_flags, reason="requires --cls")
        write_likelihood_scan(model_options, scan, output)
        return
    reject_options(
        "--parameter", "--bayesian", "--expected-poi", reason="cannot be used with --cls"
    )
    # Here --asimov selects the expected band, and the model keeps its observations.
    model = replace(model_options, asimov=AsimovOptions()).load_model()
    values = next(iter(scan.build_axes(axis_count=1)), None)
    if toy_options.resolve_calctype() == "toybased" and not values:
        reject_options("--steps", reason="requires --range when toys are used")
    with toy_options.open_calculator(execution) as calculator_arguments:
        result = hepfit.cls_scan(
            model,
            values,
            steps=scan.get_step_count(axis_count=1),
            cl=confidence_level,
            test_stat=test_statistic,
            asimov=model_options.asimov.asimov_type,
            **calculator_arguments,
            **model_options.fit_arguments,
        )
    output.write_result(result, plot=lambda: hepfit.plot.brazil(result))


def write_likelihood_scan(
    model_options: AnyModelOptions, scan: ScanOptions, output: OutputOptions
) -> None:
    """Scan one parameter or a plane under each treatment, and write the results together."""
    if scan.parameter_names:
        model_options.reject_unused_poi("cannot be used with --parameter")
    models = model_options.load_models()
    parameter_names = scan.parameter_names or next(iter(models.values())).pois
    if len(parameter_names) > 2:
        valid_names = format_name_list(parameter_names, max_count=_MAX_LISTED_POI_COUNT)
        raise click.UsageError(f"select one or two of {valid_names} with --parameter")
    if len(parameter_names) == 2:
        regions = {
            name: _scan_plane(model, parameter_names, scan, model_options.minimizer)
            for name, model in models.items()
        }
        output.write_result(_merge_results(regions), plot=lambda: hepfit.plot.contours(regions))
    else:
        parameter_name = next(iter(parameter_names), None)
        profiles = {
            name: _scan_parameter(model, parameter_name, scan, model_options.minimizer)
            for name, model in models.items()
        }
        output.write_result(_merge_results(profiles), plot=lambda: hepfit.plot.profile(profiles))


def _scan_parameter(
    model: hepfit.Model, parameter_name: str | None, scan: ScanOptions, minimizer: FitOptions
) -> hepfit.ProfileScan:
    return hepfit.scan(
        model,
        parameter_name,
        next(iter(scan.build_axes(axis_count=1)), None),
        steps=scan.get_step_count(axis_count=1),
        bayesian=scan.is_bayesian,
        **minimizer.to_arguments(),
    )


def _scan_plane(
    model: hepfit.Model, parameter_names: Sequence[str], scan: ScanOptions, minimizer: FitOptions
) -> hepfit.Region:
    values = None
    if axes := scan.build_axes(axis_count=2):
        x_values, y_values = axes
        values = (x_values, y_values)
    return hepfit.region(
        model,
        parameter_names,
        values,
        steps=scan.get_step_count(axis_count=2),
        bayesian=scan.is_bayesian,
        **minimizer.to_arguments(),
    )


def _merge_results(results: Mapping[str, Result]) -> Result:
    from hepfit.results.base import TreatmentComparison  # not needed for --help

    if len(results) > 1:
        return TreatmentComparison.from_results(results)
    (result,) = results.values()
    return result


COMMANDS = (run_fit, run_scan)
