"""Asimov data: data sets that equal the model's expectation."""

from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.poi_profiles import AsimovType, PoiProfiles
from hepfit.inference.fitting.treatment import apply_treatment
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.numerics.arrays import Array
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_float


def with_asimov_data(
    model: Model,
    mu: float = 1.0,
    *,
    asimov: AsimovType = "postfit",
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Model:
    """Replace the data of a model by their expectation, in blinded bins too.

    Fits, pulls, impacts and scans of the new model are the expected ones.

    Args:
        model: The model returned by `load`.
        mu: The value of the POI that generates the data, by default 1.
        asimov: "postfit" (the default) fits the other parameters to the observations, with the
            POI at `mu`. "prefit" uses their nominal values, and never reads the observations.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        A copy of the model with Asimov data, and a warning that says so.

    Raises:
        InputError: An argument is invalid, the model has no POI, or a rate is negative at `mu`.
        FitError: The fit to the observations did not converge.
    """
    mu = validate_float(mu, "`mu`")
    # Theory parameters stay where their treatment fixes them, or else keep their constraints.
    treated_parameters = apply_treatment(model, None).model.parameters
    fitted_model = model.with_fixed_parameters(treated_parameters.fixed, treated_parameters.start)
    if model.poi is not None:
        fitted_model = fitted_model.with_parameters(free=[model.poi])
    fitter = Fitter(fitted_model, MinimizerOptions(optimizer, search))
    profiles = PoiProfiles(fitter, asimov, poi_nonnegative=mu >= 0, asimov_poi_value=mu)

    message = f"the data are simulated: {asimov} Asimov data with {profiles.poi_name} = {mu:g}"
    warning = ResultWarning(WarningCode.ASIMOV_DATA, message, [profiles.poi_name])
    unblinded_model = profiles.model.with_parameter_table(model.parameters)
    return unblinded_model.with_data(profiles.asimov.data).with_warnings(warning)


def create_asimov_data(fitter: Fitter, asimov_type: AsimovType) -> Array:
    """Return the background-only Asimov data of all bins that are not masked."""
    return PoiProfiles(fitter, asimov_type).asimov.data
