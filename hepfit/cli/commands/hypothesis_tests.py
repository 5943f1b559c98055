"""The commands for p-values, limits and intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import click

import hepfit
from hepfit.cli.definition import define_command
from hepfit.cli.messages import reject_options
from hepfit.cli.options.execution import EXECUTION_WITH_CHECKPOINT, ExecutionOptions
from hepfit.cli.options.model import ASIMOV_TYPE, MODEL, AnyModelOptions, AsimovName
from hepfit.cli.options.output import OUTPUT, OUTPUT_WITH_PLOT, OutputOptions
from hepfit.cli.options.priors import POI_PRIOR, PoiPriorOptions, reject_prior_options
from hepfit.cli.options.pyhf_compatibility import PYHF_OPTIONS
from hepfit.cli.options.statistics import (
    ANY_STATISTIC,
    CONFIDENCE_LEVEL,
    ONE_SIDED_STATISTIC,
    ONE_SIDED_STATISTICS,
    AnyStatistic,
    OneSidedStatistic,
)
from hepfit.cli.options.toys import INTERVAL_TOYS, LIMIT_TOYS, TOYS, ToyOptions
from hepfit.cli.paths import INPUT_FILE, OUTPUT_FILE

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@define_command(
    "cls",
    MODEL,
    click.Option(
        ["--test-poi"], default=1.0, show_default=True, help="Test this value of the POI."
    ),
    ANY_STATISTIC,
    ASIMOV_TYPE,
    TOYS,
    EXECUTION_WITH_CHECKPOINT,
    OUTPUT_WITH_PLOT,
    *PYHF_OPTIONS,
)
def run_cls(
    model_options: AnyModelOptions,
    test_poi: float,
    test_statistic: AnyStatistic,
    asimov_type: AsimovName,
    toy_options: ToyOptions,
    execution: ExecutionOptions,
    output: OutputOptions,
) -> None:
    """Compute the observed and expected CLs for one value of the POI."""
    if test_statistic not in ONE_SIDED_STATISTICS:
        reject_options("--plot", reason="draws a CLs scan, which requires --test-stat qtilde or q")
    if toy_options.resolve_calctype() == "toybased":
        reject_options("--plot", reason="cannot be used with toys at one value; use limit --plot")
    model = model_options.load_model()
    with toy_options.open_calculator(execution) as calculator_arguments:
        result = hepfit.hypotest(
            model,
            test_poi,
            test_stat=test_statistic,
            asimov=asimov_type,
            **calculator_arguments,
            **model_options.fit_arguments,
        )

    def draw_cls_scan() -> Axes:
        # The checkpoint belongs to the test at one value.
        scan_execution = replace(execution, checkpoint_path=None)
        with toy_options.open_calculator(scan_execution) as calculator_arguments:
            scan = hepfit.cls_scan(
                model,
                test_stat="q" if test_statistic == "q" else "qtilde",
                asimov=asimov_type,
                **calculator_arguments,
                **model_options.fit_arguments,
            )
        return hepfit.plot.brazil(scan)

    output.write_result(result, plot=draw_cls_scan)


@define_command(
    "limit",
    MODEL,
    CONFIDENCE_LEVEL,
    ONE_SIDED_STATISTIC,
    ASIMOV_TYPE,
    LIMIT_TOYS,
    POI_PRIOR,
    EXECUTION_WITH_CHECKPOINT,
    OUTPUT_WITH_PLOT,
)
def run_limit(
    model_options: AnyModelOptions,
    confidence_level: float,
    test_statistic: OneSidedStatistic,
    asimov_type: AsimovName,
    toy_options: ToyOptions,
    poi_prior: PoiPriorOptions,
    execution: ExecutionOptions,
    output: OutputOptions,
) -> None:
    """Compute CLs or Bayesian upper limits on the POI."""
    if toy_options.is_bayesian:
        prior_arguments = poi_prior.to_arguments(toy_options)
        bayesian_limit = hepfit.bayesian_limit(
            model_options.load_model(),
            cl=confidence_level,
            asimov=asimov_type,
            **prior_arguments,
            **model_options.fit_arguments,
        )
        output.write_result(bayesian_limit, plot=lambda: hepfit.plot.posterior(bayesian_limit))
        return
    reject_prior_options()
    model = model_options.load_model()
    # The plot needs a CLs scan, which includes the limit.
    compute_result = hepfit.cls_scan if output.plot_path else hepfit.upper_limit
    with toy_options.open_calculator(execution) as calculator_arguments:
        result = compute_result(
            model,
            cl=confidence_level,
            test_stat=test_statistic,
            asimov=asimov_type,
            **calculator_arguments,
            **model_options.fit_arguments,
        )
    if isinstance(result, hepfit.CLsScan):
        output.write_result(result.limit, plot=lambda: hepfit.plot.brazil(result))
    else:
        output.write_result(result)


@define_command(
    "significance",
    MODEL,
    click.Option(
        ["--expected-poi"],
        default=1.0,
        show_default=True,
        help="Compute the expected significance for this value of the POI.",
    ),
    ASIMOV_TYPE,
    TOYS,
    EXECUTION_WITH_CHECKPOINT,
    OUTPUT,
)
def run_significance(
    model_options: AnyModelOptions,
    expected_poi: float,
    asimov_type: AsimovName,
    toy_options: ToyOptions,
    execution: ExecutionOptions,
    output: OutputOptions,
) -> None:
    """Compute the observed and expected significance of an excess."""
    model = model_options.load_model()
    with toy_options.open_calculator(execution) as calculator_arguments:
        result = hepfit.significance(
            model,
            mu=expected_poi,
            asimov=asimov_type,
            **calculator_arguments,
            **model_options.fit_arguments,
        )
    output.write_result(result)


@define_command(
    "interval",
    MODEL,
    CONFIDENCE_LEVEL,
    INTERVAL_TOYS,
    POI_PRIOR,
    EXECUTION_WITH_CHECKPOINT,
    OUTPUT_WITH_PLOT,
)
def run_interval(
    model_options: AnyModelOptions,
    confidence_level: float,
    toy_options: ToyOptions,
    poi_prior: PoiPriorOptions,
    execution: ExecutionOptions,
    output: OutputOptions,
) -> None:
    """Compute a Feldman-Cousins or credible interval of the POI.

    For a profile-likelihood interval, use `hepfit fit --minos`.
    """
    if toy_options.is_bayesian:
        prior_arguments = poi_prior.to_arguments(toy_options)
        credible_interval = hepfit.credible_interval(
            model_options.load_model(),
            cl=confidence_level,
            **prior_arguments,
            **model_options.fit_arguments,
        )
        output.write_result(
            credible_interval, plot=lambda: hepfit.plot.posterior(credible_interval)
        )
        return
    reject_prior_options()
    reject_options("--plot", reason="requires --calctype bayesian")
    model = model_options.load_model()
    with execution.open_work("toys") as work:
        result = hepfit.interval(
            model,
            cl=confidence_level,
            toys=toy_options.build_toys(),
            work=work,
            **model_options.fit_arguments,
        )
    output.write_result(result)


@define_command(
    "merge",
    click.Argument(
        ["checkpoint_paths"], type=INPUT_FILE, nargs=-1, required=True, metavar="FILES..."
    ),
    click.Option(
        ["--save", "merged_path"],
        type=OUTPUT_FILE,
        help="Also write the merged toys to this new checkpoint.",
    ),
    OUTPUT,
)
def run_merge(
    checkpoint_paths: Sequence[str], merged_path: str | None, output: OutputOptions
) -> None:
    """Merge the toys of runs with different seeds.

    FILES are the checkpoints of the runs.
    """
    output.write_result(hepfit.merge(checkpoint_paths, merged_path))


COMMANDS = (run_cls, run_limit, run_significance, run_interval, run_merge)
