"""The posterior of one parameter as weighted values, and its quantiles and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from hepfit.numerics.arrays import Array, Mask

_CANDIDATE_INTERVAL_COUNT = 2001
# Interval widths from random samples are noisy, so a polynomial is fitted around their minimum.
_MAX_FITTED_WIDTH_RATIO = 1.1
_MIN_FITTED_WIDTH_COUNT = 20
_WIDTH_POLYNOMIAL_DEGREE = 3

_QUANTILE_BIN_COUNT = 2000
# The kernel that smooths the bin widths spans this effective sample count, clipped to a range of
# probability.
_SMOOTHING_SAMPLE_COUNT = 60
_SMOOTHING_PROBABILITY_RANGE = (0.002, 0.05)
# A minimum of the density separates two modes if both peaks exceed it by this factor, which is far
# above the sampling noise.
_MIN_MODE_CONTRAST = 1.6

# The density histogram for plots: its quantile range, and its bin counts for samples and for grids.
_DENSITY_PROBABILITY_RANGE = (1e-4, 0.998)
_SAMPLED_DENSITY_BIN_COUNT = 40
_GRID_DENSITY_BIN_COUNT = 200


@dataclass(frozen=True, slots=True, eq=False)
class WeightedSamples:
    """A one-dimensional distribution.

    Attributes:
        values: The values, in ascending order.
        weights: The unnormalized weight of each value.
        is_random: Whether the values are random samples, as opposed to a fixed grid.
    """

    values: Array
    weights: Array
    is_random: bool

    @classmethod
    def from_random_samples(cls, values: Array, weights: Array) -> Self:
        """Sort samples that are in any order."""
        order = np.argsort(values)
        return cls(values[order], weights[order], is_random=True)

    @classmethod
    def from_replicas(cls, replicas: Sequence[Self]) -> Self:
        """Pool independent estimates. Replicas that are not random must share their grid."""
        weights = [replica.weights for replica in replicas]
        if not replicas[0].is_random:
            return replace(replicas[0], weights=np.sum(weights, axis=0))
        values = np.concatenate([replica.values for replica in replicas])
        return cls.from_random_samples(values, np.concatenate(weights))

    def compute_quantiles(self, probabilities: Array) -> Array:
        """Interpolate the inverse of the distribution function."""
        cdf = (np.cumsum(self.weights) - self.weights / 2) / self.weights.sum()
        return np.interp(probabilities, cdf, self.values)

    def compute_upper_limit(self, confidence_level: float) -> Array:
        """Return the quantile at `confidence_level`, as an array of one element."""
        return self.compute_quantiles(np.array([confidence_level]))

    def find_shortest_interval(self, confidence_level: float) -> Array:
        """Return the ends of the shortest interval; for one mode it has the highest density."""
        lower_tails = np.linspace(0, 1 - confidence_level, _CANDIDATE_INTERVAL_COUNT)
        lower_ends = self.compute_quantiles(lower_tails)
        upper_ends = self.compute_quantiles(lower_tails + confidence_level)
        widths = upper_ends - lower_ends
        lower_end = lower_ends[widths.argmin()]
        is_near_minimum = widths < _MAX_FITTED_WIDTH_RATIO * widths.min()
        candidate_ends = lower_ends[is_near_minimum]
        if self.is_random and len(np.unique(candidate_ends)) > _MIN_FITTED_WIDTH_COUNT:
            polynomial = np.polynomial.Polynomial.fit(
                candidate_ends, widths[is_near_minimum], _WIDTH_POLYNOMIAL_DEGREE
            )
            lower_end = candidate_ends[polynomial(candidate_ends).argmin()]
        return np.array([lower_end, np.interp(lower_end, lower_ends, upper_ends)])

    def find_highest_density_intervals(self, confidence_level: float) -> list[Array]:
        """Return the shortest interval of each mode; together they hold `confidence_level`."""
        from scipy.ndimage import gaussian_filter1d  # slow to import

        # Bins of equal weight resolve modes of any width; the narrowest have the highest density.
        edges = self.compute_quantiles(np.linspace(0, 1, _QUANTILE_BIN_COUNT + 1))
        effective_count = self.weights.sum() ** 2 / (self.weights @ self.weights)
        smoothing_probability = np.clip(
            _SMOOTHING_SAMPLE_COUNT / effective_count, *_SMOOTHING_PROBABILITY_RANGE
        )
        widths = gaussian_filter1d(np.diff(edges), _QUANTILE_BIN_COUNT * smoothing_probability)
        included_count = round(confidence_level * _QUANTILE_BIN_COUNT)
        is_included = np.zeros(_QUANTILE_BIN_COUNT, dtype=bool)
        is_included[np.argsort(widths)[:included_count]] = True

        intervals = []
        for first_bin, end_bin in pairwise(_find_mode_boundaries(widths, is_included)):
            is_in_mode = (self.values >= edges[first_bin]) & (self.values <= edges[end_bin])
            mode = replace(self, values=self.values[is_in_mode], weights=self.weights[is_in_mode])
            included_fraction = float(is_included[first_bin:end_bin].mean())
            intervals.append(mode.find_shortest_interval(included_fraction))
        return intervals

    def estimate_density(self) -> tuple[Array, Array]:
        """Return the bin centers and the densities of a histogram for plots."""
        lower, upper = self.compute_quantiles(np.array(_DENSITY_PROBABILITY_RANGE))
        bin_count = _SAMPLED_DENSITY_BIN_COUNT if self.is_random else _GRID_DENSITY_BIN_COUNT
        edges = np.linspace(lower, upper, bin_count + 1)
        cdf = np.interp(edges, self.values, np.cumsum(self.weights)) / self.weights.sum()
        return (edges[:-1] + edges[1:]) / 2, np.diff(cdf) / np.diff(edges)


def _find_mode_boundaries(widths: Array, is_included: Mask) -> list[int]:
    """Return 0, the bins of lowest density between separate modes, and the bin count."""
    boundaries = [0]
    for left_bin, right_bin in pairwise(np.flatnonzero(is_included).tolist()):
        if right_bin == left_bin + 1:
            continue
        widest_bin = left_bin + int(widths[left_bin:right_bin].argmax())
        left_mode_width = widths[boundaries[-1] : left_bin + 1].min()
        right_mode_width = widths[right_bin:].min()
        if widths[widest_bin] > _MIN_MODE_CONTRAST * max(left_mode_width, right_mode_width):
            boundaries.append(widest_bin)
    return [*boundaries, len(widths)]
