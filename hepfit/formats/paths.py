"""Find the files that an XML file or a datacard refers to."""

import filecmp
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hepfit.errors import InputError
from hepfit.files import FilePath
from hepfit.formatting import format_unknown_name_error

# In HistFactory's usual layout, config/top.xml refers to ./config/channel.xml.
_MAX_PARENT_DEPTH = 3


@dataclass(frozen=True)
class PathResolver:
    """Resolves the paths in a model file, and records them so that none is overwritten.

    Attributes:
        model_directory: The directory of the model file.
        basedir: The directory to search first, in place of the working directory.
        mounts: Maps each local directory to the directory that the model file names instead.
        resolved_paths: All paths returned so far.
    """

    model_directory: Path
    basedir: FilePath | None = None
    mounts: Mapping[FilePath, FilePath] = field(default_factory=dict)
    resolved_paths: set[Path] = field(default_factory=set)

    def resolve_path(self, name: str, location: str) -> Path:
        """Return the existing file that `name` refers to at `location` in the model."""
        path = self._apply_mounts(Path(name))
        if path is None:
            path = Path(name)
            directories = [Path(self.basedir or ""), self.model_directory]
        else:
            directories = [Path()]
        candidates = list(dict.fromkeys(directory / path for directory in directories))
        matches = _select_files(candidates)
        if not self.basedir and not _has_same_content(matches):
            raise InputError(
                f"{location}: {name} matches both {matches[0]} and {matches[1]}, which differ; "
                "select the directory with `basedir`"
            )
        parents = self.model_directory.resolve().parents[:_MAX_PARENT_DEPTH]
        parent_candidates = [directory / path for directory in parents]
        matches = matches or _select_files(parent_candidates)
        if not matches:
            raise InputError(
                f"{location}: {format_missing_file_error(candidates, parent_candidates)}; "
                "pass `basedir` or `mounts` if the files have moved"
            )
        self.resolved_paths.add(matches[0])
        return matches[0]

    def _apply_mounts(self, path: Path) -> Path | None:
        for local_directory, original_directory in self.mounts.items():
            if path.is_relative_to(original_directory):
                return Path(local_directory) / path.relative_to(original_directory)
        return None


def _select_files(paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113


def _has_same_content(paths: Sequence[Path]) -> bool:
    return all(filecmp.cmp(paths[0], path, shallow=False) for path in paths[1:])


def format_missing_file_error(paths: Sequence[Path], fallback_paths: Sequence[Path] = ()) -> str:
    """Name the missing `paths`, and suggest files with the same suffix in their directories."""
    message = f"there is no file {' or '.join(map(str, paths))}"
    for path in (*paths, *fallback_paths):
        with suppress(OSError, ValueError):
            names = sorted(
                sibling.name for sibling in path.parent.iterdir() if sibling.suffix == path.suffix
            )
            if names:
                suggestion = format_unknown_name_error("file", path.name, names)
                return f"{message} (in {path.parent}: {suggestion})"
    return message
