"""Random start points, and the conditions under which a fit needs them."""

from collections.abc import Collection, Iterator

import numpy as np

from hepfit.likelihood.likelihood import CompiledLikelihood
from hepfit.likelihood.objective import DevianceEvaluation
from hepfit.likelihood.start_points.minima import compute_constraint_residuals, evaluate_minima
from hepfit.minimize.multistart import MinimaBatch, StartPoint
from hepfit.minimize.options import StartRule
from hepfit.numerics.arrays import Array, Mask
from hepfit.numerics.factorization import Factorization

# Up to this `hessian_element_count`, about 25 global parameters, the overhead of NumPy calls
# dominates, so the fits from all random start points take about as long as a single fit.
_MAX_SMALL_HESSIAN_ELEMENT_COUNT = 2343
# The largest of n normal pulls is about sqrt(2 ln n). An offset on n corrects for small n.
_PULL_COUNT_OFFSET = 4
_PULL_MARGIN = 0.5
# A fit is poor if deviance > 2 * bin_count + 100, where the chi-square p-value is below 1e-18.
_MAX_DEVIANCE_PER_BIN = 2
_MAX_DEVIANCE_OFFSET = 100


class RandomStartGenerator:
    """A `StartGenerator` that gives a row random start points once, if any of its rules applies."""

    def __init__(self, likelihood: CompiledLikelihood, rules: Collection[StartRule]) -> None:
        self._likelihood = likelihood
        self._rules = rules
        self._used_rows: set[int] = set()
        self._points_by_count: dict[int, Array] = {}
        self._is_small_model = likelihood.hessian_element_count <= _MAX_SMALL_HESSIAN_ELEMENT_COUNT

    def generate_starts(self, minima: MinimaBatch) -> Iterator[StartPoint]:
        """Yield random start points for the converged minima that may not be global minima."""
        if self._used_rows.issuperset(minima.rows):
            return
        rules = self._rules
        is_small_and_multimodal = self._is_small_model and self._likelihood.same_sign_counts.any()
        is_poor_fit = _is_poor_fit(evaluate_minima(minima))
        needs_starts = np.zeros(len(minima.rows), dtype=bool)
        if StartRule.ALWAYS in rules or (
            StartRule.SMALL_MODEL in rules and is_small_and_multimodal
        ):
            needs_starts[:] = True
        if StartRule.POOR_FIT in rules:
            needs_starts |= is_poor_fit
        if StartRule.FREE_FORMULA_INPUT in rules:
            is_fixed_input = minima.problem.is_fixed[:, self._likelihood.formula_input_indices]
            needs_starts |= ~is_fixed_input.all(axis=1)
        if StartRule.NONCONVEX_AT_BOUND in rules and not needs_starts.all():
            needs_starts |= _is_nonconvex_at_bound(minima)

        is_thorough_if_poor = StartRule.POOR_SMALL_MODEL_FIT in rules and is_small_and_multimodal
        for index in np.flatnonzero(needs_starts).tolist():
            is_thorough = StartRule.ALWAYS in rules or (is_thorough_if_poor and is_poor_fit[index])
            yield from self._iter_random_starts(minima, index, is_thorough=bool(is_thorough))

    def generate_recovery_starts(self, minima: MinimaBatch) -> Iterator[StartPoint]:
        """Yield the last point and random start points for each fit that did not converge."""
        applies_to_small_model = StartRule.FAILED_SMALL_MODEL_FIT in self._rules
        is_thorough = StartRule.ALWAYS in self._rules
        if StartRule.FAILED_FIT in self._rules or (applies_to_small_model and self._is_small_model):
            for index, row in enumerate(minima.rows):
                yield StartPoint(row, minima.points[index])
                yield from self._iter_random_starts(minima, index, is_thorough=is_thorough)

    def _iter_random_starts(
        self, minima: MinimaBatch, index: int, *, is_thorough: bool
    ) -> Iterator[StartPoint]:
        row = minima.rows[index]
        if row in self._used_rows:
            return
        self._used_rows.add(row)
        options = minima.problem.options
        count = options.thorough_start_count if is_thorough else options.random_start_count
        if count not in self._points_by_count:
            self._points_by_count[count] = self._likelihood.sample_start_points(count)
        for point in self._points_by_count[count]:
            yield StartPoint(row, point)


class RecoveryStartGenerator:
    """A `StartGenerator` for the fits that did not converge."""

    def __init__(self, random_starts: RandomStartGenerator) -> None:
        """Share `random_starts`, so that no row receives the same points twice."""
        self._random_starts = random_starts

    def generate_starts(self, minima: MinimaBatch) -> Iterator[StartPoint]:
        """Return the recovery start points."""
        return self._random_starts.generate_recovery_starts(minima)


def _is_poor_fit(evaluation: DevianceEvaluation) -> Mask:
    """Return which rows have a pull or a deviance above its threshold."""
    likelihood = evaluation.objective.likelihood
    indices = likelihood.rate_model.systematic_indices
    precisions = likelihood.parameters.normal_precisions[indices]
    pulls = compute_constraint_residuals(evaluation, indices) * np.sqrt(precisions)
    max_pull = np.sqrt(2 * np.log(len(indices) + _PULL_COUNT_OFFSET)) + _PULL_MARGIN
    bin_count = likelihood.rate_model.layout.bin_count
    max_deviance = _MAX_DEVIANCE_PER_BIN * bin_count + _MAX_DEVIANCE_OFFSET
    is_poor: Mask = (np.abs(pulls) > max_pull).any(axis=1) | (evaluation.value > max_deviance)
    return is_poor


def _is_nonconvex_at_bound(minima: MinimaBatch) -> Mask:
    """Return which minima have an active bound and an indefinite Hessian."""
    evaluation = evaluate_minima(minima)
    is_fixed = minima.problem.is_fixed
    active_set = minima.problem.find_active_set(minima.points, evaluation.gradient)
    rows = np.flatnonzero((active_set & ~is_fixed).any(axis=1))
    is_nonconvex = np.zeros(len(minima.rows), dtype=bool)
    if len(rows):
        hessian = evaluation.hessian.select_rows(rows)
        is_nonconvex[rows] = ~Factorization.from_hessian(hessian, is_fixed[rows]).is_exact
    return is_nonconvex
