"""Asymptotic results under a treatment of theory uncertainties."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import override

from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.fitting.treatment import AppliedTreatment
from hepfit.inference.hypothesis_tests.asymptotic_calculator import AsymptoticCalculator
from hepfit.inference.hypothesis_tests.calculator import (
    BAND_ROW_COUNT,
    MEDIAN_ROW,
    OBSERVED_ROW,
    Calculation,
    Calculator,
    Column,
)
from hepfit.inference.hypothesis_tests.definitions import HypothesisTest
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions
from hepfit.results.warnings import ResultWarning

_MIN_SCORED_VALUE = 1e-300  # keeps the logarithm finite

type _Method = Callable[[AsymptoticCalculator], Calculation]
type _ScoreFunction = Callable[[Calculation], list[float]]


class TheoryPointCalculator(Calculator):
    """Runs an `AsymptoticCalculator` at each theory point of a treatment.

    Most treatments have one theory point, whose result is returned. A worst-case treatment has
    several, and each row is taken from the point where it is most conservative. Results are cached,
    since `ToyCalculator` starts from them.

    Attributes:
        treatment: The model and its theory points.
        options: The options of all fits.
        test: The test to compute.
    """

    def __init__(
        self,
        treatment: AppliedTreatment,
        options: MinimizerOptions,
        test: HypothesisTest,
        warnings: Sequence[ResultWarning] = (),
    ) -> None:
        self.treatment = treatment
        self.options = options
        self.test = test
        self._warnings = warnings  # added to each result
        self._calculations: dict[_Method, Calculation] = {}

    @override
    def compute_cls(self) -> Calculation:
        return self._calculate_once(AsymptoticCalculator.compute_cls, _score_exclusion)

    @override
    def compute_significance(self) -> Calculation:
        return self._calculate_once(AsymptoticCalculator.compute_significance, _score_significance)

    @override
    def find_upper_limits(self) -> Calculation:
        return self._calculate_once(AsymptoticCalculator.find_upper_limits, _score_exclusion)

    @override
    def compute_cls_curve(self, poi_values: Sequence[float], *, is_default: bool) -> Calculation:
        method = partial(
            AsymptoticCalculator.compute_cls_curve, poi_values=poi_values, is_default=is_default
        )
        return self._select_worst_cases(method, _score_exclusion)

    @override
    def find_interval(self) -> Calculation:
        return self._calculate_once(AsymptoticCalculator.find_interval, _score_interval)

    def _calculate_once(self, method: _Method, compute_scores: _ScoreFunction) -> Calculation:
        if method not in self._calculations:
            calculation = self._select_worst_cases(method, compute_scores)
            self._calculations[method] = calculation.with_warnings(self._warnings)
        return self._calculations[method]

    def _select_worst_cases(self, method: _Method, compute_scores: _ScoreFunction) -> Calculation:
        """Take each row from the theory point at which its score is highest.

        Returns:
            The selected rows, with all other fields from the theory point of the first row.
        """
        worst_cases = self.treatment.select_worst_case(
            lambda model: method(self._create_calculator(model)), compute_scores
        )
        columns = {
            column: [case.columns[column][row] for row, case in enumerate(worst_cases)]
            for column in worst_cases[0].columns
        }
        return replace(worst_cases[0], columns=columns, worst_cases=worst_cases)

    def _create_calculator(self, model: Model) -> AsymptoticCalculator:
        if model is self.treatment.model:
            profile = self.treatment.get_profile(self.options)
        else:
            profile = ProfileLikelihood(Fitter(model, self.options))
        return AsymptoticCalculator(profile, self.test)


def _score_exclusion(calculation: Calculation) -> list[float]:
    """Return the logarithms of CLs or of the limits, which are smoother than the values."""
    main_column = next(iter(calculation.columns))
    scores = []
    for rows in batched(calculation.get_values(main_column), BAND_ROW_COUNT, strict=True):
        values = list(rows)
        if values[OBSERVED_ROW] is None:  # a blind result uses the theory point of the median
            values[OBSERVED_ROW] = values[MEDIAN_ROW]
        scores += [math.log(max(value, _MIN_SCORED_VALUE)) for value in values if value is not None]
    return scores


def _score_significance(calculation: Calculation) -> list[float]:
    z, z_expected = calculation.get_values(Column.Z)
    if z_expected is None or math.isnan(z_expected):
        z_expected = math.inf
    return [-z_expected if z is None else -z, -z_expected]


def _score_interval(calculation: Calculation) -> list[float]:
    low, high = calculation.get_interval()
    return [high, -low]
