"""Predictions of a fit of effective operators for rates that are not among its measurements."""

from itertools import product

from hepfit.formatting import format_name_list
from hepfit.higgs.eft.operators import DERIVED_COEFFICIENTS, PAIR_PRODUCTION, OperatorResponse
from hepfit.higgs.standard_model.processes import DECAYS, MAIN_PRODUCTIONS, format_process
from hepfit.numerics.regression_fit import Prediction, RegressionFit
from hepfit.results.warnings import ResultWarning, WarningCode

# The uncertainty that the paper assumes for a future measurement of a signal strength.
FUTURE_UNCERTAINTY = 0.1

# Beyond this relative shift of a rate, the quadratic terms are as large as the linear terms.
_MAX_LINEAR_SHIFT = 1.0
# The decay to gluons cannot be measured at a hadron collider.
_OBSERVABLE_DECAYS = tuple(decay for decay in DECAYS if decay != "gg")


def compute_predictions(
    fit: RegressionFit, response: OperatorResponse, sqrt_s: float, *, is_warsaw_basis: bool
) -> dict[str, Prediction]:
    """Predict total_width, hh and c6bar, omitting any quantity that `response` does not define."""
    predictions = {}
    if response.is_complete:
        predictions["total_width"] = fit.predict(response.compute_width_slopes(sqrt_s))
    if response.has_row(PAIR_PRODUCTION):
        predictions[PAIR_PRODUCTION] = fit.predict(response.get_slopes(PAIR_PRODUCTION))
    if is_warsaw_basis:
        c6bar_vector = fit.problem.build_vector(DERIVED_COEFFICIENTS["c6bar"])
        is_fitted = (c6bar_vector @ fit.problem.basis).any()
        if is_fitted:
            predictions["c6bar"] = fit.predict(c6bar_vector, offset=0.0)
    return predictions


def rank_future_measurements(
    fit: RegressionFit, response: OperatorResponse, sqrt_s: float
) -> dict[str, float]:
    """Return the factor on the GDP from measuring each rate, with the most useful first."""
    if not (fit.has_uncertainties and response.is_complete):
        return {}
    slopes_by_rate = {
        format_process(process): response.compute_strength_slopes({process: 1.0}, sqrt_s)
        for process in product(MAIN_PRODUCTIONS, _OBSERVABLE_DECAYS)
    }
    slopes_by_rate["total_width"] = response.compute_width_slopes(sqrt_s)
    if response.has_row(PAIR_PRODUCTION):
        slopes_by_rate[PAIR_PRODUCTION] = response.get_slopes(PAIR_PRODUCTION)
    ratios = {
        rate: fit.compute_gdp_ratio(slopes, FUTURE_UNCERTAINTY)
        for rate, slopes in slopes_by_rate.items()
    }
    return {rate: ratios[rate] for rate in sorted(ratios, key=lambda rate: ratios[rate])}


def collect_linearity_warnings(
    fit: RegressionFit, response: OperatorResponse
) -> list[ResultWarning]:
    """Warn of the rates that the best fit changes too much for a linear expansion."""
    rates = [
        rate
        for rate in (*MAIN_PRODUCTIONS, *DECAYS)
        if response.has_row(rate)
        and abs(response.get_slopes(rate) @ fit.values) > _MAX_LINEAR_SHIFT
    ]
    if not rates:
        return []
    message = (
        f"the best fit changes {format_name_list(rates)} by over {_MAX_LINEAR_SHIFT:.0%}, where "
        "the linear expansion is unreliable"
    )
    return [ResultWarning(WarningCode.LARGE_LINEAR_SHIFT, message, rates)]
