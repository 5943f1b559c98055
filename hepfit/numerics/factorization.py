"""Factorize a block Hessian through its Schur complement, at a cost linear in the block count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from hepfit.numerics.arrays import Array, Indices, Mask, get_diagonal
from hepfit.numerics.block_hessian import BlockHessian, Partition

type SparseMatrix = csr_array[np.float64]

# Adding this to the diagonal fixes a parameter without removing it from the matrices.
FIXED_PARAMETER_PENALTY = 1e80
# Relative to the diagonal; makes an exactly flat direction positive despite rounding errors.
RELATIVE_RIDGE = 1e-13
# Pairs of second-order weight and relative ridge, tried in turn if the Hessian is indefinite.
# Lowering the weight is equivalent to a trust region in the Gauss-Newton metric.
_REGULARIZATION_SCHEDULE = (
    (0.6, RELATIVE_RIDGE),
    (0.25, RELATIVE_RIDGE),
    (0.0, RELATIVE_RIDGE),
    (0.0, 1e-10),
    (0.0, 1e-6),
    (0.0, 1e-2),
)
# With more rows per matrix column, a loop over the columns is faster than LAPACK calls by row.
_MAX_LAPACK_ROWS_PER_COLUMN = 8


@dataclass(frozen=True, slots=True)
class BlockInverse:
    """An inverse Hessian W W^T + L, stored in a size linear in the block count.

    Attributes:
        whitening: W, (parameter, global).
        per_bin_matrix: L, the block-diagonal inverse at fixed global parameters.
    """

    whitening: Array
    per_bin_matrix: SparseMatrix

    def compute_submatrix(self, indices: Indices) -> Array:
        """Return the dense rows and columns `indices`."""
        whitening = self.whitening[indices]
        matrix: Array = whitening @ whitening.T
        per_bin_entries = self.per_bin_matrix[indices][:, indices].tocoo()
        matrix[per_bin_entries.row, per_bin_entries.col] += per_bin_entries.data
        return matrix


@dataclass(frozen=True, slots=True)
class BlockElimination:
    """The result of eliminating the per-bin blocks from a batch of matrices.

    Attributes:
        schur_complement: The Schur complement of the blocks, (batch, global, global).
        block_inverses: The inverse of each block, (batch, block, slot, slot).
        elimination_matrix: E, (batch, block * slot, global). A step d of the global parameters
            moves the minimum of the per-bin parameters by -E d.
        is_positive: Whether all blocks of a row are positive definite.
    """

    schur_complement: Array
    block_inverses: Array
    elimination_matrix: Array
    is_positive: Mask


@dataclass(frozen=True, slots=True)
class Factorization:
    """For each row, the factorized Hessian, which is regularized first if it is indefinite.

    Attributes:
        partition: The block structure.
        block_inverses: The inverse of each block, as in `BlockElimination`.
        elimination_matrix: The matrix E of `BlockElimination`.
        cholesky: The factor U of the Schur complement U^T U. Only the upper triangle is valid.
        is_positive: Whether the factorization succeeded. It fails only for a non-finite Hessian.
        is_exact: Whether the Hessian needed no regularization.
    """

    partition: Partition
    block_inverses: Array
    elimination_matrix: Array
    cholesky: Array
    is_positive: Mask
    is_exact: Mask

    @classmethod
    def from_hessian(cls, hessian: BlockHessian, is_fixed: Mask) -> Self:
        """Factorize `hessian` for the parameters that are not fixed."""
        scales = hessian.compute_scales()
        penalties = FIXED_PARAMETER_PENALTY * is_fixed
        factorization = cls._from_regularized(hessian, 1.0, penalties + RELATIVE_RIDGE * scales)
        for second_order_weight, ridge in _REGULARIZATION_SCHEDULE:
            if factorization.is_positive.all():
                break
            rows = np.flatnonzero(~factorization.is_positive)
            diagonal = penalties[rows] + ridge * scales[rows]
            retry = cls._from_regularized(hessian.select_rows(rows), second_order_weight, diagonal)
            factorization._assign_rows(rows, retry)
        return factorization

    @classmethod
    def _from_regularized(
        cls, hessian: BlockHessian, second_order_weight: float, diagonal: Array
    ) -> Self:
        elimination = eliminate_blocks(hessian, second_order_weight, diagonal)
        cholesky = elimination.schur_complement
        is_positive = elimination.is_positive
        if cholesky.size:
            for row in is_positive.nonzero()[0]:
                # LAPACK is column-major, so it receives the transpose. It works in place.
                _, info = lapack.dpotrf(cholesky[row].T, lower=True, overwrite_a=True, clean=False)
                is_positive[row] = info == 0 and np.isfinite(cholesky[row, -1, -1])
        return cls(
            hessian.partition,
            elimination.block_inverses,
            elimination.elimination_matrix,
            cholesky,
            is_positive,
            is_positive & (second_order_weight == 1),
        )

    @classmethod
    def from_batches(cls, batches: Sequence[Self]) -> Self:
        """Concatenate factorizations along the batch axis."""
        arrays_by_field = zip(*(batch._row_arrays for batch in batches), strict=True)
        return cls(batches[0].partition, *map(np.concatenate, arrays_by_field))

    @property
    def _row_arrays(self) -> tuple[Array, Array, Array, Mask, Mask]:
        return (
            self.block_inverses,
            self.elimination_matrix,
            self.cholesky,
            self.is_positive,
            self.is_exact,
        )

    def select_rows(self, rows: Indices) -> Factorization:
        """Return a copy of the rows at the indices `rows`."""
        return Factorization(
            self.partition,
            self.block_inverses[rows],
            self.elimination_matrix[rows],
            self.cholesky[rows],
            self.is_positive[rows],
            self.is_exact[rows],
        )

    def _assign_rows(self, rows: Indices, source: Self) -> None:
        for target_array, source_array in zip(self._row_arrays, source._row_arrays, strict=True):
            target_array[rows] = source_array

    def solve(self, vectors: Array) -> Array:
        """Return the inverse matrix of each row times that row of `vectors`."""
        global_values, block_values = self.partition.split_vectors(vectors, 0.0)
        flat_block_values = block_values.reshape(len(vectors), 1, self.partition.block_indices.size)
        global_values -= (flat_block_values @ self.elimination_matrix)[:, 0]
        _solve_cholesky(self.cholesky, global_values)
        block_values = np.vecdot(self.block_inverses, block_values[:, :, None])
        block_shifts = self.elimination_matrix @ global_values[..., None]
        block_values -= block_shifts.reshape(block_values.shape)
        return self.partition.join_vectors(global_values, block_values)

    def build_solver(self, row: int) -> Callable[[Array], Array]:
        """Return a function that applies the inverse matrix of one row to a batch of vectors."""
        partition = self.partition
        whitening = self.compute_whitening(row)
        global_columns = whitening @ whitening[partition.global_indices].T
        elimination_matrix = self.elimination_matrix[row]
        block_inverses = self.block_inverses[row]

        def solve_batch(vectors: Array) -> Array:
            global_values, block_values = partition.split_vectors(vectors, 0.0)
            flat_block_values = block_values.reshape(len(vectors), partition.block_indices.size)
            reduced_values = global_values - flat_block_values @ elimination_matrix
            block_solutions = np.vecdot(block_inverses, block_values[:, :, None])
            solutions: Array = reduced_values @ global_columns.T
            solutions += partition.join_vectors(np.zeros(global_values.shape), block_solutions)
            return solutions

        return solve_batch

    def compute_whitening(self, row: int) -> Array:
        """Return W, (parameter, global), with W^T H W = 1 and the blocks at their minimum."""
        global_whitening = self.cholesky[row]
        if global_whitening.size:
            inverse_transpose, _ = lapack.dtrtri(global_whitening.T, lower=True)
            global_whitening = np.triu(inverse_transpose.T)
        block_whitening = -self.elimination_matrix[row] @ global_whitening
        return np.concatenate([global_whitening, block_whitening])[self.partition.positions]

    def compute_inverse_diagonal(self, row: int) -> Array:
        """Return the diagonal of the inverse matrix of one row."""
        global_zeros = np.zeros((1, len(self.partition.global_indices)))
        block_diagonals = get_diagonal(self.block_inverses[row : row + 1])
        diagonal: Array = self.partition.join_vectors(global_zeros, block_diagonals)[0]
        whitening = self.compute_whitening(row)
        diagonal += np.vecdot(whitening, whitening)
        return diagonal

    def compute_inverse(self, row: int) -> BlockInverse:
        """Return the inverse matrix of one row."""
        parameter_count = len(self.partition.positions)
        block_indices = self.partition.block_indices
        first_indices, second_indices = np.broadcast_arrays(
            block_indices[:, :, None], block_indices[:, None, :]
        )
        is_used = (first_indices < parameter_count) & (second_indices < parameter_count)
        coordinates = (first_indices[is_used], second_indices[is_used])
        per_bin_matrix = csr_array(
            (self.block_inverses[row][is_used], coordinates),
            shape=(parameter_count, parameter_count),
        )
        return BlockInverse(self.compute_whitening(row), per_bin_matrix)


def eliminate_blocks(
    hessian: BlockHessian, second_order_weight: float, diagonal: Array
) -> BlockElimination:
    """Eliminate the blocks of `hessian.compute_sum(second_order_weight)` plus `diagonal`."""
    partition = hessian.partition
    matrix = hessian.compute_sum(second_order_weight)
    matrix.add_diagonal(partition, diagonal)
    block_inverses = matrix.per_bin_blocks
    is_positive = _invert_blocks(block_inverses)
    shape = (len(diagonal), partition.block_indices.size, len(partition.global_indices))
    # matmul is slow on stacks of 1 x 1 matrices, which are the most common blocks.
    multiply = np.multiply if block_inverses.shape[-1] == 1 else np.matmul
    elimination_matrix = multiply(block_inverses, matrix.coupling).reshape(shape)
    schur_complement = matrix.global_block
    if elimination_matrix.size:
        schur_complement -= matrix.coupling.reshape(shape).mT @ elimination_matrix
    return BlockElimination(schur_complement, block_inverses, elimination_matrix, is_positive)


def _invert_blocks(blocks: Array) -> Mask:
    """Return which rows are positive definite, and invert (batch, block, slot, slot) in place.

    This is Gauss-Jordan elimination, as NumPy's Cholesky does not report which matrix failed.
    """
    is_positive = np.ones(len(blocks), dtype=bool)
    slot_count = blocks.shape[-1]
    for slot in range(slot_count):
        pivot = blocks[..., slot, slot, None].copy()
        is_positive &= (pivot > 0).all(axis=(1, 2))
        blocks[..., slot, slot] = 1.0
        blocks[..., slot, :] /= pivot
        if slot_count > 1:
            column = blocks[..., slot].copy()
            column[..., slot] = 0.0
            blocks[..., slot] -= column
            blocks -= column[..., None] * blocks[..., slot, None, :]
    return is_positive


def _solve_cholesky(upper: Array, vectors: Array) -> None:
    """Solve U^T U x = b for each row, where U is `upper` and x overwrites b in `vectors`."""
    row_count, column_count = vectors.shape
    if row_count <= _MAX_LAPACK_ROWS_PER_COLUMN * column_count:
        for row in range(row_count):
            vectors[row], _ = lapack.dpotrs(upper[row].T, vectors[row], lower=True)
        return
    for i in range(column_count):
        vectors[:, i] /= upper[:, i, i]
        vectors[:, i + 1 :] -= upper[:, i, i + 1 :] * vectors[:, i, None]
    for i in reversed(range(column_count)):
        vectors[:, i] /= upper[:, i, i]
        vectors[:, :i] -= upper[:, :i, i] * vectors[:, i, None]
