"""Asymptotic tail probabilities (Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727).

They are logarithms, because both tails can underflow where their ratio does not. `sqrt_q` is the
square root of the test statistic, and `asimov_sqrt_q` its value on background-only Asimov data.
"""

from typing import Literal

import numpy as np
from scipy.special import log_ndtr, ndtr

from hepfit.numerics.arrays import Array, Mask
from hepfit.numerics.root_finding import bisect

TestStatistic = Literal["qtilde", "q", "ttilde", "t"]
ONE_SIDED_STATISTICS = ("qtilde", "q")
NONNEGATIVE_POI_STATISTICS = ("qtilde", "ttilde")

# The quantiles of an expected band, from the least to the most signal-like outcome.
BAND_SIGMAS = np.arange(-2.0, 3.0)

_BRACKET_SIGMA_COUNT = 10.0  # no quantile of the band lies further above the Asimov value
_BISECTION_COUNT = 55  # reaches the precision of a float


def compute_log_tails(
    statistic: TestStatistic, sqrt_q: Array, asimov_sqrt_q: Array
) -> tuple[Array, Array]:
    """Return ln CLs+b and ln CLb, which are equal if `asimov_sqrt_q` is 0."""
    deficit = sqrt_q
    if statistic in NONNEGATIVE_POI_STATISTICS:
        # Beyond the Asimov value the best fit is 0, and the statistic is linear in the data.
        is_at_zero = (sqrt_q > asimov_sqrt_q) & (asimov_sqrt_q > 0)
        divisors = np.where(is_at_zero, 2 * asimov_sqrt_q, 1)
        deficit = np.where(is_at_zero, (sqrt_q**2 + asimov_sqrt_q**2) / divisors, sqrt_q)
    log_clsb = log_ndtr(-deficit)
    log_clb = log_ndtr(asimov_sqrt_q - deficit)
    if statistic not in ONE_SIDED_STATISTICS:
        log_clsb = np.logaddexp(log_clsb, log_ndtr(-sqrt_q))
        log_clb = np.logaddexp(log_clb, log_ndtr(-sqrt_q - asimov_sqrt_q))
    return log_clsb, log_clb


def compute_expected_log_tails(
    statistic: TestStatistic, asimov_sqrt_q: Array
) -> tuple[Array, Array]:
    """Return ln CLs+b and ln CLb at the quantiles of the band, along a new last axis."""
    asimov_sqrt_q = asimov_sqrt_q[..., None]
    if statistic in ONE_SIDED_STATISTICS:
        log_clsb = log_ndtr(BAND_SIGMAS - asimov_sqrt_q)
        return log_clsb, np.broadcast_to(log_ndtr(BAND_SIGMAS), log_clsb.shape)

    # The two-sided quantiles have no closed form.
    def is_above_quantile(sqrt_q: Array) -> Mask:
        _, log_clb = compute_log_tails(statistic, sqrt_q, asimov_sqrt_q)
        is_above: Mask = np.exp(log_clb) < ndtr(BAND_SIGMAS)
        return is_above

    upper = np.repeat(asimov_sqrt_q + _BRACKET_SIGMA_COUNT, len(BAND_SIGMAS), axis=-1)
    _, quantiles = bisect(is_above_quantile, np.zeros_like(upper), upper, _BISECTION_COUNT)
    return compute_log_tails(statistic, quantiles, asimov_sqrt_q)
