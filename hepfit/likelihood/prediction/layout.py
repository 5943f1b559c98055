"""The flat numbering of the bins, samples and sample bins of a workspace.

A *sample* is one sample of one channel, and a *sample bin* is one bin of a sample. Bins, samples
and sample bins are each numbered consecutively across all channels.
"""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from hepfit.numerics.arrays import Array, Indices, Mask, concatenate_ranges
from hepfit.numerics.linear_maps import LinearMap
from hepfit.workspace.schema import Channel, format_location


@dataclass(frozen=True, slots=True)
class ModifierIndex:
    """All modifiers of one type.

    Attributes:
        samples: The sample of each modifier.
        parameters: The parameter of each modifier.
        columns: The concatenated `Modifiers.columns` of all samples.
    """

    samples: Indices
    parameters: Indices
    columns: tuple[Array, ...]


class Layout:
    """Index arrays that relate channels, bins, samples and sample bins.

    Attributes:
        channels: The channels.
        samples: The samples of all channels.
        bin_count: The number of bins.
        sample_count: The number of samples.
        sample_bin_count: The number of sample bins.
        channel_offsets: The first bin of each channel.
        channel_of_sample: The channel of each sample.
        sample_lengths: The bin count of each sample.
        sample_offsets: The first sample bin of each sample.
        sample_of_sample_bin: The sample of each sample bin.
        bin_of_sample_bin: The bin of each sample bin.
        is_gaussian_bin: Whether each bin is a Gaussian measurement.
        nominal: The nominal yield of each sample bin.
        sum_by_bin: Maps (batch, sample bin) to (batch, bin).
        sum_by_sample: Maps (batch, sample bin) to (batch, sample).
    """

    def __init__(self, channels: Sequence[Channel]) -> None:
        self.channels = channels
        self.samples = [sample for channel in channels for sample in channel.samples]
        self.nominal = _concatenate_arrays([sample.nominal for sample in self.samples])
        bin_counts = np.array([channel.bin_count for channel in channels])
        self.bin_count = int(bin_counts.sum())
        self.sample_count = len(self.samples)
        self.sample_bin_count = len(self.nominal)

        sample_counts = [len(channel.samples) for channel in channels]
        self.channel_offsets: Indices = np.cumsum(bin_counts) - bin_counts
        self.channel_of_sample: Indices = np.repeat(np.arange(len(channels)), sample_counts)
        self.sample_lengths: Indices = bin_counts[self.channel_of_sample]
        self.sample_offsets: Indices = np.cumsum(self.sample_lengths) - self.sample_lengths
        self.sample_of_sample_bin: Indices = np.repeat(
            np.arange(self.sample_count), self.sample_lengths
        )
        first_bins = self.channel_offsets[self.channel_of_sample[self.sample_of_sample_bin]]
        self.bin_of_sample_bin: Indices = first_bins + concatenate_ranges(self.sample_lengths)
        is_gaussian_channel = [channel.is_gaussian for channel in channels]
        self.is_gaussian_bin: Mask = np.repeat(is_gaussian_channel, bin_counts)

        sample_bins = np.arange(self.sample_bin_count)
        self.sum_by_bin = LinearMap.from_index_pairs(
            self.bin_of_sample_bin, sample_bins, (self.bin_count, self.sample_bin_count)
        )
        self.sum_by_sample = LinearMap.from_index_pairs(
            self.sample_of_sample_bin, sample_bins, (self.sample_count, self.sample_bin_count)
        )

    def index_modifiers(
        self, modifier_type: str, parameter_indices: Mapping[str, int], column_count: int = 0
    ) -> ModifierIndex:
        """Return all modifiers of one type, with the first `column_count` columns of their data."""
        sample_indices = self.find_modified_samples(modifier_type)
        groups = [self.samples[index].modifiers[modifier_type] for index in sample_indices.tolist()]
        names = chain.from_iterable(group.names for group in groups)
        return ModifierIndex(
            samples=np.repeat(sample_indices, [len(group.names) for group in groups]),
            parameters=np.fromiter(map(parameter_indices.__getitem__, names), dtype=np.intp),
            columns=tuple(
                _concatenate_arrays([group.columns[column] for group in groups])
                for column in range(column_count)
            ),
        )

    def find_modified_samples(self, modifier_type: str) -> Indices:
        """Return the samples that have a modifier of one type."""
        return np.flatnonzero([modifier_type in sample.modifiers for sample in self.samples])

    def list_sample_bins(self, sample_indices: Indices) -> Indices:
        """Return the concatenated sample bins of the samples `sample_indices`."""
        lengths = self.sample_lengths[sample_indices]
        offsets: Indices = np.repeat(self.sample_offsets[sample_indices], lengths)
        return offsets + concatenate_ranges(lengths)

    def get_channel(self, sample_index: int) -> Channel:
        """Return the channel of a sample."""
        return self.channels[int(self.channel_of_sample[sample_index])]

    def format_bin(self, bin_index: int) -> str:
        """Return the name of a bin in messages."""
        channel_index = int(np.searchsorted(self.channel_offsets, bin_index, side="right")) - 1
        location = format_location(self.channels[channel_index].name)
        return f"{location}, bin {bin_index - self.channel_offsets[channel_index]}"


def _concatenate_arrays(arrays: list[array[float]]) -> Array:
    return np.frombuffer(b"".join(arrays))
