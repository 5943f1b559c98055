"""The crossings that limits and intervals search for, and their p-values in stored toys."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from hepfit.inference.hypothesis_tests.calculator import (
    BAND_ROW_COUNT,
    MEDIAN_ROW,
    OBSERVED_ROW,
    Calculation,
    Column,
)
from hepfit.inference.hypothesis_tests.toys.crossing_search import Crossing, CurvePoint, PValueCurve
from hepfit.inference.hypothesis_tests.toys.store import ToyStore
from hepfit.inference.hypothesis_tests.toys.tail_estimator import (
    MonteCarloEstimate,
    TailProbabilities,
)

# An infeasible value is excluded at any confidence level, and never needs more toys.
_INFEASIBLE_POINT = CurvePoint(MonteCarloEstimate(1e-12, 0.0), toy_count=sys.maxsize)
# The edges of a band may be half as precise as its median and the observed limit.
_BAND_EDGE_TOLERANCE_FACTOR = 2.0
# For an interval, an empty tail is assigned this number divided by the toy count as its p-value.
_EMPTY_TAIL_TOY_EQUIVALENT = 0.5

# Takes the tails of an ensemble and its number of toys; returns the p-value, or None if unresolved.
type _PValueSelector = Callable[[Sequence[TailProbabilities], int], MonteCarloEstimate | None]


@dataclass(frozen=True)
class CrossingTarget:
    """One limit, or one end of an interval.

    Attributes:
        curve_index: The index of the target's curve in `TheoryPoint.curves`.
        select_p_value: Returns the p-value of an ensemble, or None if the p-value is unresolved.
        tolerance_factor: The multiple of the requested precision that suffices.
        is_main_result: Whether the target is exempt from `ToyPlan.max_band_toy_count`.
        is_lower_end: Whether the worst case is the lowest crossing, and not the highest.
    """

    curve_index: int
    select_p_value: _PValueSelector
    tolerance_factor: float = 1.0
    is_main_result: bool = True
    is_lower_end: bool = False


def build_limit_targets(store: ToyStore) -> list[CrossingTarget]:
    """Return the observed limit unless the test is blind, then the expected limits."""
    rows = list(range(BAND_ROW_COUNT))
    if store.is_blind:
        rows.remove(OBSERVED_ROW)
    main_row = MEDIAN_ROW if store.is_blind else OBSERVED_ROW
    targets = []
    for curve_index, row in enumerate(rows):
        is_band_edge = row not in (OBSERVED_ROW, MEDIAN_ROW)
        target = CrossingTarget(
            curve_index,
            partial(_get_cls_estimate, curve_index),
            tolerance_factor=_BAND_EDGE_TOLERANCE_FACTOR if is_band_edge else 1.0,
            is_main_result=row == main_row,
        )
        targets.append(target)
    return targets


def build_interval_targets() -> list[CrossingTarget]:
    """Return the upper end, then the lower end."""
    return [
        CrossingTarget(0, _estimate_null_p_value),
        CrossingTarget(1, _estimate_null_p_value, is_lower_end=True),
    ]


def build_curves(asymptotic: Calculation, best_fit: float | None) -> list[PValueCurve]:
    """Return the curve of each target, from the asymptotic crossings at one theory point."""
    build_curve = PValueCurve.from_asymptotic_estimate
    origin = 0.0 if best_fit is None else max(best_fit, 0.0)
    if Column.INTERVAL in asymptotic.columns:
        low, high = asymptotic.get_interval()
        return [
            build_curve(origin, high, math.inf, is_non_monotonic=True),
            build_curve(origin, low, 0.0, is_non_monotonic=True),
        ]
    if Column.LIMIT in asymptotic.columns:
        # The observed CLs starts to fall at the best fit, and each expected CLs at 0.
        return [
            build_curve(
                origin if row == OBSERVED_ROW else 0.0, limit, math.inf, is_non_monotonic=False
            )
            for row, limit in enumerate(asymptotic.get_values(Column.LIMIT))
            if limit is not None
        ]
    return []


def find_target_crossing(
    store: ToyStore, theory_index: int, target: CrossingTarget, precision: float, max_toy_count: int
) -> Crossing:
    """Estimate one crossing at one theory point, and request the toys that it still needs."""
    points = {}
    for key, ensemble in store.ensembles.items():
        if key.theory_index != theory_index:
            continue
        toy_count = ensemble.toy_count
        if toy_count:
            p_value = target.select_p_value(store.estimate_tails(key), toy_count)
            points[key.poi_value] = CurvePoint(p_value, toy_count)
        else:
            points[key.poi_value] = _INFEASIBLE_POINT
    curve = store.theory_points[theory_index].curves[target.curve_index]
    alpha = 1 - store.test.confidence_level
    return curve.find_crossing(points, alpha, target.tolerance_factor * precision, max_toy_count)


def _get_cls_estimate(
    tail_index: int, tails: Sequence[TailProbabilities], toy_count: int
) -> MonteCarloEstimate | None:
    tail = tails[tail_index]
    return None if tail.is_empty else tail.ratio


def _estimate_null_p_value(
    tails: Sequence[TailProbabilities], toy_count: int
) -> MonteCarloEstimate:
    observed = tails[OBSERVED_ROW]
    if not observed.is_empty:
        return observed.null
    p_value = _EMPTY_TAIL_TOY_EQUIVALENT / toy_count
    return MonteCarloEstimate(p_value, p_value)
