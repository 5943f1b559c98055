"""The elements of plots that have one row for each parameter."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from hepfit.inference.diagnostics.pulls import Pull
from hepfit.plot.labels import SMALL_FONT_SIZE

PULL_LABEL = r"$(\hat\theta - \theta_0)\,/\,\Delta\theta$"

_MIN_PULL_HALF_RANGE = 2.4  # shows all of the two-sigma band
_TEXT_BACKGROUND = {"facecolor": "white", "edgecolor": "none", "pad": 0.6, "alpha": 0.85}


def label_rows(ax: Axes, labels: Sequence[str], min_row_count: int = 0) -> None:
    """Label the y axis with one name in each row, the first at the top."""
    ax.set_yticks(range(len(labels)), labels, fontsize=SMALL_FONT_SIZE)
    ax.set_yticks([], minor=True)
    ax.tick_params(axis="y", length=0)
    row_count = max(len(labels), min_row_count)
    ax.set_ylim(row_count - 0.3, -0.7)


def draw_pulls(ax: Axes, pulls: Sequence[Pull]) -> float:
    """Draw pulls with error bars, print free parameters, and return the half range of x needed."""
    values = np.array([pull.pull for pull in pulls], dtype=float)
    constraints = np.array([(pull.constraint_down, pull.constraint_up) for pull in pulls], float)
    uncertainties = np.nan_to_num(constraints.T)
    rows = np.arange(len(pulls))
    ax.errorbar(values, rows, xerr=uncertainties, fmt="o", color="black", markersize=4)
    for row in rows[np.isnan(values)]:
        ax.text(
            0,
            row,
            str(pulls[row]),
            ha="center",
            va="center_baseline",
            fontsize=SMALL_FONT_SIZE - 1,
            bbox=_TEXT_BACKGROUND,
        )
    interval_ends = np.nan_to_num(values) + uncertainties * [[-1], [1]]
    return float(max(_MIN_PULL_HALF_RANGE, 1.05 * np.abs(interval_ends).max()))


def annotate_truncation(ax: Axes, plotted_count: int, total_count: int, criterion: str) -> None:
    """State in the title how many parameters are plotted, unless all are."""
    if plotted_count < total_count:
        title = f"The {plotted_count} {criterion} of {total_count:,}"
        ax.set_title(title, loc="right", fontsize=SMALL_FONT_SIZE)
