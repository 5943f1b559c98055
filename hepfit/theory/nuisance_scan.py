"""The posterior of one theory parameter (Fichet and Moreau, arXiv:1509.00472, eq. 112)."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import override

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.fitting.treatment import AppliedTreatment, TwiceNllFunction
from hepfit.inference.scans.profile_scan import ProfileScan, run_scan
from hepfit.inference.scans.scan_values import DEFAULT_STEP_COUNT
from hepfit.likelihood.model import Model, require_model
from hepfit.minimize.options import MinimizerOptions
from hepfit.numerics.arrays import Indices
from hepfit.theory.bayesian import AppliedBayesianTreatment
from hepfit.theory.marginal import MarginalLikelihood
from hepfit.theory.parameters import DEFAULT_PATTERN, NamePatterns, TheoryParameters
from hepfit.validation import validate_strings

# This half-width, in standard deviations, approximates an unbounded flat prior.
_PRIOR_HALF_WIDTH = 25.0
# Each parameter that can take both signs doubles the number of integrals.
_MAX_SIGNED_PARAMETER_COUNT = 3


def nuisance_posterior(
    model: Model,
    parameter: str,
    values: Sequence[float] | None = None,
    *,
    steps: int = DEFAULT_STEP_COUNT,
    nuisances: NamePatterns = DEFAULT_PATTERN,
) -> ProfileScan:
    """Scan the posterior of one theory parameter, without its constraint.

    The POIs and `nuisances` are integrated with flat priors. All other parameters are profiled.

    Args:
        model: The model returned by `load`.
        parameter: The name of the theory parameter.
        values: The values to scan. By default they cover the posterior.
        steps: The number of values, if `values` is not given.
        nuisances: Names or patterns of the parameters that also lose their constraints. The
            default is "theory*".

    Returns:
        The scan of -2 ln(posterior density).

    Raises:
        InputError: A name is unknown, or more than 3 integrated couplings can take both signs.
        FitError: A fit or the integration did not converge.
    """
    require_model(model)
    patterns = [parameter, *validate_strings(nuisances, "`nuisances`")]
    treatment = _apply_flat_priors(model.with_theory(None), parameter, patterns)
    return run_scan(treatment, MinimizerOptions(), parameter, values, steps=steps)


def _apply_flat_priors(model: Model, parameter: str, patterns: Sequence[str]) -> AppliedTreatment:
    selection = TheoryParameters.from_patterns(model, patterns, _PRIOR_HALF_WIDTH)
    flat_model = selection.build_flat_model()
    parameters = model.parameters
    is_integrated = np.zeros(len(parameters), dtype=bool)
    is_integrated[selection.indices] = True
    for poi in model.pois:
        is_integrated[parameters.get_index(poi)] = True
    is_integrated[parameters.get_index(parameter)] = False
    integrated_indices = np.flatnonzero(is_integrated & ~parameters.fixed)
    if not len(integrated_indices):
        return AppliedBayesianTreatment(flat_model, f"{parameter} without its constraint")
    names = format_name_list(parameters.labels[index] for index in integrated_indices)
    description = f"flat priors on {parameter} and on the integrated {names}"
    return _AppliedFlatPriors(flat_model, description, integrated_indices=integrated_indices)


@dataclass(frozen=True, eq=False, kw_only=True)
class _AppliedFlatPriors(AppliedBayesianTreatment):
    integrated_indices: Indices

    @override
    def build_twice_nll_function(
        self, options: MinimizerOptions, indices: Indices
    ) -> TwiceNllFunction:
        # Each sign of a coupling can have its own mode, so each orthant is integrated separately.
        signed_indices = self._select_signed_indices()
        profiles = []
        for signs in itertools.product([1, -1], repeat=len(signed_indices)):
            orthant_model = _restrict_signs(self.model, signed_indices, signs)
            profiles.append(ProfileLikelihood(Fitter(orthant_model, options), indices))
        return MarginalLikelihood(profiles, self.integrated_indices)

    def _select_signed_indices(self) -> Indices:
        parameters = self.model.parameters
        has_both_signs = (parameters.lower < 0) & (parameters.upper > 0)
        coupling_indices = np.intersect1d(
            self.integrated_indices, self.model.likelihood.formula_input_indices
        )
        signed_indices: Indices = coupling_indices[has_both_signs[coupling_indices]]
        if len(signed_indices) > _MAX_SIGNED_PARAMETER_COUNT:
            raise InputError(
                f"expected at most {_MAX_SIGNED_PARAMETER_COUNT} integrated couplings whose bounds "
                f"allow both signs, got {len(signed_indices)}"
            )
        return signed_indices


def _restrict_signs(model: Model, indices: Indices, signs: Sequence[int]) -> Model:
    lower = model.parameters.lower.copy()
    upper = model.parameters.upper.copy()
    start = model.parameters.start.copy()
    for index, sign in zip(indices, signs, strict=True):
        if sign > 0:
            lower[index] = 0.0
        else:
            upper[index] = 0.0
        start[index] = sign * abs(start[index])
    start = np.clip(start, lower, upper)
    return model.with_parameter_table(
        replace(model.parameters, lower=lower, upper=upper, start=start)
    )
