"""Integration over the theory parameters (Fichet and Moreau, arXiv:1509.00472, eq. 9)."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np
from scipy.special import logsumexp

from hepfit.errors import FitError
from hepfit.formatting import format_name_list
from hepfit.inference.fitting.laplace import Proposal
from hepfit.inference.fitting.local_minima import REGION_DELTA_TWICE_NLL
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.fitting.treatment import AppliedTreatment, TwiceNllFunction
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.quadrature import iter_quadrature_rules
from hepfit.theory.bayesian import AppliedBayesianTreatment, format_profiling_note
from hepfit.theory.parameters import (
    DEFAULT_PATTERN,
    NamePatterns,
    PriorShape,
    TheoryParameters,
    validate_prior_shape,
)

# The change of -2 ln L that is still accepted between the two finest quadrature rules.
_MAX_FINAL_CHANGE = 0.1
# Same-sign variations give an integrand two modes, which the coarsest rules can miss.
_SKIPPED_BIMODAL_RULE_COUNT = 3


@dataclass(frozen=True)
class Marginal:
    """Integrate over the theory parameters, and profile all other parameters in the integrand.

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
        prior_description = selection.format_prior_description("integrated", self.prior)
        description = prior_description + format_profiling_note(model, selection.indices)
        log_prior_volume = 0.0
        if validate_prior_shape(self.prior) == "flat":
            model = selection.build_flat_model()
            lower, upper = selection.ranges
            log_prior_volume = float(np.log(upper - lower).sum())
        return _AppliedMarginal(
            model,
            description,
            prior_description,
            selection=selection,
            log_prior_volume=log_prior_volume,
        )

    def to_stored_settings(self) -> list[Any]:
        """Return the name and the fields that identify this treatment in a checkpoint."""
        prior = validate_prior_shape(self.prior)
        fields = {"parameters": self.parameters, "prior": prior, "half_width": self.half_width}
        return ["Marginal", fields]


@dataclass(frozen=True, eq=False, kw_only=True)
class _AppliedMarginal(AppliedBayesianTreatment):
    selection: TheoryParameters
    log_prior_volume: float  # 0 for Gaussian priors, which the likelihood already normalizes

    @override
    def build_twice_nll_function(
        self, options: MinimizerOptions, indices: Indices
    ) -> TwiceNllFunction:
        self.selection.require_not_scanned(indices)
        profile = self.get_profile(options, indices)
        return MarginalLikelihood([profile], self.selection.indices, self.log_prior_volume)


@dataclass(frozen=True, eq=False)
class MarginalLikelihood:
    """-2 ln of the integral of the likelihood over some parameters.

    Attributes:
        profiles: One profile for each disjoint region of the integration; their integrals add.
        integrated_indices: The parameters that are integrated.
        log_prior_volume: The logarithm of the constant that the integral is divided by.
    """

    profiles: Sequence[ProfileLikelihood]
    integrated_indices: Indices
    log_prior_volume: float = 0.0

    @cached_property
    def _lowest_profile(self) -> ProfileLikelihood:
        return min(self.profiles, key=lambda profile: profile.minimum)

    @property
    def best_point(self) -> Array:
        """The best fit in the region with the lowest minimum."""
        return self._lowest_profile.best_point

    @cached_property
    def minimum(self) -> float:
        """The function value at `best_point`."""
        best_values = self.best_point[self._lowest_profile.indices]
        return float(self(best_values[None])[0])

    def __call__(self, values: Array) -> Array:
        """Evaluate the function at each row of `values`."""
        region_twice_nll = np.array(
            [self._integrate_region(profile, values) for profile in self.profiles]
        )
        twice_nll: Array = 2 * self.log_prior_volume - 2 * logsumexp(-region_twice_nll / 2, axis=0)
        return twice_nll

    def _integrate_region(self, profile: ProfileLikelihood, values: Array) -> Array:
        """Refine the quadrature until it converges for all values near the minimum."""
        twice_nll, modes = profile.fit_points(values)
        needs_convergence = twice_nll < self._lowest_profile.minimum + REGION_DELTA_TWICE_NLL
        rows = np.flatnonzero(np.isfinite(twice_nll))
        if not len(rows):
            return twice_nll
        proposal = Proposal.from_conditional_fits(profile, modes[rows], self.integrated_indices)
        rules = iter_quadrature_rules(len(self.integrated_indices))
        if profile.model.likelihood.same_sign_counts[self.integrated_indices].any():
            rules = itertools.islice(rules, _SKIPPED_BIMODAL_RULE_COUNT, None)

        changes = np.full(len(rows), np.inf)
        for rule_index, rule in enumerate(rules):
            log_integrals = [logsumexp(terms, axis=1) for _, terms in proposal.iter_log_terms(rule)]
            estimates = -2 * np.concatenate(log_integrals)
            if rule_index:
                changes = np.abs(estimates - twice_nll[rows])
            twice_nll[rows] = estimates
            unconverged = np.flatnonzero(needs_convergence[rows] & ~(changes < rule.tolerance))
            if not len(unconverged):
                return twice_nll
            rows = rows[unconverged]
            changes = changes[unconverged]
            proposal = proposal.select_rows(unconverged)

        if not (changes < _MAX_FINAL_CHANGE).all():
            labels = profile.model.parameters.labels
            names = format_name_list(labels[index] for index in self.integrated_indices)
            raise FitError(
                f"the integral over {names} did not converge: -2 ln L changed by "
                f"{changes.max():.2g} in the last refinement; profile these parameters instead"
            )
        return twice_nll
