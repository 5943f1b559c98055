"""The counting likelihood of Azatov, Contino and Galloway (arXiv:1202.3415), and its validity."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, softmax, xlogy

from hepfit.errors import InputError
from hepfit.numerics.arrays import Array
from hepfit.validation import validate_float, validate_positive

# Each standard normal nuisance parameter is summed over equally spaced nodes in this range.
_MAX_NUISANCE_VALUE = 8
_MIN_NODE_COUNT = 641
_MAX_NODE_PAIR_COUNT = 20_000_000
# Thresholds for the paper's conditions of small ratios and a large event count.
_MAX_SMALL_RATIO = 0.25
_MIN_EVENT_COUNT = 10


def counting_likelihood(
    mu: ArrayLike,
    events: float,
    background: float,
    background_error: float,
    signal: float,
    signal_error: float,
    *,
    gaussian: bool = False,
) -> Array:
    """Compute the probability of a count, with log-normal signal and background (eq. 3.27).

    Args:
        mu: The signal strengths.
        events: The observed count.
        background: The expected background count.
        background_error: The absolute uncertainty of `background`.
        signal: The expected signal count at `mu` = 1.
        signal_error: The absolute uncertainty of `signal`.
        gaussian: Use the Gaussian approximation (eq. 3.28). It falls only as 1/mu, so it gives no
            limit. The default is False.

    Returns:
        The likelihood at each signal strength, integrated over both uncertainties.

    Raises:
        InputError: A count or an uncertainty is negative, or `mu` is not finite. In the Gaussian
            form, the variance is 0. In the log-normal form, `signal` or `background` is 0, a
            negative `mu` makes the rate negative, or `events` is too large to integrate.
    """
    arguments = {
        "events": events,
        "background": background,
        "background_error": background_error,
        "signal": signal,
        "signal_error": signal_error,
    }
    for name, value in arguments.items():
        if validate_float(value, f"`{name}`") < 0:
            raise InputError(f"`{name}` must be at least 0, got {value:g}")
    strengths = np.asarray(mu, dtype=float)
    if not np.isfinite(strengths).all():
        raise InputError(f"`mu` must be finite, got {strengths[~np.isfinite(strengths)][0]}")
    if gaussian:
        variances = events + background_error**2 + (strengths * signal_error) ** 2
        if (variances == 0).any():
            raise InputError(
                "the Gaussian form needs a positive variance, but `events`, `background_error` "
                "and `mu` times `signal_error` are all 0"
            )
        chi2 = (events - strengths * signal - background) ** 2 / variances
        return np.asarray(np.exp(-chi2 / 2) / np.sqrt(2 * np.pi * variances))

    validate_positive(signal, "`signal`")
    validate_positive(background, "`background`")
    signal_node_count = _compute_node_count(events, signal_error / signal)
    background_node_count = _compute_node_count(events, background_error / background)
    if signal_node_count * background_node_count > _MAX_NODE_PAIR_COUNT:
        raise InputError(
            f"`events` = {events:g} is too large to integrate with these uncertainties; pass "
            "`gaussian=True`"
        )
    signals, signal_weights = _discretize_log_normal(signal, signal_error, signal_node_count)
    backgrounds, background_weights = _discretize_log_normal(
        background, background_error, background_node_count
    )
    likelihoods = np.empty(strengths.shape)
    for index, strength in np.ndenumerate(strengths):
        rates = strength * signals[:, None] + backgrounds
        if rates.min() < 0:
            raise InputError(
                f"`mu` = {strength:g} makes the rate negative within the uncertainties; expected "
                "`mu` of at least 0"
            )
        probabilities = np.exp(xlogy(events, rates) - rates - gammaln(events + 1))
        likelihoods[index] = signal_weights @ probabilities @ background_weights
    return likelihoods


def _compute_node_count(events: float, relative_uncertainty: float) -> int:
    """Return enough nodes for a spacing below the width of the Poisson probability."""
    nodes_per_unit = relative_uncertainty * math.sqrt(events)
    return max(_MIN_NODE_COUNT, math.ceil(2 * _MAX_NUISANCE_VALUE * nodes_per_unit) + 1)


def _discretize_log_normal(
    median: float, uncertainty: float, node_count: int
) -> tuple[Array, Array]:
    """Return the values of a log-normal variable at the nodes, and their probabilities."""
    nodes = np.linspace(-_MAX_NUISANCE_VALUE, _MAX_NUISANCE_VALUE, node_count)
    values: Array = median * np.exp(nodes * uncertainty / median)
    weights: Array = softmax(-(nodes**2) / 2)
    return values, weights


def find_violated_conditions(
    *, events: float, background: float, background_error: float, signal: float, signal_error: float
) -> list[str]:
    """Return the conditions for a Gaussian likelihood (eqs. 3.25, 3.29) that the counts violate."""
    if not (signal and background):
        return ["no signal or background"]
    excess = abs(events - background)
    relative_signal_uncertainty = signal_error / signal
    sigma = max(events + background_error**2, 1.0) ** 0.5
    ratios = {
        "|n - b|/b": excess / background,
        "Δb/b": background_error / background,
        "Δs/s": relative_signal_uncertainty,
        "(Δs/s)|n - b|/σ": relative_signal_uncertainty * excess / sigma,
    }
    violations = []
    if events < _MIN_EVENT_COUNT:
        violations.append(f"n = {events:g}")
    for name, ratio in ratios.items():
        if ratio > _MAX_SMALL_RATIO:
            violations.append(f"{name} = {ratio:.2f}")
    return violations
