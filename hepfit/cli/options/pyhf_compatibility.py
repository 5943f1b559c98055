"""Options that scripts written for pyhf pass, and that have no effect here."""

from typing import Any

import click

from hepfit.formatting import format_name_list
from hepfit.results.warnings import ResultWarning, WarningCode

_CONTEXT_KEY = f"{__name__}.ignored_options"


def record_ignored_option(context: click.Context, text: str) -> None:
    """Record an option, as the user wrote it, for the warning of the running command."""
    context.meta.setdefault(_CONTEXT_KEY, set()).add(text)


def collect_ignored_option_warnings() -> list[ResultWarning]:
    """Return one warning for all recorded options of the running command, or no warning."""
    options = sorted(click.get_current_context().meta.get(_CONTEXT_KEY, ()))
    if not options:
        return []
    message = f"{format_name_list(options)}: accepted for pyhf scripts, with no effect here"
    return [ResultWarning(WarningCode.IGNORED_PYHF_OPTION, message, options)]


def _record_if_given(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        record_ignored_option(context, option.opts[0])


PYHF_OPTIONS = (
    click.Option(
        ["--backend"],
        metavar="NAME",
        expose_value=False,
        callback=_record_if_given,
        help="This option is accepted for pyhf scripts, and has no effect.",
    ),
    click.Option(
        ["--optconf"],
        metavar="KEY=VALUE",
        multiple=True,
        expose_value=False,
        callback=_record_if_given,
        help="This option is accepted for pyhf scripts, and has no effect.",
    ),
)
