"""Validators of single values and name patterns.

The `location` of each validator is the prefix of its error message: an argument, a key or a line.
"""

import fnmatch
import glob
import math
import re
import reprlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

from hepfit.errors import InputError
from hepfit.formatting import format_name_list, format_unknown_name_error

MAX_MAGNITUDE = 1e50  # products of a few such numbers are still finite
MAX_SEED = 2**63 - 1  # seeds are stored as signed 64-bit integers


def build_value_error(location: str, expected: str, value: Any) -> InputError:
    """Return the error for a `value` that does not fit the description `expected`."""
    return InputError(f"{location}: expected {expected}, got {reprlib.repr(value)}")


def validate_mapping(
    value: Any,
    location: str,
    required_keys: Collection[str] = (),
    optional_keys: Collection[str] | None = (),
) -> Mapping[str, Any]:
    """Return a mapping that has all `required_keys`. With `optional_keys=None` any key is valid."""
    if not isinstance(value, Mapping):
        raise build_value_error(location, "an object", value)
    if optional_keys is not None:
        for key in value:
            if key not in required_keys and key not in optional_keys:
                message = format_unknown_name_error("key", key, [*required_keys, *optional_keys])
                raise InputError(f"{location}: {message}")
    missing_keys = [repr(key) for key in required_keys if key not in value]
    if missing_keys:
        raise InputError(f"{location}: missing {format_name_list(missing_keys)}")
    return value


def validate_list(value: Any, location: str) -> list[Any]:
    """Return a list, tuple, range or array as a list."""
    if isinstance(value, list):
        return value
    if isinstance(value, tuple | range) or getattr(value, "ndim", 0) > 0:
        return list(value)
    raise build_value_error(location, "a list", value)


def validate_string(value: Any, location: str) -> str:
    """Return a string."""
    if not isinstance(value, str):
        raise build_value_error(location, "a string", value)
    return value


def validate_strings(value: Any, location: str) -> tuple[str, ...]:
    """Return a list of strings, or a single string, as a tuple."""
    if isinstance(value, str):
        return (value,)
    return tuple(validate_string(item, location) for item in validate_list(value, location))


def validate_bool(value: Any, location: str) -> bool:
    """Return a boolean."""
    if not isinstance(value, bool):
        raise build_value_error(location, "true or false", value)
    return value


def validate_choice(value: Any, kind: str, choices: Iterable[str], location: str = "") -> str:
    """Return one of `choices`. `kind` is the noun for a choice in the error message."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise _build_unknown_name_error(kind, value, choices, location)
    return value


def validate_object_name(value: Any, location: str) -> str:
    """Return the string under the key "name" of a mapping."""
    mapping = validate_mapping(value, location, ["name"], optional_keys=None)
    return validate_string(mapping["name"], f"{location}, name")


def validate_named_objects(value: Any, location: str, kind: str) -> dict[str, Mapping[str, Any]]:
    """Return a list of mappings as a dict by their names, which must be unique."""
    objects = validate_list(value, f"{location}, {kind}s")
    names = [
        validate_object_name(item, f"{location}, {kind} number {index}")
        for index, item in enumerate(objects)
    ]
    require_unique_names(names, location, kind)
    return dict(zip(names, objects, strict=True))


def require_unique_names(names: Collection[str], location: str, kind: str) -> None:
    """Raise if `names` has a duplicate."""
    if len(set(names)) == len(names):
        return
    [(name, use_count)] = Counter(names).most_common(1)
    raise InputError(f"{location}: {kind} {name} appears {use_count} times; names must be unique")


def has_only_numbers(values: Collection[Any], *, allow_infinite: bool = False) -> bool:
    """Return whether all `values` are real numbers. This is fast enough for millions of values."""
    other_types = set(map(type, values)) - {float, int}
    if any(value_type is bool or not issubclass(value_type, Real) for value_type in other_types):
        return False
    try:
        if allow_infinite:
            return not any(map(math.isnan, values))
        return bool(abs(sum(values, 0.0)) < MAX_MAGNITUDE)
    except OverflowError:
        return False


def validate_float(value: Any, location: str, *, allow_infinite: bool = False) -> float:
    """Return a real number as a float. NaN is never valid."""
    if has_only_numbers([value], allow_infinite=allow_infinite):
        return float(value)
    if allow_infinite:
        raise build_value_error(location, "a number", value)
    if has_only_numbers([value], allow_infinite=True):
        raise build_value_error(location, f"a finite number below {MAX_MAGNITUDE:g}", value)
    raise build_value_error(location, "a finite number", value)


def validate_floats(value: Any, location: str, item_kind: str = "bin") -> list[float]:
    """Return a non-empty list of finite numbers."""
    values = validate_list(value, location)
    if not values:
        raise InputError(f"{location}: expected at least one number, but the list is empty")
    if has_only_numbers(values):
        return values
    return [
        validate_float(item, f"{location}, {item_kind} {index}")
        for index, item in enumerate(values)
    ]


def parse_float(text: str, location: str) -> float:
    """Return the finite number that `text` spells."""
    try:
        value = float(text.replace("_", "?"))  # Python would read 1_2 as 12
    except ValueError:
        raise build_value_error(location, "a number", text) from None
    return validate_float(value, location)


def validate_positive(value: Any, location: str) -> float:
    """Return a positive number whose reciprocal is also below `MAX_MAGNITUDE`."""
    number = validate_float(value, location)
    if number < 1 / MAX_MAGNITUDE:
        min_value = 1 / MAX_MAGNITUDE if number > 0 else 0
        raise InputError(f"{location}: expected a number above {min_value:g}, got {number:g}")
    return number


def validate_probability(value: Any, location: str, example: float) -> float:
    """Return a number strictly between 0 and 1."""
    probability = validate_float(value, location)
    if not 0 < probability < 1:
        raise InputError(
            f"{location} must be between 0 and 1, such as {example}, got {probability:g}"
        )
    return probability


def validate_confidence_level(cl: Any) -> float:
    """Return the argument `cl` as a float strictly between 0 and 1."""
    return validate_probability(cl, "the confidence level `cl`", example=0.95)


def validate_integer(value: Any, location: str, min_value: int, max_value: int) -> int:
    """Return an integer from `min_value` to `max_value`, inclusive."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_integer or not min_value <= int(value) <= max_value:
        raise build_value_error(location, f"an integer from {min_value:,} to {max_value:,}", value)
    return int(value)


def validate_seed(seed: Any) -> int:
    """Return the argument `seed` as a non-negative integer."""
    return validate_integer(seed, "`seed`", 0, MAX_SEED)


def validate_bounds(value: Any, location: str) -> tuple[float, float]:
    """Return a lower and an upper bound, either of which may be infinite."""
    match [
        validate_float(bound, location, allow_infinite=True)
        for bound in validate_list(value, location)
    ]:
        case [lower, upper] if lower <= upper:
            return lower, upper
    raise build_value_error(location, "[low, high] with low <= high", value)


def validate_edges(value: Any, location: str) -> tuple[tuple[float, ...], ...]:
    """Return the bin edges of each axis. A flat list of numbers is a single axis."""
    items = validate_list(value, location)
    raw_axes = [items] if has_only_numbers(items) else items
    axes = []
    for raw_axis in raw_axes:
        edges = validate_floats(raw_axis, location, "edge")
        if len(edges) < 2 or any(low >= high for low, high in pairwise(edges)):
            raise build_value_error(location, "at least 2 strictly increasing bin edges", value)
        axes.append(tuple(map(float, edges)))
    return tuple(axes)


def select_matching_names(patterns: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the `names` that match any of `patterns`, whose only wildcard is *."""
    globs = [glob.escape(pattern).replace("[*]", "*") for pattern in patterns]
    if not globs:
        return []
    regex = re.compile("|".join(map(fnmatch.translate, globs)))
    return [name for name in names if regex.match(name)]


def validate_name_patterns(
    patterns: Iterable[str], names: Iterable[str], kind: str, location: str = ""
) -> list[str]:
    """Return the `names` that match any of `patterns`, each of which must match at least one."""
    patterns = list(patterns)
    names = list(names)
    exact_names = set(names)
    for pattern in patterns:
        if pattern not in exact_names and not select_matching_names([pattern], names):
            raise _build_unknown_name_error(kind, pattern, names, location)
    return select_matching_names(patterns, names)


def _build_unknown_name_error(
    kind: str, name: Any, valid_names: Iterable[str], location: str
) -> InputError:
    message = format_unknown_name_error(kind, name, valid_names)
    return InputError(f"{location}: {message}" if location else message)
