"""The interface that the reader of each model file format implements."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from hepfit.errors import InputError
from hepfit.files import FilePath, get_suffix, read_bytes
from hepfit.formats.paths import PathResolver
from hepfit.validation import validate_mapping
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.specification import Specification


@dataclass(frozen=True)
class ModelFile:
    """A file, or standard input for the path "-", whose content is read at most once."""

    path: FilePath

    @property
    def suffix(self) -> str:
        """The suffix in lower case, ignoring a final .gz."""
        return get_suffix(self.path)

    @cached_property
    def content(self) -> bytearray:
        """The decompressed bytes."""
        return read_bytes(self.path)


@dataclass(frozen=True, kw_only=True)
class ReaderOptions:
    """The arguments of `load` that affect how a file is read.

    Attributes:
        measurement: The name of the measurement, or None for the first measurement.
        mass: The value of ``$MASS`` in a datacard.
        basedir: The directory that relative paths in the file start from.
        mounts: Maps each local directory to the directory that the file names instead.
        discover_analysis: Whether to read the analysis file beside a workspace.
        analysis_override: The settings that will be merged over the file's settings.
    """

    measurement: str | None = None
    mass: float | None = None
    basedir: FilePath | None = None
    mounts: Mapping[FilePath, FilePath] | None = None
    discover_analysis: bool = True
    analysis_override: Analysis = field(default_factory=Analysis)

    def require_supported(self, option_names: Collection[str], format_name: str) -> None:
        """Raise if a format-specific option is set but is not in `option_names`."""
        is_set_by_name = {
            "mass": self.mass is not None,
            "basedir": self.basedir is not None,
            "mounts": bool(self.mounts),
        }
        for name, is_set in is_set_by_name.items():
            if is_set and name not in option_names:
                raise InputError(f"`{name}` does not apply to {format_name}")

    def build_path_resolver(self, model_path: FilePath) -> PathResolver:
        """Return the resolver for the paths that the file at `model_path` names."""
        mounts = validate_mapping(self.mounts or {}, "`mounts`", optional_keys=None)
        return PathResolver(Path(model_path).parent, self.basedir, dict(mounts.items()))


class ModelReader(Protocol):
    """Reads one file format.

    Every reader is imported for every `load`, so it imports its parser only when it reads.

    Attributes:
        format_name: The name of the format in messages.
        option_names: Which of the options "mass", "basedir" and "mounts" the reader uses.
    """

    format_name: str
    option_names: frozenset[str]

    def can_read(self, file: ModelFile) -> bool:
        """Return whether the suffix or the content of the file indicates this format."""
        ...

    def read_specification(self, file: ModelFile, options: ReaderOptions) -> Specification:
        """Read the model; the `input_paths` of the result are the other files that were read."""
        ...
