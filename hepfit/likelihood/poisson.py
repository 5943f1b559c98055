"""The Poisson distribution, with a quadratic penalty in place of its constraint rate >= 0."""

from typing import override

import numpy as np
from scipy.special import gammaln, xlogy

from hepfit.likelihood.distributions import Distribution
from hepfit.numerics.arrays import Array, Mask

# A fit with an active non-negativity constraint can end this far below a rate of 0.
RATE_TOLERANCE = 1e-6

_MIN_POSITIVE = 1e-150  # avoids division by 0, and its square is still a normal float
_MIN_LOG1P_ARGUMENT = -0.99  # closer to -1, the sum 1 + x loses precision
_MIN_STIRLING_COUNT = 100.0  # the truncated series is then exact to 1e-13
_MAX_SAMPLED_RATE = 1e15  # near NumPy's limit; higher rates use the normal approximation
# A bin has its full weight up to this many events for each unit of penalty weight.
_FULL_WEIGHT_COUNT = 30.0


def compute_poisson_deviance(counts: Array, rates: Array) -> Array:
    """Return 2 (rate - n - n ln(rate / n)) for rates >= 0, accurately even for huge counts n."""
    excess = rates - counts
    positive_counts = np.maximum(counts, _MIN_POSITIVE)
    relative_excess = excess / positive_counts
    log_ratios = np.log1p(np.maximum(relative_excess, _MIN_LOG1P_ARGUMENT))
    is_far_below = relative_excess < _MIN_LOG1P_ARGUMENT
    if is_far_below.any():
        ratios = np.maximum(rates, _MIN_POSITIVE) / positive_counts
        log_ratios[is_far_below] = np.log(ratios[is_far_below])
    return 2 * (excess - counts * log_ratios)


class PenalizedPoissonDeviance:
    """The Poisson deviance, continued as a parabola where its second derivative exceeds a limit.

    The exact deviance is infinite below a rate of 0, with or without data. With the parabola, a
    fit can start at a negative rate, or move along the constraint.

    Attributes:
        values: The deviance.
        first_derivatives: The derivative of the deviance by the rate.
    """

    def __init__(
        self, counts: Array, rates: Array, max_second_derivatives: Array, weights: Array | None
    ) -> None:
        """Evaluate the deviance, multiplied by `weights` unless that is None."""
        self._counts = counts
        self._rates = rates
        self._max_second_derivatives = max_second_derivatives
        self._weights = weights
        junctions = np.maximum(rates, np.sqrt(2 * counts / max_second_derivatives))
        self._violations = rates - junctions  # negative on the parabola, and otherwise 0
        self._has_violations = bool(self._violations.any())
        self._junctions = np.maximum(junctions, _MIN_POSITIVE)
        self._ratios = counts / self._junctions
        self.values = compute_poisson_deviance(counts, junctions)
        self.first_derivatives: Array = 2 - 2 * self._ratios
        if self._has_violations:
            junction_derivatives = self.first_derivatives
            self.first_derivatives = (
                junction_derivatives + max_second_derivatives * self._violations
            )
            self.values += self._violations * (junction_derivatives + self.first_derivatives) / 2
        if weights is not None:
            self.values *= weights
            self.first_derivatives *= weights

    @property
    def second_derivatives(self) -> Array:
        """The second derivative by the rate."""
        derivatives: Array = 2 * self._ratios / self._junctions
        if self._has_violations:
            derivatives = np.where(self._violations < 0, self._max_second_derivatives, derivatives)
        return derivatives if self._weights is None else self._weights * derivatives

    @property
    def penalty_errors(self) -> Array:
        """An estimate of the exact minus the penalized minimum; at least 1 if downweighted."""
        errors = np.zeros(self.values.shape)
        if self._has_violations:
            multipliers = 2 * self._ratios - self._max_second_derivatives * self._violations
            # The rates at which the exact deviance has the same derivative.
            exact_rates = 2 * self._counts / np.maximum(multipliers, _MIN_POSITIVE)
            estimates = np.abs(exact_rates - self._rates) * np.maximum(multipliers, 1.0)
            errors = np.where(self._violations < 0, estimates, 0.0)
        if self._weights is not None:
            errors += self._weights < 1
        return errors


class PoissonDistribution(Distribution):
    """Poisson counts, which need not be integers."""

    def __init__(self, typical_rates: Array, *, can_downweight: bool = False) -> None:
        """Scale the penalty of an observation without events by its value in `typical_rates`.

        A huge count makes a narrow, curved basin in which Newton steps are very short. With
        `can_downweight`, such a count has a weight below 1 until the penalty weight is high.
        """
        self._typical_rates = np.where(typical_rates > 0, typical_rates, 1.0)
        self._can_downweight = can_downweight

    @override
    def evaluate_deviance(
        self, expected: Array, observed: Array, penalty_weights: Array
    ) -> PenalizedPoissonDeviance:
        rate_scales = np.where(observed >= 1, observed, self._typical_rates)
        max_second_derivatives = penalty_weights[:, None] / rate_scales
        weights = None
        if self._can_downweight and (max_second_derivatives < 1 / _FULL_WEIGHT_COUNT).any():
            weights = np.minimum(_FULL_WEIGHT_COUNT * max_second_derivatives, 1.0)
        return PenalizedPoissonDeviance(observed, expected, max_second_derivatives, weights)

    @override
    def compute_deviance(self, expected: Array, observed: Array) -> Array:
        return compute_poisson_deviance(observed, np.maximum(expected, 0.0))

    @override
    def find_infeasible(self, expected: Array, observed: Array) -> Mask:
        return np.where(observed > 0, expected <= 0, expected < -RATE_TOLERANCE)

    @override
    def compute_saturated_twice_nll(self, observed: Array) -> Array:
        # The direct form loses precision to cancellation, so large counts use Stirling's series.
        large = np.maximum(observed, _MIN_STIRLING_COUNT)
        stirling = np.log(2 * np.pi * large) + (1 / 6 - (1 / large) ** 2 / 180) / large
        direct = 2 * (gammaln(observed + 1) + observed - xlogy(observed, observed))
        return np.where(observed < _MIN_STIRLING_COUNT, direct, stirling)

    @override
    def compute_variances(self, expected: Array) -> Array:
        return expected

    @override
    def sample_observations(self, expected: Array, rng: np.random.Generator, count: int) -> Array:
        is_discrete = expected < _MAX_SAMPLED_RATE
        samples = np.empty((count, len(expected)))
        discrete_rates = expected[is_discrete]
        samples[:, is_discrete] = rng.poisson(discrete_rates, (count, len(discrete_rates)))
        if not is_discrete.all():
            [normal_stream] = rng.spawn(1)
            huge_rates = expected[~is_discrete]
            deviates = normal_stream.standard_normal((count, len(huge_rates)))
            samples[:, ~is_discrete] = huge_rates + np.sqrt(huge_rates) * deviates
        return samples
