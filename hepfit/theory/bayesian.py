"""The base class of the treatments that give posteriors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, override

import numpy as np

from hepfit.errors import InputError
from hepfit.inference.fitting.treatment import AppliedTreatment, IntervalEstimate, TheoryDependent
from hepfit.inference.scans.gridded_posterior import GriddedPosterior
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions
from hepfit.numerics.arrays import Indices
from hepfit.numerics.grids import find_intervals_below
from hepfit.results.warnings import ResultWarning, WarningCode

NO_TEST_MESSAGE = (
    "this treatment gives regions, but no test or limit; expected `theory` to be none, profile, "
    "profile-flat or worst-case"
)


@dataclass(frozen=True, eq=False)
class AppliedBayesianTreatment(AppliedTreatment):
    """A treated model whose intervals and regions are highest-density sets."""

    is_bayesian: ClassVar[bool] = True

    @override
    def estimate_intervals(
        self, options: MinimizerOptions, indices: Sequence[int]
    ) -> list[IntervalEstimate]:
        return [self._estimate_interval(options, index) for index in indices]

    def _estimate_interval(self, options: MinimizerOptions, index: int) -> IntervalEstimate:
        """Return the mode and the highest-density interval of one parameter's posterior."""
        indices = np.array([index])
        function = self.build_twice_nll_function(options, indices)
        posterior = GriddedPosterior.from_function(self, options, function, indices)
        one_sigma_threshold = posterior.thresholds[0]
        intervals = find_intervals_below(
            posterior.values, posterior.delta_twice_nll, one_sigma_threshold
        )
        warnings = []
        if len(intervals) > 1:
            name = self.model.parameters.labels[index]
            message = f"the interval of {name} has gaps; scan it to see them"
            warnings.append(ResultWarning(WarningCode.DISJOINT_INTERVAL, message, [name]))
        hull = (float(np.min(intervals)), float(np.max(intervals)))
        return IntervalEstimate(posterior.mode, hull, warnings=tuple(warnings))

    @override
    def select_worst_case[R: TheoryDependent](
        self, compute_result: Callable[[Model], R], compute_scores: Callable[[R], Sequence[float]]
    ) -> list[R]:
        raise InputError(NO_TEST_MESSAGE)


def format_profiling_note(model: Model, integrated_indices: Indices) -> str:
    """Return a clause on the free parameters that are neither integrated nor scanned, if any."""
    is_profiled = ~model.parameters.fixed
    is_profiled[integrated_indices] = False
    for poi in model.pois:
        is_profiled[model.parameters.get_index(poi)] = False
    if is_profiled.any():
        return "; the other parameters are profiled"
    if len(model.pois) > 1:
        return "; in the result for one POI, the other POIs are profiled"
    return ""
