"""Name command-line options in error messages."""

import re
from collections.abc import Collection, Iterable

import click
from click.core import ParameterSource

# The library writes a Python argument as `name` or `name=value`.
_PYTHON_ARGUMENT = re.compile(r"`(?P<name>\w+)(?:=(?P<value>[^`]+))?`")
# The arguments whose option is not simply the argument's name, in the singular or plural.
_OPTIONS_BY_ARGUMENT = {
    "correlation": ("--theory-correlation",),
    "correlations": ("--correlation-matrix",),
    "count": ("--toys",),
    "discover_analysis": ("--no-analysis",),
    "executor": ("--scheduler",),
    "max_parameters": ("--max-plotted",),
    "mu": ("--test-poi", "--expected-poi"),
    "verify_digest": ("--no-verify-digest",),
}


def translate_argument_names(message: str, parameters: Iterable[click.Parameter]) -> str:
    """Replace each Python argument in a message by its option, if `parameters` have that option."""
    available_flags = {flag for parameter in parameters for flag in parameter.opts}

    def translate_argument(match: re.Match[str]) -> str:
        flag = _find_flag(match["name"], available_flags)
        if flag is None:
            return match[0]
        if match["value"] in (None, "True", "False"):
            return flag
        return f"{flag} {match['value'].strip('\'"')}"

    return _PYTHON_ARGUMENT.sub(translate_argument, message)


def _find_flag(argument_name: str, available_flags: Collection[str]) -> str | None:
    own_flag = "--" + argument_name.replace("_", "-")
    aliases = _OPTIONS_BY_ARGUMENT.get(argument_name, ())
    candidates = (*aliases, own_flag, own_flag.removesuffix("s"))
    return next((flag for flag in candidates if flag in available_flags), None)


def list_given_flags() -> list[str]:
    """Return the options of the running command that the user set, by their first long name."""
    context = click.get_current_context()
    return [
        next(flag for flag in parameter.opts if flag.startswith("--"))
        for parameter in context.command.params
        if isinstance(parameter, click.Option)
        and context.get_parameter_source(parameter.name or "") is not ParameterSource.DEFAULT
    ]


def reject_options(*flags: str, reason: str) -> None:
    """Raise a usage error, the flag followed by `reason`, if the user set one of `flags`."""
    for flag in list_given_flags():
        if flag in flags:
            raise click.UsageError(f"{flag} {reason}")
