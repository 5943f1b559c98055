"""Inspect and convert the types of branch values: scalars, NumPy arrays or Awkward arrays."""

from typing import Any

import numpy as np

JAGGED_RANK = 2  # of an array with a list for each event
_MAX_EXACT_INTEGER = 2**53  # in double precision


def get_rank(values: Any) -> int:
    """Return 0 for a scalar, 1 for a value per event, and 2 for a list per event."""
    return getattr(values, "ndim", 0)


def get_dtype(values: Any) -> np.dtype[Any]:
    """Return the type of the innermost elements."""
    if not _is_awkward(values):
        array_dtype: np.dtype[Any] = np.asarray(values).dtype
        return array_dtype
    element_type = values.type
    while hasattr(element_type, "content"):
        element_type = element_type.content
    if not hasattr(element_type, "primitive"):
        raise ValueError(f"expected a branch of numbers, got the type {element_type}")
    dtype: np.dtype[Any] = np.dtype(element_type.primitive)
    return dtype


def is_boolean(values: Any) -> bool:
    """Return whether the elements are Booleans."""
    return get_dtype(values) == np.bool_


def cast_values(values: Any, dtype: type[np.generic]) -> Any:
    """Convert the elements, keeping the structure."""
    if not _is_awkward(values):
        return np.asarray(values).astype(dtype, copy=False)[()]
    import awkward as ak

    return ak.values_astype(values, dtype)


def to_boolean(values: Any) -> Any:
    """Convert to Booleans; 0 and NaN are false."""
    if is_boolean(values):
        return values
    return (values != 0) & (values == values)


def to_double(values: Any) -> Any:
    """Convert to double precision, in which ROOT computes whatever a branch holds."""
    return cast_values(values, np.float64)


def to_bits(values: Any, operator: str) -> Any:
    """Widen integers to 64 bits, so that a mask of any size applies. Booleans are unchanged."""
    dtype = get_dtype(values)
    if dtype in (np.bool_, np.uint64):
        return values
    if dtype.kind == "f":
        is_exact_integer = (np.trunc(values) == values) & (np.abs(values) < _MAX_EXACT_INTEGER)
        if not np.all(is_exact_integer):
            raise ValueError(f"{operator} takes integers below 2**53")
    return cast_values(values, np.int64)


def _is_awkward(values: Any) -> bool:
    return hasattr(values, "layout")
