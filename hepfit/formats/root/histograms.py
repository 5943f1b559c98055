"""Convert a stored TH1, including its bin labels and the entries in its fill buffer."""

from dataclasses import replace
from typing import Any

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.histograms import Histogram

_AXIS_MEMBERS = ("fXaxis", "fYaxis", "fZaxis")
_CAN_EXTEND_BIT = 2  # of TAxis::fBits2


def convert_histogram(root_histogram: Any, origin: str) -> Histogram:
    """Convert a histogram that uproot has read."""
    histogram = Histogram.from_plottable(root_histogram, origin)
    axes = [root_histogram.member(name) for name in _AXIS_MEMBERS[: len(histogram.edges)]]
    histogram = replace(histogram, labels=tuple(map(_read_labels, axes)))
    buffer = root_histogram.member("fBuffer", none_if_missing=True)
    return _add_buffered_entries(histogram, buffer, axes)


def _read_labels(axis: Any) -> tuple[str, ...]:
    labels = [""] * axis.member("fNbins")
    # The list is in the order of labeling; each label has its bin number as its unique ID.
    stored_labels = axis.member("fLabels", none_if_missing=True) or ()
    for position, label in enumerate(stored_labels, 1):
        bin_number = label.all_members.get("@fUniqueID") or position
        if bin_number <= len(labels):
            labels[bin_number - 1] = str(label)
    return tuple(labels) if any(labels) else ()


def _add_buffered_entries(histogram: Histogram, buffer: Any, axes: list[Any]) -> Histogram:
    # The buffer starts with the number of entries, which is negative once the bins hold them.
    # Each entry then has a weight and one coordinate for each axis.
    if buffer is None or len(buffer) == 0 or buffer[0] <= 0:
        return histogram
    entry_count = int(buffer[0])
    entry_size = 1 + len(axes)
    entries = np.array(buffer[1 : 1 + entry_count * entry_size], dtype=float)
    weights, *coordinates = entries.reshape(entry_count, entry_size).T
    bin_indices = []
    for axis, edges, values in zip(axes, histogram.edges, coordinates, strict=True):
        indices = np.searchsorted(edges, values, "right")
        is_outside = (indices == 0) | (indices == len(edges))
        can_extend = (axis.member("fBits2", none_if_missing=True) or 0) & _CAN_EXTEND_BIT
        if edges[0] >= edges[-1] or (can_extend and is_outside.any()):
            raise InputError(
                f"{histogram.origin} has {entry_count} entries in its fill buffer, from which ROOT "
                "has not yet determined the axis range; call BufferEmpty(1) before writing it"
            )
        bin_indices.append(indices)
    contents = histogram.contents.copy()
    weight_sums, squared_weight_sums = contents
    np.add.at(weight_sums, tuple(bin_indices), weights)
    np.add.at(squared_weight_sums, tuple(bin_indices), weights**2)
    return replace(histogram, contents=contents)
