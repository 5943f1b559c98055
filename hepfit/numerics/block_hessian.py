"""Hessians of global parameters and of independent blocks of per-bin parameters."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hepfit.numerics.arrays import Array, Indices, get_diagonal

_MIN_SCALE = 1e-60  # a smaller second derivative is rounding error


@dataclass(frozen=True, slots=True)
class Partition:
    """A split of the parameters into global parameters and blocks that couple only through them.

    Attributes:
        global_indices: The global parameters.
        block_indices: The parameters of each block, (block, slot). Blocks are padded to equal
            length with the parameter count, which is the index of no parameter.
        positions: The position of each parameter among the global parameters followed by the
            flattened blocks.
    """

    global_indices: Indices
    block_indices: Indices
    positions: Indices

    @classmethod
    def from_indices(
        cls, global_indices: Indices, block_indices: Indices, parameter_count: int
    ) -> Self:
        """Build a partition, and compute its `positions`."""
        order = np.concatenate([global_indices, block_indices.ravel()])
        positions = np.empty(parameter_count + 1, dtype=np.intp)
        positions[order] = np.arange(len(order))
        return cls(global_indices, block_indices, positions[:parameter_count])

    def split_vectors(self, vectors: Array, padding: float) -> tuple[Array, Array]:
        """Split (batch, parameter) into (batch, global) and (batch, block, slot)."""
        padded = np.empty((len(vectors), len(self.positions) + 1))
        padded[:, :-1] = vectors
        padded[:, -1] = padding
        return padded.take(self.global_indices, axis=1), padded.take(self.block_indices, axis=1)

    def join_vectors(self, global_values: Array, block_values: Array) -> Array:
        """Invert `split_vectors`."""
        flat_block_values = block_values.reshape(len(block_values), self.block_indices.size)
        ordered = np.concatenate([global_values, flat_block_values], axis=1)
        return ordered.take(self.positions, axis=1)


@dataclass(frozen=True, slots=True)
class BlockMatrix:
    """A batch of symmetric matrices over a `Partition`, without the zeros between blocks.

    Attributes:
        global_block: The entries between global parameters, (batch, global, global).
        coupling: The entries between per-bin and global parameters, (batch, block, slot, global).
        per_bin_blocks: The entries within each block, (batch, block, slot, slot).
    """

    global_block: Array
    coupling: Array
    per_bin_blocks: Array

    def __add__(self, other: BlockMatrix) -> BlockMatrix:
        return BlockMatrix(
            self.global_block + other.global_block,
            self.coupling + other.coupling,
            self.per_bin_blocks + other.per_bin_blocks,
        )

    def __mul__(self, factor: float) -> BlockMatrix:
        return BlockMatrix(
            self.global_block * factor, self.coupling * factor, self.per_bin_blocks * factor
        )

    def select_rows(self, rows: Indices) -> BlockMatrix:
        """Return a copy of the matrices at the indices `rows`."""
        return BlockMatrix(self.global_block[rows], self.coupling[rows], self.per_bin_blocks[rows])

    def add_diagonal(self, partition: Partition, diagonal: Array, padding: float = 0.0) -> None:
        """Add `diagonal`, (batch, parameter), in place, and `padding` to the unused slots."""
        global_diagonal, per_bin_diagonal = partition.split_vectors(diagonal, padding)
        get_diagonal(self.global_block)[:] += global_diagonal
        get_diagonal(self.per_bin_blocks)[:] += per_bin_diagonal


@dataclass(frozen=True, slots=True)
class BlockHessian:
    """A batch of Hessians, each the sum of two matrices.

    Attributes:
        partition: The block structure.
        gauss_newton: The positive semi-definite summand.
        second_order: The Hessian minus `gauss_newton`, which can be indefinite.
    """

    partition: Partition
    gauss_newton: BlockMatrix
    second_order: BlockMatrix

    def select_rows(self, rows: Indices) -> BlockHessian:
        """Return the Hessians at the ascending indices `rows`."""
        if len(rows) == len(self.gauss_newton.global_block):
            return self
        return BlockHessian(
            self.partition, self.gauss_newton.select_rows(rows), self.second_order.select_rows(rows)
        )

    def compute_sum(self, second_order_weight: float = 1.0) -> BlockMatrix:
        """Return `gauss_newton + second_order_weight * second_order`, in new arrays."""
        if second_order_weight == 1:
            return self.gauss_newton + self.second_order
        return self.gauss_newton + self.second_order * second_order_weight

    def to_gauss_newton(self) -> BlockHessian:
        """Return the Gauss-Newton approximation."""
        zero = BlockMatrix(
            np.zeros_like(self.second_order.global_block),
            np.zeros_like(self.second_order.coupling),
            np.zeros_like(self.second_order.per_bin_blocks),
        )
        return BlockHessian(self.partition, self.gauss_newton, zero)

    def with_damping(self, damping: Array) -> BlockHessian:
        """Return a copy with `damping`, (batch, parameter), added to the diagonal."""
        damped = BlockMatrix(
            self.gauss_newton.global_block.copy(),
            self.gauss_newton.coupling,
            self.gauss_newton.per_bin_blocks.copy(),
        )
        damped.add_diagonal(self.partition, damping)
        return BlockHessian(self.partition, damped, self.second_order)

    def compute_scales(self) -> Array:
        """Return the diagonal of `gauss_newton`, with 1 in place of 0, as (batch, parameter)."""
        scales = self.partition.join_vectors(
            get_diagonal(self.gauss_newton.global_block),
            get_diagonal(self.gauss_newton.per_bin_blocks),
        )
        scales[scales < _MIN_SCALE] = 1.0
        return scales

    def to_dense(self) -> Array:
        """Return the Hessians as (batch, parameter, parameter)."""
        matrix = self.compute_sum()
        global_indices = self.partition.global_indices
        block_indices = self.partition.block_indices
        padded_size = len(self.partition.positions) + 1
        dense = np.zeros((len(matrix.global_block), padded_size, padded_size))
        dense[:, global_indices[:, None], global_indices] = matrix.global_block
        dense[:, block_indices[:, :, None], global_indices] = matrix.coupling
        dense[:, global_indices, block_indices[:, :, None]] = matrix.coupling
        dense[:, block_indices[:, :, None], block_indices[:, None, :]] = matrix.per_bin_blocks
        return dense[:, :-1, :-1]
