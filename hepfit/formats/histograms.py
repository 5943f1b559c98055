"""Histograms of one to three dimensions, with their underflow and overflow bins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hepfit.errors import InputError
from hepfit.numerics.arrays import Array, Indices, Mask

# For each flow mode, the pairs of a flow bin and the bin that it is added to.
_UNDERFLOW_MERGE = (0, 1)
_OVERFLOW_MERGE = (-1, -2)
FLOW_MODES = {
    "drop": (),
    "merge": (_UNDERFLOW_MERGE, _OVERFLOW_MERGE),
    "merge-under": (_UNDERFLOW_MERGE,),
    "merge-over": (_OVERFLOW_MERGE,),
}

# Edges are often stored in single precision, so they match within the smaller of two tolerances: a
# fraction of the largest finite edge, and a fraction of the narrowest bin.
_EDGE_RELATIVE_TOLERANCE = 1e-6
_EDGE_TOLERANCE_IN_BIN_WIDTHS = 0.1


@dataclass(frozen=True, eq=False)
class Histogram:
    """Sums of weights and of squared weights, by bin.

    Attributes:
        contents: The sums of weights and of squared weights, with shape (2, *axes); each axis
            includes both flow bins.
        edges: The bin edges of each axis.
        origin: The source of the histogram, for messages.
        has_edges: False if the source is an array, whose edges are only bin indices.
        labels: For each axis, an empty tuple or each bin's label, with "" for an unlabeled bin.
        non_growing_axes: The indices of the category axes with `growth=False`, which have no bin
            for an unlisted category.
    """

    contents: Array
    edges: tuple[Array, ...]
    origin: str
    has_edges: bool = True
    labels: tuple[tuple[str, ...], ...] = ()
    non_growing_axes: frozenset[int] = frozenset()

    @classmethod
    def from_plottable(cls, source: Any, origin: str) -> Self:
        """Convert a histogram of uproot or hist."""
        values = source.values(flow=True)
        variances = source.variances(flow=True)
        if variances is None:
            raise InputError(f"{origin} was filled with weights, but has no Weight storage")
        padding = [
            _get_flow_padding(axis, stored_count)
            for axis, stored_count in zip(source.axes, np.shape(values), strict=True)
        ]
        contents = np.pad(np.array([values, variances], dtype=float), [(0, 0), *padding])
        edges = tuple(map(_get_edges, source.axes))
        labels = tuple(map(_get_categories, source.axes))
        non_growing_axes = frozenset(
            index
            for index, axis in enumerate(source.axes)
            if labels[index] and not getattr(axis.traits, "growth", True)
        )
        return cls(contents, edges, origin, labels=labels, non_growing_axes=non_growing_axes)

    @classmethod
    def from_arrays(cls, values: Sequence[float], variances: Sequence[float], origin: str) -> Self:
        """Create a one-dimensional histogram without edges."""
        contents = np.pad(np.array([values, variances], dtype=float), [(0, 0), (1, 1)])
        bin_indices = np.arange(len(values) + 1.0)
        return cls(contents, (bin_indices,), origin, has_edges=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of bins on each axis, without flow bins."""
        return tuple(len(axis_edges) - 1 for axis_edges in self.edges)

    @property
    def display_edges(self) -> list[list[float]] | None:
        """The edges for the analysis file, or None if they are bin indices or not all finite.

        Only plots and tables use these edges, and a plot cannot draw a bin of infinite width.
        """
        if self.has_edges and all(np.isfinite(axis_edges).all() for axis_edges in self.edges):
            return [axis_edges.tolist() for axis_edges in self.edges]
        return None

    @property
    def inner_contents(self) -> Array:
        """`contents` without the flow bins."""
        return self.contents[:, *(slice(1, -1) for _ in self.edges)]

    @property
    def values(self) -> Array:
        """The sums of weights, flattened with the last axis varying fastest."""
        values, _ = self.inner_contents
        return self._flatten_finite(values)

    @property
    def uncertainties(self) -> Array:
        """The statistical uncertainties of `values`."""
        _, variances = self.inner_contents
        # Without sumw2 the variance is the bin content, as in ROOT, which can be negative.
        return np.sqrt(np.abs(self._flatten_finite(variances)))

    @property
    def has_flow(self) -> bool:
        """Whether any underflow or overflow bin is filled."""
        values_with_flow, _ = self.contents
        return bool(np.count_nonzero(values_with_flow) > np.count_nonzero(self.values))

    def _flatten_finite(self, sums: Array) -> Array:
        flat_sums: Array = sums.ravel()
        is_finite = np.isfinite(flat_sums)
        if not is_finite.all():
            index = is_finite.argmin()
            raise InputError(
                f"{self.origin}, bin {index}: expected a finite number, got {flat_sums[index]}"
            )
        return flat_sums

    def get_labels(self, axis: int) -> tuple[str, ...]:
        """Return the bin labels of an axis; empty if it has none."""
        return self.labels[axis] if axis < len(self.labels) else ()

    def validate_binning(self, reference: Histogram, *, compare_edges: bool = True) -> Self:
        """Return this histogram if its shape and edges (unless it has 1 bin) match `reference`."""
        if self.shape != reference.shape:
            raise InputError(
                f"the binning differs: {self.origin} has {format_shape(self.shape)} bins, but "
                f"{reference.origin} has {format_shape(reference.shape)}"
            )
        if not compare_edges or math.prod(self.shape) == 1:
            return self
        for edges, expected_edges in zip(self.edges, reference.edges, strict=True):
            is_equal = _mark_equal_edges(edges, expected_edges)
            if not is_equal.all():
                index = is_equal.argmin()
                raise InputError(
                    f"the binning differs: {self.origin} has an edge at {edges[index]:g}, "
                    f"where {reference.origin} has {expected_edges[index]:g}"
                )
        return self

    def __add__(self, other: Histogram) -> Self:
        contents = self.contents + other.validate_binning(self).contents
        labels = self.labels if any(self.labels) else other.labels
        return replace(self, contents=contents, labels=labels)

    def with_default_edges(self, edges: Sequence[Any]) -> Self:
        """Apply `edges` if this histogram has no edges and the total bin counts are equal."""
        shape = [len(axis_edges) - 1 for axis_edges in edges]
        if self.has_edges or not shape or math.prod(shape) != self.shape[0]:
            return self
        padding = [(0, 0), *((1, 1) for _ in shape)]
        contents = np.pad(self.inner_contents.reshape(2, *shape), padding)
        return type(self)(contents, tuple(map(np.array, edges)), self.origin)

    def with_scale(self, factor: float) -> Self:
        """Multiply every weight by `factor`."""
        values, variances = self.contents
        return replace(self, contents=np.array([factor * values, factor * factor * variances]))

    def with_merged_bins(self, edges: Sequence[Sequence[float]]) -> Self:
        """Keep only these edges. The bins outside them are added to the flow bins."""
        if len(edges) != len(self.edges):
            raise InputError(
                f"{self.origin} has {len(self.edges)} axes, but edges are given for {len(edges)}"
            )
        new_edges = tuple(np.array(axis_edges, dtype=float) for axis_edges in edges)
        contents = self.contents
        for axis, axis_edges in enumerate(new_edges):
            edge_indices = self._find_edge_indices(axis, axis_edges)
            contents = np.add.reduceat(contents, [0, *(edge_indices + 1)], axis=axis + 1)
        return replace(self, contents=contents, edges=new_edges, labels=())

    def _find_edge_indices(self, axis: int, requested_edges: Array) -> Indices:
        edges = self.edges[axis]
        positions = np.interp(requested_edges, edges, np.arange(len(edges)))
        indices: Indices = np.rint(positions).astype(np.intp)
        nearest_edges = edges[indices]
        is_equal = _mark_equal_edges(nearest_edges, requested_edges)
        if not is_equal.all():
            index = is_equal.argmin()
            raise InputError(
                f"{self.origin} has no edge at {requested_edges[index]:g}; the nearest is "
                f"{nearest_edges[index]:g}"
            )
        return indices

    def with_merged_flow(self, flow_mode: str) -> Self:
        """Add flow bins to their neighbors, as a key of `FLOW_MODES` selects."""
        contents = self.contents.copy()
        for axis in range(1, contents.ndim):
            view = np.moveaxis(contents, axis, 0)
            for flow_index, neighbor_index in FLOW_MODES[flow_mode]:
                view[neighbor_index] += view[flow_index]
                view[flow_index] = 0.0
        return replace(self, contents=contents)


def format_shape(shape: Sequence[int]) -> str:
    """Format bin counts as in "4 x 2"."""
    return " x ".join(map(str, shape))


def _get_flow_padding(axis: Any, stored_count: int) -> tuple[int, int]:
    """Return how many underflow and overflow bins the stored contents lack."""
    flow_count = stored_count - len(axis)
    if flow_count != 1:
        return (0, 0) if flow_count else (1, 1)
    return (0, 1) if axis.traits.underflow else (1, 0)


def _get_edges(axis: Any) -> Array:
    # `edges` is a method in uproot and a property in hist.
    return np.array(axis.edges() if callable(axis.edges) else axis.edges, dtype=float)


def _get_categories(axis: Any) -> tuple[str, ...]:
    """Return the labels of a category axis, whose bins have no natural order."""
    if hasattr(axis, "labels") and callable(axis.labels):  # an axis of uproot
        return tuple(axis.labels() or ())
    is_category = axis.traits.discrete and not getattr(axis.traits, "ordered", False)
    return tuple(map(str, axis)) if is_category else ()


def _mark_equal_edges(edges: Array, expected_edges: Array) -> Mask:
    """Return whether each edge is within tolerance; an infinite edge must match exactly."""
    finite_edges = expected_edges[np.isfinite(expected_edges)]
    tolerance = min(
        _EDGE_RELATIVE_TOLERANCE * np.abs(finite_edges).max(initial=0.0),
        _EDGE_TOLERANCE_IN_BIN_WIDTHS * np.diff(finite_edges).min(initial=np.inf),
    )
    with np.errstate(invalid="ignore"):  # inf - inf is NaN
        is_equal: Mask = (edges == expected_edges) | (np.abs(edges - expected_edges) <= tolerance)
    return is_equal
