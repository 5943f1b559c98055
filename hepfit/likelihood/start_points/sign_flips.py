"""Start points with the opposite sign of formula inputs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hepfit.likelihood.start_points.minima import iter_perturbed_starts
from hepfit.minimize.multistart import MinimaBatch, StartPoint
from hepfit.numerics.arrays import Indices


@dataclass(frozen=True, slots=True)
class SignFlipGenerator:
    """A `StartGenerator` for couplings, whose squares give a minimum for each sign.

    Attributes:
        input_indices: The inputs of the formulas.
    """

    input_indices: Indices

    def generate_starts(self, minima: MinimaBatch) -> Iterator[StartPoint]:
        """Yield the minima with some inputs negated, where the bounds allow the opposite sign."""
        points = minima.points
        can_flip = (minima.problem.clip_points(-points) * points < 0)[:, self.input_indices]
        for row in np.flatnonzero(can_flip.any(axis=1)).tolist():
            indices = self.input_indices[can_flip[row]]
            point = points[row]
            yield from iter_perturbed_starts(minima.rows[row], point, indices, -point[indices])
