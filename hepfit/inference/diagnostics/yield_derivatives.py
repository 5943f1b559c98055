"""The reported yields as sums of sample bins, and their derivatives."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hepfit.likelihood.model import Model
from hepfit.likelihood.prediction.evaluation import RateEvaluation
from hepfit.likelihood.prediction.formulas import shift_from_zero
from hepfit.numerics.arrays import Array, Indices, split_by_memory
from hepfit.numerics.factorization import SparseMatrix

type SampleKey = tuple[str, str]  # the names of a channel and of a sample

_NO_TARGET = -1


@dataclass(frozen=True)
class ChannelSlice:
    """The position of one channel's yields among all reported yields.

    They form a matrix with a row for each sample, then for the background and for the total. It has
    a column for each bin, then one for their sum.
    """

    sample_names: list[str]
    start: int
    column_count: int

    @property
    def row_count(self) -> int:
        return len(self.sample_names) + 2

    @property
    def stop(self) -> int:
        return self.start + self.row_count * self.column_count

    def get_row_start(self, row: int) -> int:
        """Return the index of a row's first yield. A negative `row` counts from the end."""
        return self.start + row % self.row_count * self.column_count


class YieldAggregator:
    """A sparse linear map from the sample bins of a model to all reported yields."""

    def __init__(self, model: Model, signals: Collection[SampleKey]) -> None:
        self._parameters = model.parameters
        self.rate_model = model.likelihood.rate_model
        self.channel_slices: dict[str, ChannelSlice] = {}
        layout = self.rate_model.layout
        yield_count = 0
        row_starts = []  # for each sample, the starts of its row, the background row and the total
        for channel in layout.channels:
            # A sample with a yield-dependent MC uncertainty occurs twice in the layout.
            names = list(dict.fromkeys(sample.name for sample in channel.samples))
            rows_by_name = {name: row for row, name in enumerate(names)}
            channel_slice = ChannelSlice(names, yield_count, channel.bin_count + 1)
            self.channel_slices[channel.name] = channel_slice
            yield_count = channel_slice.stop
            for sample in channel.samples:
                sample_start = channel_slice.get_row_start(rows_by_name[sample.name])
                is_signal = (channel.name, sample.name) in signals
                background_start = _NO_TARGET if is_signal else channel_slice.get_row_start(-2)
                row_starts.append((sample_start, background_start, channel_slice.get_row_start(-1)))
        self._matrix = self._build_matrix(np.array(row_starts), yield_count)

    def _build_matrix(self, row_starts: Indices, yield_count: int) -> SparseMatrix:
        """Add each sample bin to its own column, and to the sum's column, of each of its rows."""
        layout = self.rate_model.layout
        starts_by_sample_bin = row_starts[layout.sample_of_sample_bin]
        sample_bins, row_kinds = np.nonzero(starts_by_sample_bin != _NO_TARGET)
        starts = starts_by_sample_bin[sample_bins, row_kinds]
        samples = layout.sample_of_sample_bin[sample_bins]
        bin_targets = starts + sample_bins - layout.sample_offsets[samples]
        sum_targets = starts + layout.sample_lengths[samples]
        coordinates = (np.concatenate([bin_targets, sum_targets]), np.tile(sample_bins, 2))
        ones = np.ones(2 * len(sample_bins))
        return csr_array((ones, coordinates), shape=(yield_count, layout.sample_bin_count))

    def evaluate_yields(self, points: Array, indices: Indices | None = None) -> Array:
        """Return all yields, or those at `indices`, as (point, yield)."""
        matrix = self._matrix if indices is None else self._matrix[indices]
        yield_count, sample_bin_count = matrix.shape
        values = np.empty((len(points), yield_count))
        for rows in split_by_memory(len(points), sample_bin_count + points.shape[1]):
            sample_yields = self._evaluate_sample_bins(points[rows])
            values[rows] = (matrix @ sample_yields.T).T
        return values

    def get_weights(self, indices: Indices) -> Array:
        """Return (yield, sample bin) weights: 1 for the terms of each yield, and otherwise 0."""
        return self._matrix[indices].toarray()

    def find_representatives(self) -> Indices:
        """Return, for each yield, the index of the first yield that sums the same sample bins."""
        matrix = self._matrix.sorted_indices()
        first_indices: dict[bytes, int] = {}
        representatives = []
        for index, sample_bins in enumerate(np.split(matrix.indices, matrix.indptr[1:-1])):
            representatives.append(first_indices.setdefault(sample_bins.tobytes(), index))
        return np.array(representatives)

    def compute_secant_slopes(self, point: Array, steps: Array) -> tuple[Array, SparseMatrix]:
        """Return central differences, as (yield, global parameter) and (yield, any parameter).

        The second matrix has only the per-bin parameters. Steps are clipped at the bounds.
        """
        ends = np.clip(
            [point - steps, point + steps], self._parameters.lower, self._parameters.upper
        )
        lower, upper = np.where(steps > 0, ends, point)
        secants = _Secants(point, lower, upper)
        return self._compute_global_slopes(secants), self._compute_per_bin_slopes(secants)

    def _compute_global_slopes(self, secants: _Secants) -> Array:
        global_indices = self.rate_model.partition.global_indices
        inverse_lengths = secants.inverse_lengths
        slopes = np.zeros((self._matrix.shape[0], len(global_indices)))
        moving_columns = np.flatnonzero(inverse_lengths[global_indices])
        row_size = self.rate_model.layout.sample_bin_count + len(secants.point)
        for columns in split_by_memory(moving_columns, row_size):
            indices = global_indices[columns]
            differences = self._compute_differences(secants, list(indices))
            slopes[:, columns] = self._matrix @ (differences.T * inverse_lengths[indices])
        return slopes

    def _compute_per_bin_slopes(self, secants: _Secants) -> SparseMatrix:
        # A sample bin depends only on its own block, so the parameters with the same slot (position
        # within a block) can all be shifted at once.
        layout = self.rate_model.layout
        parameter_count = len(secants.point)
        block_indices = self.rate_model.partition.block_indices  # padded with `parameter_count`
        blocks = self.rate_model.bin_factors.block_of_bin[layout.bin_of_sample_bin]
        indices_by_slot = block_indices[blocks].T  # (slot, sample bin)
        slots, sample_bins = np.nonzero(indices_by_slot < parameter_count)
        indices = indices_by_slot[slots, sample_bins]
        slopes = np.empty(0)
        if len(indices):
            differences = self._compute_differences(secants, list(block_indices.T))
            slopes = differences[slots, sample_bins] * secants.inverse_lengths[indices]
        shape = (layout.sample_bin_count, parameter_count)
        return self._matrix @ csr_array((slopes, (sample_bins, indices)), shape=shape)

    def _compute_differences(self, secants: _Secants, index_groups: Sequence[Indices]) -> Array:
        """Return the change of all sample bins along the secants of each group of parameters."""
        is_moved = np.zeros((len(index_groups), len(secants.point) + 1), dtype=bool)
        for row, indices in enumerate(index_groups):
            is_moved[row, indices] = True
        is_moved = is_moved[:, :-1]  # the last column received the padding indices
        upper_yields = self._evaluate_sample_bins(np.where(is_moved, secants.upper, secants.point))
        lower_yields = self._evaluate_sample_bins(np.where(is_moved, secants.lower, secants.point))
        return upper_yields - lower_yields

    def _evaluate_sample_bins(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            sample_yields: Array = RateEvaluation(self.rate_model, points).sample_yields
        return sample_yields


class _Secants:
    """The range of each parameter's secant around `point`; empty for a constant parameter."""

    def __init__(self, point: Array, lower: Array, upper: Array) -> None:
        self.point = point
        self.lower = lower
        self.upper = upper
        self.inverse_lengths: Array = np.zeros(len(point))
        np.divide(1.0, upper - lower, out=self.inverse_lengths, where=upper > lower)


class YieldEvaluation:
    """The yield `indices[row]` at `points[row]`, for each row of a batch."""

    def __init__(self, aggregator: YieldAggregator, indices: Indices, points: Array) -> None:
        self._weights = aggregator.get_weights(indices)
        self._rates = RateEvaluation(aggregator.rate_model, shift_from_zero(points))
        self.values: Array = np.vecdot(self._weights, self._rates.sample_yields)

    def compute_gradients(self) -> Array:
        """Return the exact gradients, (row, parameter)."""
        return self._rates.compute_weighted_gradient(self._weights)
