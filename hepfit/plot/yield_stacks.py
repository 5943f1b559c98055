"""Yields arranged for stacked histograms: the data of a panel, and the order of the samples."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hepfit.inference.diagnostics.yield_tables import ChannelYields, YieldTable
from hepfit.numerics.arrays import Array, Mask
from hepfit.plot.labels import abbreviate_names, escape_mathtext

_MAX_CHANNEL_LABEL_LENGTH = 40
_MAX_SAMPLE_LABEL_LENGTH = 30


@dataclass(frozen=True, kw_only=True)
class Stack:
    """The contents of one panel."""

    edges: Array
    samples: Mapping[str, Array]
    total: Array
    uncertainties: Array  # (2, bin): down and up
    observed: Array  # NaN where blinded
    is_fitted: Mask
    title: str
    x_label: str | None = None  # None if the bins have only indices
    tick_labels: Sequence[str] = ()

    @classmethod
    def from_channel(cls, channel: ChannelYields, stage_label: str) -> Self:
        """Build the stack of the bins of one channel."""
        edges = _build_index_edges(len(channel.observed))
        x_label = None
        if channel.edges:
            edges = np.array(channel.edges)
            x_label = escape_mathtext(channel.variable or "")
        (channel_label,) = abbreviate_names([channel.label], _MAX_CHANNEL_LABEL_LENGTH)
        return cls(
            edges=edges,
            samples={name: sample.values for name, sample in channel.samples.items()},
            total=channel.total.values,
            uncertainties=np.array([channel.total.errors_down, channel.total.errors_up]),
            observed=channel.observed,
            is_fitted=channel.fitted,
            title=f"{channel_label}, {stage_label.lower()}",
            x_label=x_label,
        )

    @classmethod
    def from_channel_sums(cls, channels: Sequence[ChannelYields], stage_label: str) -> Self:
        """Build a stack with one bin for the sum of each channel."""
        samples: dict[str, Array] = {}
        for index, channel in enumerate(channels):
            for name, sample in channel.samples.items():
                samples.setdefault(name, np.zeros(len(channels)))[index] = sample.sum
        totals = [channel.total for channel in channels]
        uncertainties = [(total.sum_error_down, total.sum_error_up) for total in totals]
        return cls(
            edges=_build_index_edges(len(channels)),
            samples=samples,
            total=np.array([total.sum for total in totals]),
            uncertainties=np.array(uncertainties).T,
            observed=np.array([channel.observed.sum() for channel in channels]),
            is_fitted=np.array([channel.fitted.any() for channel in channels]),
            title=stage_label,
            x_label="",
            tick_labels=abbreviate_names(channel.label for channel in channels),
        )

    @property
    def bin_centers(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2


def _build_index_edges(bin_count: int) -> Array:
    return np.arange(bin_count + 1) - 0.5


@dataclass(frozen=True)
class StackLayer:
    """The samples that share one color and one legend entry."""

    label: str
    color: str
    sample_names: Sequence[str]


@dataclass(frozen=True)
class _Palette:
    colors: Sequence[str]
    remainder_color: str
    remainder_noun: str


# Petroff's accessible sequence (arXiv:2107.02270), with its red reserved for the signal.
_BACKGROUND_PALETTE = _Palette(
    colors=("#3f90da", "#ffa90e", "#94a4a2", "#832db6", "#a96b59", "#92dadd", "#b9ac70", "#717581"),
    remainder_color="#d9d9d9",
    remainder_noun="samples",
)
_SIGNAL_PALETTE = _Palette(
    colors=("#bd1f01", "#e76300", "#f4a6a0"), remainder_color="#f9d9d3", remainder_noun="signals"
)


def build_layers(result: YieldTable) -> list[StackLayer]:
    """Return the layers of all panels from the bottom up: small before large, signals last."""
    total_yields: Counter[str] = Counter()
    # The sum over channels of a sample's fraction, so that small and large channels have
    # equal weight.
    importances: dict[str, float] = {}
    for channel in result.prefit.values():
        sample_yields = {name: abs(sample.sum) for name, sample in channel.samples.items()}
        total_yields.update(sample_yields)
        channel_yield = sum(sample_yields.values())
        for name, sample_yield in sample_yields.items():
            fraction = sample_yield / channel_yield if channel_yield > 0 else 0.0
            importances[name] = importances.get(name, 0.0) + fraction
    ranked_names = sorted(importances, key=lambda name: -importances[name])
    signal_names = {name for channel in result.prefit.values() for name in channel.signals}
    backgrounds = [name for name in ranked_names if name not in signal_names]
    signals = [name for name in ranked_names if name in signal_names]
    return [
        *_assign_colors(backgrounds, _BACKGROUND_PALETTE, total_yields, result.labels),
        *_assign_colors(signals, _SIGNAL_PALETTE, total_yields, result.labels),
    ]


def _assign_colors(
    ranked_names: Sequence[str],
    palette: _Palette,
    total_yields: Mapping[str, float],
    labels_by_name: Mapping[str, str],
) -> list[StackLayer]:
    """Return a layer for each color of the palette, above one layer of all remaining samples."""

    def build_labels(names: Sequence[str]) -> list[str]:
        labels = (labels_by_name.get(name, name) for name in names)
        return abbreviate_names(labels, _MAX_SAMPLE_LABEL_LENGTH)

    layers = []
    remaining_names = ranked_names[len(palette.colors) :]
    if remaining_names:
        label = f"{len(remaining_names)} other {palette.remainder_noun}"
        if len(remaining_names) == 1:
            (label,) = build_labels(remaining_names)
        layers.append(StackLayer(label, palette.remainder_color, remaining_names))
    colors_by_name = dict(zip(ranked_names, palette.colors, strict=False))
    names = sorted(colors_by_name, key=lambda name: total_yields[name])
    for name, label in zip(names, build_labels(names), strict=True):
        layers.append(StackLayer(label, colors_by_name[name], [name]))
    return layers
