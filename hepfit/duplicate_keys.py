"""Reject JSON that gives one key two values, of which a parser would silently keep the last."""

import json
from typing import Any

import orjson

from hepfit.errors import InputError

_ENCODING_PREFIX_LENGTH = 4  # JSON in UTF-16 or UTF-32 has a zero among its first four bytes


class _ConflictingObject(dict[str, Any]):
    conflicting_key: str


def require_unique_keys(content: bytearray, parsed: Any, location: str) -> None:
    """Raise if `content`, the text of `parsed`, repeats a key of an object with another value."""
    if _can_rule_out_duplicates(content, parsed):
        return
    stack = [("", json.loads(content, object_pairs_hook=_build_object))]
    while stack:
        pointer, node = stack.pop()
        if isinstance(node, _ConflictingObject):
            raise InputError(
                f"{location}: the key {node.conflicting_key!r:.60} appears twice, with different "
                f"values, in the object at {pointer or '/':.200}; keep one"
            )
        children = node.items() if isinstance(node, dict) else enumerate(node)
        stack.extend(
            (f"{pointer}/{key}", child) for key, child in children if isinstance(child, dict | list)
        )


def _can_rule_out_duplicates(content: bytearray, parsed: Any) -> bool:
    """Compare the colon counts of `content` and `parsed`, which is far faster than parsing."""
    if not isinstance(parsed, dict | list):
        return True
    may_have_escaped_colon = b"\\u003" in content
    is_wide_encoding = b"\0" in content[:_ENCODING_PREFIX_LENGTH]
    if may_have_escaped_colon or is_wide_encoding:
        return False
    try:
        serialized = orjson.dumps(parsed)
    except orjson.JSONEncodeError:
        return False
    return serialized.count(b":") == content.count(b":")


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) == len(pairs):
        return mapping
    for key, value in pairs:
        if value is not mapping[key] and value != mapping[key]:
            conflict = _ConflictingObject(mapping)
            conflict.conflicting_key = key
            return conflict
    return mapping
