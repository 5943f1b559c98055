"""Plots of regularized linear fits."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from hepfit.numerics.cross_validation import CrossValidation
from hepfit.numerics.regression_fit import RegressionFit
from hepfit.plot.arguments import require_result_type, validate_labeled_results
from hepfit.plot.colors import BLUE, LINE_COLORS, ORANGE, RED
from hepfit.plot.figures import ensure_axes


def draw_spectrum(
    fits: RegressionFit | Mapping[str, RegressionFit], ax: Axes | None = None
) -> Axes:
    """Draw the uncertainty along each eigenvector of the covariance.

    Args:
        fits: A result of `Regression.fit`, or a mapping of legend labels to results. Fits of
            different sizes are aligned at their best-constrained eigenvectors.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: A fit has another type.
    """
    fits_by_label = validate_labeled_results(fits, RegressionFit, "Regression.fit")
    max_count = max(len(fit.sigmas) for fit in fits_by_label.values())
    colors = cycle(LINE_COLORS[1:])
    markers = cycle("osD")

    with ensure_axes(ax) as ax:
        for label, fit in fits_by_label.items():
            x = np.arange(max_count - len(fit.sigmas), max_count) + 1
            ax.plot(x, fit.sigmas, next(markers), color=next(colors), fillstyle="none", label=label)
        ax.set(xlabel="eigenvector k", ylabel=r"$\sigma_k$", yscale="log")
        if len(fits_by_label) > 1:
            ax.legend(loc="lower left", fontsize="small")
    return ax


def validation(scores: CrossValidation, ax: Axes | None = None) -> Axes:
    """Draw the training and validation scores against the strength of the penalty.

    Args:
        scores: The result of `Regression.cross_validate`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The axes.

    Raises:
        InputError: `scores` has another type.
    """
    require_result_type(scores, CrossValidation, "a cross-validation")
    with ensure_axes(ax) as ax:
        ax.plot(scores.strengths, scores.validation, "s-", color=ORANGE, label="validation")
        ax.plot(scores.strengths, scores.training, "o-", color=BLUE, label="training")
        ax.axhline(scores.without_coefficients, color=RED, linewidth=1.2, label="no coefficients")
        ax.set(xlabel="strength of the penalty", xscale="log")
        ax.set(ylabel=r"$\chi^2$ per measurement", yscale="log")
        ax.legend(loc="best", fontsize="small", borderaxespad=1.2)
    return ax
