"""The options that select where and in which format a result is written."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import click

import hepfit
from hepfit.cli.definition import OptionGroup
from hepfit.cli.options.pyhf_compatibility import collect_ignored_option_warnings
from hepfit.cli.paths import OUTPUT_FILE, PLOT_FILE
from hepfit.files import get_suffix, write_atomically
from hepfit.formatting import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hepfit.results.base import Result

STANDARD_OUTPUT = "-"

_BASIC_FORMATS = ("table", "json")
_TABULAR_FORMATS = (*_BASIC_FORMATS, "csv", "latex")
_FORMATS_BY_SUFFIX = {".csv": "csv", ".tex": "latex"}


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The destination and format of a result, and the file for its plot."""

    output_path: str | None = None
    format_name: str | None = None
    plot_path: str | None = None
    supported_formats: Sequence[str] = _BASIC_FORMATS

    def __post_init__(self) -> None:
        format_name = self._resolve_format()
        if format_name not in self.supported_formats:
            raise click.UsageError(
                f"the suffix of {self.output_path} implies {format_name}, which this command does "
                "not write; use another suffix, or pass --format"
            )

    @property
    def file_path(self) -> str | None:
        """The output file; None for standard output."""
        return None if self.output_path in ("", STANDARD_OUTPUT) else self.output_path

    @property
    def is_terminal(self) -> bool:
        """Whether the result goes to a terminal."""
        return self.file_path is None and sys.stdout.isatty()

    def write_result(self, result: Result, *, plot: Callable[[], Axes] | None = None) -> None:
        """Write a result, and then call `plot` and save its figure if --plot was given."""
        if warnings := collect_ignored_option_warnings():
            result = result.with_warnings(*warnings)
        format_name = self._resolve_format()
        self._write_text(_format_result(result, format_name))
        # A table lists its warnings. For any other output they go to standard error.
        is_table_on_standard_output = format_name == "table" and self.file_path is None
        if not is_table_on_standard_output and not self.is_terminal:
            _print_warnings(result.warnings)
        if plot is not None and self.plot_path:
            hepfit.plot.save(plot(), self.plot_path)

    def write_document(self, text: str, warnings: Sequence[str]) -> None:
        """Write text that replaces the usual result, such as a workspace or an HTML page."""
        self._write_text(text)
        if not self.is_terminal:
            _print_warnings([*warnings, *collect_ignored_option_warnings()])

    def _resolve_format(self) -> str:
        if self.format_name is not None:
            return self.format_name
        if self.is_terminal:
            return "table"
        return _FORMATS_BY_SUFFIX.get(get_suffix(self.file_path or ""), "json")

    def _write_text(self, text: str) -> None:
        if self.file_path is None:
            click.echo(text)
        else:
            write_atomically(self.file_path, f"{text}\n".encode())


def _format_result(result: Result, format_name: str) -> str:
    from hepfit.results.base import TabularResult  # not needed for --help

    if format_name == "table":
        return str(result)
    if format_name == "json":
        return json.dumps(result.to_dict(), indent=4, sort_keys=True)
    assert isinstance(result, TabularResult)
    text = result.to_csv() if format_name == "csv" else result.to_latex()
    return text.removesuffix("\n")


def _print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        click.echo(f"warning: {escape_control_characters(warning)}", err=True)


def _build_format_option(formats: Sequence[str]) -> click.Option:
    help_text = "Select the output format. The default is table on a terminal, and otherwise json"
    if "csv" in formats:
        help_text += ", or csv or latex for a file with the suffix .csv or .tex"
    choice = click.Choice(formats, case_sensitive=False)
    return click.Option(["--format", "format_name"], type=choice, help=f"{help_text}.")


_OUTPUT_FILE = click.Option(
    ["--output-file", "output_path"],
    type=OUTPUT_FILE,
    help="Write the result to this file instead of standard output.",
)
_PLOT = click.Option(
    ["--plot", "plot_path"],
    type=PLOT_FILE,
    help="Also plot the result to this .pdf, .png or .svg file.",
)

FORMAT = _build_format_option(_BASIC_FORMATS)
OUTPUT = OptionGroup("output", OutputOptions, [_OUTPUT_FILE, FORMAT])
OUTPUT_WITH_PLOT = OptionGroup("output", OutputOptions, [_OUTPUT_FILE, FORMAT, _PLOT])
TABULAR_OUTPUT_WITH_PLOT = OptionGroup(
    "output",
    partial(OutputOptions, supported_formats=_TABULAR_FORMATS),
    [_OUTPUT_FILE, _build_format_option(_TABULAR_FORMATS), _PLOT],
)
