"""CLs upper limits, and the CLs curve around them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

import numpy as np

from hepfit.inference.fitting.poi_profiles import AsimovType
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.inference.hypothesis_tests.asymptotic_formulae import TestStatistic
from hepfit.inference.hypothesis_tests.calculator import BAND_ROW_COUNT, Calculation, Column
from hepfit.inference.hypothesis_tests.calculator_selection import (
    CalculatorOptions,
    CalculatorType,
    create_calculator,
)
from hepfit.inference.hypothesis_tests.definitions import UpperLimitTest, require_testable_values
from hepfit.inference.hypothesis_tests.results import Band, CLsScan, UpperLimit
from hepfit.inference.hypothesis_tests.toys.options import Toys
from hepfit.inference.scans.scan_values import DEFAULT_STEP_COUNT, validate_scan_values
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.parallel.executor import Work
from hepfit.results.warnings import deduplicate_warnings

_SCAN_RANGE_FACTOR = 1.15  # a default scan ends at this multiple of the largest limit


def upper_limit(
    model: Model,
    *,
    cl: float = 0.95,
    test_stat: TestStatistic = "qtilde",
    asimov: AsimovType = "postfit",
    calctype: CalculatorType | None = None,
    toys: Toys | int | None = None,
    work: Work | None = None,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> UpperLimit:
    """Compute the observed and expected CLs upper limits on the POI.

    The limits are solved for, so there is no range to choose. The POI's bounds do not apply.

    Args:
        model: The model returned by `load`.
        cl: The confidence level, between 0 and 1. By default, 0.95.
        test_stat: "qtilde" (the default), whose best fit is bounded at 0, or "q".
        asimov: "postfit" (the default) takes the expected data from the background-only fit.
            "prefit" takes them from the nominal model, and never reads the observations.
        calctype: "auto" uses the asymptotic formulae where they hold, and toys elsewhere.
            "asymptotics" or "toybased" forces one. The default is "auto", or "toybased" if
            `toys` is given.
        toys: The settings of the toys as `Toys`, or only their number. By default, `Toys()`.
        work: Where the toys run and where they are saved. By default, they run in this
            process and no checkpoint is written.
        theory: `Nominal`, `Profile` or `WorstCase` from `hepfit.theory`, or a name: "none",
            "profile", "profile-flat" or "worst-case". By default, the model's own treatment.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        The observed limit (None in a blind test) and the five expected quantiles. A limit that
        does not exist is infinite.

    Raises:
        InputError: An argument is invalid, the model has no free POI that changes a bin, or forced
            toys do not reach the observed statistic.
        FitError: A fit did not converge.
    """
    test = UpperLimitTest(test_statistic=test_stat, asimov_type=asimov, confidence_level=cl)
    treatment = apply_treatment(model, theory)
    options = MinimizerOptions(optimizer, search)
    return run_upper_limit(treatment, options, test, CalculatorOptions(calctype, toys, work))


def run_upper_limit(
    treatment: AppliedTreatment,
    options: MinimizerOptions,
    test: UpperLimitTest,
    calculator_options: CalculatorOptions,
) -> UpperLimit:
    """Compute the result of `upper_limit` from the treatment's shared profile likelihood."""
    calculator = create_calculator(treatment, options, test, calculator_options)
    return test.compute_result(calculator)


def cls_scan(
    model: Model,
    values: Sequence[float] | None = None,
    *,
    steps: int = DEFAULT_STEP_COUNT,
    cl: float = 0.95,
    test_stat: TestStatistic = "qtilde",
    asimov: AsimovType = "postfit",
    calctype: CalculatorType | None = None,
    toys: Toys | int | None = None,
    work: Work | None = None,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> CLsScan:
    """Compute the observed and expected CLs as a function of the POI, and the upper limits.

    Args:
        model: The model returned by `load`.
        values: The non-negative values of the POI. By default, they range from 0 to beyond all six
            limits or, with `calctype="toybased"`, are the values that the limit search has tested.
        steps: The number of default values, from 2 to 100,000. By default, 41.
        cl: The confidence level of the limits, between 0 and 1. By default, 0.95.
        test_stat: "qtilde" (the default), whose best fit is bounded at 0, or "q".
        asimov: "postfit" (the default) takes the expected data from the background-only fit.
            "prefit" takes them from the nominal model, and never reads the observations.
        calctype: "auto" uses the asymptotic formulae where they hold, and toys elsewhere.
            "asymptotics" or "toybased" forces one. The default is "auto", or "toybased" if
            `toys` is given.
        toys: The settings of the toys as `Toys`, or only their number. By default, `Toys()`.
        work: Where the toys run and where they are saved. By default, they run in this
            process and no checkpoint is written.
        theory: `Nominal`, `Profile` or `WorstCase` from `hepfit.theory`, or a name: "none",
            "profile", "profile-flat" or "worst-case". By default, the model's own treatment.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        The curves, and the result of `upper_limit`.

    Raises:
        InputError: An argument is invalid, the model has no free POI that changes a bin, or forced
            toys do not reach the observed statistic.
        FitError: A fit did not converge.
    """
    test = UpperLimitTest(test_statistic=test_stat, asimov_type=asimov, confidence_level=cl)
    treatment = apply_treatment(model, theory)
    options = MinimizerOptions(optimizer, search)
    calculator_options = CalculatorOptions(calctype, toys, work)
    return run_cls_scan(treatment, options, test, calculator_options, values=values, steps=steps)


def run_cls_scan(
    treatment: AppliedTreatment,
    options: MinimizerOptions,
    test: UpperLimitTest,
    calculator_options: CalculatorOptions,
    *,
    values: Sequence[float] | None = None,
    steps: int = DEFAULT_STEP_COUNT,
) -> CLsScan:
    """Compute the result of `cls_scan` from the treatment's shared profile likelihood."""
    requested_values = validate_scan_values(values, steps)
    require_testable_values(test.test_statistic, requested_values or [])
    calculator = create_calculator(treatment, options, test, calculator_options)
    limit = test.compute_result(calculator)
    if requested_values is None:
        curve = calculator.compute_cls_curve(_build_default_values(limit, steps), is_default=True)
    else:
        curve = calculator.compute_cls_curve(requested_values, is_default=False)
    return _build_cls_scan(curve, limit)


def _build_default_values(limit: UpperLimit, step_count: int) -> list[float]:
    limits = [value for value in (limit.observed, *limit.expected) if value is not None]
    max_limit = max(filter(math.isfinite, limits), default=0.0)
    max_value = _SCAN_RANGE_FACTOR * max_limit if max_limit > 0 else 1.0
    values: list[float] = np.linspace(0, max_value, step_count).tolist()
    return values


def _build_cls_scan(curve: Calculation, limit: UpperLimit) -> CLsScan:
    observed_values = []
    bands = []
    observed_errors = []
    band_errors = []
    for rows in batched(curve.columns[Column.CLS], BAND_ROW_COUNT, strict=True):
        observed_value, *band = (math.nan if row.value is None else row.value for row in rows)
        observed_values.append(observed_value)
        bands.append(Band(*band))
        observed_error, *expected_errors = (row.mc_error for row in rows)
        observed_errors.append(observed_error)
        band_errors.append(tuple(expected_errors))

    limit = replace(limit, warnings=deduplicate_warnings([*limit.warnings, *curve.warnings]))
    if limit.toys is not None and curve.toy_counts is not None:
        toys = replace(
            limit.toys,
            count=curve.toy_counts.total,
            retried=curve.toy_counts.retried,
            failed=curve.toy_counts.failed,
            errors={**limit.toys.errors, "CLs_obs": observed_errors, "CLs_exp": band_errors},
        )
        limit = replace(limit, toys=toys)
    return CLsScan(
        values=curve.poi_values,
        observed=None if limit.observed is None else tuple(observed_values),
        expected=tuple(bands),
        limit=limit,
        warnings=limit.warnings,
        source=limit.source,
        theory=limit.theory,
        theory_at=limit.theory_at,
    )
