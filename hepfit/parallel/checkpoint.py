"""Store results as they arrive, in JSON Lines: a header, then one record for each result."""

import codecs
import hashlib
import os
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from io import FileIO
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import orjson

from hepfit.errors import InputError
from hepfit.files import MAX_BYTES, FilePath, write_atomically
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.structs import convert_struct

FORMAT_VERSION = 2
_READABLE_VERSIONS = (1, 2)
# Version 1 did not store these settings, so they are compared only if both the file and the run
# have them.
_VERSION_2_SETTINGS = ("upper_bounds",)
# In version 1 these digests cover blinded counts, so messages must not show them.
_CONFIDENTIAL_SETTINGS = ("workspace", "patches")
_MAX_LINE_BYTES = 2**24
# Each line ends with the CRC-32 of the preceding bytes, since a changed digit is still valid JSON.
_CHECKSUM_PATTERN = re.compile(rb',"crc":(\d{1,10})}\s*$')
_MAX_CHECKSUM_SUFFIX_BYTES = 100
_HEADER_DIGEST_LENGTH = 16  # hexadecimal digits

type CheckpointKind = Literal["toys", "grid"]
type JsonRecord = dict[str, Any]


class _CommonHeader(msgspec.Struct):
    """The part of the header that every kind of checkpoint has, besides format and version."""

    settings: dict[str, Any] = msgspec.field(name="settings")


class Checkpoint:
    """An existing checkpoint file.

    Attributes:
        name: The path, as given.
        header: The first line, without its checksum.
        version: The format version of the file.
        settings: The part of the header that a run must share to use the file.
        is_truncated: Whether reading found a last line without a line end.
        is_replaced: Whether the file was deleted or replaced while results were appended.
    """

    def __init__(self, path: FilePath, kind: CheckpointKind) -> None:
        self.name = os.fspath(path)
        self.is_truncated = False
        self.is_replaced = False
        self._complete_size = 0  # the number of bytes in the lines that have a line end
        self._file: FileIO | None = None

        line, location = next(self._read_lines(), (b"", self.name))
        self.header = _parse_line(line)
        if self.header.get("format") != f"hepfit {kind}":
            raise InputError(f"{self.name} is not a checkpoint of hepfit's {kind}")
        self.version = self.header.get("version")
        if self.version not in _READABLE_VERSIONS:
            raise InputError(
                f"{self.name} has version {self.version!r}, but this hepfit reads versions "
                f"1 to {FORMAT_VERSION}"
            )
        if not _has_valid_checksum(line):
            raise InputError(f"{location} is corrupt; the file cannot be used without its header")
        self.settings = self.read_header(_CommonHeader).settings
        self._header_line = line
        self._header_end = self._complete_size + len(line)
        self._header_digest = _compute_header_digest(self.header)

    @classmethod
    def open_or_create(cls, path: FilePath, kind: CheckpointKind, header: msgspec.Struct) -> Self:
        """Open the file of an earlier run, or create one with `header`."""
        if not Path(path).exists() or not Path(path).stat().st_size:
            write_checkpoint(path, kind, _to_json_record(header), [])
        return cls(path, kind)

    def read_header[T](self, header_type: type[T]) -> T:
        """Return the header as a struct."""
        return convert_struct(self.header, header_type, f"{self.name}, line 1")

    def require_settings(
        self, settings: Mapping[str, Any], origin: str, ignored_keys: Collection[str] = ()
    ) -> None:
        """Raise `InputError` unless the file has `settings`, which come from `origin`."""
        expected = orjson.loads(_encode_json(settings))
        stored = self.settings
        for key in expected | stored:
            if key in _VERSION_2_SETTINGS and not (key in expected and key in stored):
                continue
            if key in ignored_keys or expected.get(key) == stored.get(key):
                continue
            if key in _CONFIDENTIAL_SETTINGS:
                raise InputError(f"{self.name} was made with another {key} digest than {origin}")
            raise InputError(
                f"{self.name} was made with {key} = {stored.get(key)!s:.40}, against "
                f"{expected.get(key)!s:.40} in {origin}"
            )

    def read_records[T](self, record_type: type[T]) -> Iterator[tuple[T, str]]:
        """Yield each record as a struct, with its location in the file."""
        advice = "delete that line to keep the other results"
        # The records of version 1 do not name their header.
        default_digest = self._header_digest if self.version == 1 else None
        for line, location in islice(self._read_lines(), 1, None):
            record = _parse_line(line)
            if not (record and _has_valid_checksum(line)):
                raise InputError(f"{location} is corrupt; {advice}")
            if record.pop("header", default_digest) != self._header_digest:
                raise InputError(f"{location} belongs to a run with other settings; {advice}")
            yield convert_struct(record, record_type, location), location

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Keep other runs from writing to the file, and allow `append_record`."""
        from filelock import lock_descriptor  # slow to import

        # The lock and all writes use one descriptor, so they never reach a replacement file.
        try:
            file = FileIO(self.name, "r+" if os.access(self.name, os.W_OK) else "r")
        except OSError as error:
            raise InputError(f"cannot write {self.name}: {error.strerror}") from None
        with file:
            # Some cluster file systems have no locks. There, the header digest in each record still
            # detects records of a run with other settings.
            with suppress(OSError):
                if not lock_descriptor(file.fileno(), blocking=False):
                    raise InputError(
                        f"{self.name} is in use by another run; wait for it, or use another file"
                    )
            self._file = file
            try:
                yield
            finally:
                self._file = None

    def append_record(self, record: msgspec.Struct) -> None:
        """Add a record. The lock must be held, and `read_records` must have reached the end."""
        file = self._file
        assert file is not None
        try:
            if self.is_replaced or not self._is_original_file(file):
                self.is_replaced = True
                return
            file.seek(self._complete_size)
            self._complete_size += file.readall().rfind(b"\n") + 1
            file.seek(self._complete_size)
            file.truncate()  # removes an incomplete last line
            line = _encode_line(_to_json_record(record) | {"header": self._header_digest})
            written_size = 0
            while written_size < len(line):
                written_size += file.write(line[written_size:])
            self._complete_size += len(line)
        except OSError as error:
            raise InputError(f"cannot write {self.name}: {error.strerror or 'read-only'}") from None

    def collect_warnings(self) -> list[ResultWarning]:
        """Report results that could not be appended."""
        if not self.is_replaced:
            return []
        message = (
            f"{self.name} was deleted or replaced during the run, so later results were not saved "
            "to it"
        )
        return [ResultWarning(WarningCode.CHECKPOINT_REPLACED, message, [self.name])]

    def _is_original_file(self, file: FileIO) -> bool:
        """Return whether the path still names the open file, with the content that was read."""
        path = Path(self.name)
        status = os.fstat(file.fileno())
        if not (path.exists() and os.path.samestat(path.stat(), status)):
            return False
        file.seek(0)
        first_bytes = file.read(self._header_end + len(codecs.BOM_UTF8))
        return self._header_line in first_bytes and status.st_size >= self._complete_size

    def _read_lines(self) -> Iterator[tuple[bytes, str]]:
        """Yield each line and its location, except a last line that a killed run truncated."""
        self._complete_size = 0
        path = Path(self.name)
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{self.name} is over the limit of {MAX_BYTES // 2**20} MiB")
            with path.open("rb") as file:
                lines = iter(partial(file.readline, _MAX_LINE_BYTES), b"")
                for line_number, line in enumerate(lines, start=1):
                    if not line.endswith(b"\n") and len(line) < _MAX_LINE_BYTES:
                        self.is_truncated = not line.isspace()
                        return
                    if not line.isspace():
                        yield line.removeprefix(codecs.BOM_UTF8), f"{self.name}, line {line_number}"
                    self._complete_size += len(line)
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}") from None


def write_checkpoint(
    path: FilePath, kind: CheckpointKind, header: JsonRecord, records: Iterable[msgspec.Struct]
) -> None:
    """Write a whole file in the current format."""
    header = {"format": f"hepfit {kind}"} | header | {"version": FORMAT_VERSION}
    # The digest must be computed from the header as a reader parses it.
    digest = _compute_header_digest(orjson.loads(_encode_json(header)))
    lines = [_encode_line(header)]
    lines += [_encode_line(_to_json_record(record) | {"header": digest}) for record in records]
    write_atomically(path, b"".join(lines))


def _to_json_record(struct: msgspec.Struct) -> JsonRecord:
    record: JsonRecord = msgspec.to_builtins(struct, enc_hook=_convert_to_builtin)
    return record


def _convert_to_builtin(value: Any) -> Any:
    """Convert a NumPy value, a subclass of `str`, or any other iterable."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value) if isinstance(value, str) else list(value)


def _parse_line(line: bytes) -> JsonRecord:
    """Return the JSON object on a line without its checksum, or {} for any other content."""
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        return {}
    if not isinstance(record, dict):
        return {}
    record.pop("crc", None)
    return record


def _has_valid_checksum(line: bytes) -> bool:
    match = _CHECKSUM_PATTERN.search(line, max(len(line) - _MAX_CHECKSUM_SUFFIX_BYTES, 0))
    return match is not None and int(match[1]) == zlib.crc32(line[: match.start()])


def _encode_json(record: Mapping[str, Any]) -> bytes:
    return orjson.dumps(record, default=_convert_to_builtin)


def _encode_line(record: Mapping[str, Any]) -> bytes:
    content = _encode_json(record).removesuffix(b"}")
    return b'%s,"crc":%d}\n' % (content, zlib.crc32(content))


def _compute_header_digest(header: JsonRecord) -> str:
    return hashlib.sha256(_encode_json(header)).hexdigest()[:_HEADER_DIGEST_LENGTH]
