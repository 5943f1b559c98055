"""Cross-validation of the penalty strength of a linear fit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hepfit.errors import InputError
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.penalized_least_squares import solve_lasso
from hepfit.validation import validate_floats, validate_integer, validate_seed

# Murphy (arXiv:1710.02008) trains on 60% to 71% of the measurements, at strengths 1e-3 to 1e3.
_TRAINING_FRACTION_RANGE = (0.60, 0.71)
_MIN_STRENGTH_EXPONENT = -3
_MAX_STRENGTH_RANGE = (1e3, 1e20)
_STRENGTHS_PER_DECADE = 2
_MAX_TRAINING_SIZE_COUNT = 8
_MAX_SPLIT_COUNT = 100_000
_MIN_MEASUREMENT_COUNT = 3


@dataclass(frozen=True, slots=True)
class CrossValidation:
    """Scores of penalty strengths: the mean chi^2 per measurement, without the penalty.

    Attributes:
        strengths: The multipliers of the penalty.
        validation: The score on the held-out measurements, for each strength.
        training: The score on the fitted measurements, for each strength.
        without_coefficients: The validation score when all coefficients are 0, which is the limit
            of infinite strength.
        split_count: The number of splits over which the scores are averaged.
    """

    strengths: tuple[float, ...]
    validation: tuple[float, ...]
    training: tuple[float, ...]
    without_coefficients: float
    split_count: int

    @property
    def best_strength(self) -> float:
        """The strength with the lowest score; infinite if `without_coefficients` is lowest."""
        if min(self.validation) >= self.without_coefficients:
            return math.inf
        return self.strengths[int(np.argmin(self.validation))]


def score_penalty_strengths(
    design: Array,
    target: Array,
    basis: Array,
    *,
    penalty_root: Array,
    lasso: float,
    strengths: Sequence[float] | None,
    training_sizes: Sequence[int] | None,
    split_count: int,
    seed: int,
) -> CrossValidation:
    """Cross-validate a fit of `design` to `target`, whose rows are independent with variance 1."""
    if strengths is None:
        strengths = _build_default_strengths(design, target, penalty_root, lasso)
    min_strength = min(validate_floats(strengths, "`strengths`", "entry"))
    if min_strength <= 0:
        raise InputError(f"`strengths` must be positive, got {min_strength:g}")

    system = np.column_stack([design, target])
    validation_scores = []
    training_scores = []
    for training_rows in _iter_training_rows(len(target), training_sizes, split_count, seed):
        solutions = _fit_strengths(system[training_rows], basis, penalty_root, lasso, strengths)
        # The last solution, with all coefficients at 0, gives `without_coefficients`.
        solutions.append(np.zeros(design.shape[1]))
        squared_residuals = (target - np.array(solutions) @ design.T) ** 2
        validation_rows = np.setdiff1d(np.arange(len(target)), training_rows)
        validation_scores.append(squared_residuals[:, validation_rows].mean(axis=1))
        training_scores.append(squared_residuals[:, training_rows].mean(axis=1))

    *validation_means, score_without_coefficients = np.mean(validation_scores, axis=0).tolist()
    *training_means, _ = np.mean(training_scores, axis=0).tolist()
    return CrossValidation(
        strengths=tuple(strengths),
        validation=tuple(validation_means),
        training=tuple(training_means),
        without_coefficients=score_without_coefficients,
        split_count=len(validation_scores),
    )


def _fit_strengths(
    system: Array, basis: Array, penalty_root: Array, lasso: float, strengths: Sequence[float]
) -> list[Array]:
    """Return the solution at each strength. The last column of `system` is the target."""
    # The triangular factor gives the same fit with no more rows than columns.
    reduced_system = np.asarray(np.linalg.qr(system, mode="r"), dtype=float)
    target = np.append(reduced_system[:, -1], np.zeros(len(penalty_root)))
    solutions = []
    for strength in strengths:
        design = np.vstack([reduced_system[:, :-1], math.sqrt(strength) * penalty_root])
        if lasso:
            solutions.append(solve_lasso(design, target, strength * lasso, basis))
        else:
            solution, *_ = np.linalg.lstsq(design, target)
            solutions.append(solution.astype(float))
    return solutions


def _iter_training_rows(
    row_count: int, training_sizes: Sequence[int] | None, split_count: int, seed: int
) -> Iterator[Indices]:
    validate_integer(split_count, "`split_count`", 1, _MAX_SPLIT_COUNT)
    rng = np.random.default_rng(validate_seed(seed))
    if row_count < _MIN_MEASUREMENT_COUNT:
        raise InputError(
            f"cross-validation requires at least {_MIN_MEASUREMENT_COUNT} measurements, "
            f"got {row_count}"
        )
    for training_size in training_sizes or _build_default_training_sizes(row_count):
        validate_integer(training_size, "`training_sizes`", 1, row_count - 1)
        if math.comb(row_count, training_size) <= split_count:
            for rows in combinations(range(row_count), training_size):
                yield np.array(rows)
        else:
            for _ in range(split_count):
                yield rng.permutation(row_count)[:training_size]


def _build_default_training_sizes(row_count: int) -> list[int]:
    min_size, max_size = (round(fraction * row_count) for fraction in _TRAINING_FRACTION_RANGE)
    sizes = np.linspace(min_size, max_size, _MAX_TRAINING_SIZE_COUNT)
    return sorted({round(size) for size in sizes.tolist()})


def _build_default_strengths(
    design: Array, target: Array, penalty_root: Array, lasso: float
) -> list[float]:
    """Return strengths up to 10 times the strength at which the penalty dominates the data.

    Murphy stops at 1,000, which in other units can be too weak to have any effect.
    """
    if lasso:
        dominant_strength = 2 * np.abs(target @ design).max() / lasso
    else:
        dominant_strength = np.linalg.norm(design @ np.linalg.pinv(penalty_root), 2) ** 2
    max_exponent = math.ceil(math.log10(np.clip(10 * dominant_strength, *_MAX_STRENGTH_RANGE)))
    first_step = _STRENGTHS_PER_DECADE * _MIN_STRENGTH_EXPONENT
    last_step = _STRENGTHS_PER_DECADE * max_exponent
    return [10 ** (step / _STRENGTHS_PER_DECADE) for step in range(first_step, last_step + 1)]
