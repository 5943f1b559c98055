"""The factors that scale single sample bins: staterror, shapesys and shapefactor."""

from dataclasses import dataclass

import numpy as np

from hepfit.likelihood.parameters import Parameters
from hepfit.likelihood.prediction.layout import Layout
from hepfit.numerics.arrays import Array, Indices, concatenate_ranges
from hepfit.numerics.linear_maps import LinearMap
from hepfit.workspace.schema import PER_BIN_TYPES

_NO_SLOT = -1


@dataclass(frozen=True, slots=True)
class SampleBinGroups:
    """Possibly overlapping groups of sample bins, as a list of members.

    Attributes:
        sample_bins: The sample bin of each member, in ascending order.
        group_indices: The group of each member.
        group_count: The number of groups.
    """

    sample_bins: Indices
    group_indices: Indices
    group_count: int


class BinFactors:
    """The per-bin parameters, arranged in the slots of blocks that do not couple to each other.

    A block is one bin, or all bins of different channels that a shapefactor links.

    Attributes:
        sample_bins: The sample bin of each factor.
        parameters: The parameter of each factor.
        block_of_bin: The block of each bin.
        slot_count: The largest number of parameters in a block.
        block_indices: The parameters, (block, slot), padded with the parameter count.
        groups: For each bin, one group of all its sample bins, then for each slot one group of the
            sample bins that the slot scales.
    """

    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        self.sample_bins, self.parameters = _list_factors(layout, parameters)
        bins = layout.bin_of_sample_bin[self.sample_bins]
        self.block_of_bin = _label_connected_bins(
            bins, self.parameters, layout.bin_count, len(parameters)
        )
        block_count = int(self.block_of_bin.max()) + 1
        self._has_linked_bins = block_count < layout.bin_count

        unique_parameters, first_factors, unique_of_factor = np.unique(
            self.parameters, return_index=True, return_inverse=True
        )
        block_of_unique = self.block_of_bin[bins[first_factors]]
        slot_of_unique = _rank_within_groups(block_of_unique)
        self.slot_count = int(slot_of_unique.max(initial=-1)) + 1
        self.block_indices: Indices = np.full((block_count, self.slot_count), len(parameters))
        self.block_indices[block_of_unique, slot_of_unique] = unique_parameters

        # The slots of each sample bin's factors. Few sample bins have more than one factor.
        ranks = _rank_within_groups(self.sample_bins)
        slots = np.full((layout.sample_bin_count, int(ranks.max(initial=-1)) + 1), _NO_SLOT)
        slots[self.sample_bins, ranks] = slot_of_unique[unique_of_factor]
        positions = self.block_of_bin[layout.bin_of_sample_bin, None] * self.slot_count + slots
        padded_positions = np.where(slots == _NO_SLOT, self.block_indices.size, positions)
        self._factor_positions = np.ascontiguousarray(padded_positions.T)
        self._sum_by_pair = _build_pair_sum(layout, slots, self.slot_count)
        self.groups = _build_groups(layout, slots, self.slot_count)

    def compute_products(self, block_values: Array) -> Array:
        """Map (batch, block, slot) to the product of the factors, (batch, sample bin)."""
        padded = np.ones((len(block_values), self.block_indices.size + 1))
        padded[:, :-1] = block_values.reshape(len(block_values), self.block_indices.size)
        products: Array = padded.take(self._factor_positions, axis=1).prod(axis=1)
        return products

    def sum_by_pair(self, sample_bin_values: Array) -> Array:
        """Sum the sample bins that each pair of slots scales, as (batch, bin, slot, slot)."""
        shape = (len(sample_bin_values), len(self.block_of_bin), self.slot_count, self.slot_count)
        return self._sum_by_pair(sample_bin_values).reshape(shape)

    def expand_to_bins(self, block_values: Array) -> Array:
        """Map (batch, block, ...) to (batch, bin, ...)."""
        return block_values[:, self.block_of_bin] if self._has_linked_bins else block_values

    def sum_by_block(self, bin_values: Array) -> Array:
        """Sum (batch, bin, ...) to (batch, block, ...)."""
        if not self._has_linked_bins:
            return bin_values
        row_count, _, *trailing_shape = bin_values.shape
        sums = np.zeros((row_count, len(self.block_indices), *trailing_shape))
        np.add.at(sums.swapaxes(0, 1), self.block_of_bin, bin_values.swapaxes(0, 1))
        return sums


def _list_factors(layout: Layout, parameters: Parameters) -> tuple[Indices, Indices]:
    """Return the sample bin and the parameter of every per-bin factor."""
    sample_indices = []
    first_parameters = []
    for sample_index, sample in enumerate(layout.samples):
        for modifier_type, modifiers in sample.modifiers.items():
            if modifier_type not in PER_BIN_TYPES:
                continue
            channel_name = layout.get_channel(sample_index).name
            for name in modifiers.names:
                sample_indices.append(sample_index)
                first_parameters.append(parameters.get_channel_offset(name, channel_name))
    samples = np.array(sample_indices, dtype=np.intp)
    lengths = layout.sample_lengths[samples]
    offsets = np.repeat(np.array(first_parameters, dtype=np.intp), lengths)
    return layout.list_sample_bins(samples), offsets + concatenate_ranges(lengths)


def _label_connected_bins(
    bins: Indices, parameters: Indices, bin_count: int, parameter_count: int
) -> Indices:
    """Number the connected components of the graph with the edges (`bins`, `parameters`)."""
    bin_labels = np.arange(bin_count)
    while True:
        parameter_labels = np.full(parameter_count, bin_count)
        np.minimum.at(parameter_labels, parameters, bin_labels[bins])
        if (parameter_labels[parameters] == bin_labels[bins]).all():
            _, consecutive_labels = np.unique(bin_labels, return_inverse=True)
            return consecutive_labels
        np.minimum.at(bin_labels, bins, parameter_labels[parameters])


def _rank_within_groups(group_indices: Indices) -> Indices:
    """Return, for each element, the number of earlier elements in its group."""
    ranks = np.empty_like(group_indices)
    order = np.argsort(group_indices, kind="stable")
    ranks[order] = concatenate_ranges(np.bincount(group_indices))
    return ranks


def _build_pair_sum(layout: Layout, slots: Indices, slot_count: int) -> LinearMap:
    has_slot = slots != _NO_SLOT
    sample_bins, first_ranks, second_ranks = (has_slot[:, :, None] & has_slot[:, None, :]).nonzero()
    targets = layout.bin_of_sample_bin[sample_bins] * slot_count + slots[sample_bins, first_ranks]
    targets = targets * slot_count + slots[sample_bins, second_ranks]
    shape = (layout.bin_count * slot_count**2, layout.sample_bin_count)
    return LinearMap.from_index_pairs(targets, sample_bins, shape)


def _build_groups(layout: Layout, slots: Indices, slot_count: int) -> SampleBinGroups:
    groups_per_bin = 1 + slot_count
    total_groups = np.zeros(layout.sample_bin_count, dtype=np.intp)
    slot_groups = np.where(slots == _NO_SLOT, _NO_SLOT, slots + 1)
    groups_in_bin = np.column_stack([total_groups, slot_groups])
    sample_bins, ranks = (groups_in_bin != _NO_SLOT).nonzero()
    first_groups = layout.bin_of_sample_bin[sample_bins] * groups_per_bin
    group_indices = first_groups + groups_in_bin[sample_bins, ranks]
    return SampleBinGroups(sample_bins, group_indices, layout.bin_count * groups_per_bin)
