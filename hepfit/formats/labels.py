"""Match the bins of histograms by label, since a growing axis orders them by first fill."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.histograms import Histogram
from hepfit.formatting import format_name_list


def align_labels(histograms: Sequence[Histogram]) -> list[Histogram]:
    """Give all histograms every label, in the order of first appearance, as ROOT's hadd does.

    Returns:
        The histograms, unchanged if all labeled histograms have the same labels.
    """
    aligned = list(histograms)
    for axis in range(_count_labeled_axes(histograms)):
        labeled = [histogram for histogram in aligned if histogram.get_labels(axis)]
        label_lists = [histogram.get_labels(axis) for histogram in labeled]
        if len(set(label_lists)) < 2:
            continue
        all_labels = [label for labels in label_lists for label in labels if label]
        merged_labels = tuple(dict.fromkeys(all_labels))
        # A permutation keeps the edges; otherwise they become bin indices.
        edges = labeled[0].edges[axis]
        if len(edges) != len(merged_labels) + 1:
            edges = np.arange(len(merged_labels) + 1.0)
        for index, histogram in enumerate(aligned):
            reordered = _reorder_axis(histogram, axis, merged_labels)
            all_edges = list(reordered.edges)
            all_edges[axis] = edges
            aligned[index] = replace(reordered, edges=tuple(all_edges))
    return aligned


def require_shared_labels(histograms: Sequence[Histogram]) -> None:
    """Reject histograms with disjoint labels, which cannot be categories of the same axis."""
    for axis in range(_count_labeled_axes(histograms)):
        labeled = [histogram for histogram in histograms if histogram.get_labels(axis)]
        pending = {frozenset(histogram.get_labels(axis)) - {""}: histogram for histogram in labeled}
        connected_labels = set(next(iter(pending), ()))
        while overlapping := [labels for labels in pending if labels & connected_labels]:
            for labels in overlapping:
                connected_labels |= labels
                del pending[labels]
        if pending:
            disjoint = next(iter(pending.values()))
            raise InputError(
                f"{disjoint.origin} has the bin labels {_format_labels(disjoint, axis)}, but "
                f"{labeled[0].origin} has {_format_labels(labeled[0], axis)}; bins are matched by "
                "label, and these share none"
            )


def _count_labeled_axes(histograms: Sequence[Histogram]) -> int:
    return max(len(histogram.labels) for histogram in histograms)


def _format_labels(histogram: Histogram, axis: int) -> str:
    return format_name_list(label for label in histogram.get_labels(axis) if label)


def _reorder_axis(histogram: Histogram, axis: int, merged_labels: tuple[str, ...]) -> Histogram:
    prefix = "the bin labels differ between histograms, so bins are matched by label, but"
    if axis >= len(histogram.edges):
        raise InputError(f"{prefix} {histogram.origin} has no axis {axis}")
    labels = histogram.get_labels(axis) or ("",) * histogram.shape[axis]
    source = np.moveaxis(histogram.contents, axis + 1, 0)
    target = np.zeros((len(merged_labels) + 2, *source.shape[1:]))
    target[[0, -1]] = source[[0, -1]]  # the flow bins
    unfilled_indices = {label: index for index, label in enumerate(merged_labels, 1)}
    for index, label in enumerate(labels):
        if not label:
            if source[index + 1].any():
                raise InputError(f"{prefix} bin {index} of {histogram.origin} has no label")
        elif label not in unfilled_indices:
            raise InputError(f"{prefix} {histogram.origin} has the label {label!r} twice")
        else:
            target[unfilled_indices.pop(label)] = source[index + 1]
    if unfilled_indices and axis in histogram.non_growing_axes:
        raise InputError(
            f"{prefix} {histogram.origin} has no bin {format_name_list(unfilled_indices)}, and its "
            "axis cannot grow; give every histogram the same categories"
        )
    all_labels = [histogram.get_labels(index) for index in range(len(histogram.edges))]
    all_labels[axis] = merged_labels
    contents = np.moveaxis(target, 0, axis + 1)
    return replace(histogram, contents=contents, labels=tuple(all_labels), has_edges=True)


@dataclass(frozen=True)
class _LabelUse:
    label: str
    bin_indices: list[int]
    origin: str


class LabelValidator:
    """Rejects conflicting labels in one channel, for a tool that matches bins by index."""

    def __init__(self, tool_name: str) -> None:
        self._tool_name = tool_name
        # The first use, by axis and bin index, and by axis and label.
        self._use_by_bin: dict[tuple[int, int], _LabelUse] = {}
        self._use_by_label: dict[tuple[int, str], _LabelUse] = {}

    def validate_labels(self, histogram: Histogram) -> Histogram:
        """Return the histogram if its labels agree with the labels of all earlier histograms."""
        for axis, labels in enumerate(histogram.labels):
            indices_by_label: dict[str, list[int]] = {}
            for index, label in enumerate(labels):
                if label:
                    indices_by_label.setdefault(label, []).append(index)
            for label, indices in indices_by_label.items():
                self._record_use(axis, _LabelUse(label, indices, histogram.origin))
        return histogram

    def _record_use(self, axis: int, use: _LabelUse) -> None:
        first_use = self._use_by_label.setdefault((axis, use.label), use)
        if use.bin_indices != first_use.bin_indices:
            raise self._build_error(
                f"the label {use.label!r} is on {_format_bins(use)}, but on "
                f"{_format_bins(first_use)}"
            )
        for index in use.bin_indices:
            first_use = self._use_by_bin.setdefault((axis, index), use)
            if use.label != first_use.label:
                raise self._build_error(
                    f"bin {index} has the label {use.label!r} in {use.origin}, but "
                    f"{first_use.label!r} in {first_use.origin}"
                )

    def _build_error(self, conflict: str) -> InputError:
        return InputError(
            f"{conflict}. {self._tool_name} matches bins by index, which gives another model than "
            "matching them by label; store all histograms with the same labels in the same order"
        )


def _format_bins(use: _LabelUse) -> str:
    return f"bin {format_name_list(map(str, use.bin_indices))} of {use.origin}"
