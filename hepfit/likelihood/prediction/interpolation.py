"""The interpolation functions of histosys, each of which equals 1 at x = -1 and x = 1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hepfit.numerics.arrays import Array


@dataclass(frozen=True, slots=True)
class FunctionValues:
    """An elementwise function with its first two derivatives.

    Attributes:
        values: The function.
        first_derivatives: The first derivative of the function.
        second_derivatives: The second derivative of the function.
    """

    values: Array
    first_derivatives: Array
    second_derivatives: Array


def evaluate_abs(x: Array) -> FunctionValues:
    """Evaluate |x|."""
    return FunctionValues(np.abs(x), np.copysign(1.0, x), np.zeros_like(x))


def evaluate_extended_parabola(x: Array) -> FunctionValues:
    """Evaluate x^2, continued by its tangents beyond |x| = 1."""
    inner = np.clip(x, -1.0, 1.0)
    return FunctionValues(inner * (2 * x - inner), 2 * inner, 2.0 * (x == inner))


def evaluate_smooth_abs(x: Array) -> FunctionValues:
    """Return |x|, replaced in [-1, 1] by (15 x^2 - 10 x^4 + 3 x^6) / 8.

    The first two derivatives are continuous.
    """
    inner = np.minimum(np.maximum(x, -1.0), 1.0)
    square = inner * inner
    values = square * (1.875 + square * (0.375 * square - 1.25)) + np.abs(x - inner)
    first_derivatives = inner * (3.75 + square * (2.25 * square - 5.0))
    second_derivatives = 3.75 + square * (11.25 * square - 15.0)
    return FunctionValues(values, first_derivatives, second_derivatives)


INTERPOLATION_FUNCTIONS: dict[str, Callable[[Array], FunctionValues]] = {
    "code0": evaluate_abs,
    "code2": evaluate_extended_parabola,
    "code4p": evaluate_smooth_abs,
}
