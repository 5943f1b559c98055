"""The commands under `hepfit higgs` for coupling models and their data."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

import hepfit
from hepfit.cli.commands.bayesian import write_posterior
from hepfit.cli.commands.fitting import write_likelihood_scan
from hepfit.cli.definition import OptionGroup, define_command
from hepfit.cli.options.execution import EXECUTION, ExecutionOptions
from hepfit.cli.options.higgs import (
    ADDED_UNCERTAINTIES,
    COUPLING_MODEL,
    HIGGS_DATA,
    OPTIONAL_HIGGS_DATA,
    AddedUncertaintyOptions,
    HiggsDataOptions,
)
from hepfit.cli.options.model import AnyModelOptions
from hepfit.cli.options.output import OUTPUT, OUTPUT_WITH_PLOT, OutputOptions
from hepfit.cli.options.priors import SAMPLING, SamplingOptions
from hepfit.cli.options.scan import SCAN, ScanOptions
from hepfit.cli.options.statistics import MINOS
from hepfit.cli.options.theory import HALF_WIDTH
from hepfit.cli.options.toys import SEED
from hepfit.cli.paths import OUTPUT_FILE
from hepfit.files import write_atomically


@define_command("fit", COUPLING_MODEL, MINOS, OUTPUT)
def run_coupling_fit(
    model_options: AnyModelOptions, minos_names: Sequence[str], output: OutputOptions
) -> None:
    """Fit a coupling model."""
    model = model_options.load_model()
    output.write_result(hepfit.fit(model, minos=minos_names, **model_options.fit_arguments))


@define_command("scan", COUPLING_MODEL, SCAN, OUTPUT_WITH_PLOT)
def run_coupling_scan(
    model_options: AnyModelOptions, scan: ScanOptions, output: OutputOptions
) -> None:
    """Scan one or two couplings, under one or more treatments."""
    write_likelihood_scan(model_options, scan, output)


@define_command("posterior", COUPLING_MODEL, SAMPLING, OUTPUT_WITH_PLOT)
def run_coupling_posterior(
    model_options: AnyModelOptions, sampling: SamplingOptions, output: OutputOptions
) -> None:
    """Sample the posterior of a coupling model, and compute its evidence."""
    write_posterior(model_options, sampling, output)


@define_command(
    "budget",
    HIGGS_DATA,
    click.Option(
        ["--bias", "is_bias"],
        is_flag=True,
        help="Add the uncertainties linearly, as the bias treatments do, and not in quadrature.",
    ),
    ADDED_UNCERTAINTIES,
    OUTPUT,
)
def run_budget(
    data: HiggsDataOptions,
    is_bias: bool,
    uncertainties: AddedUncertaintyOptions,
    output: OutputOptions,
) -> None:
    """List the theory uncertainties of each production mode and channel."""
    result = hepfit.higgs.budget(
        data.read_datasets(),
        correlation=uncertainties.correlation_scheme,
        bias=is_bias,
        inflation=1.0 if uncertainties.inflation is None else uncertainties.inflation,
    )
    output.write_result(result)


@define_command(
    "data",
    OPTIONAL_HIGGS_DATA,
    click.Option(
        ["--workspace", "workspace_path"],
        type=OUTPUT_FILE,
        help="Also write the data to this file as pyhf JSON.",
    ),
    OUTPUT,
)
def run_data(data: HiggsDataOptions, workspace_path: str | None, output: OutputOptions) -> None:
    """List the bundled data sets, or the rows of DATA."""
    datasets = data.read_datasets()
    if workspace_path:
        write_atomically(workspace_path, json.dumps(hepfit.higgs.workspace(datasets)).encode())
    output.write_result(hepfit.higgs.data(datasets))


@dataclass(frozen=True, kw_only=True)
class CouplingPointOptions:
    """A point of the (a, c) plane, given directly or by one composite Higgs model."""

    couplings: tuple[float, float] | None
    mchm4_xi: float | None
    mchm5_xi: float | None

    def compute_couplings(self) -> tuple[float, float]:
        """Return the couplings to bosons and to fermions."""
        match self.couplings, self.mchm4_xi, self.mchm5_xi:
            case (a, c), None, None:
                return a, c
            case None, float() as xi, None:
                return _compute_composite_couplings("mchm4", xi)
            case None, None, float() as xi:
                return _compute_composite_couplings("mchm5", xi)
        raise click.UsageError("expected exactly one of --couplings, --mchm4 and --mchm5")


def _compute_composite_couplings(model_name: str, xi: float) -> tuple[float, float]:
    a, c = hepfit.higgs.composite_couplings(model_name, xi)
    return float(a), float(c)


_COUPLING_POINT = OptionGroup(
    "point",
    CouplingPointOptions,
    [
        click.Option(
            ["--couplings"],
            type=(float, float),
            metavar="A C",
            help="Set the couplings to bosons (A) and to fermions (C), relative to the SM.",
        ),
        click.Option(
            ["--mchm4", "mchm4_xi"],
            type=float,
            metavar="XI",
            help="Use the couplings of the composite model MCHM4 at this value of xi.",
        ),
        click.Option(
            ["--mchm5", "mchm5_xi"],
            type=float,
            metavar="XI",
            help="Use the couplings of the composite model MCHM5 at this value of xi.",
        ),
    ],
)


@define_command(
    "rates",
    _COUPLING_POINT,
    click.Option(["--mass"], default=125.0, show_default=True, help="Set the Higgs mass, in GeV."),
    click.Option(
        ["--sqrt-s"], default=7.0, show_default=True, help="Set the collision energy, in TeV."
    ),
    click.Option(
        ["--ellipse", "ellipse_values"],
        type=(float, float, float, float, float),
        metavar="E1 E3 ERR1 ERR3 RHO",
        help="Compare with these measured values of epsilon_1 and epsilon_3, minus their SM values "
        "at 125 GeV, followed by their uncertainties and their correlation.",
    ),
    OUTPUT,
)
def run_rates(
    point: CouplingPointOptions,
    mass: float,
    sqrt_s: float,
    ellipse_values: tuple[float, float, float, float, float] | None,
    output: OutputOptions,
) -> None:
    """Predict rates and electroweak shifts at a point of the (a, c) plane."""
    a, c = point.compute_couplings()
    ellipse = None if ellipse_values is None else hepfit.higgs.Ellipse(*ellipse_values)
    output.write_result(hepfit.higgs.rates(a, c, mass, sqrt_s, ellipse))


@dataclass(frozen=True, kw_only=True)
class ComparisonOptions:
    """The models of a comparison and their priors. The library validates the names."""

    coupling_set: Any
    prior_name: Any
    prior_width: float | None
    sm_probability: float
    precision: float
    seed: int
    treatment_name: str | None
    half_width: float | None


_COMPARISON = OptionGroup(
    "comparison",
    ComparisonOptions,
    [
        click.Option(
            ["--couplings", "coupling_set"],
            type=click.Choice(["all", "tree", "loops"]),
            help="Select the couplings that can be free: all (256 models), tree (64) or loops (4). "
            "The default is all, or tree with --prior log.",
        ),
        click.Option(
            ["--prior", "prior_name"],
            type=click.Choice(["gaussian", "normal", "log", "uniform", "flat"]),
            default="gaussian",
            show_default=True,
            help="Select the prior of a free coupling; normal is the same as gaussian, and flat as "
            "uniform.",
        ),
        click.Option(
            ["--width", "prior_width"],
            type=float,
            help="Set the width of the Gaussian prior (by default 2), or the upper end of the "
            "uniform prior (by default 5).",
        ),
        click.Option(
            ["--spike", "sm_probability"],
            default=0.5,
            show_default=True,
            help="Set the prior probability that a coupling has its SM value.",
        ),
        click.Option(
            ["--precision"],
            default=0.04,
            show_default=True,
            help="Sample until the logarithm of each evidence has this uncertainty.",
        ),
        SEED,
        click.Option(
            ["--theory", "treatment_name"],
            type=click.Choice(["marginal", "marginal-flat", "none", "published"]),
            help="Select the treatment of theory uncertainties. The default is marginal.",
        ),
        HALF_WIDTH,
    ],
)


@define_command(
    "compare", HIGGS_DATA, _COMPARISON, ADDED_UNCERTAINTIES, EXECUTION, OUTPUT_WITH_PLOT
)
def run_compare(
    data: HiggsDataOptions,
    comparison: ComparisonOptions,
    uncertainties: AddedUncertaintyOptions,
    execution: ExecutionOptions,
    output: OutputOptions,
) -> None:
    """Compare the evidence of all models in which some couplings are free."""
    with execution.open_work("models") as work:
        result = hepfit.higgs.compare(
            data.read_datasets(),
            couplings=comparison.coupling_set,
            prior=comparison.prior_name,
            width=comparison.prior_width,
            spike=comparison.sm_probability,
            precision=comparison.precision,
            seed=comparison.seed,
            theory=comparison.treatment_name,
            half_width=comparison.half_width,
            correlation=uncertainties.correlation_scheme,
            inflation=uncertainties.inflation,
            work=work,
        )
    output.write_result(result, plot=lambda: hepfit.plot.evidences(result))


COMMANDS = (
    run_coupling_fit,
    run_coupling_scan,
    run_coupling_posterior,
    run_budget,
    run_data,
    run_rates,
    run_compare,
)
