"""The shifts that histosys modifiers add to the bins of a sample.

With every interpolation code, a shift is a * x + s * f(x). The antisymmetric coefficient a and the
symmetric coefficient s are half the difference and half the sum of the two variations, and f is the
interpolation function.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hepfit.likelihood.prediction.bin_factors import SampleBinGroups
from hepfit.likelihood.prediction.interpolation import (
    INTERPOLATION_FUNCTIONS,
    FunctionValues,
    evaluate_smooth_abs,
)
from hepfit.likelihood.prediction.layout import Layout
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.linear_maps import LinearMap


@dataclass(frozen=True, slots=True)
class HistosysEntries:
    """The nonzero variations, one for each sample bin and parameter, sorted by sample bin.

    Attributes:
        sample_bins: The sample bin of each entry.
        parameters: The parameter of each entry.
        up_shifts: The change of the yield at x = 1.
        down_shifts: The change of the yield at x = -1.
    """

    sample_bins: Indices
    parameters: Indices
    up_shifts: Array
    down_shifts: Array

    @classmethod
    def from_layout(cls, layout: Layout, parameter_indices: Mapping[str, int]) -> Self:
        """Collect the variations of all samples."""
        modifiers = layout.index_modifiers("histosys", parameter_indices, column_count=2)
        up_yields, down_yields = modifiers.columns
        sample_bins = layout.list_sample_bins(modifiers.samples)
        parameters = np.repeat(modifiers.parameters, layout.sample_lengths[modifiers.samples])
        nominal = layout.nominal[sample_bins]
        up_shifts = up_yields - nominal
        down_shifts = down_yields - nominal
        order = np.flatnonzero((up_shifts != 0) | (down_shifts != 0))
        order = order[np.argsort(sample_bins[order], kind="stable")]
        return cls(sample_bins[order], parameters[order], up_shifts[order], down_shifts[order])


class HistosysVariations:
    """The shifts of all sample bins as a linear map of x and f(x).

    A *column* is one histosys parameter, and a *term* is a column with one interpolation range.
    The first terms are the columns with their default ranges. One further term follows for each
    distinct pair of column and sample-specific range.
    """

    def __init__(
        self,
        layout: Layout,
        entries: HistosysEntries,
        entry_columns: Indices,
        codes: Sequence[str],
        column_ranges: Sequence[float],
        entry_ranges: Array | None,
        groups: SampleBinGroups,
    ) -> None:
        """Compile the entries. A positive value in `entry_ranges` overrides the column's range."""
        self._column_count = len(codes)
        self._column_of_term = np.arange(self._column_count)
        ranges = np.array(column_ranges, dtype=float)
        entry_terms = entry_columns
        if entry_ranges is not None:
            has_range = entry_ranges > 0
            pairs = np.column_stack([entry_columns, entry_ranges])[has_range]
            unique_pairs, pair_indices = np.unique(pairs, axis=0, return_inverse=True)
            added_columns, added_ranges = unique_pairs.T
            entry_terms = entry_columns.copy()
            entry_terms[has_range] = self._column_count + pair_indices
            self._column_of_term = np.append(self._column_of_term, added_columns.astype(np.intp))
            ranges = np.append(ranges, added_ranges)
        self._term_count = len(ranges)
        self._ranges = ranges if (ranges != 1).any() else None
        term_codes = np.array(codes, dtype=str)[self._column_of_term]
        self._terms_by_other_code = {
            code: np.flatnonzero(term_codes == code) for code in set(codes) - {"code4p"}
        }

        coefficients = _build_coefficient_matrix(
            entries, entry_terms, layout.sample_bin_count, self._term_count
        )
        self._coefficients = coefficients
        self._sum_by_term = LinearMap(
            coefficients.data, coefficients.indices, coefficients.indptr, 2 * self._term_count
        )
        samples = SampleBinGroups(
            np.arange(layout.sample_bin_count), layout.sample_of_sample_bin, layout.sample_count
        )
        self._sample_count = layout.sample_count
        self._sum_by_sample = _build_group_sum(coefficients, samples, layout.sample_bin_count)
        self._group_count = groups.group_count
        self._sum_by_group = _build_group_sum(
            coefficients[groups.sample_bins], groups, layout.sample_bin_count
        )

    def evaluate_interpolation(self, x: Array) -> FunctionValues:
        """Map (batch, column) to the interpolation function of each term."""
        if self._column_count == 0:
            return FunctionValues(x, x, x)
        x = self._expand_columns(x)
        if self._ranges is None:
            return self._evaluate_unit_range(x)
        scaled = self._evaluate_unit_range(x / self._ranges)
        return FunctionValues(
            scaled.values * self._ranges,
            scaled.first_derivatives,
            scaled.second_derivatives / self._ranges,
        )

    def _evaluate_unit_range(self, x: Array) -> FunctionValues:
        result = evaluate_smooth_abs(x)
        for code, terms in self._terms_by_other_code.items():
            replacement = INTERPOLATION_FUNCTIONS[code](x[:, terms])
            result.values[:, terms] = replacement.values
            result.first_derivatives[:, terms] = replacement.first_derivatives
            result.second_derivatives[:, terms] = replacement.second_derivatives
        return result

    def _expand_columns(self, x: Array) -> Array:
        return x if self._term_count == self._column_count else x[:, self._column_of_term]

    def sum_by_column(self, term_values: Array) -> Array:
        """Sum the terms of each column, along the last axis."""
        column_count = self._column_count
        if self._term_count == column_count:
            return term_values
        sums = term_values[..., :column_count].copy()
        np.add.at(sums.T, self._column_of_term[column_count:], term_values.T[column_count:])
        return sums

    def compute_shifts(self, x: Array, interpolation: FunctionValues) -> Array:
        """Map (batch, column) to the total shifts, (batch, sample bin)."""
        basis = np.concatenate([self._expand_columns(x), interpolation.values], axis=1)
        return self._sum_by_term.apply_transpose(basis)

    def sum_coefficients(self, weights: Array) -> tuple[Array, Array]:
        """Return the weighted sums of a and of s over all sample bins, each (batch, term)."""
        sums = self._sum_by_term(weights)
        return sums[:, : self._term_count], sums[:, self._term_count :]

    def sum_coefficients_by_sample(self, weights: Array) -> tuple[Array, Array]:
        """Return the weighted sums of a and of s, each (batch, sample, column)."""
        shape = (len(weights), self._sample_count, 2, self._term_count)
        sums = self.sum_by_column(self._sum_by_sample(weights).reshape(shape))
        return sums[:, :, 0], sums[:, :, 1]

    def compute_sample_gradients(self, weights: Array, interpolation: FunctionValues) -> Array:
        """Return the gradient of each sample's weighted shifts, (batch, sample, column)."""
        sums = self._sum_by_sample(weights)
        return self._compute_gradients(sums, self._sample_count, interpolation)

    def compute_group_gradients(self, weights: Array, interpolation: FunctionValues) -> Array:
        """Return the gradient of each group's weighted shifts, (batch, group, column)."""
        sums = self._sum_by_group(weights)
        return self._compute_gradients(sums, self._group_count, interpolation)

    def _compute_gradients(
        self, coefficient_sums: Array, group_count: int, interpolation: FunctionValues
    ) -> Array:
        sums = coefficient_sums.reshape(len(coefficient_sums), group_count, 2, self._term_count)
        gradients: Array = sums[:, :, 1] * interpolation.first_derivatives[:, None]
        gradients += sums[:, :, 0]
        return self.sum_by_column(gradients)

    def add_outer_products(
        self, hessians: Array, sample_bins: Indices, weights: Array, interpolation: FunctionValues
    ) -> None:
        """Add the weighted outer product of each shift's gradient. `weights` must be sparse."""
        for row in np.flatnonzero(weights.any(axis=1)):
            is_nonzero = weights[row] != 0
            coefficients = self._coefficients[sample_bins[is_nonzero]].toarray()
            antisymmetric, symmetric = np.split(coefficients, 2, axis=1)
            term_gradients = antisymmetric + symmetric * interpolation.first_derivatives[row]
            gradients = self.sum_by_column(term_gradients)
            hessians[row] += gradients.T * weights[row, is_nonzero] @ gradients


def _build_coefficient_matrix(
    entries: HistosysEntries, entry_terms: Indices, sample_bin_count: int, term_count: int
) -> csr_array[np.float64]:
    """Return one row for each sample bin: the coefficients a of all terms, then all s."""
    # The arrays are filled in place, since large workspaces have millions of entries.
    coefficients = np.empty((len(entry_terms), 2))
    np.subtract(entries.up_shifts, entries.down_shifts, out=coefficients[:, 0])
    np.add(entries.up_shifts, entries.down_shifts, out=coefficients[:, 1])
    coefficients /= 2
    indices = np.empty(coefficients.shape, dtype=np.int32)
    indices[:] = entry_terms[:, None]
    indices[:, 1] += term_count
    entry_offsets = np.searchsorted(entries.sample_bins, np.arange(sample_bin_count + 1))
    return csr_array(
        (coefficients.ravel(), indices.ravel(), 2 * entry_offsets.astype(np.int32)),
        shape=(sample_bin_count, 2 * term_count),
    )


def _build_group_sum(
    coefficients: csr_array[np.float64], groups: SampleBinGroups, sample_bin_count: int
) -> LinearMap:
    """Return the map from weights to coefficient sums; `coefficients` has a row for each member."""
    _, row_length = coefficients.shape
    group_offsets = (groups.group_indices * row_length).astype(np.int32)
    targets = np.repeat(group_offsets, np.diff(coefficients.indptr))
    targets += coefficients.indices
    first_members = np.searchsorted(groups.sample_bins, np.arange(sample_bin_count + 1))
    offsets = coefficients.indptr[first_members]
    return LinearMap(coefficients.data, targets, offsets, groups.group_count * row_length)
