"""Plots of confidence and credible regions in a plane."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from hepfit.inference.scans.regions import Region
from hepfit.numerics.arrays import Array
from hepfit.plot.arguments import validate_labeled_results
from hepfit.plot.colors import GRAY, GREEN, LINE_COLORS, RED, YELLOW
from hepfit.plot.figures import ensure_axes
from hepfit.plot.labels import format_parameter_label

_FILL_COLORS = (GREEN, YELLOW, GRAY)
_OUTLINE_STYLES = ("solid", "dashed")
_MAX_DELTA_TWICE_NLL = 1e4  # contouring needs finite values
_MIN_ZOOM_POINT_COUNT = 10  # fewer grid points do not determine the extent of a region
_RELATIVE_MARGIN = 0.12


def contours(regions: Region | Mapping[str, Region], ax: Axes | None = None) -> Axes:
    """Draw one region with three filled levels, or several regions with two contours each.

    Args:
        regions: A result of `hepfit.region`, or a mapping of legend labels to results.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes. A star marks the Standard Model if the parameters are Higgs couplings.

    Raises:
        InputError: A region has another type.
    """
    regions_by_label = validate_labeled_results(regions, Region, "hepfit.region")
    first_region = next(iter(regions_by_label.values()))
    x_label, y_label = map(format_parameter_label, first_region.parameters)

    with ensure_axes(ax) as ax:
        if len(regions_by_label) == 1:
            _draw_filled_region(ax, first_region)
            level_count = len(_FILL_COLORS)
        else:
            _draw_outlines(ax, regions_by_label)
            level_count = len(_OUTLINE_STYLES)
        if _has_higgs_couplings(first_region):
            ax.plot(1, 1, "*", color=RED, markersize=12, label="SM", scalex=False, scaley=False)
        ax.set(xlabel=x_label, ylabel=y_label)
        _set_limits(ax, list(regions_by_label.values()), level_count)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", handlelength=1.5)
    return ax


def draw_outline(ax: Axes, region: Region, color: str, line_styles: tuple[str, ...]) -> None:
    """Draw the innermost contours of a region, one for each line style."""
    levels = np.sqrt(region.levels[: len(line_styles)])
    ax.contour(
        region.x,
        region.y,
        _compute_sqrt_q(region),
        levels,
        colors=color,
        linestyles=line_styles[: len(levels)],
        linewidths=1.5,
    )


def _draw_outlines(ax: Axes, regions_by_label: Mapping[str, Region]) -> None:
    # Contours have no legend entries, so empty lines provide them.
    for (label, region), color in zip(regions_by_label.items(), cycle(LINE_COLORS), strict=False):
        draw_outline(ax, region, color, _OUTLINE_STYLES)
        ax.plot([], [], color=color, label=label)
    level_labels = _format_level_labels(next(iter(regions_by_label.values())))
    for label, line_style in zip(level_labels, _OUTLINE_STYLES, strict=False):
        ax.plot([], [], color="gray", linestyle=line_style, label=label)


def _draw_filled_region(ax: Axes, region: Region) -> None:
    colors = _FILL_COLORS[: len(region.levels)]
    boundaries = [-1, *np.sqrt(region.levels)]
    ax.contourf(region.x, region.y, _compute_sqrt_q(region), boundaries, colors=colors)
    for label, color in zip(_format_level_labels(region), colors, strict=True):
        ax.fill([], [], color=color, label=label)
    label = "Mode" if region.bayesian else "Best fit"
    ax.plot(
        *region.best_fit, "+", color="black", markersize=10, label=label, scalex=False, scaley=False
    )


def _has_higgs_couplings(region: Region) -> bool:
    if region.parameters == ("a", "c"):
        return True
    return all(name.startswith(("kappa_", "mu_")) for name in region.parameters)


def _format_level_labels(region: Region) -> list[str]:
    return [f"{100 * probability:.3g}%" for probability in region.probabilities]


def _compute_sqrt_q(region: Region) -> Array:
    """Return sqrt(delta_twice_nll), which is nearly linear and so gives smooth contours."""
    return np.sqrt(np.minimum(region.delta_twice_nll.T, _MAX_DELTA_TWICE_NLL))


def _set_limits(ax: Axes, regions: Sequence[Region], level_count: int) -> None:
    """Limit the axes to the first `level_count` contours and a margin, within the grids."""
    inside_points = []
    grid_corners = []
    for region in regions:
        outermost_level = region.levels[:level_count][-1]
        x_indices, y_indices = np.nonzero(region.delta_twice_nll < outermost_level)
        inside_points.append(np.array([region.x[x_indices], region.y[y_indices]]))
        grid_corners.append(np.array([region.x[[0, -1]], region.y[[0, -1]]]))
    corners = np.concatenate(grid_corners, axis=1)
    points = np.concatenate(inside_points, axis=1)
    if points.shape[1] <= _MIN_ZOOM_POINT_COUNT:
        points = corners
    margins = _RELATIVE_MARGIN * np.ptp(points, axis=1)
    x_min, y_min = np.maximum(points.min(axis=1) - margins, corners.min(axis=1))
    x_max, y_max = np.minimum(points.max(axis=1) + margins, corners.max(axis=1))
    ax.set(xlim=(x_min, x_max), ylim=(y_min, y_max))
