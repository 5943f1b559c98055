"""The treatment and the theory uncertainties that the arguments of `higgs.load` select."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.higgs.measurements.theory_uncertainties import TheoryUncertaintyOptions
from hepfit.inference.fitting.treatment import Treatment, TreatmentLike, resolve_treatment
from hepfit.theory.bias import Envelope, Extremal, WorstCase
from hepfit.theory.closed_forms import ScaledQuantity
from hepfit.theory.marginal import Marginal
from hepfit.theory.parameters import validate_prior_shape
from hepfit.theory.profile import Nominal, Profile
from hepfit.theory.registry import TREATMENTS, create_treatment
from hepfit.validation import validate_choice, validate_strings
from hepfit.workspace.analysis import TheorySettings

_PUBLISHED = "published"
_DEFAULT_TREATMENT = "profile"


def get_prior_shape(theory: TreatmentLike) -> str | None:
    """Return "gaussian" or "flat" for a treatment that has a prior, and otherwise None."""
    if isinstance(theory, str) and theory in TREATMENTS:
        theory = create_treatment(theory)
    return validate_prior_shape(theory.prior) if isinstance(theory, Profile | Marginal) else None


@dataclass(frozen=True, slots=True, kw_only=True)
class TheoryRequest:
    """The arguments on theory uncertainties, merged with the analysis file.

    Attributes:
        theory: A treatment, its name, "published", or None if none is requested.
        parameters: The parameter patterns for a treatment that is given by name.
        half_width: The half-width for a treatment that is given by name.
        uncertainty_arguments: The values of `correlation`, `inflation` and `scaled`, if passed.
        is_explicit: Whether `theory` is an argument, as opposed to a key of the analysis file.
        has_parameter_argument: Whether `theory_parameters` was passed to `load`.
    """

    theory: TreatmentLike | None
    parameters: Sequence[str] | None
    half_width: float | None
    uncertainty_arguments: Mapping[str, Any]
    is_explicit: bool
    has_parameter_argument: bool

    @classmethod
    def from_arguments(
        cls,
        theory: TreatmentLike | None,
        file_settings: TheorySettings,
        *,
        parameters: Sequence[str] | None,
        half_width: float | None,
        correlation: str | None,
        inflation: float | None,
        scaled: ScaledQuantity | None,
    ) -> Self:
        """Validate the arguments, and let them override `file_settings`."""
        patterns = (
            None if parameters is None else validate_strings(parameters, "`theory_parameters`")
        )
        if theory is None or isinstance(theory, str):
            settings = file_settings.merge_overrides(TheorySettings(theory, patterns, half_width))
            merged_theory: TreatmentLike | None = settings.treatment
            if settings.treatment is not None:
                validate_choice(settings.treatment, "theory treatment", [_PUBLISHED, *TREATMENTS])
        elif patterns is not None or half_width is not None:
            raise InputError(
                f"`theory_parameters` and `half_width` require a name as `theory`, got {theory!r}"
            )
        else:
            settings = TheorySettings()
            merged_theory = theory
        arguments = {"correlation": correlation, "inflation": inflation, "scaled": scaled}
        return cls(
            theory=merged_theory,
            parameters=settings.parameters,
            half_width=settings.half_width,
            uncertainty_arguments={
                name: value for name, value in arguments.items() if value is not None
            },
            is_explicit=theory is not None,
            has_parameter_argument=bool(patterns),
        )

    def resolve_workspace_treatment(self, default: TreatmentLike | None) -> TreatmentLike | None:
        """Return the treatment for a workspace whose own treatment is `default`."""
        self._require_no_uncertainty_arguments("a workspace keeps its own uncertainties")
        if self.theory is not None and self.theory != _PUBLISHED:
            return self._create_treatment(self.theory)
        if self.has_parameter_argument:
            raise InputError("`theory_parameters` requires a treatment as `theory`")
        if self.half_width is not None:
            raise InputError("`half_width` requires a treatment as `theory`")
        return default

    def resolve_dataset_treatment(self) -> Treatment | None:
        """Return the treatment for signal strengths, or None to fit them as published."""
        if self.theory != _PUBLISHED:
            return self._create_treatment(
                _DEFAULT_TREATMENT if self.theory is None else self.theory
            )
        reason = "the treatment published adds no theory uncertainties"
        self._require_no_uncertainty_arguments(reason)
        if self.half_width is not None:
            raise InputError(f"{reason}, so `half_width` cannot be set")
        return None

    def build_uncertainty_options(
        self, treatment: Treatment | None
    ) -> TheoryUncertaintyOptions | None:
        """Return the theory uncertainties that suit `treatment`, or None to add none."""
        if treatment is None:
            return None
        if isinstance(treatment, Nominal):
            self._require_no_uncertainty_arguments(
                "the treatment none adds no theory uncertainties"
            )
        arguments = dict(self.uncertainty_arguments)
        if get_prior_shape(treatment) == "flat":
            # Flat priors on each source would be degenerate, so they apply to the groups.
            arguments.setdefault("correlation", "two-groups")
        # Nominal fixes the parameters, so it is encoded as a bias, with the fewest parameters.
        is_bias = isinstance(treatment, Nominal | Extremal | Envelope | WorstCase)
        return TheoryUncertaintyOptions(bias=is_bias, **arguments)

    def _create_treatment(self, theory: TreatmentLike) -> Treatment:
        if isinstance(theory, str):
            return create_treatment(theory, self.parameters, self.half_width)
        return resolve_treatment(theory)

    def _require_no_uncertainty_arguments(self, reason: str) -> None:
        if self.uncertainty_arguments:
            names = format_name_list(f"`{name}`" for name in self.uncertainty_arguments)
            raise InputError(f"{reason}, so {names} cannot be set")
