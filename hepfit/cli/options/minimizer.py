"""The options of the minimizer."""

from dataclasses import dataclass
from typing import Literal, TypedDict

import click

from hepfit.cli.definition import OptionGroup
from hepfit.cli.options.pyhf_compatibility import record_ignored_option

type OptimizerName = Literal["auto", "newton", "minuit"]
type SearchLevel = Literal["standard", "thorough", "off"]


class FitArguments(TypedDict):
    """The keyword arguments that every fitting function takes."""

    optimizer: OptimizerName
    search: SearchLevel


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The minimizer, and the extent of the search for lower minima."""

    optimizer: OptimizerName = "auto"
    search: SearchLevel = "standard"

    def to_arguments(self) -> FitArguments:
        """Return the keyword arguments of the fitting functions."""
        return FitArguments(optimizer=self.optimizer, search=self.search)


def _replace_pyhf_optimizer(context: click.Context, _option: click.Parameter, name: str) -> str:
    if name != "scipy":
        return name
    record_ignored_option(context, "--optimizer scipy")
    return "auto"


MINIMIZER = OptionGroup(
    "minimizer",
    FitOptions,
    [
        click.Option(
            ["--optimizer"],
            type=click.Choice(["auto", "newton", "minuit", "scipy"], case_sensitive=False),
            default="auto",
            show_default=True,
            metavar="[auto|newton|minuit]",
            callback=_replace_pyhf_optimizer,
            help="Select the minimizer: auto is Newton's method refined by MIGRAD, and newton or "
            "minuit runs only that minimizer.",
        ),
        click.Option(
            ["--search"],
            type=click.Choice(["standard", "thorough", "off"], case_sensitive=False),
            default="standard",
            show_default=True,
            help="Select how many additional start points are tried to find a lower minimum.",
        ),
    ],
)
