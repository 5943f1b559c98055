"""Digests of a workspace, computed as pyhf computes them."""

import hashlib
import json
from functools import cached_property
from typing import Any

import orjson

from hepfit.errors import InputError
from hepfit.files import disable_garbage_collection


def compute_digest(content: Any, algorithm: str = "sha256") -> str:
    """Return the hexadecimal digest of the canonical JSON text of `content`."""
    try:
        text = json.dumps(content, sort_keys=True, ensure_ascii=False, default=_convert_array)
        encoded = text.encode()
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise _build_serialization_error(error) from None
    return hashlib.new(algorithm, encoded, usedforsecurity=False).hexdigest()


class SerializedWorkspace:
    """The JSON of a workspace or patch at load time, unaffected by later changes to its dict."""

    def __init__(self, content: Any, *, is_immutable: bool = False) -> None:
        """Serialize `content` now or, if the caller will not modify it, at its first use."""
        self._content = content
        if not is_immutable:
            self._serialized = self._serialize_content()
            self._content = None

    @cached_property
    def _serialized(self) -> bytes:
        return self._serialize_content()

    def _serialize_content(self) -> bytes:
        try:
            return orjson.dumps(self._content, _convert_array, orjson.OPT_SERIALIZE_NUMPY)
        except orjson.JSONEncodeError as error:
            raise _build_serialization_error(error) from None

    def to_json(self) -> Any:
        """Return a new copy of the parsed JSON."""
        with disable_garbage_collection():
            return orjson.loads(self._serialized)

    @cached_property
    def digest(self) -> str:
        """pyhf's SHA-256 digest. It is computed lazily, as it can take longer than a fit."""
        return compute_digest(self.to_json())

    @property
    def checksum(self) -> str:
        """A hash that is faster than `digest`, but depends on the order of keys."""
        return hashlib.sha256(self._serialized).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SerializedWorkspace) and self._serialized == other._serialized

    def __hash__(self) -> int:
        return hash(self._serialized)


def _convert_array(value: Any) -> Any:
    """Convert the NumPy values that the serializer does not support."""
    return value.tolist()


def _build_serialization_error(error: Exception) -> InputError:
    return InputError(f"the workspace cannot be serialized as JSON: {error}")
