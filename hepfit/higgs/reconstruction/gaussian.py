"""Gaussian likelihoods from pairs of upper limits, and their combination.

The method is that of Azatov, Contino and Galloway (arXiv:1202.3415, eqs. 3.22 to 3.24). For a
Gaussian, the limit with a flat prior equals the CLs limit.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtri, ndtri_exp

from hepfit.numerics.arrays import Array, Mask
from hepfit.numerics.root_finding import bisect

# In standard deviations, added to both asymptotic solutions so that they bracket the mean.
_BRACKET_MARGIN = 10
_BISECTION_ITERATION_COUNT = 70
# Later decimals of mean / sigma differ between platforms, and would change a workspace's digest.
_MEAN_DECIMAL_COUNT = 12


@dataclass(frozen=True, slots=True, eq=False)
class Gaussian:
    """Gaussian likelihoods of a signal strength.

    Attributes:
        mean: The best fits; NaN where a channel has no data.
        sigma: The standard deviations; NaN where a channel has no data.
    """

    mean: Array
    sigma: Array

    @classmethod
    def from_limits(cls, observed: ArrayLike, expected: ArrayLike, cl: ArrayLike = 0.95) -> Self:
        """Find the likelihoods that have the given upper limits.

        Args:
            observed: The observed limits.
            expected: The median expected limits.
            cl: The confidence level of the limits. The default is 0.95.

        Returns:
            One likelihood for each element of the broadcast arguments.
        """
        confidence_level = np.asarray(cl, dtype=float)
        sigma = np.divide(expected, ndtri((1 + confidence_level) / 2))
        standard_limit = np.divide(observed, sigma)

        def exceeds_limit(standard_mean: Array) -> Mask:
            return cls(standard_mean, np.ones(())).compute_limit(confidence_level) > standard_limit

        # The limit increases with the mean, and for a strong deficit it is ln(1 - cl) / mean.
        lower = 2 * np.log1p(-confidence_level) / standard_limit - _BRACKET_MARGIN
        upper = standard_limit + _BRACKET_MARGIN
        lower, upper = bisect(exceeds_limit, lower, upper, _BISECTION_ITERATION_COUNT)
        standard_mean = np.round((lower + upper) / 2, _MEAN_DECIMAL_COUNT)
        return cls(standard_mean * sigma + 0.0, sigma)  # adding 0.0 turns -0.0 into 0.0

    def compute_limit(self, cl: ArrayLike = 0.95) -> Array:
        """Compute the upper limits, for a flat prior on non-negative signal strengths.

        Args:
            cl: The confidence level. The default is 0.95.

        Returns:
            The limit of each likelihood.
        """
        # Unlike the paper's ratio of error functions, this form is accurate for any deficit.
        log_tail = np.log1p(-np.asarray(cl, dtype=float)) + log_ndtr(self.mean / self.sigma)
        limit: Array = self.mean - self.sigma * ndtri_exp(log_tail)
        return limit

    def combine_channels(self, rates: ArrayLike = 1.0) -> Gaussian:
        """Multiply the likelihoods along the last axis, omitting the channels that are NaN.

        Args:
            rates: The signal strength of each channel when the common strength is 1. The default
                is 1 for all.

        Returns:
            The likelihood of the common strength.
        """
        weights = np.nan_to_num(np.divide(rates, self.sigma**2))
        precision = np.sum(weights * rates, axis=-1)
        return Gaussian(np.nansum(weights * self.mean, axis=-1) / precision, precision**-0.5)
