"""Chebyshev interpolation of a batch of smooth functions on the box [-1, 1]^k."""

import numpy as np
from numpy.polynomial import chebyshev

from hepfit.numerics.arrays import Array
from hepfit.numerics.grids import build_mesh
from hepfit.numerics.pattern_search import minimize_by_pattern_search

_SEARCH_ITERATION_COUNT = 40
_SEARCH_OFFSETS = np.array([0.0, -1.0, 1.0])
# Up to this dimension, the start of a search is chosen on a mesh twice as fine as the nodes.
_MAX_OVERSAMPLED_DIMENSION_COUNT = 3
# Rounding to this many decimals puts the central node at exactly 0.
_NODE_DECIMAL_COUNT = 15


class ChebyshevGrid:
    """A tensor grid of Chebyshev nodes, including the corners and, for an odd order, the center.

    Attributes:
        dimension_count: The dimension of the box.
        order: The number of nodes on each axis.
        nodes: Shape (node, dimension).
    """

    def __init__(self, dimension_count: int, order: int) -> None:
        self.dimension_count = dimension_count
        self.order = order
        # Adding 0.0 turns -0.0 into 0.0.
        axis = np.round(chebyshev.chebpts2(order), _NODE_DECIMAL_COUNT) + 0.0
        self.nodes = build_mesh([axis] * dimension_count)
        self._coefficient_matrix = np.linalg.inv(chebyshev.chebvander(axis, order - 1))

    def interpolate_values(self, node_values: Array, axes: Array) -> Array:
        """Return `node_values` (batch, node) interpolated to the mesh spanned by `axes`.

        `axes` has the shape (dimension, coordinate), or (batch, dimension, coordinate) for a
        separate mesh in each row.
        """
        weights = chebyshev.chebvander(axes, self.order - 1) @ self._coefficient_matrix
        return self._apply_axis_matrices(node_values, np.moveaxis(weights, -3, 0))

    def estimate_interpolation_error(self, node_values: Array) -> float:
        """Return the largest sum, over the rows, of the highest-degree coefficients' magnitudes."""
        matrices = np.array([self._coefficient_matrix] * self.dimension_count)
        coefficients = self._apply_axis_matrices(node_values, matrices)
        degrees = build_mesh([np.arange(self.order, dtype=float)] * self.dimension_count)
        has_highest_degree = degrees.max(axis=1) == self.order - 1
        return float(np.abs(coefficients[:, has_highest_degree]).sum(axis=1).max())

    def find_minima(self, node_values: Array) -> tuple[Array, Array]:
        """Return the position and the value of the minimum of each row's interpolant."""
        is_oversampled = self.dimension_count <= _MAX_OVERSAMPLED_DIMENSION_COUNT
        axis = np.linspace(-1, 1, 2 * self.order - 1 if is_oversampled else self.order)
        axes = [axis] * self.dimension_count
        mesh_values = self.interpolate_values(node_values, np.array(axes))
        start_points = build_mesh(axes)[mesh_values.argmin(axis=1)]

        def evaluate_neighbors(points: Array, steps: Array) -> Array:
            neighbor_axes = points[..., None] + steps[..., None] * _SEARCH_OFFSETS
            return self.interpolate_values(node_values, np.clip(neighbor_axes, -1, 1))

        return minimize_by_pattern_search(
            evaluate_neighbors,
            start_points,
            build_mesh([_SEARCH_OFFSETS] * self.dimension_count),
            initial_step=float(axis[1] - axis[0]),
            bounds=(-1.0, 1.0),
            max_iteration_count=_SEARCH_ITERATION_COUNT,
        )

    def _apply_axis_matrices(self, values: Array, matrices: Array) -> Array:
        """Apply one matrix along each dimension; each product moves its dimension to the end."""
        row_count = len(values)
        for matrix in matrices:
            transposed_values = values.reshape(row_count, self.order, -1).mT
            values = (transposed_values @ matrix.mT).reshape(row_count, -1)
        return values
