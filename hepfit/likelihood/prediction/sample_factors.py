"""The factors that scale whole samples: normsys, normfactor and lumi."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hepfit.likelihood.prediction.interpolation import FunctionValues, evaluate_smooth_abs
from hepfit.likelihood.prediction.layout import Layout
from hepfit.numerics.arrays import Array, Indices, concatenate_ranges
from hepfit.numerics.linear_maps import LinearMap

LINEAR_CODE = "linear"  # the code of a normfactor or lumi

# Each factor is a polynomial for |x| below this range, and an exponential beyond it.
_POLYNOMIAL_RANGES = {"code4": 1.0, "code1": 0.0, "combine": 0.0, LINEAR_CODE: np.inf}
# Up to this number of factors per sample, a loop over the factors is faster than `reduceat`.
_MAX_LOOPED_FACTOR_COUNT = 4
_IS_POSITIVE_SIDE = np.array([False, True]).reshape(2, 1, 1)

# The k-th derivative of x^n is _DERIVATIVE_FACTORS[k, n] * x^_DERIVATIVE_EXPONENTS[k, n].
_EXPONENTS = np.arange(7)
_DERIVATIVE_FACTORS = np.array([np.ones(7), _EXPONENTS, _EXPONENTS * (_EXPONENTS - 1)])
_DERIVATIVE_EXPONENTS = np.maximum(_EXPONENTS - np.arange(3)[:, None], 0)
# Maps the value - 1 and two derivatives at x = 1, then at x = -1, to the coefficients of x to x^6.
_CODE4_MATRIX = np.linalg.inv(
    np.vstack([_DERIVATIVE_FACTORS, _DERIVATIVE_FACTORS * (-1.0) ** _DERIVATIVE_EXPONENTS])[:, 1:]
)


def compute_code4_coefficients(hi: Array, lo: Array) -> Array:
    """Return the coefficients of x to x^6 for each pair of normsys factors, (pair, 6)."""
    upper_slopes = np.log(hi)
    lower_slopes = -np.log(lo)
    upper_conditions = [hi - 1, hi * upper_slopes, hi * upper_slopes**2]
    lower_conditions = [lo - 1, lo * lower_slopes, lo * lower_slopes**2]
    coefficients: Array = _CODE4_MATRIX @ np.array(upper_conditions + lower_conditions)
    return coefficients.T


@dataclass(frozen=True, slots=True)
class NormsysEntries:
    """The normsys modifiers that have an effect.

    Attributes:
        samples: The sample of each modifier.
        parameters: The parameter of each modifier.
        hi: The factor at x = 1.
        lo: The factor at x = -1.
    """

    samples: Indices
    parameters: Indices
    hi: Array
    lo: Array

    @classmethod
    def from_layout(cls, layout: Layout, parameter_indices: Mapping[str, int]) -> Self:
        """Collect the modifiers of all samples."""
        modifiers = layout.index_modifiers("normsys", parameter_indices, column_count=2)
        hi, lo = modifiers.columns
        has_effect = (hi != 1) | (lo != 1)
        return cls(
            modifiers.samples[has_effect],
            modifiers.parameters[has_effect],
            hi[has_effect],
            lo[has_effect],
        )


class SampleFactors:
    """The factors of all samples, with one *entry* for each parameter (*column*) and sample.

    A normfactor is the polynomial x. The code "combine" is code1 with the absolute value in its
    logarithm smoothed for |x| < 1/2.

    Attributes:
        sample_count: The number of samples.
        polynomial_ranges: For each column, the |x| at which the exponential begins.
        log_slopes: d ln(factor) / dx of the exponentials, (side, column, sample). Side 0 is x < 0,
            and side 1 is x > 0.
        log_slope_powers: `log_slopes` and its square, each transposed to (side, sample, column).
        abs_coefficients: The coefficient of the smoothed |x| in the logarithm, (column, sample),
            or None without the code "combine".
        entry_samples: The sample of each entry, in ascending order.
        entry_positions: The position of each entry in a flattened (column, sample) table.
        polynomial_coefficients: Maps the entries to the flattened (exponent, column).
    """

    def __init__(
        self,
        codes: Sequence[str],
        sample_count: int,
        normsys: NormsysEntries,
        normsys_columns: Indices,
        linear_samples: Indices,
        linear_columns: Indices,
    ) -> None:
        column_count = len(codes)
        self.sample_count = sample_count
        self.polynomial_ranges = np.array([_POLYNOMIAL_RANGES[code] for code in codes])
        self.log_slopes = np.zeros((2, column_count, sample_count))
        lower_slopes, upper_slopes = self.log_slopes
        lower_slopes[normsys_columns, normsys.samples] = -np.log(normsys.lo)
        upper_slopes[normsys_columns, normsys.samples] = np.log(normsys.hi)
        transposed_slopes = np.ascontiguousarray(self.log_slopes.mT)
        self.log_slope_powers = (transposed_slopes, transposed_slopes**2)
        self.abs_coefficients: Array | None = None
        if "combine" in codes:
            is_smoothed = np.array(codes) == "combine"
            abs_coefficients = is_smoothed[:, None] * (upper_slopes - lower_slopes) / 2
            if abs_coefficients.any():
                self.abs_coefficients = abs_coefficients

        normsys_count = len(normsys_columns)
        coefficients = np.zeros((normsys_count + len(linear_columns), len(_EXPONENTS)))
        coefficients[:normsys_count, 0] = 1.0
        coefficients[:normsys_count, 1:] = compute_code4_coefficients(normsys.hi, normsys.lo)
        coefficients[normsys_count:, 1] = 1.0
        samples = np.concatenate([normsys.samples, linear_samples])
        order = np.argsort(samples, kind="stable")
        columns = np.concatenate([normsys_columns, linear_columns])[order]
        self.entry_samples: Indices = samples[order]
        self.entry_positions: Indices = columns * sample_count + self.entry_samples
        targets = columns[:, None] + column_count * _EXPONENTS
        offsets = len(_EXPONENTS) * np.arange(len(order) + 1)
        self.polynomial_coefficients = LinearMap(
            coefficients[order].ravel(), targets.ravel(), offsets, len(_EXPONENTS) * column_count
        )

        self._scaled_samples, self._first_entries = np.unique(self.entry_samples, return_index=True)
        ranks = concatenate_ranges(np.bincount(self.entry_samples))
        max_factor_count = int(ranks.max(initial=0)) + 1
        self._entries_by_rank: list[Indices] | None = None
        if max_factor_count <= _MAX_LOOPED_FACTOR_COUNT:
            self._entries_by_rank = [
                np.flatnonzero(ranks == rank) for rank in range(max_factor_count)
            ]

    def multiply_by_sample(self, entry_values: Array) -> Array:
        """Map (entry, batch) to the product over each sample's entries, (sample, batch)."""
        products = np.ones((self.sample_count, entry_values.shape[1]))
        if self._entries_by_rank is None:
            products[self._scaled_samples] = np.multiply.reduceat(entry_values, self._first_entries)
        else:
            for entries in self._entries_by_rank:
                products[self.entry_samples[entries]] *= entry_values[entries]
        return products


class SampleFactorEvaluation:
    """The factors at a batch of points. The polynomials have the batch as their last axis."""

    def __init__(self, factors: SampleFactors, x: Array) -> None:
        """Evaluate at `x`, (batch, column)."""
        self._factors = factors
        self._x = x
        self._is_polynomial = np.abs(x) < factors.polynomial_ranges
        self._is_exponential = ((x > 0) == _IS_POSITIVE_SIDE) & ~self._is_polynomial
        # Outside its range a polynomial is evaluated at 0, where it is 1.
        powers = np.empty((len(_EXPONENTS), *x.T.shape))
        powers[0] = 1.0
        powers[1] = (x * self._is_polynomial).T
        for exponent in range(2, len(_EXPONENTS)):
            np.multiply(powers[exponent - 1], powers[1], out=powers[exponent])
        self._powers = powers
        self._polynomials = self._evaluate_polynomials(powers)
        if factors.abs_coefficients is not None:
            smooth_abs = evaluate_smooth_abs(2 * x)
            # The difference between the smoothed and the exact |x|.
            self._smoothing = FunctionValues(
                smooth_abs.values / 2 - np.abs(x),
                smooth_abs.first_derivatives - np.where(x > 0, 1, -1),
                2 * smooth_abs.second_derivatives,
            )

    def _evaluate_polynomials(self, powers: Array) -> Array:
        flat_powers = powers.reshape(-1, len(self._x))
        return np.asarray(self._factors.polynomial_coefficients.transpose @ flat_powers)

    def compute_products(self) -> Array:
        """Return the product of each sample's factors, (batch, sample)."""
        factors = self._factors
        exponents = ((self._is_exponential * self._x) @ factors.log_slopes).sum(axis=0)
        if factors.abs_coefficients is not None:
            exponents += self._smoothing.values @ factors.abs_coefficients
        products: Array = factors.multiply_by_sample(self._polynomials).T * np.exp(exponents)
        return products

    def compute_moments(self, weights: Array) -> Array:
        """Return the coefficients of all polynomials, summed with `weights` / polynomial."""
        ratios = np.ascontiguousarray(weights.T).take(self._factors.entry_samples, axis=0)
        ratios /= self._polynomials
        moments: Array = self._factors.polynomial_coefficients.matrix @ ratios
        return moments.reshape(self._powers.shape)

    def sum_derivatives(self, weights: Array, moments: Array, order: int) -> Array:
        """Return the sum over samples of `weights` * derivative / factor, (batch, column).

        `moments` is `compute_moments(weights)`, and the `order` of the derivative is 1 or 2.
        """
        factors = self._factors
        polynomial_sums = np.einsum(
            "k,kcb,kcb->bc",
            _DERIVATIVE_FACTORS[order, order:],
            moments[order:],
            self._powers[:-order],
        )
        slope_sums = weights @ factors.log_slope_powers[order - 1]
        sums: Array = polynomial_sums * self._is_polynomial
        sums += (self._is_exponential * slope_sums).sum(axis=0)
        if factors.abs_coefficients is not None:
            sums += self._sum_smoothing_derivatives(weights, factors.abs_coefficients, order)
        return sums

    def _sum_smoothing_derivatives(self, weights: Array, coefficients: Array, order: int) -> Array:
        first_derivatives = self._smoothing.first_derivatives
        linear_sums: Array = weights @ coefficients.T
        if order == 1:
            return first_derivatives * linear_sums
        mixed_sums_by_side = weights @ (self._factors.log_slopes * coefficients).mT
        mixed_sums: Array = (self._is_exponential * mixed_sums_by_side).sum(axis=0)
        square_sums: Array = weights @ coefficients.T**2
        product_terms = first_derivatives * (2 * mixed_sums + first_derivatives * square_sums)
        return self._smoothing.second_derivatives * linear_sums + product_terms

    def compute_factor_table(self) -> Array:
        """Return every factor, (batch, column, sample)."""
        factors = self._factors
        table = self._scatter_entries(self._polynomials, fill_value=1.0)
        sides, rows, columns = self._is_exponential.nonzero()
        exponents = factors.log_slopes[sides, columns] * self._x[rows, columns, None]
        table[rows, columns] = np.exp(exponents)
        if factors.abs_coefficients is not None:
            table *= np.exp(self._smoothing.values[..., None] * factors.abs_coefficients)
        return table

    def compute_log_gradients(self) -> Array:
        """Return d ln(factor) / dx, (batch, column, sample)."""
        factors = self._factors
        power_derivatives = self._powers[_DERIVATIVE_EXPONENTS[1]]
        power_derivatives *= _DERIVATIVE_FACTORS[1, :, None, None]
        log_derivatives = self._evaluate_polynomials(power_derivatives) / self._polynomials
        table = self._scatter_entries(log_derivatives, fill_value=0.0)
        sides, rows, columns = self._is_exponential.nonzero()
        table[rows, columns] = factors.log_slopes[sides, columns]
        if factors.abs_coefficients is not None:
            table += self._smoothing.first_derivatives[..., None] * factors.abs_coefficients
        return table

    def _scatter_entries(self, entry_values: Array, fill_value: float) -> Array:
        row_count, column_count = self._x.shape
        sample_count = self._factors.sample_count
        table = np.full((row_count, column_count * sample_count), fill_value)
        table[:, self._factors.entry_positions] = entry_values.T
        return table.reshape(row_count, column_count, sample_count)
