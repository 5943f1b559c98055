"""The distribution of the data at one parameter point, for toys and their importance weights."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hepfit.likelihood.constraint_types import Constraint
from hepfit.likelihood.likelihood import CompiledLikelihood
from hepfit.likelihood.model import Model
from hepfit.numerics.arrays import Array, Mask

_MIN_RATE = 1e-300  # keeps the logarithm finite
_MAX_LOG1P_ARGUMENT = 0.5  # log1p is needed only for nearly equal rates
_TILT_POWERS = np.geomspace(1e-2, 1e4, 200)[:, None]  # in steps of 7%
# The tilted mean stays this number of standard deviations above the observed value, so that toys
# fall on both sides of that value even if it is 0 events.
_TILT_OFFSET = 0.5
_MAX_LOG_RATIO = 20.0  # for a bin without background, where the ratio is infinite


@dataclass(frozen=True, eq=False)
class DataDistribution:
    """The joint distribution of the bins and the auxiliary data.

    Attributes:
        likelihood: The likelihood that defines the family of each datum.
        mean: The expected data.
    """

    likelihood: CompiledLikelihood
    mean: Array

    @classmethod
    def from_point(cls, model: Model, point: Array) -> Self:
        """Return the distribution that `model` predicts at `point`."""
        return cls(model.likelihood, model.compute_asimov_data(point))

    @property
    def _is_normal(self) -> Mask:
        is_normal: Mask = self.likelihood.data_codes == Constraint.NORMAL
        return is_normal

    def sample_data(self, rng: np.random.Generator, count: int) -> Array:
        """Return `count` data sets as rows. A smaller `count` gives a prefix of the rows."""
        return self.likelihood.distribution.sample_observations(self.mean, rng, count)

    def compute_log_ratio(self, other: Self, data: Array) -> Array:
        """Return ln(P(data | self) / P(data | other)) for each data set."""
        is_poisson = self.likelihood.is_poisson
        midpoints = (self.mean + other.mean) / 2
        slopes = self._compute_log_ratio_slopes(other)
        poisson_offsets = (midpoints * slopes - (self.mean - other.mean))[is_poisson]
        log_ratios: Array = (data - midpoints) @ slopes + poisson_offsets.sum()

        # In other families the ratio is not linear in the data.
        is_nonlinear = ~(is_poisson | self._is_normal)
        if is_nonlinear.any():
            differences = self.likelihood.compute_datum_deviances(other.mean, data)
            differences -= self.likelihood.compute_datum_deviances(self.mean, data)
            log_ratios += differences[..., is_nonlinear].sum(axis=-1) / 2
        return log_ratios

    def tilt_away_from(self, other: Self, observed: Array) -> Self:
        """Return a distribution in which a deficit as large as that of `observed` is common.

        The result is proportional to P(self) * (P(self) / P(other))^k, which is the optimal
        importance distribution for a tail of that ratio. Only Poisson and normal data are tilted.
        """
        is_poisson = self.likelihood.is_poisson
        slopes = np.clip(other._compute_log_ratio_slopes(self), -_MAX_LOG_RATIO, _MAX_LOG_RATIO)
        variances = self.likelihood.compute_data_variances(self.mean)
        exponents = np.minimum(-_TILT_POWERS * slopes, _MAX_LOG_RATIO)
        poisson_means = self.mean * np.exp(np.where(is_poisson, exponents, 0.0))
        normal_means = self.mean - _TILT_POWERS * slopes * variances
        means = np.where(is_poisson, poisson_means, normal_means)
        sigmas = np.sqrt(np.where(is_poisson, means, variances) @ slopes**2)
        distances = np.abs((means - observed) @ slopes - _TILT_OFFSET * sigmas)
        return replace(self, mean=means[distances.argmin()])

    def _compute_log_ratio_slopes(self, other: Self) -> Array:
        """Return d `compute_log_ratio` / d datum for Poisson and normal data, and otherwise 0."""
        is_poisson = self.likelihood.is_poisson
        is_normal = self._is_normal
        slopes = np.zeros(len(self.mean))
        variances = self.likelihood.compute_data_variances(self.mean)
        slopes[is_normal] = (self.mean - other.mean)[is_normal] / variances[is_normal]

        rates = np.maximum(self.mean[is_poisson], _MIN_RATE)
        other_rates = np.maximum(other.mean[is_poisson], _MIN_RATE)
        with np.errstate(over="ignore"):
            relative_differences = (rates - other_rates) / other_rates
        is_close = np.abs(relative_differences) < _MAX_LOG1P_ARGUMENT
        log_ratios = np.log(rates) - np.log(other_rates)
        log_ratios[is_close] = np.log1p(relative_differences[is_close])  # accurate at huge rates
        slopes[is_poisson] = log_ratios
        return slopes
