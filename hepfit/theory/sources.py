"""Sources of uncertainty and the rules that combine them.

The rules follow Fichet and Moreau (arXiv:1509.00472, section 3).
"""

import math
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from hepfit.errors import InputError
from hepfit.numerics.arrays import Array
from hepfit.theory.parameters import UNIT_VARIANCE_HALF_WIDTH, PriorShape, validate_prior_shape
from hepfit.validation import validate_choice, validate_float

CombinationRule = Literal["bayesian", "frequentist", "bias"]

# The Gaussian quantile of a higher confidence level is infinite in double precision.
_MAX_GAUSSIAN_CONFIDENCE_LEVEL = 1 - 1e-15
# The grid on which densities are convolved, in standard deviations of the sum.
_GRID_STEPS_PER_SIGMA = 400
_GRID_HALF_RANGE = 10
# Without Gaussian sources, the convolution starts from a Gaussian this narrow, in grid steps.
_MIN_SIGMA_IN_STEPS = 0.1
_MIN_SIGMA = 1e-100  # avoids a division by 0 without Gaussian sources
_NEGATIVE_EIGENVALUE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Source:
    """One source of uncertainty. Create it with `gaussian` or `flat`.

    Attributes:
        sigma: The standard deviation.
        shape: "gaussian" or "flat". "normal" and "uniform" are accepted for these.
        quoted: The size that the bias rule adds.

    Raises:
        InputError: `shape` is unknown, or `sigma` is negative.
    """

    sigma: float
    shape: PriorShape
    quoted: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", validate_prior_shape(self.shape))
        if validate_float(self.sigma, "the uncertainty of a source") < 0:
            raise InputError(f"the uncertainty `error` must be at least 0, got {self.quoted:g}")

    @classmethod
    def gaussian(cls, error: float, cl: float | None = None) -> Self:
        """Create a Gaussian source.

        Args:
            error: The standard deviation or, with `cl`, the half-width of the central interval.
            cl: The probability of the central interval, between 0 and 1. The default is None.

        Returns:
            The source.

        Raises:
            InputError: `error` is negative, or `cl` is out of range.
        """
        sigma = error
        if cl is not None:
            _require_confidence_level(cl, _MAX_GAUSSIAN_CONFIDENCE_LEVEL)
            sigma = error / float(ndtri((1 + cl) / 2))
        return cls(sigma, "gaussian", sigma)

    @classmethod
    def flat(cls, error: float, cl: float | None = None) -> Self:
        """Create a source with a flat distribution.

        Args:
            error: The standard deviation or, with `cl`, the half-width of the central interval.
            cl: The probability of the central interval. With 1, `error` is the half-width of the
                distribution. The default is None.

        Returns:
            The source.

        Raises:
            InputError: `error` is negative, or `cl` is out of range.
        """
        if cl is None:
            return cls(error, "flat", error)
        _require_confidence_level(cl, 1.0)
        half_width = error / cl
        return cls(half_width / UNIT_VARIANCE_HALF_WIDTH, "flat", half_width)

    @property
    def half_width(self) -> float:
        """The half-width of a flat distribution; infinite for a Gaussian."""
        return UNIT_VARIANCE_HALF_WIDTH * self.sigma if self.shape == "flat" else math.inf


def _require_confidence_level(cl: float, max_level: float) -> None:
    if not 0 < validate_float(cl, "`cl`") <= max_level:
        raise InputError(f"`cl` must be between 0 and 1, such as 0.9, got {cl:g}")


@dataclass(frozen=True, eq=False)
class CombinedUncertainty:
    """A sum of sources, as returned by `combine`.

    Attributes:
        rule: The rule that combined the sources.
        width: The standard deviation under the Bayesian rule, the shift at which -2 ln(density)
            reaches 1 under the frequentist rule, and the largest shift under the bias rule.
        sources: The sources.
        has_independent_sources: Whether all correlations between the sources are 0.
    """

    rule: CombinationRule
    width: float
    sources: tuple[Source, ...]
    has_independent_sources: bool

    def leading_moment(self) -> Source:
        """Approximate a Bayesian sum by one source.

        Returns:
            A source with the shape of the largest source and the exact variance.

        Raises:
            InputError: `rule` is not "bayesian".
        """
        if self.rule != "bayesian":
            raise InputError(
                f"the leading-moment approximation requires `rule='bayesian'`, got {self.rule!r}"
            )
        largest_source = max(self.sources, key=lambda source: source.sigma)
        return Source(self.width, largest_source.shape, self.width)

    def density(self, x: ArrayLike) -> Array:
        """Evaluate the exact shape of the sum.

        Args:
            x: The shifts at which to evaluate the density.

        Returns:
            The density: normalized under the Bayesian rule, and with a maximum of 1 under the
            frequentist rule.

        Raises:
            InputError: The rule is "bias", the width is 0, or flat sources are combined with
                correlations.
        """
        if self.rule == "bias" or not self.width:
            raise InputError(
                "a density requires a positive width and a rule other than 'bias', got the width "
                f"{self.width:g} and the rule {self.rule!r}"
            )
        half_widths = [
            source.half_width for source in self.sources if source.shape == "flat" and source.sigma
        ]
        if half_widths and not self.has_independent_sources:
            raise InputError(
                "correlations do not determine the density of flat sources; use leading_moment()"
            )
        shifts = np.asarray(x, dtype=float)
        if self.rule == "frequentist":
            return _evaluate_profiled_density(shifts, self.width, sum(half_widths))
        return _evaluate_convolved_density(shifts, self.width, half_widths)


def _evaluate_profiled_density(shifts: Array, width: float, plateau_half_width: float) -> Array:
    sigma = max(width - plateau_half_width, _MIN_SIGMA)
    distances: Array = np.maximum(np.abs(shifts) - plateau_half_width, 0.0)
    return np.exp(-((distances / sigma) ** 2) / 2)


def _evaluate_convolved_density(shifts: Array, width: float, half_widths: Sequence[float]) -> Array:
    step = width / _GRID_STEPS_PER_SIGMA
    max_index = _GRID_HALF_RANGE * _GRID_STEPS_PER_SIGMA
    grid = step * np.arange(-max_index, max_index + 1)
    flat_variance = sum((half_width / UNIT_VARIANCE_HALF_WIDTH) ** 2 for half_width in half_widths)
    gaussian_variance = max(width**2 - flat_variance, (_MIN_SIGMA_IN_STEPS * step) ** 2)
    masses = np.exp(-(grid**2) / (2 * gaussian_variance))
    for half_width in half_widths:
        covered_fractions = np.clip((half_width - np.abs(grid)) / step + 0.5, 0.0, 1.0)
        masses = np.convolve(masses, covered_fractions[covered_fractions > 0], mode="same")
        masses /= masses.sum()
    densities = masses / masses.sum() / step
    return np.asarray(np.interp(shifts, grid, densities, left=0.0, right=0.0))


def combine(
    sources: Sequence[Source],
    rule: CombinationRule = "bayesian",
    correlation: ArrayLike | None = None,
) -> CombinedUncertainty:
    """Add sources of uncertainty.

    Args:
        sources: The sources to add.
        rule: With "bayesian" (the default), variances add for any shapes. With "frequentist",
            Gaussian sources add in quadrature and flat sources by their half-widths. With "bias",
            all sources add linearly, and two sources cancel only if their correlation is -1.
        correlation: One correlation for all pairs, or a matrix. By default the sources are
            independent.

    Returns:
        The sum, with its width and its exact shape.

    Raises:
        InputError: `rule` is unknown, or `correlation` is invalid or not supported by the rule.
    """
    validate_choice(rule, "rule", get_args(CombinationRule))
    matrix = _validate_correlation(correlation, len(sources))
    sigmas = np.array([source.sigma for source in sources])
    if rule == "bayesian":
        width = _add_in_quadrature(sigmas, matrix)
    elif rule == "bias":
        width = _add_linearly(np.array([source.quoted for source in sources]), matrix)
    else:
        is_flat = np.array([source.shape == "flat" for source in sources], dtype=bool)
        mixed_correlations = matrix[np.ix_(is_flat, ~is_flat)]
        if mixed_correlations.any():
            raise InputError(
                "`rule='frequentist'` requires a `correlation` of 0 between flat and Gaussian "
                f"sources, got {mixed_correlations[mixed_correlations != 0][0]:g}"
            )
        half_widths = UNIT_VARIANCE_HALF_WIDTH * sigmas[is_flat]
        width = _add_in_quadrature(np.where(is_flat, 0.0, sigmas), matrix)
        width += _add_linearly(half_widths, matrix[np.ix_(is_flat, is_flat)])
    has_independent_sources = np.array_equal(matrix, np.eye(len(sources)))
    return CombinedUncertainty(rule, width, tuple(sources), has_independent_sources)


def _add_in_quadrature(sigmas: Array, correlation: Array) -> float:
    return math.sqrt(max(sigmas @ correlation @ sigmas, 0.0))


def _add_linearly(sizes: Array, correlation: Array) -> float:
    """Add fully correlated sizes with their signs, and the resulting groups by magnitude."""
    is_supported = np.isin(correlation, (-1, 0, 1))
    if not is_supported.all():
        raise InputError(
            "expected a `correlation` of -1, 0 or 1 between sources that add linearly, "
            f"got {correlation[~is_supported][0]:g}"
        )
    group_member_counts = np.abs(correlation).sum(axis=1)
    return float((np.abs(correlation @ sizes) / group_member_counts).sum())


def _validate_correlation(correlation: ArrayLike | None, source_count: int) -> Array:
    if correlation is None:
        return np.eye(source_count)
    matrix = np.asarray(correlation, dtype=float)
    if matrix.ndim == 0:
        matrix = np.where(np.eye(source_count), 1.0, matrix)
    is_valid = (
        matrix.shape == (source_count, source_count)
        and np.allclose(matrix, matrix.T)
        and np.allclose(np.diag(matrix), 1)
        and np.linalg.eigvalsh(matrix)[0] > -_NEGATIVE_EIGENVALUE_TOLERANCE
    )
    if not is_valid:
        raise InputError(
            f"expected `correlation` to give a valid {source_count} x {source_count} correlation "
            f"matrix, got {reprlib.repr(correlation)}"
        )
    return matrix


def compute_sum_covariance(
    covariance_a: ArrayLike, covariance_b: ArrayLike, cross_covariance: ArrayLike
) -> Array:
    """Return the covariance of A + B. Eq. 27 has 2 C_AB, which need not be symmetric."""
    covariance: Array = (
        np.add(covariance_a, covariance_b) + cross_covariance + np.transpose(cross_covariance)
    )
    return covariance


def compute_sum_correlation(
    loadings_a: ArrayLike, loadings_b: ArrayLike, correlation: ArrayLike | None = None
) -> float:
    """Return the exact correlation of two weighted sums of the same sources."""
    loadings = np.array([loadings_a, loadings_b], dtype=float)
    covariance = loadings @ _validate_correlation(correlation, loadings.shape[1]) @ loadings.T
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))
