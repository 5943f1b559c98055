"""Sums over index lists for a batch, as sparse or dense matrix products."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from hepfit.numerics.arrays import Array, Indices

type IntegerArray = NDArray[np.integer]
type Matrix = Array | csc_array[np.float64] | csr_array[np.float64]

# Up to this many elements, multiplying the zeros costs less than a call to scipy.sparse.
_MAX_DENSE_ELEMENT_COUNT = 20_000
# The factor on `_MAX_DENSE_ELEMENT_COUNT` for a sparse matrix that is constructed at each call.
_CONSTRUCTION_COST_RATIO = 10


class LinearMap:
    """A constant matrix, stored sparse or dense, whichever is faster."""

    def __init__(
        self, weights: Array, targets: IntegerArray, offsets: IntegerArray, output_count: int
    ) -> None:
        """Add `weights[k]` times input i to `targets[k]`, for offsets[i] <= k < offsets[i + 1]."""
        columns = (weights, targets.astype(np.int32, copy=False), offsets.astype(np.int32))
        sparse = csc_array(columns, shape=(output_count, len(offsets) - 1))
        element_count = output_count * len(offsets)
        is_dense = element_count <= max(_MAX_DENSE_ELEMENT_COUNT, 2 * len(weights))
        self.matrix: Matrix = sparse.toarray() if is_dense else sparse

    @classmethod
    def from_index_pairs(cls, targets: Indices, sources: Indices, shape: tuple[int, int]) -> Self:
        """Add each of the ascending `sources` to its target. `shape` is (output, input)."""
        output_count, input_count = shape
        offsets = np.searchsorted(sources, np.arange(input_count + 1))
        return cls(np.ones(len(sources)), targets, offsets, output_count)

    @cached_property
    def transpose(self) -> Matrix:
        """The transposed matrix."""
        return self.matrix.T

    def __call__(self, inputs: Array) -> Array:
        """Map (batch, input) to (batch, output)."""
        return _apply_matrix(self.matrix, inputs)

    def apply_transpose(self, outputs: Array) -> Array:
        """Map (batch, output) to (batch, input)."""
        return _apply_matrix(self.transpose, outputs)


def _apply_matrix(matrix: Matrix, vectors: Array) -> Array:
    if isinstance(matrix, np.ndarray):
        products: Array = vectors @ matrix.T
        return products
    return np.ascontiguousarray((matrix @ vectors.T).T)


class WeightedSums:
    """Weighted sums of vectors, where both the vectors and the weights vary across the batch."""

    def __init__(self, targets: Indices, sources: Indices, output_count: int) -> None:
        """Add each of `sources` to its target. `targets` ascend, and no pair may repeat."""
        self._sources = sources.astype(np.int32)
        self._targets = targets
        self._offsets = np.searchsorted(targets, np.arange(output_count)).astype(np.int32)

    def __call__(self, weights: Array, vectors: Array) -> Array:
        """Map (batch, pair) and (batch, source, column) to (batch, output, column)."""
        batch_size, source_count, column_count = vectors.shape
        output_count = len(self._offsets)
        dense_cost = output_count * source_count * (batch_size * column_count + 1)
        if dense_cost <= _CONSTRUCTION_COST_RATIO * _MAX_DENSE_ELEMENT_COUNT:
            dense = np.zeros((batch_size, output_count, source_count))
            dense[:, self._targets, self._sources] = weights
            dense_sums: Array = dense @ vectors
            return dense_sums

        # One block-diagonal matrix serves the whole batch.
        rows = np.arange(batch_size, dtype=np.int32)[:, None]
        offsets = np.append(self._offsets + len(self._sources) * rows, np.int32(weights.size))
        sources = (self._sources + source_count * rows).ravel()
        matrix = csr_array(
            (weights.ravel(), sources, offsets),
            shape=(batch_size * output_count, batch_size * source_count),
        )
        sums: Array = matrix @ vectors.reshape(batch_size * source_count, column_count)
        return sums.reshape(batch_size, output_count, column_count)
