"""The plot of pulls and constraints."""

import math
from collections.abc import Mapping
from contextlib import nullcontext

import numpy as np
from matplotlib.axes import Axes

from hepfit.errors import InputError
from hepfit.inference.diagnostics.pulls import Pull, Pulls
from hepfit.plot.arguments import require_result_type, validate_max_parameters
from hepfit.plot.colors import GREEN, YELLOW
from hepfit.plot.figures import create_panels
from hepfit.plot.labels import abbreviate_names, estimate_label_inches
from hepfit.plot.parameter_rows import PULL_LABEL, annotate_truncation, draw_pulls, label_rows

_ROWS_PER_PANEL = 60
_MIN_ROW_COUNT = 5
_ROW_INCHES = 0.22
_PANEL_WIDTH_INCHES = 4.0  # excludes the parameter labels
_VERTICAL_MARGIN_INCHES = 1.3


def pulls(result: Pulls, ax: Axes | None = None, *, max_parameters: int = 60) -> Axes:
    """Draw the pulls and constraints of the parameters that the fit changed most.

    Free parameters come first, as numbers. Constrained parameters follow, sorted by name.

    Args:
        result: The result of `hepfit.pulls`.
        ax: The axes to draw on. By default, a new figure with a panel for every 60 parameters.
        max_parameters: The maximum number of parameters to draw.

    Returns:
        The axes of the first panel.

    Raises:
        InputError: `result` has another type, or all parameters are fixed.
    """
    require_result_type(result, Pulls, "hepfit.pulls")
    if not result.parameters:
        raise InputError("every parameter is fixed, so there are no pulls to draw")
    names = _select_parameter_names(result.parameters, validate_max_parameters(max_parameters))
    labels = abbreviate_names(names)
    panel_count = math.ceil(len(names) / _ROWS_PER_PANEL) if ax is None else 1
    indices_by_panel = np.array_split(np.arange(len(names)), panel_count)
    row_count = len(indices_by_panel[0])
    width = _PANEL_WIDTH_INCHES + estimate_label_inches(labels)
    height = _VERTICAL_MARGIN_INCHES + _ROW_INCHES * max(row_count, _MIN_ROW_COUNT)
    panels = create_panels(1, panel_count, (width, height)) if ax is None else nullcontext([ax])

    with panels as axes:
        half_ranges = []
        for panel, indices in zip(axes, indices_by_panel, strict=True):
            panel.axvspan(-2, 2, color=YELLOW, linewidth=0)
            panel.axvspan(-1, 1, color=GREEN, linewidth=0)
            panel.axvline(0, color="black", linestyle=":", linewidth=1)
            half_ranges.append(draw_pulls(panel, [result[names[index]] for index in indices]))
            label_rows(panel, [labels[index] for index in indices], row_count)
        half_range = max(half_ranges)
        for panel in axes:
            panel.set(xlim=(-half_range, half_range), xlabel=PULL_LABEL)
        annotate_truncation(axes[0], len(names), len(result.parameters), "most changed")
    return axes[0]


def _select_parameter_names(pulls_by_name: Mapping[str, Pull], max_count: int) -> list[str]:
    """Return names in plot order. Free parameters get a third of the rows, plus unused rows."""
    free_names = [name for name, pull in pulls_by_name.items() if pull.pull is None]
    constrained_names = [name for name, pull in pulls_by_name.items() if pull.pull is not None]
    constrained_names.sort(key=lambda name: (-pulls_by_name[name].kl_divergence, name))
    max_free_count = max(max_count // 3, max_count - len(constrained_names))
    free_names = free_names[:max_free_count]
    constrained_names = constrained_names[: max_count - len(free_names)]
    return free_names + sorted(constrained_names, key=_compute_sort_key)


def _compute_sort_key(name: str) -> tuple[str, int, str]:
    """Order name[2] before name[10]."""
    base_name, _, _ = name.partition("[")
    return base_name.lower(), len(name), name
