"""Plots of marginal and joint posteriors."""

from collections.abc import Mapping, Sequence
from itertools import batched, cycle, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hepfit.errors import InputError
from hepfit.formatting import format_number, format_percentage
from hepfit.inference.bayesian.joint_posterior import JointPosterior
from hepfit.inference.bayesian.results import BayesianLimit, CredibleInterval
from hepfit.numerics.grids import SIGMA_PROBABILITIES
from hepfit.plot.arguments import require_result_type, validate_labeled_results
from hepfit.plot.colors import GREEN, LINE_COLORS
from hepfit.plot.figures import create_panels, ensure_axes
from hepfit.plot.labels import format_parameter_label

_INTERVAL_POINT_COUNT = 200
_MAX_CORNER_PARAMETER_COUNT = 12
_MIN_CORNER_INCHES = 6.0
_MIN_CORNER_PANEL_INCHES = 2.0
_MARGINAL_BIN_COUNT = 200
_PAIR_BIN_COUNT = 70  # along each axis
_CONTOUR_PROBABILITIES = SIGMA_PROBABILITIES[[0, 2]].tolist()  # one and three sigma


def posterior(result: BayesianLimit | CredibleInterval, ax: Axes | None = None) -> Axes:
    """Draw the posterior density of the POI, with the credible interval filled.

    Args:
        result: The result of `hepfit.bayesian_limit` or `hepfit.credible_interval`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: `result` has another type.
    """
    source = "hepfit.bayesian_limit or hepfit.credible_interval"
    require_result_type(result, (BayesianLimit, CredibleInterval), source)
    x, density = result.density
    if isinstance(result, CredibleInterval):
        lower_end = max(result.low, x[0])
        upper_end = result.high
        description = f"in [{format_number(result.low)}, {format_number(result.high)}]"
    else:
        lower_end = x[0]
        upper_end = result.median if result.observed is None else result.observed
        description = f"below {format_number(upper_end)}"
        if result.observed is None:
            description += " (expected)"
    interval_x = np.linspace(lower_end, upper_end, _INTERVAL_POINT_COUNT)
    interval_density = np.interp(interval_x, x, density)
    interval_label = f"{format_percentage(result.cl)} {description}"

    with ensure_axes(ax) as ax:
        ax.plot(x, density, color="black", label=f"Posterior, prior {result.prior}")
        ax.fill_between(interval_x, interval_density, color=GREEN, label=interval_label)
        ax.set_xlabel(format_parameter_label(result.poi))
        ax.set(ylabel="Density", ylim=(0, 1.3 * density.max()))
        ax.margins(x=0)
        ax.legend(loc="upper right", fontsize="small", borderaxespad=1.2)
    return ax


def corner(posteriors: JointPosterior | Mapping[str, JointPosterior]) -> Axes:
    """Draw the density of each parameter, and the 68.27% and 99.73% regions of each pair.

    Args:
        posteriors: A result of `hepfit.posterior`, or a mapping of legend labels to results.

    Returns:
        The top left axes of a new figure.

    Raises:
        InputError: A posterior has another type, or there are more than 12 parameters.
    """
    results_by_label = validate_labeled_results(posteriors, JointPosterior, "hepfit.posterior")
    results = list(results_by_label.values())
    names = list(dict.fromkeys(name for result in results for name in result.parameters))
    size = len(names)
    if size > _MAX_CORNER_PARAMETER_COUNT:
        raise InputError(
            f"a corner plot takes at most {_MAX_CORNER_PARAMETER_COUNT} parameters, got {size}"
        )
    panel_inches = max(_MIN_CORNER_PANEL_INCHES, _MIN_CORNER_INCHES / size)

    with create_panels(size, size, (panel_inches, panel_inches)) as flat_axes:
        axes: list[tuple[Axes, ...]] = list(batched(flat_axes, size, strict=True))
        for row, column in product(range(size), repeat=2):
            ax = axes[row][column]
            if column > row:
                ax.set_axis_off()
                continue
            panel_names = [names[column]] if row == column else [names[column], names[row]]
            _draw_densities(ax, results, panel_names)
            _label_panel(ax, panel_names, is_bottom=row == size - 1, is_left=column == 0)
            ax.sharex(axes[column][column])
        for row, column in np.transpose(np.tril_indices(size, -1)).tolist():
            axes[row][column].set_ylim(axes[row][row].get_xlim())
        if len(results) > 1:
            legend_ax = axes[0][-1]
            for label, color in zip(results_by_label, cycle(LINE_COLORS), strict=False):
                legend_ax.plot([], [], color=color, label=label)
            legend_ax.legend(loc="upper right", fontsize="small")
    return flat_axes[0]


def _draw_densities(ax: Axes, results: Sequence[JointPosterior], names: Sequence[str]) -> None:
    """Draw the density of one or two parameters, for each posterior that has them."""
    bin_count = _MARGINAL_BIN_COUNT if len(names) == 1 else _PAIR_BIN_COUNT
    for result, color in zip(results, cycle(LINE_COLORS), strict=False):
        if not set(names) <= set(result.parameters):
            continue
        coordinates, deltas, levels = result.estimate_density(
            *names, probabilities=_CONTOUR_PROBABILITIES, bin_count=bin_count
        )
        if len(names) == 1:
            ax.plot(coordinates[0], np.exp(-deltas / 2), color=color, linewidth=1.5)
            ax.set(ylim=(0, 1.1), yticks=[])
        else:
            ax.contour(*coordinates, deltas.T, levels, colors=color, linewidths=[1.5, 0.7])


def _label_panel(ax: Axes, names: Sequence[str], *, is_bottom: bool, is_left: bool) -> None:
    has_y_label = is_left and len(names) == 2
    if is_bottom:
        ax.set_xlabel(format_parameter_label(names[0]))
    if has_y_label:
        ax.set_ylabel(format_parameter_label(names[1]))
    ax.tick_params(labelsize="small", labelbottom=is_bottom, labelleft=has_y_label)
    ax.tick_params(which="both", length=3)
    ax.xaxis.set_major_locator(MaxNLocator(3, prune="both"))
