"""Plots of likelihoods reconstructed from published limits."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from hepfit.formatting import format_percentage
from hepfit.higgs.reconstruction.gaussian import Gaussian
from hepfit.higgs.reconstruction.result import Reconstruction
from hepfit.numerics.arrays import Array
from hepfit.plot.arguments import require_result_type
from hepfit.plot.colors import LINE_COLORS, RED
from hepfit.plot.figures import ensure_axes
from hepfit.plot.labels import DELTA_TWICE_NLL_LABEL, escape_mathtext
from hepfit.plot.scan_plots import draw_expected_band

_MAX_LABELED_CHANNEL_COUNT = 9  # further channels repeat the colors
_CURVE_POINT_COUNT = 300


def reconstruction(result: Reconstruction, ax: Axes | None = None) -> Axes:
    """Draw the reconstructed limits along the coordinate, or the likelihoods at one point.

    Args:
        result: The result of `hepfit.reconstruct`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: `result` has another type.
    """
    require_result_type(result, Reconstruction, "hepfit.reconstruct")
    with ensure_axes(ax) as ax:
        if np.ndim(result.values) > 0:
            _draw_limits(ax, result)
        else:
            _draw_likelihoods(ax, result)
        ax.margins(x=0)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="x-small", handlelength=1.5)
    return ax


def _draw_limits(ax: Axes, result: Reconstruction) -> None:
    order = np.argsort(result.values)
    draw_expected_band(ax, result.values[order], result.observed[order], result.expected[order].T)
    ax.axhline(1, color=RED, linewidth=1.2)
    ax.set_xlabel(escape_mathtext(str(result.coordinate)))
    ax.set(ylabel=f"{format_percentage(result.cl)} CL limit on mu", yscale="log")


def _draw_likelihoods(ax: Axes, result: Reconstruction) -> None:
    mu = np.linspace(0, 1.5 * max(result.observed, result.median), _CURVE_POINT_COUNT)
    colors = cycle(LINE_COLORS)
    combined_deltas = _compute_delta_twice_nll(result.likelihoods.combine_channels(), mu)
    ax.plot(mu, combined_deltas, color=next(colors), linewidth=2.5, label="combined")
    has_labels = len(result.channels) <= _MAX_LABELED_CHANNEL_COUNT
    for name, likelihood in result.channels.items():
        deltas = _compute_delta_twice_nll(likelihood, mu)
        label = escape_mathtext(name) if has_labels else None
        ax.plot(mu, deltas, color=next(colors), linewidth=1.2, label=label)
    ax.set(xlabel="mu", ylabel=DELTA_TWICE_NLL_LABEL, ylim=(0, 10))


def _compute_delta_twice_nll(likelihood: Gaussian, mu: Array) -> Array:
    """Return -2 ln L relative to its minimum over mu >= 0."""
    min_squared_residual = np.minimum(likelihood.mean, 0) ** 2
    deltas: Array = ((mu - likelihood.mean) ** 2 - min_squared_residual) / likelihood.sigma**2
    return deltas
