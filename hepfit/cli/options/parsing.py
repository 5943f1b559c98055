"""Parse option values that are lists of numbers or assignments."""

from collections.abc import Sequence
from functools import partial

import click

# Maps each name to a number, a list of numbers, or None for a name without a value.
type Assignments = dict[str, float | list[float] | None]


def parse_numbers(text: str) -> list[float]:
    """Parse numbers that are separated by commas or spaces."""
    try:
        return [float(token) for token in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter(f"expected numbers, got {text!r}") from None


def build_assignment_option(
    declarations: Sequence[str], *, metavar: str, help_text: str, requires_value: bool = True
) -> click.Option:
    """Return a repeatable option whose NAME=NUMBER[,NUMBER...] values become `Assignments`."""
    callback = partial(_parse_assignments, requires_value=requires_value)
    return click.Option(
        declarations, metavar=metavar, multiple=True, callback=callback, help=help_text
    )


def _parse_assignments(
    _context: click.Context, option: click.Parameter, texts: Sequence[str], *, requires_value: bool
) -> Assignments:
    assignments: Assignments = {}
    for text in texts:
        name, separator, value_text = text.rpartition("=")
        value: float | list[float] | None = None
        if separator:
            name = name.strip()
            numbers = parse_numbers(value_text)
            value = numbers[0] if len(numbers) == 1 else numbers
        elif requires_value:
            raise click.BadParameter(f"expected {option.metavar}, got {text!r}")
        else:
            name = text
        if name in assignments:
            raise click.BadParameter(f"{name} is given twice")
        assignments[name] = value
    return assignments
