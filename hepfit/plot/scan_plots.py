"""Plots of CLs and of the profile likelihood along one parameter."""

from collections.abc import Iterable, Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from hepfit.formatting import format_number, format_percentage
from hepfit.inference.hypothesis_tests.results import CLsScan
from hepfit.inference.scans.profile_scan import ProfileScan
from hepfit.numerics.arrays import Array
from hepfit.plot.arguments import require_result_type, validate_labeled_results
from hepfit.plot.colors import BAND_COLORS_BY_SIGMA, LINE_COLORS, RED
from hepfit.plot.figures import ensure_axes
from hepfit.plot.labels import CLS_LABEL, DELTA_TWICE_NLL_LABEL, format_parameter_label

MEDIAN_INDEX = 2  # in a band of five quantiles, from -2 to +2 sigma

_FREQUENTIST_LEVELS = (1, 4, 9)


def brazil(scan: CLsScan, ax: Axes | None = None) -> Axes:
    """Draw the observed and expected CLs against the POI, with the expected bands.

    Args:
        scan: The result of `hepfit.cls_scan`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes. The legend gives the limits.

    Raises:
        InputError: `scan` has another type.
    """
    require_result_type(scan, CLsScan, "hepfit.cls_scan")
    limit = scan.limit
    order = np.argsort(scan.values)
    observed = None if scan.observed is None else np.take(scan.observed, order)
    expected = np.array(scan.expected)[order].T

    with ensure_axes(ax) as ax:
        draw_expected_band(
            ax,
            np.take(scan.values, order),
            observed,
            expected,
            observed_label=f"Observed (limit {format_number(limit.observed)})",
            expected_label=f"Expected (limit {format_number(limit.expected.median)})",
        )
        level_label = f"{format_percentage(limit.cl)} CL"
        ax.axhline(1 - limit.cl, color=RED, linewidth=1.2, label=level_label)
        ax.set(xlabel=format_parameter_label(limit.poi), ylabel=CLS_LABEL, ylim=(0, 1.05))
        ax.margins(x=0)
        ax.legend(loc="upper right", borderaxespad=1.2)
    return ax


def draw_expected_band(
    ax: Axes,
    x: Array,
    observed: Array | None,
    expected: Array,
    *,
    observed_label: str = "Observed",
    expected_label: str = "Expected",
) -> None:
    """Draw an observed curve, and the median and bands of `expected`, (quantile, point)."""
    if observed is not None:
        ax.plot(x, observed, color="black", label=observed_label)
    ax.plot(x, expected[MEDIAN_INDEX], color="black", linestyle="--", label=expected_label)
    for sigma_count, color in BAND_COLORS_BY_SIGMA.items():
        ax.fill_between(
            x,
            expected[MEDIAN_INDEX - sigma_count],
            expected[MEDIAN_INDEX + sigma_count],
            facecolor=color,
            label=rf"$\pm {sigma_count}\sigma$",
            zorder=1 - sigma_count / 10,
        )


def draw_sigma_line(ax: Axes, y: float, sigma_count: int, color: str) -> None:
    """Draw a dotted horizontal line, labeled with its significance to the right of the axes."""
    ax.axhline(y, color=color, linestyle=":", linewidth=1)
    ax.text(1.01, y, rf"${sigma_count}\sigma$", transform=ax.get_yaxis_transform(), va="center")


def profile(scans: ProfileScan | Mapping[str, ProfileScan], ax: Axes | None = None) -> Axes:
    """Draw profile likelihoods, with lines at one, two and three sigma.

    Args:
        scans: A result of `hepfit.scan`, or a mapping of legend labels to results.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: A scan has another type.
    """
    scans_by_label = validate_labeled_results(scans, ProfileScan, "hepfit.scan")
    first_scan = next(iter(scans_by_label.values()))
    # Bayesian levels hold for one curve only, so several curves use the frequentist levels.
    levels: Iterable[float] = _FREQUENTIST_LEVELS
    if len(scans_by_label) == 1:
        levels = first_scan.levels
        estimate_name = "Mode" if first_scan.bayesian else "Best fit"
        scans_by_label = {f"{estimate_name} {format_number(first_scan.best_fit)}": first_scan}
    all_deltas = np.concatenate([scan.delta_twice_nll for scan in scans_by_label.values()])
    y_max = 1.15 * np.max(all_deltas, where=np.isfinite(all_deltas), initial=1.0)

    with ensure_axes(ax) as ax:
        for (label, scan), color in zip(scans_by_label.items(), cycle(LINE_COLORS), strict=False):
            order = np.argsort(scan.values)
            x = np.take(scan.values, order)
            ax.plot(x, np.take(scan.delta_twice_nll, order), color=color, label=label)
        for sigma_count, level in enumerate(levels, start=1):
            if y_max / 100 < level < y_max:  # lower lines would merge with the axis
                draw_sigma_line(ax, level, sigma_count, "gray")
        x_label = format_parameter_label(first_scan.parameter)
        ax.set(xlabel=x_label, ylabel=DELTA_TWICE_NLL_LABEL, ylim=(0, y_max))
        ax.margins(x=0)
        ax.legend(loc="upper center", borderaxespad=0.8)
    return ax
