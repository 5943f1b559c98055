"""Find the range of a few parameters that contains a whole confidence region."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.minos import find_minos_interval
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.numerics.arrays import Array

# A minimum this close to the threshold of -2 ln L has a negligible region.
_THRESHOLD_MARGIN = 0.1
# Minima that differ by less than this in -2 ln L can lie on one flat direction.
_DEGENERACY_TOLERANCE = 1e-4
# The first guess of an interval's half-width; the root finder adapts it.
_INITIAL_SCALE = 0.1


@dataclass(frozen=True, eq=False)
class BoundingBox:
    """A box around a region.

    Attributes:
        lower: The lower end of each axis.
        upper: The upper end of each axis.
        sigma: For each axis, the smallest standard deviation of any minimum in the box.
    """

    lower: Array
    upper: Array
    sigma: Array

    @classmethod
    def from_union(cls, boxes: Sequence[Self]) -> Self:
        """Return the smallest box that contains all `boxes`."""
        return cls(
            lower=np.min([box.lower for box in boxes], axis=0),
            upper=np.max([box.upper for box in boxes], axis=0),
            sigma=np.min([box.sigma for box in boxes], axis=0),
        )

    def __contains__(self, values: Array) -> bool:
        return bool(((self.lower <= values) & (values <= self.upper)).all())


def find_bounding_box(profile: ProfileLikelihood, threshold: float) -> BoundingBox:
    """Return the box that contains every basin up to `threshold` above the minimum of -2 ln L."""
    # Multistart would leave each basin for the lowest one.
    local_fitter = Fitter(profile.model, replace(profile.fitter.options, search="off"))
    minima = profile.local_minima
    boxes: list[BoundingBox] = []
    for row, delta_twice_nll in enumerate((minima.values - minima.values[0]).tolist()):
        if delta_twice_nll > threshold - _THRESHOLD_MARGIN:
            continue
        values = minima.points[row, profile.indices]
        if delta_twice_nll < _DEGENERACY_TOLERANCE and any(values in box for box in boxes):
            continue
        minimum = minima.select_rows(np.array([row]))
        sigma_count = np.sqrt(threshold - delta_twice_nll)
        intervals = []
        for index in profile.indices:
            axis_profile = ProfileLikelihood(local_fitter, [index], free_fit=minimum)
            intervals.append(find_minos_interval(axis_profile, sigma_count, _INITIAL_SCALE))
        lower, upper = np.transpose(intervals)
        boxes.append(BoundingBox(lower, upper, sigma=(upper - lower) / (2 * sigma_count)))
    return BoundingBox.from_union(boxes)
