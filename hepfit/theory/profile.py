"""Treatments that only change the model: fixed or profiled theory parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

from hepfit.inference.fitting.maximum_likelihood import fit
from hepfit.inference.fitting.results import Fit
from hepfit.inference.fitting.treatment import AppliedTreatment, IntervalEstimate
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions
from hepfit.theory.parameters import (
    DEFAULT_PATTERN,
    NamePatterns,
    PriorShape,
    TheoryParameters,
    validate_prior_shape,
)


@dataclass(frozen=True)
class Nominal:
    """Omit the theory uncertainties, by fixing their parameters at the nominal values.

    Attributes:
        parameters: Names or patterns of the theory parameters. The default is "theory*".
    """

    parameters: NamePatterns = DEFAULT_PATTERN

    def apply(self, model: Model) -> AppliedTreatment:
        """Apply the treatment.

        Args:
            model: The model with the theory parameters.

        Returns:
            The treated model, as the inference functions use it.

        Raises:
            InputError: `parameters` matches no free nuisance parameter.
        """
        selection = TheoryParameters.from_patterns(model, self.parameters)
        nominal_values = model.parameters.prefit[selection.indices]
        description = selection.format_description("held at the nominal value", with_range=False)
        return AppliedTreatment(selection.fix_parameters(model, nominal_values), description)

    def to_stored_settings(self) -> list[Any]:
        """Return the name and the fields that identify this treatment in a checkpoint."""
        return ["Nominal", {"parameters": self.parameters}]


@dataclass(frozen=True)
class Profile:
    """Fit the theory parameters, with their Gaussian constraints or freely within a range.

    Attributes:
        parameters: Names or patterns of the theory parameters. The default is "theory*".
        prior: "gaussian" (the default) or "flat"; also "normal" or "uniform".
        half_width: The half-width of a flat prior, in standard deviations. The default is sqrt(3).
    """

    parameters: NamePatterns = DEFAULT_PATTERN
    prior: PriorShape = "gaussian"
    half_width: float | None = None

    def apply(self, model: Model) -> AppliedTreatment:
        """Apply the treatment.

        Args:
            model: The model with the theory parameters.

        Returns:
            The treated model, as the inference functions use it.

        Raises:
            InputError: `parameters` matches no free nuisance parameter, or `prior` or `half_width`
                is invalid for them.
        """
        selection = TheoryParameters.from_prior(model, self.parameters, self.prior, self.half_width)
        description = selection.format_prior_description("profiled", self.prior)
        prior_description = selection.format_prior_description("integrated", self.prior)
        if validate_prior_shape(self.prior) == "flat":
            return _AppliedFlatProfile(selection.build_flat_model(), description, prior_description)
        return AppliedTreatment(model, description, prior_description)

    def to_stored_settings(self) -> list[Any]:
        """Return the name and the fields that identify this treatment in a checkpoint."""
        prior = validate_prior_shape(self.prior)
        fields = {"parameters": self.parameters, "prior": prior, "half_width": self.half_width}
        return ["Profile", fields]


class _AppliedFlatProfile(AppliedTreatment):
    @override
    def estimate_intervals(
        self, options: MinimizerOptions, indices: Sequence[int]
    ) -> list[IntervalEstimate]:
        # The Hessian ignores the bounds, so the intervals come from the profile likelihood.
        fit_result = fit_with_intervals(self.model, options, indices)
        estimates = [fit_result[self.model.parameters.labels[index]] for index in indices]
        return [
            IntervalEstimate(estimate.value, estimate.interval)
            for estimate in estimates
            if estimate.interval is not None
        ]


def fit_with_intervals(model: Model, options: MinimizerOptions, indices: Sequence[int]) -> Fit:
    """Fit `model`, with MINOS intervals for the parameters at `indices`."""
    names = [model.parameters.labels[index] for index in indices]
    return fit(model, minos=names, optimizer=options.optimizer, search=options.search)
