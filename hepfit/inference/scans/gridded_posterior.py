"""The posterior density of one parameter with a flat prior, on a fine grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hepfit.inference.fitting.treatment import AppliedTreatment, TwiceNllFunction
from hepfit.minimize.options import MinimizerOptions
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.grids import (
    IntervalBounds,
    compute_credible_thresholds,
    compute_trapezoid_weights,
    find_intervals_below,
)

# A cubic spline through this many fits locates interval ends to well below 1% of a sigma.
_MIN_FIT_COUNT = 61
_FITS_PER_SIGMA = 6
_INTERPOLATED_POINTS_PER_FIT = 200
_MIN_DENSITY = 1e-300  # the spline can undershoot 0
_PLOT_MARGIN = 2.0  # in -2 ln(density), beyond the outermost threshold


@dataclass(frozen=True, eq=False)
class GriddedPosterior:
    """The density of one parameter over all of its support.

    Attributes:
        values: The grid of the parameter.
        delta_twice_nll: -2 ln(density / density at the mode) at each value.
        minimum: -2 ln L at the mode.
        thresholds: The values of `delta_twice_nll` that enclose 68.27%, 95.45% and 99.73%.
    """

    values: Array
    delta_twice_nll: Array
    minimum: float
    thresholds: Array

    @classmethod
    def from_function(
        cls,
        treatment: AppliedTreatment,
        options: MinimizerOptions,
        function: TwiceNllFunction,
        indices: Indices,
    ) -> Self:
        """Interpolate `function`, the treatment's -2 ln L of the single parameter in `indices`."""
        from scipy.interpolate import CubicSpline  # slow to import

        (axis,) = treatment.build_posterior_axes(options, indices, _MIN_FIT_COUNT, _FITS_PER_SIGMA)
        twice_nll = function(axis[:, None])
        spline = CubicSpline(axis, np.exp((twice_nll.min() - twice_nll) / 2))
        values = np.linspace(axis[0], axis[-1], _INTERPOLATED_POINTS_PER_FIT * len(axis))
        curve = -2 * np.log(np.maximum(spline(values), _MIN_DENSITY))
        delta_twice_nll = curve - curve.min()
        weights = compute_trapezoid_weights([values])
        return cls(
            values=values,
            delta_twice_nll=delta_twice_nll,
            minimum=float(twice_nll.min() + curve.min()),
            thresholds=compute_credible_thresholds(delta_twice_nll, weights),
        )

    @property
    def mode(self) -> float:
        """The value of highest density."""
        return float(self.values[self.delta_twice_nll.argmin()])

    @property
    def plot_range(self) -> IntervalBounds:
        """The range that contains the outermost interval, with a margin."""
        threshold = self.thresholds[-1] + _PLOT_MARGIN
        intervals = find_intervals_below(self.values, self.delta_twice_nll, threshold)
        return min(low for low, _ in intervals), max(high for _, high in intervals)
