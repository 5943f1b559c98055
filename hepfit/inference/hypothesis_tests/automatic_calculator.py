"""Automatically selected toys, with asymptotic values where the toys cannot resolve a tail."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import override

from hepfit.errors import FitError, UnresolvedTailError
from hepfit.formatting import format_name_list
from hepfit.inference.hypothesis_tests.calculator import (
    OBSERVED_ROW,
    CalculatedValue,
    Calculation,
    Calculator,
    Column,
)
from hepfit.results.warnings import ResultWarning, WarningCode

_MAX_RELATIVE_MC_ERROR = 0.5  # an observed value with a larger error is unresolved


class AutomaticCalculator(Calculator):
    """Returns toy-based results, with the asymptotic results for comparison.

    Asymptotic values replace the expected values that toys cannot resolve. If the observed value is
    unresolved, the whole result is asymptotic.

    Args:
        asymptotic: The calculator with the asymptotic formulae.
        toys: The calculator with toys.
        reason: Why the formulae fail for this model.
    """

    def __init__(self, asymptotic: Calculator, toys: Calculator, reason: str) -> None:
        self._asymptotic = asymptotic
        self._toys = toys
        self._reason = reason
        self._has_toy_limits = False

    @override
    def compute_cls(self) -> Calculation:
        return self._run_toys(self._toys.compute_cls, self._asymptotic.compute_cls())

    @override
    def compute_significance(self) -> Calculation:
        asymptotic = self._asymptotic.compute_significance()
        return self._run_toys(self._toys.compute_significance, asymptotic)

    @override
    def find_upper_limits(self) -> Calculation:
        limits = self._run_toys(self._toys.find_upper_limits, self._asymptotic.find_upper_limits())
        self._has_toy_limits = limits.toy_counts is not None
        return limits

    @override
    def compute_cls_curve(self, poi_values: Sequence[float], *, is_default: bool) -> Calculation:
        asymptotic = self._asymptotic.compute_cls_curve(poi_values, is_default=is_default)
        if not self._has_toy_limits:
            return asymptotic
        curve = self._toys.compute_cls_curve(poi_values, is_default=is_default)
        # At an infeasible value of the POI, neither calculator has a CLs.
        has_substitute = any(
            row.value is None and substitute is not None and not math.isnan(substitute)
            for row, substitute in zip(
                curve.columns[Column.CLS], asymptotic.get_values(Column.CLS), strict=True
            )
        )
        if not has_substitute:
            return curve
        message = "toys cannot resolve CLs at every value; those without an error are asymptotic"
        warning = ResultWarning(WarningCode.PARTIAL_ASYMPTOTIC_FALLBACK, message)
        return _fill_unresolved_values(curve, asymptotic).with_warnings([warning])

    @override
    def find_interval(self) -> Calculation:
        return self._run_toys(self._toys.find_interval, self._asymptotic.find_interval())

    def _run_toys(
        self, calculate: Callable[[], Calculation], asymptotic: Calculation
    ) -> Calculation:
        try:
            calculation = calculate()
        except UnresolvedTailError:
            return self._mark_as_fallback(asymptotic)
        except FitError as error:
            raise FitError(
                f"toys are needed, since {self._reason}, but {error}; `calctype='asymptotics'` "
                "gives an approximate result"
            ) from error
        if _is_observed_value_unresolved(calculation):
            return self._mark_as_fallback(asymptotic)

        # Reweighted toys suffice here, since the Monte Carlo error has been checked above.
        warnings = _remove_warnings(
            calculation, WarningCode.EMPTY_TAIL, WarningCode.LOW_EVENT_COUNT
        )
        message = f"toys are used in place of the asymptotic formulae, since {self._reason}"
        warnings.append(ResultWarning(WarningCode.AUTOMATIC_TOYS, message))
        unresolved_keys = _list_unresolved_keys(calculation)
        if unresolved_keys:
            message = (
                f"toys cannot resolve all of {format_name_list(unresolved_keys)}; the values "
                "without a Monte Carlo error are asymptotic"
            )
            code = WarningCode.PARTIAL_ASYMPTOTIC_FALLBACK
            warnings.append(ResultWarning(code, message, unresolved_keys))
        calculation = _fill_unresolved_values(calculation, asymptotic)
        return replace(calculation, asymptotic=asymptotic, warnings=tuple(warnings))

    def _mark_as_fallback(self, asymptotic: Calculation) -> Calculation:
        # The warning about low counts recommends toys, which have been tried.
        warnings = _remove_warnings(asymptotic, WarningCode.LOW_EVENT_COUNT)
        message = (
            "toys cannot resolve a tail this small, so the result is asymptotic, although "
            f"{self._reason}"
        )
        warnings.append(ResultWarning(WarningCode.ASYMPTOTIC_FALLBACK, message))
        return replace(asymptotic, warnings=tuple(warnings))


def _remove_warnings(calculation: Calculation, *codes: WarningCode) -> list[ResultWarning]:
    return [warning for warning in calculation.warnings if warning.code not in codes]


def _is_observed_value_unresolved(calculation: Calculation) -> bool:
    if calculation.best_fit is None:  # blind
        return False
    main_rows = next(iter(calculation.columns.values()))
    observed = main_rows[OBSERVED_ROW]
    if observed.value is None or observed.mc_error is None:
        return True
    return observed.mc_error > _MAX_RELATIVE_MC_ERROR * observed.value


def _list_unresolved_keys(calculation: Calculation) -> list[str]:
    """Return the JSON keys that have an unresolved expected value."""
    keys = []
    for column in calculation.columns:
        _, *expected_values = calculation.get_values(column)
        if None in expected_values:
            keys.append(f"{column}_exp")
    return keys


def _fill_unresolved_values(calculation: Calculation, asymptotic: Calculation) -> Calculation:
    columns: dict[Column, list[CalculatedValue]] = {}
    for column, rows in calculation.columns.items():
        pairs = zip(rows, asymptotic.columns[column], strict=True)
        columns[column] = [substitute if row.value is None else row for row, substitute in pairs]
    return replace(calculation, columns=columns)
