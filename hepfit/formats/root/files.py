"""Open ROOT files, with errors that name the file, the object and similar names."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hepfit.errors import HepfitError, InputError
from hepfit.files import translate_memory_error
from hepfit.formats.histograms import Histogram
from hepfit.formats.paths import format_missing_file_error
from hepfit.formats.root.histograms import convert_histogram
from hepfit.formatting import format_unknown_name_error

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_HISTOGRAM_CLASS = re.compile(r"TH[123][CSILFD]")


def is_tree_class(class_name: str) -> bool:
    """Return whether a ROOT class holds events in branches or fields."""
    return class_name in _TREE_CLASSES


def is_histogram_class(class_name: str) -> bool:
    """Return whether a ROOT class is a plain histogram of one to three dimensions."""
    return _HISTOGRAM_CLASS.fullmatch(class_name) is not None


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise InputError for any exception, since uproot raises many types for a corrupt file."""
    try:
        with translate_memory_error(path):
            yield
    except HepfitError:
        raise
    except Exception as error:
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise InputError(
            f"cannot read {path}: it is not a ROOT file, or is truncated or corrupt ({reason:.100})"
        ) from None


@dataclass(frozen=True)
class _OpenFile:
    directory: Any
    class_names: dict[str, str]


class RootFileCache(ExitStack):
    """Keeps ROOT files open until the context exits, so that each is opened once."""

    def __init__(self) -> None:
        super().__init__()
        self._open_files: dict[Path, _OpenFile] = {}

    def read_class_names(self, path: Path) -> dict[str, str]:
        """Return the class of each object, by its path in the file."""
        return self._open_file(path).class_names

    def has_object(self, path: Path, name: str) -> bool:
        """Return whether the file has an object with this path."""
        object_path, _ = _split_cycle(name)
        return object_path in self.read_class_names(path)

    def read_tree(self, path: Path, name: str, location: str = "") -> Any:
        """Return uproot's TTree or RNTuple; `location` is where the model refers to it."""
        return self._read_object(path, name, location, "tree", is_tree_class)

    def read_histogram(self, path: Path, name: str, location: str = "") -> Histogram:
        """Read a histogram; `location` is where the model refers to it."""
        root_histogram = self._read_object(path, name, location, "histogram", is_histogram_class)
        with translate_read_errors(path):
            return convert_histogram(root_histogram, f"{path}:{name}")

    def _read_object(
        self,
        path: Path,
        name: str,
        location: str,
        expected_kind: str,
        is_expected_class: Callable[[str], bool],
    ) -> Any:
        file = self._open_file(path)
        object_path, cycle = _split_cycle(name)
        prefix = f"{location}: {path}" if location else path
        class_name = file.class_names.get(object_path)
        if class_name is None:
            valid_names = [
                key for key, value in file.class_names.items() if is_expected_class(value)
            ]
            message = format_unknown_name_error(expected_kind, object_path, valid_names)
            raise InputError(f"{prefix}: {message}")
        if not is_expected_class(class_name):
            raise InputError(f"{prefix}: {object_path} is a {class_name}, not a {expected_kind}")
        with translate_read_errors(path):
            return file.directory[f"{object_path};{cycle}" if cycle else object_path]

    def _open_file(self, path: Path) -> _OpenFile:
        if path in self._open_files:
            return self._open_files[path]
        import uproot  # slow to import

        if not os.path.isfile(path):  # noqa: PTH113
            raise InputError(format_missing_file_error([path]))
        with translate_read_errors(path):
            # Given a stream, uproot cannot interpret the name as a URL or as FILE:OBJECT.
            stream = self.enter_context(path.open("rb"))
            directory = self.enter_context(uproot.open(stream, array_cache=None))
            size = path.stat().st_size
            if size < directory.file.fEND:
                raise EOFError(f"expected {directory.file.fEND:,} bytes, got {size:,}")
            self._open_files[path] = _OpenFile(directory, directory.classnames(cycle=False))
        return self._open_files[path]


def _split_cycle(name: str) -> tuple[str, str]:
    """Split "PATH;CYCLE" into the normalized path and the cycle, which may be empty."""
    components = [component for component in name.split("/") if component not in ("", ".")]
    object_path, _, cycle = "/".join(components).partition(";")
    return object_path, cycle
