"""Read and write files, with size limits and with errors that name the file."""

import gc
import gzip
import json
import os
import re
import shutil
import sys
import tomllib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hepfit.duplicate_keys import require_unique_keys
from hepfit.errors import InputError

type FilePath = str | os.PathLike[str]

STANDARD_INPUT = "-"
MAX_BYTES = 2**30  # after decompression; a published patchset has some tens of MB
MAX_TOML_BYTES = 2**24
# The TOML parser needs memory in proportion to the square of the length of a dotted key.
MAX_TOML_KEY_DEPTH = 100

_MIB = 2**20
_CHUNK_BYTES = 16 * _MIB
_DEEP_TOML_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_TOML_KEY_DEPTH}}}"""
)


def read_bytes(path: FilePath, max_bytes: int = MAX_BYTES) -> bytearray:
    """Return the content of a file, of a `.gz` file, or of standard input for `-`."""
    content = bytearray()
    try:
        with translate_memory_error(path), _open_stream(path) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                content += chunk
                if len(content) > max_bytes:
                    raise InputError(
                        f"{format_path(path)} is over the limit of {max_bytes // _MIB} MiB"
                    )
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {format_path(path)}: {reason}") from None
    return content


def _open_stream(path: FilePath) -> Any:
    if path == STANDARD_INPUT:
        return sys.stdin.buffer
    if is_compressed(path):
        return gzip.open(path)
    return Path(path).open("rb")


def read_text(path: FilePath, max_bytes: int) -> str:
    """Return the content of a UTF-8 file, without any byte order mark."""
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{format_path(path)}, line {line_number} is not UTF-8 text; save it as UTF-8"
        ) from None


def read_json(path: FilePath) -> Any:
    """Return the parsed content of a JSON file."""
    with translate_memory_error(path):
        return parse_json(read_bytes(path), path)


def parse_json(
    content: bytearray, path: FilePath, syntax_error_message: str = "is not valid JSON"
) -> Any:
    """Parse the `content` of the JSON file at `path`, and reject conflicting duplicate keys."""
    location = format_path(path)
    if not content:
        raise InputError(f"{location} is empty")
    try:
        with disable_garbage_collection():
            parsed = json.loads(content)
            require_unique_keys(content, parsed, location)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(
            f"{location} is not JSON text; a compressed file needs the suffix .gz"
        ) from None
    except ValueError as error:
        raise InputError(f"{location} {syntax_error_message}: {error}") from None
    except RecursionError:
        raise InputError(f"{location} is nested too deeply") from None
    return parsed


def read_toml(path: FilePath) -> dict[str, Any]:
    """Return the parsed content of a TOML file."""
    location = format_path(path)
    text = read_text(path, MAX_TOML_BYTES)
    if not text:
        raise InputError(f"{location} is empty")
    if _DEEP_TOML_KEY.search(text):
        raise InputError(f"{location} has a key over the limit of {MAX_TOML_KEY_DEPTH} parts")
    with translate_memory_error(path):
        try:
            return tomllib.loads(text)
        except ValueError as error:
            raise InputError(f"{location} is not valid TOML: {error}") from None
        except RecursionError:
            raise InputError(f"{location} is nested too deeply") from None


@contextmanager
def translate_memory_error(path: FilePath) -> Iterator[None]:
    """Raise an `InputError` for a `MemoryError`: parsed text can take twenty times its size."""
    try:
        yield
    except MemoryError:
        raise InputError(f"there is not enough memory to read {format_path(path)}") from None


@contextmanager
def disable_garbage_collection() -> Iterator[None]:
    """Suspend the cycle collector, which doubles the time to parse JSON and finds nothing in it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def is_compressed(path: FilePath) -> bool:
    """Return whether `path` has the suffix `.gz`."""
    return Path(path).suffix.lower() == ".gz"


def get_suffix(path: FilePath) -> str:
    """Return the suffix of `path` in lower case, ignoring a final `.gz`."""
    uncompressed_name = Path(path).name.lower().removesuffix(".gz")
    return Path(uncompressed_name).suffix


def get_analysis_path(workspace_path: FilePath) -> str:
    """Return the path NAME.analysis.toml that belongs to NAME.json or NAME.json.gz."""
    path = Path(workspace_path)
    uncompressed_name = path.stem if is_compressed(path) else path.name
    return str(path.parent / f"{Path(uncompressed_name).stem}.analysis.toml")


def format_path(path: FilePath) -> str:
    """Return the name of `path` in messages."""
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


def is_same_file(first_path: FilePath, second_path: FilePath) -> bool:
    """Return whether two paths, which need not exist, refer to one file."""
    try:
        # Some file systems ignore letter case, so different names can be one file.
        return Path(first_path).samefile(second_path)
    except OSError:
        return os.path.realpath(first_path) == os.path.realpath(second_path)


def require_distinct_outputs(
    output_paths: Iterable[FilePath | None], input_paths: Iterable[FilePath | None]
) -> None:
    """Raise if an output is the same file as an input or as another output."""
    input_files = [path for path in input_paths if path and path != STANDARD_INPUT]
    output_files: list[FilePath] = []
    for path in output_paths:
        if not path:
            continue
        if any(is_same_file(path, input_file) for input_file in input_files):
            raise InputError(f"output path {os.fspath(path)} is also an input")
        if any(is_same_file(path, output_file) for output_file in output_files):
            raise InputError(f"output path {os.fspath(path)} is also another output")
        output_files.append(path)


def require_new_path(path: FilePath) -> None:
    """Raise if anything exists at the output `path`, including a broken symbolic link."""
    if os.path.lexists(path):
        raise InputError(f"output path {os.fspath(path)} already exists; choose a new file")


def write_atomically(path: FilePath, content: bytes) -> None:
    """Write a file completely or not at all, so that a failure never corrupts an existing file."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(content)  # a pipe or device must not be replaced
        else:
            _replace_file(target.resolve(), content)
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def _replace_file(target: Path, content: bytes) -> None:
    temporary_path = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        temporary_path.write_bytes(content)
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
