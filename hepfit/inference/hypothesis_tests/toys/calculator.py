"""Decide which toys a test needs, starting from its asymptotic result."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import override

from hepfit.errors import InputError
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.poi_profiles import PoiProfiles
from hepfit.inference.hypothesis_tests.calculator import Calculation, Calculator, Column, ToyCounts
from hepfit.inference.hypothesis_tests.definitions import HypothesisTest
from hepfit.inference.hypothesis_tests.theory_point_calculator import TheoryPointCalculator
from hepfit.inference.hypothesis_tests.toys.crossing_targets import (
    CrossingTarget,
    build_curves,
    build_interval_targets,
    build_limit_targets,
    find_target_crossing,
)
from hepfit.inference.hypothesis_tests.toys.estimators import StoredToyCalculator
from hepfit.inference.hypothesis_tests.toys.fitting import EnsembleKey
from hepfit.inference.hypothesis_tests.toys.generator import ToyGenerator
from hepfit.inference.hypothesis_tests.toys.options import ToyPlan
from hepfit.inference.hypothesis_tests.toys.store import TheoryPoint, ToyStore
from hepfit.minimize.options import FitLevel
from hepfit.parallel.executor import Work
from hepfit.results.warnings import ResultWarning, WarningCode, deduplicate_warnings

# The expected number of toys in the tail when a search first tests a value.
_INITIAL_TAIL_TOY_COUNT = 25
# An interval is rejected if its maximum number of toys puts fewer than this number in the tail.
_MIN_INTERVAL_TAIL_TOY_COUNT = 5
_ROUNDING_TOLERANCE = 1e-6  # keeps 25 / (1 - 0.9) from rounding up to 251
_MAX_ITERATION_COUNT = 200
_MAX_DISCRETE_COUNT = 100  # above this, rounding an observed count changes nothing


class ToyCalculator(Calculator):
    """Draws toys at the theory points and near the crossings of the asymptotic result.

    Args:
        asymptotic: The calculator of the same test and model.
        plan: The number of toys and their seed.
        work: Where the toys run and where they are saved.
    """

    def __init__(self, asymptotic: TheoryPointCalculator, plan: ToyPlan, work: Work) -> None:
        self._asymptotic = asymptotic
        self._test = asymptotic.test
        self._plan = plan
        self._work = work
        self._limit_generator: ToyGenerator | None = None

    @override
    def compute_cls(self) -> Calculation:
        poi_value = float(self._test.poi_value)
        asymptotic = self._asymptotic.compute_cls()
        generator = self._create_generator(self._test, asymptotic, self._work, poi_value)
        _draw_toys_at_values(generator, [poi_value], self._plan.test_toy_count)
        calculation = StoredToyCalculator(generator.store).compute_cls()
        return calculation.with_warnings(generator.collect_warnings())

    @override
    def compute_significance(self) -> Calculation:
        asymptotic = self._asymptotic.compute_significance()
        signal = self._plan.discovery_signal
        if signal is None or asymptotic.best_fit is None:
            return self._compute_toy_significance(self._test, self._work)
        # Toys near the best fit resolve the observed tail, whichever signal is expected.
        observed = self._compute_toy_significance(replace(self._test, poi_value=signal), self._work)
        _, z_expected = asymptotic.get_values(Column.Z)
        if z_expected is None or not math.isfinite(z_expected):
            return _replace_expected_rows(observed, asymptotic)
        expected = self._compute_toy_significance(self._test, replace(self._work, checkpoint=None))
        return _replace_expected_rows(observed, expected)

    @override
    def find_upper_limits(self) -> Calculation:
        asymptotic = self._asymptotic.find_upper_limits()
        generator = self._create_generator(self._test, asymptotic, self._work)
        self._limit_generator = generator
        self._search_crossings(generator, build_limit_targets(generator.store))
        stored = StoredToyCalculator(generator.store, self._get_required_precision())
        return stored.find_upper_limits().with_warnings(generator.collect_warnings())

    @override
    def compute_cls_curve(self, poi_values: Sequence[float], *, is_default: bool) -> Calculation:
        generator = self._limit_generator
        assert generator is not None
        toy_count = self._plan.test_toy_count
        if is_default and not self._plan.has_cheap_toys:
            toy_count = min(self._compute_initial_toy_count(), self._plan.max_search_toy_count)
        if is_default and self._plan.reuses_search_values and generator.store.ensembles:
            poi_values = sorted({key.poi_value for key in generator.store.ensembles})
        _draw_toys_at_values(generator, poi_values, toy_count)
        stored = StoredToyCalculator(generator.store)
        curve = stored.compute_cls_curve(poi_values, is_default=is_default)
        return curve.with_warnings(generator.collect_warnings())

    @override
    def find_interval(self) -> Calculation:
        asymptotic = self._asymptotic.find_interval()
        min_toy_count = self._compute_total_toy_count(_MIN_INTERVAL_TAIL_TOY_COUNT)
        if self._plan.max_search_toy_count < min_toy_count:
            raise InputError(
                f"`toys` must be at least {min_toy_count} for "
                f"`cl={self._test.confidence_level:g}`, got {self._plan.max_search_toy_count}"
            )
        generator = self._create_generator(self._test, asymptotic, self._work)
        self._search_crossings(generator, build_interval_targets())
        stored = StoredToyCalculator(generator.store, self._get_required_precision())
        return stored.find_interval().with_warnings(generator.collect_warnings())

    def _compute_toy_significance(self, test: HypothesisTest, work: Work) -> Calculation:
        generator = self._create_generator(test, self._asymptotic.compute_significance(), work)
        _draw_toys_at_values(generator, [0.0], self._plan.test_toy_count)
        calculation = StoredToyCalculator(generator.store).compute_significance()
        return calculation.with_warnings(generator.collect_warnings())

    def _create_generator(
        self, test: HypothesisTest, asymptotic: Calculation, work: Work, null_value: float = 0.0
    ) -> ToyGenerator:
        """Fit the data at each distinct theory point of the asymptotic result."""
        if self._plan.toys.precision is not None and not test.crossing_count:
            raise InputError(
                "`precision` applies only to limits and intervals, got "
                f"{self._plan.toys.precision:g} for a test of one value; pass a number of `toys`"
            )
        treatment = self._asymptotic.treatment
        model = treatment.model
        cases = {repr(case.theory_at): case for case in asymptotic.worst_cases}
        all_profiles = []
        theory_points = []
        for case in cases.values():
            fitter = Fitter(model.with_parameters(fix=case.theory_at), self._asymptotic.options)
            profiles = test.build_profiles(fitter)
            all_profiles.append(profiles)
            theory_points.append(_build_theory_point(profiles, case, null_value))
        digest = model.workspace.source.digest
        store = ToyStore(test, asymptotic.poi_name, treatment.description, digest, theory_points)
        return ToyGenerator(store, model, all_profiles, self._plan, work)

    def _search_crossings(self, generator: ToyGenerator, targets: Sequence[CrossingTarget]) -> None:
        """Add toys near the crossings until each crossing reaches its precision or toy limit."""
        with generator.start_runner() as runner:
            for _ in range(_MAX_ITERATION_COUNT):
                toy_counts = self._collect_toy_requests(generator, targets)
                if not toy_counts:
                    break
                generator.request_toys(runner, toy_counts)

    def _collect_toy_requests(
        self, generator: ToyGenerator, targets: Sequence[CrossingTarget]
    ) -> dict[EnsembleKey, int]:
        """Return the largest request of any crossing for each ensemble, in whole blocks."""
        plan = self._plan
        store = generator.store
        initial_count = self._compute_initial_toy_count()
        toy_counts: dict[EnsembleKey, int] = {}
        for theory_index in range(len(store.theory_points)):
            for target in targets:
                max_count = plan.max_search_toy_count
                if plan.max_band_toy_count is not None and not target.is_main_result:
                    max_count = plan.max_band_toy_count
                crossing = find_target_crossing(
                    store, theory_index, target, plan.precision, max_count
                )
                for poi_value, requested_count in crossing.requested_toy_counts.items():
                    block_count = math.ceil(
                        max(requested_count, initial_count) / generator.block_size
                    )
                    toy_count = min(block_count * generator.block_size, plan.max_search_toy_count)
                    key = EnsembleKey(theory_index, poi_value)
                    toy_counts[key] = max(toy_count, toy_counts.get(key, 0))
        return toy_counts

    def _compute_initial_toy_count(self) -> int:
        return self._compute_total_toy_count(_INITIAL_TAIL_TOY_COUNT)

    def _compute_total_toy_count(self, tail_toy_count: int) -> int:
        """Return the number of toys that puts `tail_toy_count` in a tail of probability 1 - cl."""
        return math.ceil(tail_toy_count / (1 - self._test.confidence_level) - _ROUNDING_TOLERANCE)

    def _get_required_precision(self) -> float | None:
        # With `max_band_toy_count`, the band misses the precision by design, so no warning is due.
        if self._plan.max_band_toy_count is not None or self._plan.precision == 0:
            return None
        return self._plan.precision


def _draw_toys_at_values(
    generator: ToyGenerator, poi_values: Sequence[float], toy_count: int
) -> None:
    """Extend the ensemble of each value at each theory point to `toy_count` toys."""
    toy_counts = {
        EnsembleKey(theory_index, poi_value): toy_count
        for theory_index in range(len(generator.store.theory_points))
        for poi_value in poi_values
    }
    with generator.start_runner() as runner:
        generator.request_toys(runner, toy_counts)


def _build_theory_point(
    profiles: PoiProfiles, asymptotic: Calculation, null_value: float
) -> TheoryPoint:
    best_fit = profiles.best_fit
    curves = build_curves(asymptotic, best_fit)
    # The warnings describe the fits at the first crossing, or else at the tested value.
    guesses = (curve.guess for curve in curves)
    reported_value = next(filter(math.isfinite, guesses), null_value)
    profiles.fit_values([reported_value], [reported_value], FitLevel.MIGRAD_REFINED)
    warnings = profiles.collect_warnings(reported_value) + _collect_count_warnings(profiles)
    return TheoryPoint(asymptotic.theory_at, best_fit, curves, tuple(warnings))


def _collect_count_warnings(profiles: PoiProfiles) -> list[ResultWarning]:
    if profiles.observed is None:
        return []
    bin_count = profiles.model.bin_count
    counts = profiles.observed.data[:bin_count][profiles.model.likelihood.is_poisson[:bin_count]]
    if not (counts[counts < _MAX_DISCRETE_COUNT] % 1).any():
        return []
    message = (
        "some observed counts are small and not integers, so no toy can equal them; for an "
        "expected result, use pre-fit Asimov data"
    )
    return [ResultWarning(WarningCode.NON_INTEGER_COUNTS, message)]


def _replace_expected_rows(observed: Calculation, expected: Calculation) -> Calculation:
    """Take the observed rows from `observed` and the expected rows from `expected`."""
    columns = {}
    for column, (observed_row, _) in observed.columns.items():
        _, expected_row = expected.columns[column]
        columns[column] = [observed_row, expected_row]
    counts = observed.toy_counts
    if counts is not None and expected.toy_counts is not None:
        counts = ToyCounts(
            total=counts.total + expected.toy_counts.total,
            retried=counts.retried + expected.toy_counts.retried,
            failed=counts.failed + expected.toy_counts.failed,
            seeds=counts.seeds,
        )
    warnings = deduplicate_warnings([*observed.warnings, *expected.warnings])
    return replace(observed, columns=columns, toy_counts=counts, warnings=warnings)
