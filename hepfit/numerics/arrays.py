"""Array types, and the splitting of rows into batches."""

import math

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Budgets for the elements of a batch's largest arrays. `CACHE_ELEMENT_COUNT` keeps elementwise
# operations in the processor's cache. `MEMORY_ELEMENT_COUNT` only bounds the memory, for work with
# a high cost per call.
CACHE_ELEMENT_COUNT = 300_000
MEMORY_ELEMENT_COUNT = 2_000_000


def get_diagonal(matrices: Array) -> Array:
    """Return a writable view of the diagonals of a stack of matrices."""
    view: Array = np.einsum("...ii->...i", matrices)
    return view


def split_rows(rows: Indices, batch_size: int) -> list[Indices]:
    """Split `rows` into batches of nearly equal length, at most `batch_size`."""
    if len(rows) == 0:
        return []
    if len(rows) <= batch_size:
        return [rows]
    return np.array_split(rows, math.ceil(len(rows) / batch_size))


def compute_batch_size(
    row_size: int, *, max_element_count: int = CACHE_ELEMENT_COUNT, min_batch_size: int = 1
) -> int:
    """Return how many rows of `row_size` elements fit into `max_element_count`."""
    return max(min_batch_size, max_element_count // max(row_size, 1))


def split_by_memory(
    rows: Indices | int,
    row_size: int,
    *,
    max_element_count: int = CACHE_ELEMENT_COUNT,
    min_batch_size: int = 1,
) -> list[Indices]:
    """Split `rows`, or `arange(rows)` for an integer, into batches within `max_element_count`."""
    indices = rows if isinstance(rows, np.ndarray) else np.arange(rows)
    batch_size = compute_batch_size(
        row_size, max_element_count=max_element_count, min_batch_size=min_batch_size
    )
    return split_rows(indices, batch_size)


def concatenate_ranges(lengths: Indices) -> Indices:
    """Return the concatenation of `arange(length)` for each of `lengths`."""
    offsets = np.cumsum(lengths) - lengths
    return np.arange(lengths.sum()) - np.repeat(offsets, lengths)


def compress_indices(indices: Indices) -> Indices | slice:
    """Return ascending `indices` as a slice if they are contiguous, since slicing is faster."""
    if len(indices) and indices[-1] - indices[0] == len(indices) - 1:
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices


def select_columns(matrix: Array, columns: Indices | slice) -> Array:
    """Return `matrix[:, columns]`. Unlike fancy indexing, `take` keeps the rows contiguous."""
    if isinstance(columns, slice):
        return matrix[:, columns]
    return matrix.take(columns, axis=1)
