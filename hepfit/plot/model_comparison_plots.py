"""Plots of evidences and Bayes factors."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.inference.bayesian.bayes_factors import JEFFREYS_SCALE, ModelComparison
from hepfit.numerics.arrays import Indices
from hepfit.plot.arguments import require_result_type, validate_labeled_results
from hepfit.plot.colors import BLUE, LIGHT_BLUE, LINE_COLORS
from hepfit.plot.figures import ensure_axes
from hepfit.plot.labels import format_parameter_label

_SOURCE = "hepfit.compare_models"
_MIN_LABELED_GROUP_FRACTION = 0.03  # the labels of narrower groups would overlap
_BAR_WIDTH = 0.27


def evidences(
    comparisons: ModelComparison | Mapping[str, ModelComparison], ax: Axes | None = None
) -> Axes:
    """Draw ln(Z / Z_null) of every model, grouped by the number of free parameters.

    Args:
        comparisons: A result of `hepfit.compare_models`, or a mapping of legend labels to results.
            The first comparison gives the bars and the additive estimate, and further comparisons
            are overlaid.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: A comparison has another type, or the comparisons differ in their parameters.
    """
    comparisons_by_label = validate_labeled_results(comparisons, ModelComparison, _SOURCE)
    (first_label, first), *overlays = comparisons_by_label.items()
    for label, overlay in overlays:
        if overlay.parameters != first.parameters:
            raise InputError(
                "`comparisons` must have the same parameters, but the first has "
                f"{format_name_list(first.parameters)} and {label} has "
                f"{format_name_list(overlay.parameters)}"
            )
    free_counts: Indices = np.asarray(np.count_nonzero(first.free, axis=1), dtype=np.intp)
    order = np.lexsort([-first.against_null, free_counts])
    x = np.arange(len(order))
    bar_colors = np.where(free_counts[order] % 2, BLUE, LIGHT_BLUE).tolist()
    bar_label = first_label or first.prior or "ln B"

    with ensure_axes(ax) as ax:
        ax.bar(x, first.against_null[order], width=1.0, color=bar_colors, label=bar_label)
        ax.plot(x, first.additive[order], ".", color="black", markersize=3, label="additive")
        for (label, overlay), color in zip(overlays, LINE_COLORS[2:], strict=False):
            ax.plot(x, overlay.against_null[order], "_", color=color, markersize=4, label=label)
        _label_groups(ax, free_counts[order])
        ax.set(xlabel="free parameters", ylabel=r"$\ln\,(Z/Z_\mathrm{null})$")
        ax.margins(x=0.01)
        ax.legend(loc="lower left", fontsize="small")
    return ax


def _label_groups(ax: Axes, free_counts: Indices) -> None:
    """Put a tick at the center of each group of bars with equal `free_counts`."""
    centers = []
    labels = []
    for free_count in np.unique(free_counts):
        positions = np.flatnonzero(free_counts == free_count)
        if len(positions) / len(free_counts) > _MIN_LABELED_GROUP_FRACTION:
            centers.append(positions.mean())
            labels.append(str(free_count))
    ax.set_xticks(centers, labels)
    ax.tick_params(axis="x", which="both", length=0)


def factors(comparison: ModelComparison, ax: Axes | None = None) -> Axes:
    """Draw each parameter's Bayes factor for its null value, with the Jeffreys scale.

    Args:
        comparison: The result of `hepfit.compare_models`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: `comparison` has another type.
    """
    require_result_type(comparison, ModelComparison, _SOURCE)
    x = np.arange(len(comparison.parameters))
    with ensure_axes(ax) as ax:
        for index, assumption in enumerate(("fixed", "averaged", "free")):
            log_factors = [comparison.factor(name, assumption) for name in comparison.parameters]
            ax.bar(
                x + _BAR_WIDTH * (index - 1),
                [log_factor.value for log_factor in log_factors],
                width=_BAR_WIDTH,
                yerr=[log_factor.error for log_factor in log_factors],
                color=LINE_COLORS[index + 1],
                label=f"others {assumption}",
            )
        ax.axhline(0, color="gray", linewidth=1, linestyle="-")
        for threshold in JEFFREYS_SCALE.values():
            ax.axhline(threshold, color="gray", linewidth=1, linestyle=":")
        ax.set_xticks(x, [format_parameter_label(name) for name in comparison.parameters])
        ax.tick_params(axis="x", which="minor", length=0)
        ax.set_ylabel("ln B for the null value")
        _, y_max = ax.get_ylim()
        ax.set_ylim(top=1.2 * y_max)  # room for the legend
        ax.legend(loc="upper center", ncols=3, fontsize="x-small", borderaxespad=1.2)
    return ax
