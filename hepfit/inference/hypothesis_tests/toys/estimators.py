"""Estimate the numbers of a test from stored toys. No model is needed, so merging uses this too."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import override

from scipy.special import ndtri

from hepfit.errors import InputError, UnresolvedTailError
from hepfit.inference.hypothesis_tests.calculator import (
    OBSERVED_ROW,
    CalculatedValue,
    Calculation,
    Calculator,
    Column,
)
from hepfit.inference.hypothesis_tests.toys.crossing_targets import (
    CrossingTarget,
    build_interval_targets,
    build_limit_targets,
    find_target_crossing,
)
from hepfit.inference.hypothesis_tests.toys.fitting import EnsembleKey
from hepfit.inference.hypothesis_tests.toys.store import ToyStore
from hepfit.inference.hypothesis_tests.toys.tail_estimator import (
    MIN_TAIL_TOY_COUNT,
    MonteCarloEstimate,
    TailProbabilities,
)
from hepfit.results.base import StoredProvenance
from hepfit.results.warnings import ResultWarning, WarningCode

# The upper limit on the expected number of toys in a tail that has none.
_POISSON_UPPER_LIMIT_95 = 3.0
# A Monte Carlo error this many times the requested precision agrees with it, since the error is
# itself an estimate.
_PRECISION_TOLERANCE_FACTOR = 1.2
_MAX_EXPONENT = 700.0  # exp overflows at 710
_EMPTY_TAIL_MESSAGE = "empty tail: too few toys reach the observed statistic"
_UNFINISHED_MESSAGE = "there are no toys yet for part of this job; resume it"

type _EstimateGetter = Callable[[TailProbabilities], MonteCarloEstimate]

_get_null: _EstimateGetter = attrgetter("null")
_get_ratio: _EstimateGetter = attrgetter("ratio")


class StoredToyCalculator(Calculator):
    """Computes results from the toys in a store, without drawing more.

    Args:
        store: The toys.
        precision: The relative error of a crossing above which a result has a warning; None for
            no warning.
    """

    def __init__(self, store: ToyStore, precision: float | None = None) -> None:
        self._store = store
        self._precision = precision

    @override
    def compute_cls(self) -> Calculation:
        key, tails = self._select_worst_case_tails(float(self._store.test.poi_value), _get_ratio)
        columns = {
            Column.CLS: self._build_rows(_select_resolved(tails, _get_ratio)),
            Column.CLSB: self._build_rows(_select_resolved(tails, _get_null)),
            Column.CLB: self._build_rows([tail.alternative for tail in tails]),
        }
        bound_text = None
        if self._has_empty_observed_tail(tails):
            observed = tails[OBSERVED_ROW]
            if observed.toy_counts[-1] < MIN_TAIL_TOY_COUNT:
                raise _build_empty_tail_error("there is no CLs")
            max_clsb = _POISSON_UPPER_LIMIT_95 / self._store.get_toy_count(key)
            max_cls = max_clsb / observed.alternative.value
            columns[Column.CLSB][OBSERVED_ROW] = CalculatedValue(upper_bound=max_clsb)
            columns[Column.CLS][OBSERVED_ROW] = CalculatedValue(upper_bound=max_cls)
            bound_text = f"CLs_obs < {max_cls:.2g}; raise the number of toys"
        warnings = self._collect_tail_warnings(tails, bound_text)
        return self._build_calculation(columns, key.theory_index, warnings)

    @override
    def compute_significance(self) -> Calculation:
        key, tails = self._select_worst_case_tails(0.0, _get_null)
        p_values = _select_resolved(tails, _get_null)
        significances = [None if p is None else _convert_to_significance(p) for p in p_values]
        columns = {Column.P0: self._build_rows(p_values), Column.Z: self._build_rows(significances)}
        bound_text = None
        if self._has_empty_observed_tail(tails):
            max_p0 = _POISSON_UPPER_LIMIT_95 / self._store.get_toy_count(key)
            columns[Column.P0][OBSERVED_ROW] = CalculatedValue(upper_bound=max_p0)
            bound_text = (
                f"p0_obs < {max_p0:.2g}; raise the number of toys, or expect a signal near the "
                "best fit"
            )
        warnings = self._collect_tail_warnings(tails, bound_text)
        return self._build_calculation(columns, key.theory_index, warnings)

    @override
    def find_upper_limits(self) -> Calculation:
        return self._find_crossings(Column.LIMIT, build_limit_targets(self._store))

    @override
    def compute_cls_curve(self, poi_values: Sequence[float], *, is_default: bool) -> Calculation:
        rows = []
        for poi_value in poi_values:
            _, tails = self._select_worst_case_tails(poi_value, _get_ratio)
            rows += self._build_rows(_select_resolved(tails, _get_ratio))
        calculation = self._build_calculation({Column.CLS: rows}, 0, [])
        return replace(calculation, poi_values=tuple(poi_values), warnings=())

    @override
    def find_interval(self) -> Calculation:
        return self._find_crossings(Column.INTERVAL, build_interval_targets())

    def _select_worst_case_tails(
        self, poi_value: float, get_estimate: _EstimateGetter
    ) -> tuple[EnsembleKey, list[TailProbabilities]]:
        """Take each row from the theory point at which its estimate is largest.

        Returns:
            The key of the ensemble that gives the first row, and the tails of all rows.

        Raises:
            InputError: A theory point has no toys at `poi_value`.
        """
        keys = [EnsembleKey(index, poi_value) for index in range(len(self._store.theory_points))]
        if any(key not in self._store.ensembles for key in keys):
            raise InputError(_UNFINISHED_MESSAGE)

        def rank_tails(tails: TailProbabilities) -> tuple[bool, float]:
            # A tail without any toy could have any ratio, so it ranks above every other tail.
            if tails.is_empty:
                return not any(tails.toy_counts), 0.0
            return False, get_estimate(tails).value

        tails_by_key = {key: self._store.estimate_tails(key) for key in keys}
        first_key = max(keys, key=lambda key: rank_tails(tails_by_key[key][0]))
        rows = zip(*tails_by_key.values(), strict=True)
        return first_key, [max(candidates, key=rank_tails) for candidates in rows]

    def _find_crossings(self, column: Column, targets: Sequence[CrossingTarget]) -> Calculation:
        """Take each crossing from the theory point at which it is outermost."""
        theory_indices = []
        estimates = []
        max_relative_error = 0.0
        for target in targets:
            theory_index, estimate = self._find_outermost_crossing(target)
            theory_indices.append(theory_index)
            estimates.append(estimate)
            curve = self._store.theory_points[theory_index].curves[target.curve_index]
            distance = abs(estimate.value - curve.origin)
            if distance > 0:
                relative_error = estimate.error / distance / target.tolerance_factor
                max_relative_error = max(max_relative_error, relative_error)

        warnings = self._collect_precision_warnings(max_relative_error)
        if any(math.isinf(estimate.value) for estimate in estimates):
            name = self._store.poi_name
            message = f"not every upper limit exists: {name} is degenerate with other parameters"
            warnings.append(ResultWarning(WarningCode.UNBOUNDED_LIMIT, message, [name]))
        columns = {column: self._build_rows(estimates)}
        return self._build_calculation(columns, theory_indices[0], warnings)

    def _find_outermost_crossing(self, target: CrossingTarget) -> tuple[int, MonteCarloEstimate]:
        store = self._store
        estimates = []
        for theory_index in range(len(store.theory_points)):
            crossing = find_target_crossing(store, theory_index, target, math.inf, max_toy_count=0)
            if crossing.estimate is not None:
                estimates.append(crossing.estimate)
            elif any(store.estimate_tails(key)[0].is_empty for key in store.ensembles):
                raise _build_empty_tail_error("no crossing is found")
            else:
                raise InputError(_UNFINISHED_MESSAGE)
        outermost = min(estimates) if target.is_lower_end else max(estimates)
        return estimates.index(outermost), outermost

    def _has_empty_observed_tail(self, tails: Sequence[TailProbabilities]) -> bool:
        return not self._store.is_blind and tails[OBSERVED_ROW].is_empty

    def _build_rows(self, estimates: Sequence[MonteCarloEstimate | None]) -> list[CalculatedValue]:
        """Convert estimates, and add the empty observed row of a blind test."""
        rows = [CalculatedValue()] if self._store.is_blind else []
        for estimate in estimates:
            if estimate is None:
                rows.append(CalculatedValue())
            else:
                rows.append(CalculatedValue(estimate.value, estimate.error))
        return rows

    def _collect_tail_warnings(
        self, tails: Sequence[TailProbabilities], bound_text: str | None
    ) -> list[ResultWarning]:
        messages = []
        expected_tails = tails
        if not self._store.is_blind:
            observed, *expected_tails = tails
            if bound_text is not None:
                messages.append(f"{_EMPTY_TAIL_MESSAGE}, so all that is known is {bound_text}")
            elif observed.is_reweighted:
                messages.append(
                    "empty tail: no toy of one hypothesis reaches the observed statistic, so its "
                    "probability comes from reweighted toys of the other"
                )
        if any(tail.is_empty for tail in expected_tails):
            messages.append(
                "empty tail: the hypotheses are too far apart for toys to give expected values"
            )
        return [ResultWarning(WarningCode.EMPTY_TAIL, message) for message in messages]

    def _collect_precision_warnings(self, relative_error: float) -> list[ResultWarning]:
        precision = self._precision
        if precision is None or relative_error <= _PRECISION_TOLERANCE_FACTOR * precision:
            return []
        message = f"the precision is {relative_error:.1%}, not {precision:.1%}; allow more toys"
        return [ResultWarning(WarningCode.TOY_PRECISION_NOT_REACHED, message)]

    def _build_calculation(
        self,
        columns: Mapping[Column, Sequence[CalculatedValue]],
        theory_index: int,
        warnings: Sequence[ResultWarning],
    ) -> Calculation:
        store = self._store
        theory_point = store.theory_points[theory_index]
        toy_counts = store.count_toys()
        all_warnings = [*theory_point.warnings, *warnings]
        if toy_counts.failed:
            message = (
                f"the fits of {toy_counts.failed} of {toy_counts.total:,} toys failed twice; they "
                "are excluded"
            )
            all_warnings.append(ResultWarning(WarningCode.TOY_FITS_FAILED, message))
        return Calculation(
            columns=columns,
            poi_name=store.poi_name,
            best_fit=theory_point.best_fit,
            warnings=tuple(all_warnings),
            source=StoredProvenance(store.workspace_digest),
            theory=store.theory,
            theory_at=theory_point.parameter_values,
            toy_counts=toy_counts,
        )


def _select_resolved(
    tails: Sequence[TailProbabilities], get_estimate: _EstimateGetter
) -> list[MonteCarloEstimate | None]:
    return [None if tail.is_empty else get_estimate(tail) for tail in tails]


def _convert_to_significance(p_value: MonteCarloEstimate) -> MonteCarloEstimate:
    """Give a deficit the significance 0, as the asymptotic formulae do."""
    z = max(0.0, float(-ndtri(p_value.value)))
    inverse_density = math.sqrt(2 * math.pi) * math.exp(min(z * z / 2, _MAX_EXPONENT))
    return MonteCarloEstimate(z, p_value.error * inverse_density)


def _build_empty_tail_error(consequence: str) -> UnresolvedTailError:
    return UnresolvedTailError(
        f"{_EMPTY_TAIL_MESSAGE}, so {consequence}; increase the number of toys with `toys`, or "
        "pass `calctype='asymptotics'`"
    )
