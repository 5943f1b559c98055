"""Parameter types for files, and the checks of a command's files before it computes anything."""

import os
import sys
from pathlib import Path

import click

from hepfit.errors import InputError
from hepfit.files import STANDARD_INPUT, require_distinct_outputs


class _FileType(click.types.StringParamType):
    name = "file"


INPUT_FILE = _FileType()
OUTPUT_FILE = _FileType()
PLOT_FILE = _FileType()


def reads_standard_input() -> bool:
    """Return whether an input of the running command is "-"."""
    return STANDARD_INPUT in _list_paths(INPUT_FILE)


def require_safe_paths() -> None:
    """Reject the paths of the running command that would fail later, or overwrite an input."""
    input_paths = _list_paths(INPUT_FILE)
    if input_paths.count(STANDARD_INPUT) > 1:
        raise InputError("only one input can come from standard input")
    if STANDARD_INPUT in input_paths and sys.stdin.isatty():
        raise InputError("expected a workspace: a file, a bundled name, or JSON on standard input")
    plot_paths = _list_paths(PLOT_FILE)
    output_paths = [*_list_paths(OUTPUT_FILE), *plot_paths]
    if output_paths:
        _require_writable_outputs(output_paths, input_paths)
    for path in plot_paths:
        _require_image_suffix(path)


def _list_paths(file_type: _FileType) -> list[str]:
    context = click.get_current_context()
    paths: list[str] = []
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if parameter.type is file_type and value:
            paths += [value] if isinstance(value, str) else value
    return paths


def _require_image_suffix(path: str) -> None:
    from hepfit.plot.figures import get_image_format  # imports Matplotlib

    get_image_format(path)


def _require_writable_outputs(output_paths: list[str], input_paths: list[str]) -> None:
    # These modules are not needed for --help.
    from hepfit.formats.pyhf_json import get_companion_paths
    from hepfit.formats.registry import can_be_referenced

    companion_paths = [path for name in input_paths for path in get_companion_paths(name)]
    require_distinct_outputs(output_paths, [*input_paths, *companion_paths])
    for path in output_paths:
        target = Path(os.path.realpath(path))
        if can_be_referenced(path) and target.exists():
            raise InputError(f"output path {path} exists, and may be an input of the model")
        if not target.parent.is_dir():
            raise InputError(f"cannot write {path}: directory {Path(path).parent} does not exist")
