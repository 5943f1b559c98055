"""Write generated files with a checksum, so that a later run can tell whether they were edited."""

import gzip
import json
import re
import tomllib
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hepfit.errors import InputError
from hepfit.files import FilePath, is_compressed, read_bytes, write_atomically
from hepfit.workspace.analysis_file import FORMAT_VERSION

_ANALYSIS_HEADER = "# Written by hepfit, checksum {:08x}. Once edited, it is not overwritten.\n"
_ANALYSIS_CHECKSUM = re.compile(rb"# Written by hepfit, checksum ([0-9a-f]{8})[^\n]*\n")
# JSON has no comments and pyhf allows no extra key, so the checksum is trailing whitespace.
_BITS_TO_WHITESPACE = str.maketrans("01", " \t")
_CHECKSUM_BIT_COUNT = 32
# Keys that users add to an analysis file, and that do not alter what a reader generated.
_USER_KEYS = ("blind", "mask", "theory")


def serialize_workspace(workspace: Any) -> bytes:
    """Return the JSON text, followed by its checksum."""
    return _sign_workspace(json.dumps(workspace).encode())


def _sign_workspace(body: bytes) -> bytes:
    checksum = f"{zlib.crc32(body):0{_CHECKSUM_BIT_COUNT}b}".translate(_BITS_TO_WHITESPACE)
    return body + checksum.encode() + b"\n"


def serialize_analysis(analysis: Mapping[str, Any]) -> bytes:
    """Return the TOML text, preceded by its checksum."""
    import tomli_w

    return _sign_analysis(tomli_w.dumps({"version": FORMAT_VERSION, **analysis}).encode())


def _sign_analysis(body: bytes) -> bytes:
    return _ANALYSIS_HEADER.format(zlib.crc32(body)).encode() + body


def require_replaceable_workspace(path: FilePath, content: bytes) -> None:
    """Raise if writing `content` would lose anything that hepfit did not generate."""
    existing = _read_existing(path)
    body = existing.rstrip()
    if body not in (b"", content.rstrip()) and existing != _sign_workspace(body):
        raise _build_edit_error(path)


def should_keep_analysis(path: FilePath, content: bytes) -> bool:
    """Return whether the file is `content` with edits; raise if other content was edited."""
    existing = _read_existing(path)
    header, _, body = content.partition(b"\n")
    if not existing.strip() or existing == _sign_analysis(existing.partition(b"\n")[2]):
        return False
    if match := _ANALYSIS_CHECKSUM.search(existing):
        if match[1] not in header:
            raise _build_edit_error(path)
        return True
    try:
        existing_settings = tomllib.loads(existing.decode("utf-8-sig"))
    except ValueError:
        raise _build_edit_error(path) from None
    generated_settings = tomllib.loads(body.decode())
    if existing_settings == generated_settings:
        return False
    added_keys = [key for key in _USER_KEYS if key not in generated_settings]
    without_additions = {
        key: value for key, value in existing_settings.items() if key not in added_keys
    }
    if generated_settings.keys() != {"version"} and without_additions != generated_settings:
        raise _build_edit_error(path)
    return True


def write_generated_file(path: FilePath, content: bytes) -> None:
    """Write atomically, with compression if the suffix is .gz."""
    if is_compressed(path):
        content = gzip.compress(content, mtime=0)
    write_atomically(path, content)


def _read_existing(path: FilePath) -> bytes:
    if not Path(path).is_file():
        return b""
    return bytes(read_bytes(path))


def _build_edit_error(path: FilePath) -> InputError:
    return InputError(
        f"{path} was edited or not written by this version of hepfit, and its new content would "
        "differ; nothing was written. Rename it and merge the edits afterwards, or pass "
        "`overwrite=True` to discard them"
    )
