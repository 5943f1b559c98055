"""Plots of signal grids and mass scans."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr, ndtri

from hepfit.formatting import format_percentage
from hepfit.inference.signal_grid.result import Grid
from hepfit.inference.signal_grid.task import Quantity
from hepfit.numerics.arrays import Array
from hepfit.plot.colors import BAND_COLORS_BY_SIGMA, GREEN, RED
from hepfit.plot.figures import create_panels, ensure_axes
from hepfit.plot.grid_data import GridData
from hepfit.plot.labels import CLS_LABEL
from hepfit.plot.scan_plots import MEDIAN_INDEX, draw_expected_band, draw_sigma_line

_MESH_POINT_COUNT = 400  # along each axis
_MAX_SIGNIFICANCE = 5.0  # larger significances are clipped, as they do not locate the contour
_MIN_LOG_SCALE_RATIO = 30  # the ratio of the largest to the smallest expected value
_MIN_RELATIVE_LOG_LIMIT = 1e-6  # the lower axis limit, relative to the threshold
_MIN_PLOTTED_P_VALUE = 1e-300
_MAX_SIGMA_LINE_COUNT = 10


def exclusion(result: Grid, ax: Axes | None = None) -> Axes:
    """Draw the observed and expected exclusion contours, with the expected bands.

    Args:
        result: A result of `hepfit.grid` with two coordinates, and CLs values or limits.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: `result` is not a grid with the required coordinates and quantity.
    """
    data = GridData(result)
    margins = _compute_exclusion_margins(data)
    observed_margins = margins[0]
    expected_margins = margins[1:]
    has_observed = np.isfinite(observed_margins).any()
    is_excluded = (observed_margins if has_observed else expected_margins[MEDIAN_INDEX]) > 0
    tested_mu = data.first_point["test_poi"] if "cls" in result.quantities else 1.0
    title = f"{data.poi_label} = {tested_mu:g} excluded at {format_percentage(result.cl)} CL"
    excluded_positions = data.positions[:, is_excluded]
    other_positions = data.positions[:, ~is_excluded]

    with ensure_axes(ax) as ax:
        _draw_exclusion_contours(ax, data.positions, margins)
        ax.plot(*excluded_positions, "x", color=RED, markersize=4, label="Excluded point")
        ax.plot(*other_positions, ".", color="gray", markersize=4, label="Other point")
        ax.set_title(title, fontsize="medium")
        ax.use_sticky_edges = False
        _label_axes(ax, data, y_label=data.axis_labels[1])
        ax.margins(0.03)
    return ax


def _compute_exclusion_margins(data: GridData) -> Array:
    """Return (curve, point) values that are positive where excluded. Curve 0 is observed."""
    if "cls" not in data.grid.quantities:
        data.require_quantity("limit", axis_count=2)
        limit_values = np.vstack([data.extract_values(key) for key in ("limit_obs", "limit_exp")])
        return -np.log(limit_values)
    data.require_quantity("cls", axis_count=2)
    cls_values = np.vstack([data.extract_values(key) for key in ("CLs_obs", "CLs_exp")])
    # The significance is nearly linear between the points, unlike CLs itself.
    significances = np.clip(-ndtri(cls_values), -_MAX_SIGNIFICANCE, _MAX_SIGNIFICANCE)
    margins: Array = significances - ndtri(data.grid.cl)
    return margins


def _draw_exclusion_contours(ax: Axes, positions: Array, margins: Array) -> None:
    from scipy.interpolate import LinearNDInterpolator  # slow to import

    x, y = np.linspace(positions.min(axis=1), positions.max(axis=1), _MESH_POINT_COUNT, axis=1)
    interpolator = LinearNDInterpolator(positions.T, margins.T, rescale=True)
    surfaces = interpolator(*np.meshgrid(x, y))
    observed, *expected = np.moveaxis(surfaces, -1, 0)
    for sigma_count, color in reversed(BAND_COLORS_BY_SIGMA.items()):
        stronger = expected[MEDIAN_INDEX - sigma_count]
        weaker = expected[MEDIAN_INDEX + sigma_count]
        band_margin = np.ma.masked_invalid(np.minimum(stronger, -weaker))
        ax.contourf(x, y, band_margin, [0, np.inf], colors=[color])
    # Contours have no legend entries, so empty artists provide them.
    curves = [("Observed", observed, "-"), ("Expected", expected[MEDIAN_INDEX], "--")]
    for label, surface, line_style in curves:
        if (surface > 0).any() and (surface < 0).any():
            ax.contour(x, y, surface, [0], colors="black", linestyles=line_style, linewidths=1.8)
        if np.isfinite(surface).any():
            ax.plot([], [], color="black", linestyle=line_style, label=label)
    for sigma_count, color in BAND_COLORS_BY_SIGMA.items():
        ax.fill([], [], color=color, label=rf"$\pm {sigma_count}\sigma$")


def limits(result: Grid, ax: Axes | None = None) -> Axes:
    """Draw the observed and expected upper limits against the coordinate, with the bands.

    Args:
        result: A result of `hepfit.grid` with one coordinate and the quantity "limit".
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: `result` is not a grid with the required coordinates and quantity.
    """
    data = GridData(result)
    data.require_quantity("limit", axis_count=1)
    y_label = f"{format_percentage(result.cl)} CL limit on {data.poi_label}"
    return _draw_band_scan(ax, data, key_prefix="limit", threshold=1.0, y_label=y_label)


def _draw_cls(result: Grid, ax: Axes) -> Axes:
    data = GridData(result)
    return _draw_band_scan(ax, data, key_prefix="CLs", threshold=1 - result.cl, y_label=CLS_LABEL)


def _draw_band_scan(
    ax: Axes | None, data: GridData, *, key_prefix: str, threshold: float, y_label: str
) -> Axes:
    (x,) = data.positions
    observed = data.extract_values(f"{key_prefix}_obs")
    expected = data.extract_values(f"{key_prefix}_exp")
    with ensure_axes(ax) as ax:
        draw_expected_band(ax, x, observed if np.isfinite(observed).any() else None, expected)
        ax.axhline(threshold, color=RED, linewidth=1.2)
        _label_axes(ax, data, y_label)
        if np.nanmax(expected) > _MIN_LOG_SCALE_RATIO * np.nanmin(expected):
            ax.set_yscale("log")
            y_min, _ = ax.get_ylim()
            ax.set_ylim(bottom=max(y_min, _MIN_RELATIVE_LOG_LIMIT * threshold))
        else:
            ax.set_ylim(bottom=0)
    return ax


def p0(result: Grid, ax: Axes | None = None) -> Axes:
    """Draw the observed and expected local p-values against the coordinate.

    Args:
        result: A result of `hepfit.grid` with one coordinate and the quantity "significance".
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: `result` is not a grid with the required coordinates and quantity.
    """
    data = GridData(result)
    data.require_quantity("significance", axis_count=1)
    (x,) = data.positions
    observed = data.extract_values("p0_obs")
    expected = data.extract_values("p0_exp")
    min_p_value = np.nanmin([observed, expected], initial=0.1)
    y_min = max(min_p_value / 5, _MIN_PLOTTED_P_VALUE)
    max_sigma_count = int(-ndtri(y_min))
    sigma_step = 1 + max_sigma_count // _MAX_SIGMA_LINE_COUNT

    with ensure_axes(ax) as ax:
        if np.isfinite(observed).any():
            ax.plot(x, observed, color="black", label="Observed")
        ax.plot(x, expected, color="black", linestyle="--", label="Expected with the signal")
        for sigma_count in range(1, max_sigma_count + 1, sigma_step):
            draw_sigma_line(ax, float(ndtr(-sigma_count)), sigma_count, RED)
        ax.set(yscale="log", ylim=(y_min, 1.2))
        _label_axes(ax, data, y_label="Local $p_0$")
    return ax


def best_fit(result: Grid, ax: Axes | None = None) -> Axes:
    """Draw the best-fit POI and its 68% interval against the coordinate.

    Args:
        result: A result of `hepfit.grid` with one coordinate and the quantity "best_fit".
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: `result` is not a grid with the required coordinates and quantity.
    """
    data = GridData(result)
    data.require_quantity("best_fit", axis_count=1)
    (x,) = data.positions
    lower_ends, upper_ends = data.extract_values("best_fit_interval")
    with ensure_axes(ax) as ax:
        ax.plot(x, data.extract_values("best_fit"), color="black", label="Best fit")
        ax.fill_between(
            x, lower_ends, upper_ends, facecolor=GREEN, label="68% interval", zorder=0.5
        )
        ax.axhline(1, color=RED, linewidth=1.2)
        ax.axhline(0, color="gray", linewidth=1)
        _label_axes(ax, data, y_label=data.poi_label)
    return ax


def draw_grid_overview(result: Grid) -> Axes:
    """Draw the exclusion for two coordinates, or a panel for each quantity for one coordinate.

    Args:
        result: The result of `hepfit.grid`.

    Returns:
        The first axes of a new figure.

    Raises:
        InputError: `result` is not a grid, or does not have one or two numeric coordinates.
    """
    if len(GridData(result).axis_labels) == 2:
        return exclusion(result)
    draw_functions: dict[Quantity, Callable[[Grid, Axes], Axes]] = {
        "cls": _draw_cls,
        "limit": limits,
        "significance": p0,
        "best_fit": best_fit,
    }
    with create_panels(len(result.quantities), 1) as axes:
        for quantity, ax in zip(result.quantities, axes, strict=True):
            draw_functions[quantity](result, ax)
    return axes[0]


def _label_axes(ax: Axes, data: GridData, y_label: str) -> None:
    ax.set(xlabel=data.axis_labels[0], ylabel=y_label)
    ax.margins(x=0)
    title = "Systematics at nominal" if data.grid.nuisances == "nominal" else None
    ax.legend(loc="best", fontsize="small", title=title, title_fontsize="small", borderaxespad=1.2)
