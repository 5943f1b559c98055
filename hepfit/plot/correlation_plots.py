"""The plot of a correlation matrix."""

import numpy as np
from matplotlib.axes import Axes

from hepfit.inference.diagnostics.correlations import Correlations
from hepfit.numerics.arrays import Array, Indices
from hepfit.plot.arguments import require_result_type, validate_max_parameters
from hepfit.plot.figures import ensure_axes
from hepfit.plot.labels import SMALL_FONT_SIZE, abbreviate_names, estimate_label_inches
from hepfit.plot.parameter_rows import annotate_truncation, label_rows

_MAX_ANNOTATED_ROW_COUNT = 25  # a larger matrix has no room for numbers
_MIN_ANNOTATED_CORRELATION = 0.05
_MIN_WHITE_TEXT_CORRELATION = 0.6  # darker cells need white text
_ANNOTATED_CELL_INCHES = 0.32
_PLAIN_CELL_INCHES = 0.18
_MIN_MATRIX_INCHES = 3.0


def correlations(result: Correlations, ax: Axes | None = None, *, max_parameters: int = 25) -> Axes:
    """Draw the correlation matrix of the POIs and the most correlated other parameters.

    Args:
        result: The result of `hepfit.correlations`.
        ax: The axes to draw on. By default, a new figure is created.
        max_parameters: The maximum number of parameters to draw, including the POIs.

    Returns:
        The axes of the matrix.

    Raises:
        InputError: `result` has another type.
    """
    require_result_type(result, Correlations, "hepfit.correlations")
    indices = _select_parameter_indices(result, validate_max_parameters(max_parameters))
    matrix = result.matrix[np.ix_(indices, indices)]
    labels = abbreviate_names(result.parameters[index] for index in indices)
    is_annotated = len(indices) <= _MAX_ANNOTATED_ROW_COUNT
    cell_inches = _ANNOTATED_CELL_INCHES if is_annotated else _PLAIN_CELL_INCHES
    matrix_inches = max(_MIN_MATRIX_INCHES, len(indices) * cell_inches)
    side_inches = matrix_inches + estimate_label_inches(labels)
    edges = np.arange(len(indices) + 1) - 0.5

    with ensure_axes(ax, (side_inches + 1.5, side_inches + 0.5)) as ax:
        mesh = ax.pcolormesh(
            edges,
            edges,
            100 * matrix,
            cmap="RdBu_r",
            vmin=-100,
            vmax=100,
            rasterized=not is_annotated,
        )
        if is_annotated:
            _annotate_cells(ax, matrix)
        label_rows(ax, labels)
        ax.set_xticks(range(len(labels)), labels, fontsize=SMALL_FONT_SIZE, rotation=90)
        ax.set_xticks([], minor=True)
        ax.tick_params(length=0)
        ax.set_ylim(edges[-1], edges[0])
        colorbar = ax.figure.colorbar(mesh, ax=ax, label="Correlation [%]", aspect=30, pad=0.02)
        colorbar.minorticks_off()
        annotate_truncation(ax, len(indices), len(result.parameters), "most correlated")
    return ax


def _select_parameter_indices(result: Correlations, max_count: int) -> Indices:
    off_diagonal = result.matrix - np.eye(len(result.matrix))
    priorities = np.abs(off_diagonal).max(axis=1)
    priorities[np.isin(result.parameters, result.pois)] += 1  # above any correlation
    ranking = np.argsort(-priorities, kind="stable")
    return np.sort(ranking[:max_count])


def _annotate_cells(ax: Axes, matrix: Array) -> None:
    is_large = np.abs(matrix) >= _MIN_ANNOTATED_CORRELATION
    for row, column in np.argwhere(is_large).tolist():
        correlation = matrix[row, column]
        ax.text(
            column,
            row,
            f"{100 * correlation:.0f}",
            color="white" if abs(correlation) > _MIN_WHITE_TEXT_CORRELATION else "black",
            fontsize=9,
            ha="center",
            va="center",
            in_layout=False,
        )
