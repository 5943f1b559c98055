"""The options that define priors and the sampling of a posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import click

import hepfit
from hepfit.cli.definition import OptionGroup
from hepfit.cli.messages import reject_options
from hepfit.cli.options.execution import EXECUTION_FLAGS
from hepfit.cli.options.parsing import parse_numbers
from hepfit.cli.options.toys import SEED, ToyOptions
from hepfit.cli.paths import OUTPUT_FILE

type ParameterPrior = hepfit.Normal | hepfit.Uniform | hepfit.LogUniform


class CredibleArguments(TypedDict):
    """The keyword arguments of a Bayesian limit or interval, which validates the prior's name."""

    prior: Any
    prior_range: tuple[float, float]
    seed: int
    precision: float | None


@dataclass(frozen=True, kw_only=True)
class PoiPriorOptions:
    """The prior of the POI in a Bayesian limit or interval."""

    prior_name: str
    prior_range: tuple[float, float]

    def to_arguments(self, toy_options: ToyOptions) -> CredibleArguments:
        """Return the library's keyword arguments, and reject the frequentist options."""
        reject_options(
            "--toys",
            "--test-stat",
            *EXECUTION_FLAGS,
            reason="cannot be used with --calctype bayesian",
        )
        return CredibleArguments(
            prior=self.prior_name,
            prior_range=self.prior_range,
            seed=toy_options.seed,
            precision=toy_options.precision,
        )


def reject_prior_options() -> None:
    """Reject the options of `PoiPriorOptions` in a frequentist calculation."""
    reject_options("--prior", "--prior-range", reason="requires --calctype bayesian")


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """The parameters and priors of a joint posterior, and how it is sampled."""

    parameter_names: Sequence[str]
    prior_texts: Sequence[str]
    nuisances: Literal["integrated", "profiled"]
    precision: float
    seed: int
    samples_path: str | None

    def parse_priors(self) -> dict[str, ParameterPrior]:
        """Return the prior of each parameter that --prior names."""
        return dict(map(_parse_prior, self.prior_texts))


def _parse_prior(text: str) -> tuple[str, ParameterPrior]:
    name, _, definition = text.rpartition("=")
    shape, _, arguments = definition.lower().partition(":")
    match shape, parse_numbers(arguments):
        case "normal" | "gaussian", [mean, sigma]:
            return name, hepfit.Normal(mean, sigma)
        case "uniform" | "flat", [lower, upper]:
            return name, hepfit.Uniform(lower, upper)
        case "log", [lower, upper]:
            return name, hepfit.LogUniform(lower, upper)
    raise click.UsageError(f"--prior: expected a value such as mu=normal:1,2, got {text!r}")


POI_PRIOR = OptionGroup(
    "poi_prior",
    PoiPriorOptions,
    [
        click.Option(
            ["--prior", "prior_name"],
            type=click.Choice(["flat", "uniform", "1/sqrt"]),
            default="flat",
            show_default=True,
            help="Select the prior of the POI for --calctype bayesian; uniform equals flat.",
        ),
        click.Option(
            ["--prior-range"],
            type=(float, float),
            default=(0.0, math.inf),
            metavar="LOW HIGH",
            help="Restrict the prior of the POI to this range. The default is 0 inf.",
        ),
    ],
)

SAMPLING = OptionGroup(
    "sampling",
    SamplingOptions,
    [
        click.Option(
            ["--parameter", "parameter_names"],
            metavar="NAME",
            multiple=True,
            help="Include this parameter in the posterior. The option is repeatable. The default "
            "is the POIs.",
        ),
        click.Option(
            ["--prior", "prior_texts"],
            metavar="NAME=SHAPE:A,B",
            multiple=True,
            help="Give a parameter the prior normal:MEAN,SIGMA (or gaussian), uniform:LOW,HIGH (or "
            "flat) or log:LOW,HIGH. The option is repeatable. The default is flat within the "
            "parameter's bounds.",
        ),
        click.Option(
            ["--nuisances"],
            type=click.Choice(["integrated", "profiled"]),
            default="integrated",
            show_default=True,
            help="Integrate or profile the nuisance parameters.",
        ),
        click.Option(
            ["--precision"],
            default=0.01,
            show_default=True,
            help="Sample until the logarithm of the evidence has this uncertainty.",
        ),
        SEED,
        click.Option(
            ["--samples", "samples_path"],
            type=OUTPUT_FILE,
            help="Also write the weighted samples to this CSV file.",
        ),
    ],
)
