"""The start generators of a binned likelihood, and its criterion for an unphysical minimum."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from hepfit.likelihood.objective import DevianceObjective
from hepfit.likelihood.prediction.evaluation import RateEvaluation
from hepfit.likelihood.start_points.factor_bounds import (
    FactorBoundGenerator,
    find_replaceable_factors,
)
from hepfit.likelihood.start_points.random_starts import (
    RandomStartGenerator,
    RecoveryStartGenerator,
)
from hepfit.likelihood.start_points.secondary_minima import SecondaryMinimumGenerator
from hepfit.likelihood.start_points.sign_flips import SignFlipGenerator
from hepfit.minimize.multistart import StartGenerator, StartGenerators
from hepfit.minimize.options import StartRule
from hepfit.minimize.problem import LocalMinimizer
from hepfit.numerics.arrays import Array, Indices

_MIN_RATE = 1e-12  # keeps the deviance finite where a non-negativity constraint is active


@dataclass(frozen=True, slots=True)
class BinnedMultistartPlan:
    """The `MultistartPlan` of a binned likelihood.

    Attributes:
        objective: The objective that is minimized.
    """

    objective: DevianceObjective

    def create_generators(
        self,
        rules: Collection[StartRule],
        local_minimizer: LocalMinimizer,
        reference_variances: Array | None,
    ) -> StartGenerators:
        """Return the generators for `rules` that can apply to this likelihood."""
        likelihood = self.objective.likelihood
        generators: list[StartGenerator] = []
        if StartRule.SECONDARY_MINIMUM in rules and len(likelihood.rate_model.systematic_indices):
            generators.append(SecondaryMinimumGenerator(reference_variances))
        if StartRule.SIGN_FLIP in rules and len(likelihood.formula_input_indices):
            generators.append(SignFlipGenerator(likelihood.formula_input_indices))
        if StartRule.FACTOR_AT_BOUND in rules and likelihood.same_sign_counts.any():
            factor_indices = find_replaceable_factors(likelihood)
            if len(factor_indices):
                generators.append(FactorBoundGenerator(factor_indices, local_minimizer))
        random_starts = RandomStartGenerator(likelihood, rules)
        return StartGenerators(
            after_convergence=[*generators, random_starts],
            after_failure=[RecoveryStartGenerator(random_starts)],
        )

    def compute_unphysical_gains(self, rows: Indices, points: Array) -> Array:
        """Return the increase of the deviance if no histosys could make a sample negative.

        Gaussian measurements and negative nominal yields, as from interference, are exempt.
        """
        binned_term = self.objective.likelihood.binned_term
        rate_model = binned_term.rate_model
        layout = rate_model.layout
        if rate_model.clipping or rate_model.histosys_slice.stop == 0:
            return np.zeros(len(points))
        prediction = RateEvaluation(rate_model, points)
        histosys_values = prediction.global_values[:, rate_model.histosys_slice]
        shifts = rate_model.histosys.compute_shifts(histosys_values, prediction.interpolation)
        is_exempt = (layout.nominal < 0) | layout.is_gaussian_bin[layout.bin_of_sample_bin]
        deficits = np.where(is_exempt, 0.0, np.maximum(-layout.nominal - shifts, 0.0))
        rates = np.maximum(prediction.rates, _MIN_RATE)
        rate_deficits = layout.sum_by_bin(prediction.shift_scales * deficits)
        floored_rates = np.maximum(rates + rate_deficits, _MIN_RATE)

        observed = self.objective.data[rows, binned_term.data_columns]
        floored_deviances = binned_term.distribution.compute_deviance(floored_rates, observed)
        deviances = binned_term.distribution.compute_deviance(rates, observed)
        gains: Array = (floored_deviances - deviances).sum(axis=1)
        return gains
