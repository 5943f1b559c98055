"""The options that select asymptotic formulae, toys or Bayesian integration."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypedDict

import click

import hepfit
from hepfit.cli.definition import OptionGroup
from hepfit.cli.messages import reject_options
from hepfit.cli.options.execution import EXECUTION_FLAGS, ExecutionOptions

if TYPE_CHECKING:
    from hepfit import Toys, Work

TOY_FLAGS = ("--toys", "--seed", "--precision")

type FrequentistCalctype = Literal["auto", "asymptotics", "toybased"]


class CalculatorArguments(TypedDict):
    """The keyword arguments that select a calculator, and where its toys run."""

    calctype: FrequentistCalctype
    toys: Toys | None
    work: Work | None


@dataclass(frozen=True, kw_only=True)
class ToyOptions:
    """The calculator, and the number, seed and precision of its toys."""

    calctype: FrequentistCalctype | Literal["bayesian"] | None
    toy_count: int | None
    seed: int
    precision: float | None = None

    @property
    def is_bayesian(self) -> bool:
        """Whether a posterior replaces the hypothesis test."""
        return self.calctype == "bayesian"

    def resolve_calctype(self) -> FrequentistCalctype:
        """Return --calctype, whose default is toybased with --toys and otherwise auto."""
        assert self.calctype != "bayesian"
        if self.calctype is not None:
            return self.calctype
        return "auto" if self.toy_count is None else "toybased"

    def build_toys(self) -> Toys | None:
        """Return the settings of toys; None for asymptotics, or for auto with the defaults."""
        calctype = self.resolve_calctype()
        if calctype == "asymptotics":
            reject_options(*TOY_FLAGS, reason="requires --calctype toybased or auto")
            return None
        toys = hepfit.Toys(self.toy_count, self.seed, self.precision)
        return None if calctype == "auto" and toys == hepfit.Toys() else toys

    @contextmanager
    def open_calculator(self, execution: ExecutionOptions) -> Iterator[CalculatorArguments]:
        """Yield the arguments of a test in which only toys use the `execution` options."""
        calctype = self.resolve_calctype()
        toys = self.build_toys()
        if calctype == "asymptotics":
            reject_options(*EXECUTION_FLAGS, reason="requires --calctype toybased or auto")
            yield CalculatorArguments(calctype=calctype, toys=toys, work=None)
            return
        with execution.open_work("toys") as work:
            yield CalculatorArguments(calctype=calctype, toys=toys, work=work)


SEED = click.Option(["--seed"], default=0, show_default=True, help="Set the random seed.")

_TOY_COUNT = click.Option(
    ["--toys", "toy_count"],
    type=int,
    metavar="N",
    help="Generate N toys of each hypothesis at each tested value. The default is 2000, or for a "
    "limit or interval as many as --precision requires.",
)
_PRECISION = click.Option(
    ["--precision"],
    type=float,
    help="Stop at this relative Monte Carlo uncertainty of a limit or interval. For toys the "
    "default is 0.01, unless --toys is given.",
)
_AUTO_HELP = (
    "Select the method: auto chooses between asymptotic formulae and toys from the expected counts."
    " The default is toybased if --toys is given, and otherwise auto."
)


def _build_calctype_option(
    choices: Sequence[str], help_text: str = _AUTO_HELP, default: str | None = None
) -> click.Option:
    choice = click.Choice(choices, case_sensitive=False)
    return click.Option(["--calctype"], type=choice, default=default, help=help_text)


_CALCTYPE = _build_calctype_option(["auto", "asymptotics", "toybased"])
_LIMIT_CALCTYPE = _build_calctype_option(["auto", "asymptotics", "toybased", "bayesian"])
_INTERVAL_CALCTYPE = _build_calctype_option(
    ["toybased", "bayesian"],
    "Select a Feldman-Cousins interval (toybased) or a credible interval (bayesian). The default "
    "is toybased.",
    default="toybased",
)

TOYS = OptionGroup("toy_options", ToyOptions, [_CALCTYPE, _TOY_COUNT, SEED])
TOYS_WITH_PRECISION = OptionGroup("toy_options", ToyOptions, [*TOYS.members, _PRECISION])
LIMIT_TOYS = OptionGroup("toy_options", ToyOptions, [_LIMIT_CALCTYPE, _TOY_COUNT, SEED, _PRECISION])
INTERVAL_TOYS = OptionGroup(
    "toy_options", ToyOptions, [_INTERVAL_CALCTYPE, _TOY_COUNT, SEED, _PRECISION]
)
