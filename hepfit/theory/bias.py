"""Theory uncertainties as a bias: unknown but fixed, so that no prior on them enters.

Fichet and Moreau (arXiv:1509.00472, eqs. 14, 17 and 118-121) give the regions, and Mistlberger et
al. (arXiv:1204.3851) the worst-case limit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, override

import numpy as np

from hepfit.errors import InputError
from hepfit.inference.fitting.results import Fit
from hepfit.inference.fitting.treatment import (
    AppliedTreatment,
    IntervalEstimate,
    TheoryDependent,
    TwiceNllFunction,
)
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.chebyshev import ChebyshevGrid
from hepfit.theory.bayesian import NO_TEST_MESSAGE, AppliedBayesianTreatment, format_profiling_note
from hepfit.theory.bias_profiles import AveragedPosterior, EnvelopeLikelihood, FixedBiasProfiles
from hepfit.theory.parameters import DEFAULT_PATTERN, NamePatterns, TheoryParameters
from hepfit.theory.profile import fit_with_intervals
from hepfit.theory.worst_case_search import (
    MAX_ENUMERATED_PARAMETER_COUNT,
    MAX_SEARCHED_PARAMETER_COUNT,
    find_worst_cases,
)

# The grid on which a Bayesian bias normalizes each posterior, by the number of scanned parameters.
_NORMALIZATION_STEPS_PER_SIGMA = {1: 8.0, 2: 1.5}
_MIN_NORMALIZATION_STEP_COUNT = 31


@dataclass(frozen=True)
class Extremal:
    """Fix each theory parameter at either end of its range.

    Attributes:
        parameters: Names or patterns of the theory parameters. The default is "theory*".
        bayesian: If false (the default), a region is the union of the regions at the corners of
            the ranges. If true, it is the region of the mean of their posteriors.
        half_width: The half-width of each range, in standard deviations. The default is 1.
    """

    parameters: NamePatterns = DEFAULT_PATTERN
    bayesian: bool = False
    half_width: float = 1.0

    def apply(self, model: Model) -> AppliedTreatment:
        """Apply the treatment.

        Args:
            model: The model with the theory parameters.

        Returns:
            The treated model, as the inference functions use it.

        Raises:
            InputError: `parameters` matches no free nuisance parameter or more than 24, or a range
                is not finite.
        """
        action = "at the ends of the range (extremal bias)"
        return _apply_bias(model, self, action, includes_interior=False)

    def to_stored_settings(self) -> list[Any]:
        """Return the name and the fields that identify this treatment in a checkpoint."""
        return ["Extremal", _to_stored_fields(self)]


@dataclass(frozen=True)
class Envelope:
    """Fix each theory parameter anywhere in its range.

    Attributes:
        parameters: Names or patterns of the theory parameters. The default is "theory*".
        bayesian: If false (the default), a region is the union of the regions at all allowed
            values. If true, it is the region of the mean of their posteriors.
        half_width: The half-width of each range, in standard deviations. The default is 1.
    """

    parameters: NamePatterns = DEFAULT_PATTERN
    bayesian: bool = False
    half_width: float = 1.0

    def apply(self, model: Model) -> AppliedTreatment:
        """Apply the treatment.

        Args:
            model: The model with the theory parameters.

        Returns:
            The treated model, as the inference functions use it.

        Raises:
            InputError: `parameters` matches no free nuisance parameter or more than 24, or a range
                is not finite.
        """
        return _apply_bias(model, self, "anywhere in the range (envelope)", includes_interior=True)

    def to_stored_settings(self) -> list[Any]:
        """Return the name and the fields that identify this treatment in a checkpoint."""
        return ["Envelope", _to_stored_fields(self)]


@dataclass(frozen=True)
class WorstCase:
    """Fix the theory parameters at the values in their ranges that make a test weakest.

    Each quantile of an expected band has its own worst case. Fits and scans give the same results
    as the frequentist `Envelope`, which is the worst case of every interval.

    Attributes:
        parameters: Names or patterns of the theory parameters. The default is "theory*".
        half_width: The half-width of each range, in standard deviations. The default is 1.
    """

    parameters: NamePatterns = DEFAULT_PATTERN
    half_width: float = 1.0

    def apply(self, model: Model) -> AppliedTreatment:
        """Apply the treatment.

        Args:
            model: The model with the theory parameters.

        Returns:
            The treated model, as the inference functions use it.

        Raises:
            InputError: `parameters` matches no free nuisance parameter or more than 24, or a range
                is not finite.
        """
        envelope = Envelope(self.parameters, half_width=self.half_width)
        applied_envelope = _apply_bias(model, envelope, "at the worst case", includes_interior=True)
        return replace(applied_envelope, supports_tests=True)

    def to_stored_settings(self) -> list[Any]:
        """Return the name and the fields that identify this treatment in a checkpoint."""
        return ["WorstCase", {"parameters": self.parameters, "half_width": self.half_width}]


def _to_stored_fields(treatment: Extremal | Envelope) -> dict[str, Any]:
    return {
        "parameters": treatment.parameters,
        "bayesian": treatment.bayesian,
        "half_width": treatment.half_width,
    }


def _apply_bias(
    model: Model, treatment: Extremal | Envelope, action: str, *, includes_interior: bool
) -> _AppliedBias:
    selection = TheoryParameters.from_patterns(model, treatment.parameters, treatment.half_width)
    _require_parameter_count(selection, MAX_SEARCHED_PARAMETER_COUNT)
    flat_model = selection.build_flat_model()
    nominal_values = flat_model.parameters.start[selection.indices]
    description = selection.format_description(action, with_range=True)
    applied_type = _AppliedBias
    if treatment.bayesian:
        applied_type = _AppliedBayesianBias
        description += "; posteriors averaged" + format_profiling_note(model, selection.indices)
    return applied_type(
        selection.fix_parameters(flat_model, nominal_values),
        description,
        selection=selection,
        includes_interior=includes_interior,
    )


def _require_parameter_count(selection: TheoryParameters, max_count: int) -> None:
    count = len(selection.indices)
    if count > max_count:
        raise InputError(
            f"a bias over {count} parameters has 2^{count} corners; the limit is "
            f"{MAX_ENUMERATED_PARAMETER_COUNT} for scans and Bayesian results, and "
            f"{MAX_SEARCHED_PARAMETER_COUNT} for fits and tests. Combine the uncertainties into "
            "fewer parameters, or profile the smaller ones"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _AppliedBias(AppliedTreatment):
    """A frequentist bias. `model` has the theory parameters fixed at their nominal values."""

    selection: TheoryParameters
    includes_interior: bool  # false if only the corners of the ranges are allowed
    supports_tests: bool = False

    @override
    def build_corner_models(self) -> Sequence[Model]:
        _require_parameter_count(self.selection, MAX_ENUMERATED_PARAMETER_COUNT)
        corners = ChebyshevGrid(len(self.selection.indices), 2).nodes
        corner_values = self.selection.compute_values(corners)
        return [self.selection.fix_parameters(self.model, values) for values in corner_values]

    @override
    def build_twice_nll_function(
        self, options: MinimizerOptions, indices: Indices
    ) -> TwiceNllFunction:
        return EnvelopeLikelihood(self._build_profiles(options, indices))

    @override
    def estimate_intervals(
        self, options: MinimizerOptions, indices: Sequence[int]
    ) -> list[IntervalEstimate]:
        # An interval is the hull of the intervals at all allowed biases, and the best fit is a
        # range.
        names = [self.model.parameters.labels[index] for index in indices]

        def compute_scores(fit_result: Fit) -> list[float]:
            """Return four scores for each parameter; lower ends are negated to be maximized."""
            scores = []
            for name in names:
                estimate = fit_result[name]
                assert estimate.interval is not None
                lower, upper = estimate.interval
                scores += [-lower, upper, -estimate.value, estimate.value]
            return scores

        extreme_fits = self._find_worst_cases(
            lambda model: fit_with_intervals(model, options, indices), compute_scores
        )
        max_scores = np.diag([compute_scores(fit_result) for fit_result in extreme_fits])
        nominal_fit = fit_with_intervals(self.model, options, [])
        estimates = []
        for name, scores in zip(names, max_scores.reshape(len(names), -1).tolist(), strict=True):
            negated_lower, upper, negated_min_best_fit, max_best_fit = scores
            estimate = IntervalEstimate(
                value=nominal_fit[name].value,
                interval=(-negated_lower, upper),
                best_fit_range=(-negated_min_best_fit, max_best_fit),
            )
            estimates.append(estimate)
        return estimates

    @override
    def select_worst_case[R: TheoryDependent](
        self, compute_result: Callable[[Model], R], compute_scores: Callable[[R], Sequence[float]]
    ) -> list[R]:
        if not self.supports_tests:
            raise InputError(NO_TEST_MESSAGE)
        return self._find_worst_cases(compute_result, compute_scores)

    def _find_worst_cases[R: TheoryDependent](
        self, compute_result: Callable[[Model], R], compute_scores: Callable[[R], Sequence[float]]
    ) -> list[R]:
        def compute_biased_result(coordinates: Array) -> R:
            values = self.selection.compute_values(coordinates)
            result = compute_result(self.selection.fix_parameters(self.model, values))
            values_by_name = dict(zip(self.selection.names, values.tolist(), strict=True))
            return result.with_theory_description(self.description, values_by_name)

        return find_worst_cases(
            compute_biased_result,
            compute_scores,
            len(self.selection.indices),
            includes_interior=self.includes_interior,
        )

    def _build_profiles(self, options: MinimizerOptions, indices: Indices) -> FixedBiasProfiles:
        _require_parameter_count(self.selection, MAX_ENUMERATED_PARAMETER_COUNT)
        return FixedBiasProfiles.from_nominal_profile(
            self.get_profile(options, indices),
            self.selection,
            includes_interior=self.includes_interior,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _AppliedBayesianBias(AppliedBayesianTreatment, _AppliedBias):
    @override
    def build_twice_nll_function(
        self, options: MinimizerOptions, indices: Indices
    ) -> TwiceNllFunction:
        if len(indices) not in _NORMALIZATION_STEPS_PER_SIGMA:
            raise InputError(
                "a Bayesian bias normalizes over the scanned parameters, so it takes at most "
                f"{max(_NORMALIZATION_STEPS_PER_SIGMA)}, got {len(indices)}"
            )
        profiles = self._build_profiles(options, indices)
        steps_per_sigma = _NORMALIZATION_STEPS_PER_SIGMA[len(indices)]
        axes = self.build_posterior_axes(
            options, indices, _MIN_NORMALIZATION_STEP_COUNT, steps_per_sigma
        )
        return AveragedPosterior(profiles, axes)
