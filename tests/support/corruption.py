"""Corrupt the content of a file at random, with a seeded generator."""

import copy
import json
import math
import re
import tomllib

import tomli_w

_LONE_SURROGATE = "\ud800"
_NUMBERS = ["0", "-1", "-0.5", "3", "1000", "1e9", "1e49", "1e300", "1e-9", "1e-49", "1e-300"]
_TOKENS = [
    "",
    *["0", "-1", "-0.5", "nan", "inf", "1e999", "1e300", "1e-300", "9" * 400, "9" * 5000],
    *["*", "**", "@9", "\n", "\0", "é", '"', "'", "(", "[", "]", "{", "=", ",", ".", "..", "/"],
    *["-", "#", "true"],
]
_VALUES = [
    True,
    *["", "x", "*", "\0", _LONE_SURROGATE],
    *[-1, 0, 0.5, 1e300, -1e300, 1e-300, 10**30, 10**400, math.inf, math.nan],
    *[[], {}, [[]], [0], [1, 2], [[1, 2]], ["x"], {"name": 1}],
]
_DELETION_PROBABILITY = 0.15
_COPIED_VALUE_WEIGHT = 5  # relative to each of _VALUES


def corrupt_content(file_name, content, rng):
    """Truncate the content, or change a byte, a number, lines, tokens or the type of a value."""
    mutation_index = rng.randrange(10)
    if mutation_index < 2 or isinstance(content, bytes):
        return _corrupt_bytes(content, rng, is_truncated=mutation_index == 0)
    if mutation_index == 2:
        return _replace_fragments(content.splitlines(keepends=True), rng)
    if mutation_index in (3, 4):
        return _replace_number(content, rng)
    if mutation_index > 5 and file_name.endswith(".json"):
        return json.dumps(_replace_value(json.loads(content), [*_VALUES, None], rng))
    if mutation_index > 5 and file_name.endswith(".toml"):
        toml_values = [value for value in _VALUES if value != _LONE_SURROGATE]
        return tomli_w.dumps(_replace_value(tomllib.loads(content), toml_values, rng))
    return _replace_fragments(re.findall(r"[\w.]+|\s+|.", content), rng)


def _corrupt_bytes(content, rng, *, is_truncated):
    data = bytearray(content if isinstance(content, bytes) else content.encode())
    index = rng.randrange(len(data))
    data[index] = rng.randrange(256)
    return bytes(data[:index] if is_truncated else data)


def _replace_number(text, rng):
    """Keep the syntax valid, so that the change reaches the later checks."""
    match = rng.choice(list(re.finditer(r"(?<![\w.])\d[\d.]*", text)))
    return text[: match.start()] + rng.choice(_NUMBERS) + text[match.end() :]


def _replace_fragments(fragments, rng):
    tokens = [fragment for fragment in fragments if fragment.strip()]
    for _ in range(rng.choice([1, 1, 2, 3])):
        index = rng.randrange(len(fragments))
        is_alphanumeric = fragments[index][:1].isalnum()
        similar_tokens = [token for token in tokens if token[0].isalnum() == is_alphanumeric]
        duplicate_or_nothing = [2 * fragments[index], ""]
        candidates = rng.choice([_TOKENS, similar_tokens or tokens, duplicate_or_nothing])
        fragments[index] = rng.choice(candidates)
    return "".join(fragments)


def _replace_value(document, values, rng):
    container, key = rng.choice(list(_iter_items(document)))
    other_container, other_key = rng.choice(list(_iter_items(document)))
    if rng.random() < _DELETION_PROBABILITY:
        del container[key]
    else:
        copied_values = [other_container[other_key]] * _COPIED_VALUE_WEIGHT
        container[key] = copy.deepcopy(rng.choice([*values, *copied_values]))
    return document


def _iter_items(node):
    """Yield each container and key of a parsed document."""
    if not isinstance(node, dict | list):
        return
    keys = list(node) if isinstance(node, dict) else range(len(node))
    for key in keys:
        yield node, key
        yield from _iter_items(node[key])
