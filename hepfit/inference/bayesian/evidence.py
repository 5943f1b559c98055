"""The conditions under which a model has a meaningful evidence."""

from hepfit.errors import InputError
from hepfit.inference.bayesian.poi_posterior import PRECISION_WARNING_FACTOR
from hepfit.inference.bayesian.sampling_target import NuisanceMethod
from hepfit.inference.fitting.treatment import TreatmentLike, apply_treatment
from hepfit.likelihood.model import Model
from hepfit.results.warnings import ResultWarning, WarningCode


def apply_prior_treatment(model: Model, theory: TreatmentLike | None) -> tuple[Model, str | None]:
    """Apply a treatment that only selects priors; return the model and a description."""
    treatment = apply_treatment(model, theory)
    if treatment.build_corner_models():
        raise InputError(
            "a bias has no prior, so it gives no evidence; expected `theory` to be none, marginal "
            "or marginal-flat"
        )
    return treatment.model, treatment.prior_description or treatment.description


def collect_evidence_warnings(
    nuisances: NuisanceMethod, log_evidence_error: float, precision: float
) -> list[ResultWarning]:
    """Warn of an evidence that is approximate, or less precise than requested."""
    warnings = []
    if nuisances == "profiled":
        message = "the nuisance parameters are profiled, so the evidence is only approximate"
        warnings.append(ResultWarning(WarningCode.APPROXIMATE_EVIDENCE, message))
    if log_evidence_error > PRECISION_WARNING_FACTOR * precision:
        message = f"the error of ln Z is {log_evidence_error:.2g}, expected {precision:.2g}"
        warnings.append(ResultWarning(WarningCode.INTEGRATION_PRECISION, message))
    return warnings
