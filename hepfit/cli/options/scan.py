"""The options that select the parameters and values of a scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import click

from hepfit.cli.definition import OptionGroup
from hepfit.cli.messages import reject_options
from hepfit.cli.options.parsing import parse_numbers

_DEFAULT_STEP_COUNTS = {1: 41, 2: 81}  # by the number of axes
_MAX_STEP_COUNT = 100_000


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """The scanned parameters, with their values or ranges."""

    parameter_names: Sequence[str]
    axis_values: Sequence[list[float]]
    axis_ranges: Sequence[tuple[float, float]]
    step_count: int | None
    is_bayesian: bool

    def get_step_count(self, axis_count: int) -> int:
        """Return the number of values on each axis."""
        return _DEFAULT_STEP_COUNTS[axis_count] if self.step_count is None else self.step_count

    def build_axes(self, axis_count: int) -> list[list[float]]:
        """Return the values on each axis; an empty list if they are automatic."""
        if self.axis_values:
            reject_options("--range", "--steps", reason="cannot be used with --values")
            axes = list(self.axis_values)
        else:
            step_count = self.get_step_count(axis_count)
            axes = [_divide_range(lower, upper, step_count) for lower, upper in self.axis_ranges]
        if len(axes) not in (0, axis_count):
            raise click.UsageError(
                f"expected --range or --values once for each of {axis_count} axes, got {len(axes)}"
            )
        return axes


def _divide_range(lower: float, upper: float, value_count: int) -> list[float]:
    interval_count = value_count - 1
    values = [lower + (upper - lower) * index / interval_count for index in range(interval_count)]
    return [*values, upper]


SCAN = OptionGroup(
    "scan",
    ScanOptions,
    [
        click.Option(
            ["--parameter", "parameter_names"],
            metavar="NAME",
            multiple=True,
            help="Scan this parameter; give the option twice for a plane. The default is the POIs.",
        ),
        click.Option(
            ["--values", "axis_values"],
            metavar="X,Y,...",
            type=parse_numbers,
            multiple=True,
            help="Scan these values; give the option once for each parameter.",
        ),
        click.Option(
            ["--range", "axis_ranges"],
            metavar="LOW HIGH",
            type=(float, float),
            multiple=True,
            help="Scan from LOW to HIGH, as an alternative to --values; give the option once for "
            "each parameter. The default range is automatic.",
        ),
        click.Option(
            ["--steps", "step_count"],
            type=click.IntRange(2, _MAX_STEP_COUNT),
            metavar="N",
            help="Scan N values of each parameter. The default is 41, or 81 for a plane.",
        ),
        click.Option(
            ["--bayesian", "is_bayesian"],
            is_flag=True,
            help="Compute highest-density regions with flat priors instead of confidence regions.",
        ),
    ],
)
