"""The range of the POI that holds its posterior, estimated from the profile likelihood."""

from dataclasses import dataclass

import numpy as np

from hepfit.errors import InputError
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.numerics.arrays import Array, split_rows

# A tail is negligible if -2 ln(its probability / the probability near the mode) exceeds this value.
NEGLIGIBLE_DELTA_TWICE_NLL = 28.0
# The posterior is truncated at a plateau of -2 ln(L / L_max) above this value. With a lower
# plateau, the posterior is improper.
_MIN_PLATEAU_HEIGHT = 20.0
# The distances from the mode at which the profile is evaluated, in units of the expected sigma.
_RELATIVE_DISTANCES = 2.0 ** np.arange(-4, 16)
# Most posteriors are negligible after a few distances, so the fits run in small batches.
_DISTANCES_PER_BATCH = 4


@dataclass(frozen=True, slots=True)
class PosteriorSupport:
    """The range outside which the posterior of the POI is negligible.

    Attributes:
        lower: The lower end of the range.
        mode: The best fit.
        upper: The upper end of the range.
        scale: A distance from `mode` of about one standard deviation.
        is_truncated: Whether the profile has a plateau of very low density above `upper`.
    """

    lower: float
    mode: float
    upper: float
    scale: float
    is_truncated: bool

    def to_values(self, coordinates: Array) -> Array:
        """Map coordinates to the POI: linearly near the mode, and exponentially in the tails."""
        return np.clip(self.mode + self.scale * np.sinh(coordinates), self.lower, self.upper)

    def to_coordinate(self, value: float) -> float:
        """Invert `to_values`."""
        return float(np.arcsinh((value - self.mode) / self.scale))


@dataclass(frozen=True, slots=True)
class _SupportEnd:
    value: float
    sigma: float
    is_truncated: bool = False


def find_posterior_support(profile: ProfileLikelihood, expected_sigma: float) -> PosteriorSupport:
    """Find the support of a profile of one parameter, within that parameter's bounds."""
    parameters = profile.model.parameters
    (index,) = profile.indices
    mode = float(profile.best_point[index])
    lower_end = _find_support_end(profile, mode, float(parameters.lower[index]), expected_sigma)
    upper_end = _find_support_end(profile, mode, float(parameters.upper[index]), expected_sigma)
    return PosteriorSupport(
        lower=lower_end.value,
        mode=mode,
        upper=upper_end.value,
        scale=max(lower_end.sigma, upper_end.sigma),
        is_truncated=upper_end.is_truncated,
    )


def _find_support_end(
    profile: ProfileLikelihood, mode: float, bound: float, expected_sigma: float
) -> _SupportEnd:
    """Evaluate the profile at doubling distances from `mode` toward `bound`."""
    if bound == mode:
        return _SupportEnd(bound, sigma=0.0)
    distances = np.unique(np.minimum(expected_sigma * _RELATIVE_DISTANCES, abs(bound - mode)))
    values = mode + np.copysign(distances, bound - mode)
    values = np.clip(values, min(mode, bound), max(mode, bound))

    delta_twice_nll = np.empty(0)
    for rows in split_rows(np.arange(len(values)), _DISTANCES_PER_BATCH):
        delta_twice_nll = np.append(delta_twice_nll, profile(values[rows, None]) - profile.minimum)
        fitted_distances = distances[: len(delta_twice_nll)]
        distances_beyond_sigma = fitted_distances[delta_twice_nll > 1]
        sigma = float(distances_beyond_sigma.min(initial=fitted_distances[-1]))
        # The probability of a tail is its density times its length.
        log_lengths = np.log(np.maximum(fitted_distances / sigma, 1))
        is_negligible = delta_twice_nll > NEGLIGIBLE_DELTA_TWICE_NLL + 2 * log_lengths
        if is_negligible[-1]:
            last_relevant_index = np.flatnonzero(~is_negligible).max(initial=-1)
            return _SupportEnd(float(values[last_relevant_index + 1]), sigma)

    if np.isfinite(bound):
        return _SupportEnd(bound, sigma)
    if delta_twice_nll[-1] < _MIN_PLATEAU_HEIGHT:
        name = profile.model.parameters.labels[profile.indices[0]]
        raise InputError(
            f"the posterior of {name} cannot be normalized, because {name} is degenerate with "
            f"other parameters up to {values[-1]:.3g}; pass a finite `prior_range`"
        )
    plateau_index = np.argmax(delta_twice_nll > _MIN_PLATEAU_HEIGHT)
    return _SupportEnd(float(values[plateau_index]), sigma, is_truncated=True)
