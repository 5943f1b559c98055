"""The command line: each command parses its options, calls the library and writes the result."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from typing import NoReturn

import click

from hepfit.cli.commands import (
    bayesian,
    conversion,
    diagnostics,
    eft,
    fitting,
    grid,
    higgs,
    hypothesis_tests,
    inspection,
    reconstruction,
)
from hepfit.errors import FitError, HepfitError
from hepfit.formatting import escape_control_characters
from hepfit.version import __version__

_BAD_INPUT_STATUS = 2
_FIT_FAILURE_STATUS = 3

higgs_group = click.Group(
    "higgs",
    commands=[*higgs.COMMANDS, *eft.COMMANDS],
    help="""Fit Higgs couplings.

    DATA are bundled data sets (see `hepfit higgs data`) or CSV tables, which are combined, or one
    workspace with samples named like ggF_gammagamma. Theory uncertainties are profiled by default;
    `--theory published` uses the uncertainties exactly as published.
    """,
)

hepfit = click.Group(
    "hepfit",
    commands=[
        *bayesian.COMMANDS,
        *conversion.COMMANDS,
        *diagnostics.COMMANDS,
        *fitting.COMMANDS,
        *grid.COMMANDS,
        *hypothesis_tests.COMMANDS,
        *inspection.COMMANDS,
        *reconstruction.COMMANDS,
        higgs_group,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    help="""Fit HistFactory workspaces and set limits.

    WORKSPACE is a pyhf JSON file (optionally .gz), HistFactory XML, a Combine datacard, - for
    standard input, or the name of a bundled data set. The output is a table on a terminal, and JSON
    in a pipe or file. The exit status is 2 for invalid input and 3 for a fit that failed.
    """,
)
click.version_option(__version__, prog_name="hepfit")(hepfit)


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit; `arguments` default to `sys.argv[1:]`."""
    # Fits use one BLAS thread, and starting more threads slows the import of NumPy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments is None:
        # The final garbage collection of all imported modules takes a sixth of a short command.
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        hepfit.main(arguments, prog_name="hepfit")
    except FitError as error:
        _exit_with_error(str(error), _FIT_FAILURE_STATUS)
    except HepfitError as error:
        _exit_with_error(str(error), _BAD_INPUT_STATUS)
    except MemoryError:
        _exit_with_error("there is not enough memory for this command", _BAD_INPUT_STATUS)
    except OSError as error:
        # A named file raises InputError, so this error is from standard output or a temporary file.
        _discard_standard_output()
        message = f"cannot write {error.filename or 'the output'}: {error.strerror}"
        _exit_with_error(message, _BAD_INPUT_STATUS)


def _exit_with_error(message: str, status: int) -> NoReturn:
    click.echo(f"Error: {escape_control_characters(message)}", err=True)
    sys.exit(status)


def _discard_standard_output() -> None:
    """Prevent the interpreter from retrying a failed write at exit, with a second message."""
    with suppress(OSError):
        sys.stdout.close()
