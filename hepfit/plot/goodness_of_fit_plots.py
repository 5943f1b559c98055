"""The plot of the goodness-of-fit statistic."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import chdtri, gammaln, xlogy

from hepfit.formatting import format_number
from hepfit.inference.diagnostics.goodness_of_fit import GoodnessOfFit
from hepfit.numerics.arrays import Array
from hepfit.plot.arguments import require_result_type
from hepfit.plot.colors import BLUE, RED
from hepfit.plot.figures import ensure_axes

_OMITTED_TAIL_PROBABILITY = 1e-3
_MIN_DOF_FOR_POSITIVE_START = 30  # at this or a higher dof, the density near 0 is negligible
_CURVE_POINT_COUNT = 300
_HISTOGRAM_BIN_COUNT = 40


def goodness_of_fit(result: GoodnessOfFit, ax: Axes | None = None) -> Axes:
    """Draw the observed statistic with its chi-square and toy distributions.

    Args:
        result: The result of `hepfit.goodness_of_fit`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: `result` has another type.
    """
    require_result_type(result, GoodnessOfFit, "hepfit.goodness_of_fit")
    toy_statistics = result.toy_statistics
    x_min, x_max = _compute_range(result)

    with ensure_axes(ax) as ax:
        if toy_statistics is not None:
            edges = np.linspace(x_min, x_max, _HISTOGRAM_BIN_COUNT + 1)
            counts, _ = np.histogram(toy_statistics, edges)
            densities = counts / len(toy_statistics) / np.diff(edges)
            label = f"{len(toy_statistics):,} toys, p = {format_number(result.p_value)}"
            ax.stairs(densities, edges, fill=True, color=BLUE, label=label)
        if result.dof > 0:
            # The density can diverge at the first point.
            x = np.linspace(x_min, x_max, _CURVE_POINT_COUNT + 1)[1:]
            label = rf"$\chi^2_{{{result.dof}}}$, p = {format_number(result.p_asymptotic)}"
            ax.plot(x, _compute_chi2_density(x, result.dof), color="black", label=label)
        ax.axvline(result.statistic, ymax=0.7, color=RED, label=f"Data, {result.statistic:.1f}")
        ax.set(xlabel=r"$-2 \ln (L\,/\,L_\mathrm{saturated})$", ylabel="Density")
        ax.set_xlim(x_min, max(x_max, 1.05 * result.statistic))
        _, y_max = ax.get_ylim()
        ax.set_ylim(0, 1.45 * y_max)  # room for the legend
        ax.legend(loc="upper right", fontsize="small", borderaxespad=1.2)
    return ax


def _compute_range(result: GoodnessOfFit) -> tuple[float, float]:
    x_min = 0.0
    if result.dof >= _MIN_DOF_FOR_POSITIVE_START:
        lower_quantile = chdtri(result.dof, 1 - _OMITTED_TAIL_PROBABILITY)
        x_min = min(0.8 * lower_quantile, 0.9 * result.statistic)
    x_max = chdtri(max(result.dof, 1), _OMITTED_TAIL_PROBABILITY)
    if result.toy_statistics is not None:
        x_min = min(x_min, result.toy_statistics.min())
        x_max = max(x_max, np.quantile(result.toy_statistics, 1 - _OMITTED_TAIL_PROBABILITY))
    return x_min, x_max


def _compute_chi2_density(x: Array, dof: int) -> Array:
    """Return `scipy.stats.chi2.pdf(x, dof)`, whose module is slow to import."""
    log_density = xlogy(dof / 2 - 1, x / 2) - x / 2 - gammaln(dof / 2)
    return np.exp(log_density) / 2
