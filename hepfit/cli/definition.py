"""Define commands whose functions receive each group of options as one typed object."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import click

from hepfit.cli.messages import translate_argument_names
from hepfit.cli.paths import require_safe_paths
from hepfit.errors import HepfitError

type Declaration = click.Parameter | OptionGroup


@dataclass(frozen=True)
class OptionGroup:
    """Options whose values are passed as one object.

    Attributes:
        name: The function argument, or the field of an enclosing group, that receives the object.
        build_options: A dataclass with one field for each of `members`.
        members: Click parameters and nested groups.
    """

    name: str
    build_options: Callable[..., object]
    members: Sequence[Declaration]


def define_command(
    name: str, *declarations: Declaration
) -> Callable[[Callable[..., None]], click.Command]:
    """Return a decorator for a function with one argument for each of `declarations`.

    The function's docstring is the help text. Before the function runs, all input and output paths
    are checked against each other. In error messages, Python arguments are replaced by options.
    """

    def create_command(function: Callable[..., None]) -> click.Command:
        parameters = list(_iter_parameters(declarations))

        def run_command(**values: Any) -> None:
            try:
                require_safe_paths()
                function(**_bind_arguments(declarations, values))
            except HepfitError as error:
                error.args = (translate_argument_names(str(error), parameters),)
                raise

        help_text = inspect.getdoc(function)
        return click.Command(name, callback=run_command, params=parameters, help=help_text)

    return create_command


def _iter_parameters(declarations: Iterable[Declaration]) -> Iterator[click.Parameter]:
    for declaration in declarations:
        if isinstance(declaration, OptionGroup):
            yield from _iter_parameters(declaration.members)
        else:
            yield declaration


def _bind_arguments(
    declarations: Iterable[Declaration], values: Mapping[str, Any]
) -> dict[str, Any]:
    arguments = {}
    for declaration in declarations:
        if isinstance(declaration, OptionGroup):
            fields = _bind_arguments(declaration.members, values)
            arguments[declaration.name] = declaration.build_options(**fields)
        elif declaration.name in values:
            arguments[declaration.name] = values[declaration.name]
    return arguments
