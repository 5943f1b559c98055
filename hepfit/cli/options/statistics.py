"""Single options that define a statistical result: level, test statistic and MINOS intervals."""

from typing import Literal

import click

type OneSidedStatistic = Literal["qtilde", "q"]
type AnyStatistic = OneSidedStatistic | Literal["ttilde", "t"]

ONE_SIDED_STATISTICS = ("qtilde", "q")

CONFIDENCE_LEVEL = click.Option(
    ["--cl", "confidence_level"],
    default=0.95,
    show_default=True,
    help="Set the confidence level, between 0 and 1.",
)
ONE_SIDED_STATISTIC = click.Option(
    ["--test-stat", "test_statistic"],
    type=click.Choice(ONE_SIDED_STATISTICS, case_sensitive=False),
    default="qtilde",
    show_default=True,
    help="Select the test statistic: qtilde bounds the fitted POI at 0, and q does not.",
)
ANY_STATISTIC = click.Option(
    ["--test-stat", "test_statistic"],
    type=click.Choice([*ONE_SIDED_STATISTICS, "ttilde", "t"], case_sensitive=False),
    default="qtilde",
    show_default=True,
    help="Select the test statistic: qtilde and q are one-sided, ttilde and t are two-sided, and "
    "qtilde and ttilde bound the fitted POI at 0.",
)
MINOS = click.Option(
    ["--minos", "minos_names"],
    metavar="NAME",
    multiple=True,
    help="Also compute the 68% profile-likelihood interval of this parameter. The option is "
    "repeatable.",
)
