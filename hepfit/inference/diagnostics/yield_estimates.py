"""The values and uncertainties of all reported yields, before and after the fit."""

from dataclasses import dataclass, replace

import numpy as np

from hepfit.inference.diagnostics.prefit_constraints import PrefitConstraints
from hepfit.inference.diagnostics.yield_derivatives import YieldAggregator
from hepfit.inference.diagnostics.yield_intervals import compute_yield_uncertainties
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.linearity import Uncertainties
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.likelihood.model import Model
from hepfit.minimize.options import FitLevel, MinimizerOptions
from hepfit.numerics.arrays import Array

# The finite-difference step, in units of the uncertainty. Longer steps would break the cancellation
# of anticorrelations.
_POSTFIT_STEP = 1e-4
_FLAT_DIRECTION_STEP = 1e-5  # absolute, since there is no uncertainty


@dataclass(frozen=True, eq=False)
class YieldEstimates:
    """Arrays in the order of a `YieldAggregator`."""

    values: Array
    uncertainties: Uncertainties

    @property
    def has_undefined_values(self) -> bool:
        return bool(np.isnan(self.to_matrix()).any())

    def to_matrix(self) -> Array:
        """Return the values and the symmetric, lower and upper uncertainties as four rows."""
        uncertainties = self.uncertainties
        return np.array(
            [self.values, uncertainties.symmetric, uncertainties.down, uncertainties.up]
        )


def estimate_prefit_yields(model: Model, aggregator: YieldAggregator) -> YieldEstimates:
    """Compute the yields at the nominal point, with uncertainties from the constraints alone."""
    parameters = model.parameters
    # Asimov data change the auxiliary data, but not the pre-fit point.
    point = replace(parameters, auxdata=parameters.nominal_auxdata).prefit
    sigmas = np.nan_to_num(PrefitConstraints.from_model(model).sigmas)
    sigmas[parameters.fixed] = 0.0
    global_slopes, per_bin_slopes = aggregator.compute_secant_slopes(point, sigmas)
    global_sigmas = sigmas[aggregator.rate_model.partition.global_indices]
    global_variances = global_slopes**2 @ global_sigmas**2
    variances = global_variances + per_bin_slopes.power(2) @ sigmas**2
    profile = _build_constraint_likelihood(model, point, sigmas)
    return _build_estimates(profile, aggregator, variances, global_variances)


def estimate_postfit_yields(
    profile: ProfileLikelihood, aggregator: YieldAggregator
) -> YieldEstimates:
    """Compute the yields at the best fit. Call it inside `profile.run_at_lowest_minimum`."""
    covariance = profile.covariance
    steps = _POSTFIT_STEP * np.nan_to_num(covariance.uncertainties)
    steps[covariance.is_flat] = _FLAT_DIRECTION_STEP
    global_slopes, per_bin_slopes = aggregator.compute_secant_slopes(profile.best_point, steps)
    # Excluding bins can change which parameters are global, and so their columns.
    fitted_global_indices = profile.model.likelihood.rate_model.partition.global_indices
    columns = aggregator.rate_model.partition.positions[fitted_global_indices]
    variances = covariance.propagate_variances(global_slopes[:, columns], per_bin_slopes)
    per_bin_products = (per_bin_slopes @ covariance.per_bin_matrix).multiply(per_bin_slopes)
    per_bin_variances: Array = per_bin_products.sum(axis=1)
    return _build_estimates(profile, aggregator, variances, variances - per_bin_variances)


def _build_estimates(
    profile: ProfileLikelihood,
    aggregator: YieldAggregator,
    variances: Array,
    global_variances: Array,
) -> YieldEstimates:
    (values,) = aggregator.evaluate_yields(profile.best_point[None])
    linear_uncertainties = np.sqrt(np.maximum(variances, 0.0))
    global_uncertainties = np.sqrt(np.maximum(global_variances, 0.0))
    uncertainties = compute_yield_uncertainties(
        profile, aggregator, linear_uncertainties, global_uncertainties
    )
    return YieldEstimates(values, uncertainties)


def _build_constraint_likelihood(model: Model, point: Array, sigmas: Array) -> ProfileLikelihood:
    """Return a likelihood without bins: a Gaussian around `point` for each positive sigma."""
    is_constrained = sigmas > 0
    indices = np.flatnonzero(is_constrained)
    parameters = model.parameters.with_normal_constraints(indices, point[indices], sigmas[indices])
    constraint_model = model.with_excluded_bins(np.ones(model.bin_count, dtype=bool))
    constraint_model = constraint_model.with_parameter_table(parameters.with_start(point))
    constraint_model = constraint_model.with_fixed_parameters(~is_constrained, point)
    fitter = Fitter(constraint_model, MinimizerOptions(search="off"))
    data = constraint_model.data[None]
    minimum = fitter.fit_batch(data, fitter.build_bounds(), point[None], FitLevel.LOCAL)
    return ProfileLikelihood(fitter, free_fit=minimum)
