"""Read and write pyhf JSON workspaces, with the analysis file beside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hepfit.files import (
    FilePath,
    get_analysis_path,
    get_suffix,
    is_same_file,
    parse_json,
    require_distinct_outputs,
)
from hepfit.formats.analysis_files import attach_analysis_file
from hepfit.formats.generated_files import (
    require_replaceable_workspace,
    serialize_analysis,
    serialize_workspace,
    should_keep_analysis,
    write_generated_file,
)
from hepfit.formats.reader import ModelFile, ReaderOptions
from hepfit.workspace.specification import Specification

_SUFFIX = ".json"
# An optional byte order mark, then the start of an object or of a list of objects.
_JSON_START = re.compile(rb'\W{0,3}\s*[\[{]\s*["{\]}]')


class PyhfJsonReader:
    """Reads pyhf JSON. The content is not validated here, because it may also be a patch."""

    format_name = "pyhf JSON"
    option_names: frozenset[str] = frozenset()

    def can_read(self, file: ModelFile) -> bool:
        """Return whether the file is named or begins like JSON."""
        return file.suffix == _SUFFIX or has_json_start(file.content)

    def read_specification(self, file: ModelFile, options: ReaderOptions) -> Specification:
        """Parse the JSON, and attach its analysis file unless `options` disable that."""
        if self.can_read(file):
            syntax_error = "is not valid JSON"
        else:
            syntax_error = "is neither a datacard in UTF-8, nor XML with the suffix .xml, nor JSON"
        specification = Specification(parse_json(file.content, file.path, syntax_error))
        if not options.discover_analysis:
            return specification
        return attach_analysis_file(specification, file.path, options.analysis_override)


def has_json_start(content: bytearray) -> bool:
    """Return whether the content begins like a JSON object or a list of objects."""
    return _JSON_START.match(content) is not None


def get_companion_paths(path: FilePath) -> list[str]:
    """Return the paths that are read along with `path` if they exist."""
    if get_suffix(path) == _SUFFIX:
        return [get_analysis_path(path)]
    return []


@dataclass(frozen=True)
class SavedFiles:
    """The paths that were written, and the edited analysis files that were kept instead."""

    written_paths: tuple[str, ...]
    kept_paths: tuple[str, ...]


def write_specification(
    specification: Specification,
    path: FilePath,
    analysis_path: FilePath | None = None,
    *,
    overwrite: bool = False,
) -> SavedFiles:
    """Write the workspace to `path`, and its analysis by default to NAME.analysis.toml."""
    analysis_paths = _select_analysis_paths(specification, path, analysis_path)
    require_distinct_outputs([path, *analysis_paths], specification.input_paths)
    content = serialize_workspace(specification.workspace)
    if not overwrite:
        require_replaceable_workspace(path, content)
    # The analysis is written first, so that a workspace never exists without it.
    analysis_files = _write_analysis_files(specification, analysis_paths, overwrite=overwrite)
    write_generated_file(path, content)
    return SavedFiles((str(path), *analysis_files.written_paths), analysis_files.kept_paths)


def write_analysis(
    specification: Specification, path: FilePath, *, overwrite: bool = False
) -> SavedFiles:
    """Write only the analysis file."""
    require_distinct_outputs([path], specification.input_paths)
    return _write_analysis_files(specification, [path], overwrite=overwrite)


def _select_analysis_paths(
    specification: Specification, workspace_path: FilePath, requested_path: FilePath | None
) -> list[FilePath]:
    default_path = get_analysis_path(workspace_path)
    # `load` reads the default file, so a file left by an earlier model must always be updated.
    has_default_file = Path(default_path).exists()
    if not requested_path:
        return [default_path] if has_default_file or specification.analysis else []
    if has_default_file and not is_same_file(requested_path, default_path):
        return [requested_path, default_path]
    return [requested_path]


def _write_analysis_files(
    specification: Specification, paths: Sequence[FilePath], *, overwrite: bool
) -> SavedFiles:
    content = serialize_analysis(specification.analysis)
    kept_paths = []
    written_paths = []
    # All files are checked before any is written, since the check can raise.
    for path in paths:
        if not overwrite and should_keep_analysis(path, content):
            kept_paths.append(str(path))
        else:
            written_paths.append(str(path))
    for path in written_paths:
        write_generated_file(path, content)
    return SavedFiles(tuple(written_paths), tuple(kept_paths))
