"""The ranking of impacts and the breakdown of the POI's uncertainty."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hepfit.errors import InputError
from hepfit.formatting import compute_decimal_count, format_decimals
from hepfit.inference.diagnostics.impact_ranking import Impact
from hepfit.inference.diagnostics.impacts import Impacts
from hepfit.plot.arguments import require_result_type, validate_max_parameters
from hepfit.plot.colors import BLUE, ORANGE
from hepfit.plot.figures import ensure_axes
from hepfit.plot.labels import (
    SMALL_FONT_SIZE,
    abbreviate_names,
    estimate_label_inches,
    format_parameter_label,
)
from hepfit.plot.parameter_rows import PULL_LABEL, draw_pulls, label_rows

_MIN_RANKING_ROW_COUNT = 4
_RANKING_ROW_INCHES = 0.3
_BREAKDOWN_ROW_INCHES = 0.36
_PREFIT_STYLE: dict[str, Any] = {"fill": False}
_POSTFIT_STYLE: dict[str, Any] = {"alpha": 0.6}


def impacts(result: Impacts, ax: Axes | None = None, *, max_parameters: int = 20) -> Axes:
    """Draw the largest impacts as bars, overlaid with the pulls.

    Args:
        result: The result of `hepfit.impacts`.
        ax: The axes to draw on. By default, a new figure is created.
        max_parameters: The maximum number of parameters to draw.

    Returns:
        The axes of the bars.

    Raises:
        InputError: `result` has another type, or the POI is the only free parameter.
    """
    require_result_type(result, Impacts, "hepfit.impacts")
    names = list(result.ranking)[: validate_max_parameters(max_parameters)]
    if not names:
        raise InputError("the POI is the only free parameter, so there are no impacts to draw")
    labels = abbreviate_names(names)
    rows_height = _RANKING_ROW_INCHES * max(len(names), _MIN_RANKING_ROW_COUNT)
    size_inches = (5.4 + estimate_label_inches(labels), 2.4 + rows_height)

    with ensure_axes(ax, size_inches) as ax:
        _draw_impact_bars(ax, [result.ranking[name] for name in names])
        ax.set_xlabel(f"Change of {format_parameter_label(result.poi)}")
        label_rows(ax, labels)

        pull_ax = ax.twiny()
        for position in (-1, 0, 1):
            pull_ax.axvline(position, color="gray", linestyle=":", linewidth=1)
        half_range = draw_pulls(pull_ax, [result.pulls[name] for name in names])
        pull_ax.set(xlim=(-half_range, half_range), xlabel=f"Pull {PULL_LABEL}")

        # The legend lies a fixed distance below the axes, whatever their height.
        legend_y = -0.75 / (rows_height + 0.4)
        ax.legend(
            loc="upper center", bbox_to_anchor=(0.5, legend_y), ncols=2, fontsize=SMALL_FONT_SIZE
        )
    return ax


def _draw_impact_bars(ax: Axes, ranking: Sequence[Impact]) -> None:
    changes = np.array([impact.changes for impact in ranking], dtype=float)
    prefit_up, prefit_down, postfit_up, postfit_down = np.nan_to_num(changes).T
    bar_series = [
        (prefit_up, "Pre-fit, +1σ", BLUE, _PREFIT_STYLE),
        (prefit_down, "Pre-fit, \N{MINUS SIGN}1σ", ORANGE, _PREFIT_STYLE),
        (postfit_up, "Post-fit, +1σ", BLUE, _POSTFIT_STYLE),
        (postfit_down, "Post-fit, \N{MINUS SIGN}1σ", ORANGE, _POSTFIT_STYLE),
    ]
    rows = np.arange(len(ranking))
    for widths, label, color, style in bar_series:
        ax.barh(rows, widths, height=0.75, color=color, edgecolor=color, label=label, **style)
    max_change = np.abs(np.nan_to_num(changes)).max()
    half_range = 1.15 * max_change if max_change > 0 else 1.0
    ax.set_xlim(-half_range, half_range)
    ax.locator_params(axis="x", nbins=5)


def breakdown(result: Impacts, ax: Axes | None = None) -> Axes:
    """Draw the components of the POI's uncertainty.

    Args:
        result: The result of `hepfit.impacts`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: `result` has another type.
    """
    require_result_type(result, Impacts, "hepfit.impacts")
    names, components = zip(*result.list_components(), strict=True)
    labels = abbreviate_names(names)
    symmetric = np.array([component.error for component in components], dtype=float)
    sides = np.array([(component.down, component.up) for component in components], dtype=float)
    down, up = np.where(np.isnan(sides.T), symmetric, sides.T)
    decimal_count = compute_decimal_count(result.breakdown["total"].error)
    size_inches = (6 + estimate_label_inches(labels), 1.2 + _BREAKDOWN_ROW_INCHES * len(names))
    # The total and the statistical component come first; all other components are systematic.
    colors = ["dimgray", ORANGE] + [BLUE] * (len(names) - 2)

    with ensure_axes(ax, size_inches) as ax:
        ax.barh(range(len(names)), down + up, height=0.6, left=-down, color=colors)
        ax.axvline(0, color="black", linewidth=1)
        for row in range(len(names)):
            down_text = format_decimals(-down[row], decimal_count, sign="+")
            up_text = format_decimals(up[row], decimal_count, sign="+")
            ax.text(
                1.02,
                row,
                f"{down_text}  {up_text}",
                transform=ax.get_yaxis_transform(),
                va="center",
                fontsize=SMALL_FONT_SIZE,
            )
        ax.set_xlim(-1.1 * down.max(), 1.1 * up.max())
        ax.set_xlabel(f"Uncertainty of {format_parameter_label(result.poi)}")
        ax.locator_params(axis="x", nbins=5)
        label_rows(ax, labels)
    return ax
