"""Evaluate a rate model, and the gradient of a weighted sum of its yields."""

from functools import cached_property

import numpy as np

from hepfit.likelihood.prediction.formulas import FormulaDerivatives, shift_from_zero
from hepfit.likelihood.prediction.rates import RateModel
from hepfit.likelihood.prediction.rescaling import RescalingEvaluation
from hepfit.likelihood.prediction.sample_factors import SampleFactorEvaluation
from hepfit.numerics.arrays import Array, get_diagonal


class RateEvaluation:
    """The rates at a batch of points, with the intermediate values that derivatives reuse.

    Attributes:
        rate_model: The model.
        rates: The rates, (batch, bin).
        sample_yields: The yields that sum to the rates, (batch, sample bin).
        shift_scales: The derivative of each yield by its histosys shift, (batch, sample bin).
        global_values: The global parameters, (batch, global).
        per_bin_factors: The per-bin factors, (batch, block, slot).
        interpolation: The interpolation functions of the histosys.
        sample_factors: The normsys, normfactor and lumi factors.
        rescaling: The rescaling factors, or None while no bin of a rescaled sample is clipped.
        formula_factors: The values of the formulas, (batch, sample). Set only with formulas.
        mc_totals: The total MC uncertainties. Set only with yield-dependent MC uncertainties.
        clipping_second_derivatives: The second derivative of each clipped yield by its shift. Set
            only with clipping.
    """

    def __init__(self, rate_model: RateModel, points: Array) -> None:
        self.rate_model = rate_model
        layout = rate_model.layout
        self.global_values, self.per_bin_factors = rate_model.partition.split_vectors(points, 1.0)
        histosys_values = self.global_values[:, rate_model.histosys_slice]
        self.interpolation = rate_model.histosys.evaluate_interpolation(histosys_values)

        scales = self._compute_sample_scales(histosys_values)
        scales = scales.take(layout.sample_of_sample_bin, axis=1)
        if mc_uncertainty := rate_model.mc_uncertainty:
            offsets = mc_uncertainty.parameter_offsets
            self.per_bin_factors = shift_from_zero(self.per_bin_factors - offsets)
            fractions, self.mc_totals = mc_uncertainty.compute_fractions(scales)
            scales[:, mc_uncertainty.sample_bins] *= fractions
        if rate_model.bin_factors.slot_count:
            scales *= rate_model.bin_factors.compute_products(self.per_bin_factors)

        self.sample_yields: Array = scales * layout.nominal
        if clipping := rate_model.clipping:
            shifts = rate_model.histosys.compute_shifts(histosys_values, self.interpolation)
            clipped = clipping.clip_yields((layout.nominal + shifts)[:, clipping.sample_bins])
            clipped_scales = scales[:, clipping.sample_bins]
            self.sample_yields[:, clipping.sample_bins] = clipped_scales * clipped.values
            scales[:, clipping.sample_bins] = clipped_scales * clipped.first_derivatives
            self.clipping_second_derivatives: Array = clipped_scales * clipped.second_derivatives
        elif histosys_values.size:
            shifts = rate_model.histosys.compute_shifts(histosys_values, self.interpolation)
            self.sample_yields += scales * shifts
        self.shift_scales = scales
        self.rates = layout.sum_by_bin(self.sample_yields)

    def _compute_sample_scales(self, histosys_values: Array) -> Array:
        """Return the product of all factors that scale whole samples, (batch, sample)."""
        rate_model = self.rate_model
        factor_values = self.global_values[:, rate_model.factor_slice]
        self.sample_factors = SampleFactorEvaluation(rate_model.sample_factors, factor_values)
        scales = self.sample_factors.compute_products()
        if rate_model.formulas:
            inputs = self.global_values[:, rate_model.formula_slice]
            self.formula_factors = rate_model.formulas.compute_factors(inputs)
            scales *= self.formula_factors
        self.rescaling: RescalingEvaluation | None = None
        if rate_model.rescaling:
            rescaling = RescalingEvaluation(rate_model.rescaling, histosys_values)
            if rescaling.is_active:
                self.rescaling = rescaling
                scales *= rescaling.factors
        return scales

    def compute_weighted_gradient(self, weights: Array) -> Array:
        """Return the gradient of sum(weights * sample_yields), (batch, parameter).

        No factor may be exactly 0; see `shift_from_zero`.
        """
        rate_model = self.rate_model
        bin_factors = rate_model.bin_factors
        weighted_yields = weights * self.sample_yields
        slot_sums = get_diagonal(bin_factors.sum_by_pair(weighted_yields))
        per_bin_gradient = slot_sums / bin_factors.expand_to_bins(self.per_bin_factors)
        if mc_uncertainty := rate_model.mc_uncertainty:
            weighted_yields += mc_uncertainty.compute_gradient_correction(
                weighted_yields, self.sample_yields
            )
        global_gradient = WeightedYieldSum(self, weights, weighted_yields).compute_global_gradient()
        return rate_model.partition.join_vectors(
            global_gradient, bin_factors.sum_by_block(per_bin_gradient)
        )


class WeightedYieldSum:
    """The derivatives of a weighted sum of yields by the global parameters.

    Attributes:
        shift_weights: The derivative of the sum by each shift, (batch, sample bin).
        sample_weights: The derivative of the sum by ln(factor) of each sample, (batch, sample).
    """

    def __init__(self, evaluation: RateEvaluation, weights: Array, weighted_yields: Array) -> None:
        """Take the `weights` and their products with the yields, both (batch, sample bin)."""
        rate_model = evaluation.rate_model
        self._evaluation = evaluation
        self.shift_weights: Array = weights * evaluation.shift_scales
        self.sample_weights = rate_model.layout.sum_by_sample(weighted_yields)
        self._antisymmetric_sums, self._symmetric_sums = rate_model.histosys.sum_coefficients(
            self.shift_weights
        )
        self._factor_moments = evaluation.sample_factors.compute_moments(self.sample_weights)

    @cached_property
    def formula_derivatives(self) -> FormulaDerivatives:
        """The derivatives of the formulas. Requires a model with formulas."""
        evaluation = self._evaluation
        rate_model = evaluation.rate_model
        assert rate_model.formulas is not None
        inputs = evaluation.global_values[:, rate_model.formula_slice]
        return rate_model.formulas.compute_derivatives(
            inputs, evaluation.formula_factors, self.sample_weights
        )

    def compute_global_gradient(self) -> Array:
        """Return the gradient, (batch, global)."""
        evaluation = self._evaluation
        rate_model = evaluation.rate_model
        gradient = np.zeros(evaluation.global_values.shape)
        term_gradient = self._symmetric_sums * evaluation.interpolation.first_derivatives
        term_gradient += self._antisymmetric_sums
        gradient[:, rate_model.histosys_slice] = rate_model.histosys.sum_by_column(term_gradient)
        if rescaling := evaluation.rescaling:
            rescaling_gradient = np.vecmat(self.sample_weights, rescaling.log_gradients)
            gradient[:, rate_model.histosys_slice] += rescaling_gradient
        gradient[:, rate_model.factor_slice] += self._sum_factor_derivatives(order=1)
        if rate_model.formulas:
            gradient[:, rate_model.formula_slice] = np.vecdot(
                self.formula_derivatives.log_gradients, self.sample_weights[:, None]
            )
        return gradient

    def compute_unmixed_second_derivatives(self) -> Array:
        """Return the second derivatives without terms that mix modifier types, (batch, global)."""
        evaluation = self._evaluation
        rate_model = evaluation.rate_model
        diagonal = np.zeros(evaluation.global_values.shape)
        term_diagonal = self._symmetric_sums * evaluation.interpolation.second_derivatives
        diagonal[:, rate_model.histosys_slice] = rate_model.histosys.sum_by_column(term_diagonal)
        diagonal[:, rate_model.factor_slice] += self._sum_factor_derivatives(order=2)
        if rate_model.formulas:
            formula_hessian = self.formula_derivatives.weighted_hessian
            diagonal[:, rate_model.formula_slice] = get_diagonal(formula_hessian)
        return diagonal

    def _sum_factor_derivatives(self, order: int) -> Array:
        factors = self._evaluation.sample_factors
        return factors.sum_derivatives(self.sample_weights, self._factor_moments, order)
