"""One panel of stacked samples and data, above their ratio."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1 import make_axes_locatable
from scipy.special import gammaincinv, ndtr

from hepfit.numerics.arrays import Array
from hepfit.plot.labels import SMALL_FONT_SIZE, estimate_label_inches
from hepfit.plot.yield_stacks import Stack, StackLayer

PANEL_WIDTH_INCHES = 5.6  # without margins
PANEL_HEIGHT_INCHES = 5.2
UNFITTED_DATA_LABEL = "Data, not fitted"

_TICK_LABEL_GAP_INCHES = 0.1
_MIN_LOG_SCALE_RATIO = 30  # the ratio of the largest to the smallest plotted yield
_MAX_LOG_SCALE_RATIO = 1e9
# A fit can leave an empty bin at 1e-10, which must not set the scale.
_NEGLIGIBLE_YIELD = 1e-3
_RATIO_HALF_RANGE_BOUNDS = (1e-3, 1.6)
_MIN_SMALL_MARKER_BIN_COUNT = 60
_BAND_STYLE: dict[str, Any] = {
    "fill": False,
    "hatch": "/////",
    "linewidth": 0,
    "edgecolor": "#000000b0",
}


def has_horizontal_tick_labels(stack: Stack) -> bool:
    """Return whether the tick labels fit side by side."""
    label_inches = estimate_label_inches(stack.tick_labels) + _TICK_LABEL_GAP_INCHES
    return len(stack.tick_labels) * label_inches < PANEL_WIDTH_INCHES


def draw_stack_panel(
    ax: Axes, stack: Stack, layers: Sequence[StackLayer], log: bool | None
) -> None:
    """Draw the stack on `ax`, and its ratio on new axes that take the lower part of `ax`."""
    down, up = np.nan_to_num(stack.uncertainties)
    positive_sums, negative_sums = _draw_layers(ax, stack, layers)
    ax.stairs(stack.total, stack.edges, baseline=None, color="black", linewidth=1)
    ax.stairs(
        stack.total + up,
        stack.edges,
        baseline=stack.total - down,
        label="Uncertainty",
        **_BAND_STYLE,
    )
    ratio_ax = make_axes_locatable(ax).append_axes("bottom", "32%", pad=0.08, sharex=ax)
    max_data = _draw_data_points(ax, stack, np.ones(len(stack.total)))
    _draw_ratio(ratio_ax, stack)

    max_prediction = float((positive_sums + up).max())
    _set_yield_scale(ax, stack, negative_sums.min(), max(max_data, max_prediction), log)
    ax.set_ylabel("Events" if stack.tick_labels else "Events / bin")
    ax.set_title(stack.title, loc="left", fontsize=SMALL_FONT_SIZE + 3)
    ax.tick_params(labelbottom=False)
    _label_bins(ratio_ax, stack)
    handles, labels = ax.get_legend_handles_labels()
    ax.legend(
        handles[::-1],
        labels[::-1],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize=SMALL_FONT_SIZE,
        handlelength=1.2,
        borderaxespad=0.3,
    )


def _draw_layers(ax: Axes, stack: Stack, layers: Sequence[StackLayer]) -> tuple[Array, Array]:
    """Stack positive yields upward and negative yields downward, and return both sums."""
    zeros = np.zeros(len(stack.total))
    positive_sums = zeros.copy()
    negative_sums = zeros.copy()
    for layer in layers:
        values = np.sum([stack.samples.get(name, zeros) for name in layer.sample_names], axis=0)
        if not values.any():
            continue
        baseline = np.where(values < 0, negative_sums, positive_sums)
        ax.stairs(
            baseline + values,
            stack.edges,
            baseline=baseline,
            fill=True,
            color=layer.color,
            label=layer.label,
        )
        positive_sums += np.maximum(values, 0)
        negative_sums += np.minimum(values, 0)
    return positive_sums, negative_sums


def _draw_ratio(ax: Axes, stack: Stack) -> None:
    scales = 1 / np.where(stack.total > 0, stack.total, np.nan)
    relative_down, relative_up = np.nan_to_num(stack.uncertainties * scales)
    ax.stairs(1 + relative_up, stack.edges, baseline=1 - relative_down, **_BAND_STYLE)
    ax.axhline(1, color="black", linewidth=1)
    _draw_data_points(ax, stack, scales)

    ratios = stack.observed * scales
    max_deviation = np.abs([np.nan_to_num(ratios - 1), relative_down, relative_up]).max()
    half_range = float(np.clip(1.3 * max_deviation, *_RATIO_HALF_RANGE_BOUNDS))
    ax.set(ylim=(max(1 - half_range, 0), 1 + half_range), xlim=stack.edges[[0, -1]])
    ax.set_ylabel("Data / model", loc="center", fontsize=SMALL_FONT_SIZE + 2)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], prune="upper"))
    ax.ticklabel_format(axis="y", useOffset=False)

    overflow_x = stack.bin_centers[ratios > 1 + half_range]
    ax.plot(overflow_x, np.full(len(overflow_x), 1 + 0.9 * half_range), "^", color="black")


def _draw_data_points(ax: Axes, stack: Stack, scales: Array) -> float:
    """Draw the counts times `scales`, and return the highest end of their unscaled intervals."""
    is_blinded = np.isnan(stack.observed)
    counts = np.nan_to_num(stack.observed)
    lower_ends, upper_ends = _compute_garwood_intervals(counts)
    uncertainties = np.abs([counts - lower_ends, upper_ends - counts]) * scales
    if is_blinded.any():
        ax.stairs(
            is_blinded,
            stack.edges,
            fill=True,
            color="#00000018",
            transform=ax.get_xaxis_transform(),
            label="Blinded",
        )
    point_series = [
        (~is_blinded & ~stack.is_fitted, "white", UNFITTED_DATA_LABEL),
        (~is_blinded & stack.is_fitted, "black", "Data"),
    ]
    for is_selected, face_color, label in point_series:
        if not is_selected.any():
            continue
        ax.errorbar(
            stack.bin_centers[is_selected],
            (counts * scales)[is_selected],
            uncertainties[:, is_selected],
            fmt="o",
            color="black",
            markerfacecolor=face_color,
            markersize=5 if len(counts) < _MIN_SMALL_MARKER_BIN_COUNT else 2.5,
            elinewidth=1,
            label=label,
        )
    return float(np.max(upper_ends, where=~is_blinded, initial=0.0))


def _compute_garwood_intervals(counts: Array) -> tuple[Array, Array]:
    """Return the ends of the central 68% Poisson intervals (Garwood, Biometrika 28 (1936) 437)."""
    lower_ends = np.zeros(len(counts))
    is_positive = counts > 0
    lower_ends[is_positive] = gammaincinv(counts[is_positive], ndtr(-1))
    upper_ends = gammaincinv(counts + 1, ndtr(1))
    return lower_ends, upper_ends


def _set_yield_scale(ax: Axes, stack: Stack, y_min: float, y_max: float, log: bool | None) -> None:
    if y_max == 0:
        y_max = 1.0
    threshold = _NEGLIGIBLE_YIELD * np.clip(stack.total.max(), 0.0, 1.0)
    totals = stack.total[stack.total > threshold]
    positive_values = np.concatenate([totals, stack.observed[stack.observed > 0]])
    if len(positive_values) == 0:
        log = False
    elif log is None:
        log = bool(positive_values.max() > _MIN_LOG_SCALE_RATIO * positive_values.min())
    if not log:
        ax.set_ylim(1.15 * y_min, 1.15 * y_max)
        return
    lower_limit = max(positive_values.min() / 10, y_max / _MAX_LOG_SCALE_RATIO)
    upper_limit = y_max * (y_max / lower_limit) ** 0.08
    ax.set(yscale="log", ylim=(lower_limit, upper_limit))


def _label_bins(ax: Axes, stack: Stack) -> None:
    if stack.x_label is None:
        ax.set_xlabel("Bin")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set_xticks([], minor=True)
        return
    ax.set_xlabel(stack.x_label)
    if stack.tick_labels:
        rotation = 0 if has_horizontal_tick_labels(stack) else 90
        positions = range(len(stack.tick_labels))
        ax.set_xticks(positions, stack.tick_labels, rotation=rotation, fontsize=SMALL_FONT_SIZE)
        ax.set_xticks([], minor=True)
        ax.tick_params(axis="x", length=0)
