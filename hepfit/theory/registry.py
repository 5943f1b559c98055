"""The treatments by the names that `theory=`, the command line and the analysis file use."""

from collections.abc import Callable
from functools import partial

from hepfit.errors import InputError
from hepfit.inference.fitting.treatment import Treatment, TreatmentLike
from hepfit.likelihood.model import Model
from hepfit.theory.bias import Envelope, Extremal, WorstCase
from hepfit.theory.marginal import Marginal
from hepfit.theory.parameters import DEFAULT_PATTERN, NamePatterns
from hepfit.theory.profile import Nominal, Profile
from hepfit.validation import validate_choice
from hepfit.workspace.analysis import TREATMENTS_WITHOUT_RANGE, TheorySettings

TREATMENTS: dict[str, Callable[..., Treatment]] = {
    "none": Nominal,
    "profile": Profile,
    "profile-flat": partial(Profile, prior="flat"),
    "marginal": Marginal,
    "marginal-flat": partial(Marginal, prior="flat"),
    "extremal": Extremal,
    "extremal-bayes": partial(Extremal, bayesian=True),
    "envelope": Envelope,
    "envelope-bayes": partial(Envelope, bayesian=True),
    "worst-case": WorstCase,
}


def create_treatment(
    name: str, parameters: NamePatterns | None = None, half_width: float | None = None
) -> Treatment:
    """Create a treatment of theory uncertainties from its name.

    Args:
        name: "none", "profile", "profile-flat", "marginal", "marginal-flat", "extremal",
            "extremal-bayes", "envelope", "envelope-bayes" or "worst-case".
        parameters: Names or patterns of the theory parameters. The default is "theory*".
        half_width: The half-width of each parameter's range, in standard deviations. The default
            is sqrt(3) for a flat prior and 1 for a bias.

    Returns:
        The treatment, for the `theory` argument of any function.

    Raises:
        InputError: `name` is unknown, or `half_width` is given for a treatment without a range.
    """
    create = TREATMENTS[validate_choice(name, "theory treatment", TREATMENTS)]
    if parameters is None:
        parameters = DEFAULT_PATTERN
    if half_width is None:
        return create(parameters)
    if name in TREATMENTS_WITHOUT_RANGE:
        raise InputError(f"`half_width` requires a treatment with a range, got {name!r}")
    return create(parameters, half_width=half_width)


def attach_treatment(
    model: Model, settings: TheorySettings, default: TreatmentLike | None = None
) -> Model:
    """Return `model` with the treatment that `settings` names, or else with `default`."""
    if settings.treatment is not None:
        treatment = create_treatment(settings.treatment, settings.parameters, settings.half_width)
        return model.with_theory(treatment)
    if settings.half_width is not None:
        raise InputError("`half_width` requires `theory`")
    return model.with_theory(default)
