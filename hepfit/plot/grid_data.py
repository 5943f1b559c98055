"""The coordinates and results of a signal grid, as arrays for plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.inference.signal_grid.result import Grid
from hepfit.inference.signal_grid.task import Quantity
from hepfit.numerics.arrays import Array
from hepfit.plot.arguments import require_result_type
from hepfit.plot.labels import escape_mathtext, format_parameter_label
from hepfit.validation import has_only_numbers

_EMPTY_TAIL_CLS = 1e-250  # positive, for logarithmic axes


def select_grid_axes(
    labels: Sequence[str], coordinates: Mapping[str, Sequence[Any]], quantities: Sequence[Quantity]
) -> tuple[list[str], Array]:
    """Return the labels of the coordinates that vary, and their values as (point, axis)."""
    columns = zip(*coordinates.values(), strict=True)
    varying_columns = {
        label: column
        for label, column in zip(labels, columns, strict=True)
        if len(set(map(repr, column))) > 1
    }
    for label, column in varying_columns.items():
        for name, value in zip(coordinates, column, strict=True):
            if not has_only_numbers([value]):
                raise InputError(f"cannot plot {name}: its {label} is {value!r:.40}, not a number")
    axis_labels = list(varying_columns)
    if len(axis_labels) not in (1, 2):
        raise InputError(
            f"a plot needs one or two coordinates, but {format_name_list(axis_labels) or 'none'} "
            "vary; select with `coordinates` and `patch_names`"
        )
    positions = np.array(list(varying_columns.values()), dtype=float).T
    if len(np.unique(positions, axis=0)) < len(positions):
        raise InputError(
            f"several points have the same {format_name_list(axis_labels)}; "
            "select with `patch_names`"
        )
    if np.linalg.matrix_rank(positions - positions[0]) < len(axis_labels):
        axis_labels.pop()  # the points lie on a line
    if len(axis_labels) == 2 and {"cls", "limit"}.isdisjoint(quantities):
        raise InputError(
            "a plot in two coordinates shows the exclusion, so `quantities` must include cls or "
            f"limit, got {format_name_list(quantities)}"
        )
    return list(map(escape_mathtext, axis_labels)), positions[:, : len(axis_labels)]


class GridData:
    """The points of a grid that did not fail, sorted by their first coordinate."""

    def __init__(self, grid: Grid) -> None:
        require_result_type(grid, Grid, "hepfit.grid")
        self.grid = grid
        coordinates = {name: grid.coordinates[name] for name in grid.points}
        self.axis_labels, positions = select_grid_axes(grid.labels, coordinates, grid.quantities)
        self._order = np.argsort(positions[:, 0])
        self.positions: Array = positions[self._order].T  # (axis, point)
        self.first_point: Mapping[str, Any] = next(iter(grid.points.values()))

    @property
    def poi_label(self) -> str:
        return format_parameter_label(self.first_point["poi"])

    def require_quantity(self, quantity: Quantity, axis_count: int) -> None:
        """Raise unless the grid has `quantity`, and `axis_count` coordinates that vary."""
        if quantity not in self.grid.quantities:
            raise InputError(
                f"this plot needs a grid with the quantity {quantity}, "
                f"got {format_name_list(self.grid.quantities)}"
            )
        if len(self.axis_labels) != axis_count:
            raise InputError(
                f"this plot takes {axis_count} coordinates, "
                f"but the grid has {len(self.axis_labels)}"
            )

    def extract_values(self, key: str) -> Array:
        """Return the values of a JSON key, with the points along the last axis."""
        values = [_get_plotted_value(point, key) for point in self.grid.points.values()]
        sorted_values: Array = np.array(values, dtype=float)[self._order].T
        return sorted_values


def _get_plotted_value(point: Mapping[str, Any], key: str) -> Any:
    """Return `point[key]`, or an upper bound where no toy reached the test statistic."""
    if "toys" not in point:
        return point[key]
    if key == "CLs_exp":
        return [_EMPTY_TAIL_CLS if value in (None, 0) else value for value in point[key]]
    upper_bounds = point["toys"]["below"]
    return upper_bounds.get(key, point[key])
