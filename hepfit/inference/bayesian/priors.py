"""Priors of single parameters.

Each prior has a coordinate in which it is Gaussian, and the sampler works in that coordinate.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import override

import numpy as np
from scipy.special import ndtr, ndtri

from hepfit.errors import InputError
from hepfit.numerics.arrays import Array
from hepfit.validation import build_value_error, validate_choice, validate_float, validate_string

type ParameterValues = Mapping[str, Array]

_PRIOR_NAME_SYNONYMS = {"uniform": "flat", "normal": "gaussian"}
# The ends of a range have infinite coordinates, so the CDF is clipped to [p, 1 - p] with this p.
_MIN_TAIL_PROBABILITY = 1e-4


def normalize_prior_name(name: str) -> str:
    """Return "flat" for "uniform", "gaussian" for "normal", and any other name unchanged."""
    return _PRIOR_NAME_SYNONYMS.get(name, name)


def validate_prior_name(name: str, valid_names: Sequence[str]) -> str:
    """Return the entry of `valid_names` that equals `name` or is its synonym."""
    synonyms = [
        synonym for synonym, target in _PRIOR_NAME_SYNONYMS.items() if target in valid_names
    ]
    return normalize_prior_name(validate_choice(name, "prior", [*valid_names, *synonyms]))


@dataclass(frozen=True)
class Normal:
    """A Gaussian prior on the real line.

    Attributes:
        mean: A number, or a function that maps the values of the preceding parameters in
            `priors`, by name, to the mean.
        sigma: The standard deviation.

    Raises:
        InputError: `mean` is not finite, or `sigma` is not positive.
    """

    mean: float | Callable[[ParameterValues], Array]
    sigma: float

    def __post_init__(self) -> None:
        if not callable(self.mean):
            validate_float(self.mean, "Normal prior, `mean`")
        if validate_float(self.sigma, "Normal prior, `sigma`") <= 0:
            raise InputError(f"Normal prior: `sigma` must be positive, got {self.sigma:g}")

    def __contains__(self, value: float) -> bool:
        return True

    def get_gaussian_moments(self, values: ParameterValues) -> tuple[Array | float, float]:
        """Get the mean and the standard deviation (not the variance) of the prior's coordinate.

        Args:
            values: The values of the other parameters, by name.

        Returns:
            The mean and the standard deviation of the coordinate.
        """
        mean = self.mean(values) if callable(self.mean) else self.mean
        return mean, self.sigma

    def to_values(self, coordinates: Array) -> Array:
        """Convert coordinates to values of the parameter.

        Args:
            coordinates: Values of the coordinate in which the prior is Gaussian.

        Returns:
            `coordinates` unchanged, because this prior is Gaussian in the parameter itself.
        """
        return coordinates

    def to_coordinate(self, value: float) -> float:
        """Convert a value of the parameter to its coordinate.

        Args:
            value: A value of the parameter.

        Returns:
            `value` unchanged, because this prior is Gaussian in the parameter itself.
        """
        return value


@dataclass(frozen=True)
class Uniform:
    """A flat prior on a finite range.

    Attributes:
        low: The lower end of the range.
        high: The upper end of the range.

    Raises:
        InputError: The range is empty or infinite.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        location = f"{type(self).__name__} prior"
        low = validate_float(self.low, f"{location}, `low`", allow_infinite=True)
        high = validate_float(self.high, f"{location}, `high`", allow_infinite=True)
        if not 0 < high - low < math.inf:
            raise InputError(
                f"{location}: `low` and `high` must be finite with low < high, "
                f"got low = {low:g} and high = {high:g}"
            )

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def get_gaussian_moments(self, values: ParameterValues) -> tuple[Array | float, float]:
        """Get the mean and the standard deviation (not the variance) of the prior's coordinate.

        Args:
            values: The values of the other parameters, which this prior ignores.

        Returns:
            The mean 0 and the standard deviation 1.
        """
        return 0.0, 1.0

    def to_values(self, coordinates: Array) -> Array:
        """Convert coordinates to values of the parameter.

        Args:
            coordinates: Standard normal deviates.

        Returns:
            The values that have the same cumulative probability under the prior.
        """
        return self._compute_quantiles(ndtr(coordinates))

    def to_coordinate(self, value: float) -> float:
        """Convert a value of the parameter to its coordinate.

        Args:
            value: A value of the parameter.

        Returns:
            The standard normal deviate with the same cumulative probability. It is finite even at
            the ends of the range.
        """
        probability = self._compute_cdf(value)
        return float(ndtri(np.clip(probability, _MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY)))

    def _compute_quantiles(self, probabilities: Array) -> Array:
        return self.low + (self.high - self.low) * probabilities

    def _compute_cdf(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class LogUniform(Uniform):
    """A prior that is flat in the logarithm of the parameter.

    Attributes:
        low: The lower end of the range, above 0.
        high: The upper end of the range.

    Raises:
        InputError: The range is empty or infinite, or `low` is not positive.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise InputError(f"LogUniform prior: `low` must be positive, got {self.low:g}")

    @override
    def _compute_quantiles(self, probabilities: Array) -> Array:
        return self.low * np.exp(math.log(self.high / self.low) * probabilities)

    @override
    def _compute_cdf(self, value: float) -> float:
        return math.log(value / self.low) / math.log(self.high / self.low)


type Prior = Normal | Uniform


def validate_priors(priors: object, *, allow_default: bool) -> None:
    """Raise unless `priors` maps names to priors or, with `allow_default`, to None."""
    if not isinstance(priors, Mapping):
        raise build_value_error("`priors`", "a mapping from parameter names to priors", priors)
    for name, prior in priors.items():
        validate_string(name, "`priors`, parameter name")
        if not (isinstance(prior, Normal | Uniform) or (prior is None and allow_default)):
            expected = "a Normal, Uniform or LogUniform prior"
            raise build_value_error(f"`priors`, {name}", expected, prior)
