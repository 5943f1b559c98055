"""The term of all bins, with its exact gradient and Hessian."""

from functools import cached_property

import numpy as np

from hepfit.likelihood.distributions import (
    CompositeDistribution,
    Distribution,
    NormalDistribution,
    ObservationGroup,
)
from hepfit.likelihood.poisson import PoissonDistribution
from hepfit.likelihood.prediction.evaluation import RateEvaluation, WeightedYieldSum
from hepfit.likelihood.prediction.rates import RateModel
from hepfit.likelihood.prediction.rescaling import RescalingEvaluation
from hepfit.likelihood.terms import HessianSum
from hepfit.numerics.arrays import Array, Mask, compress_indices, get_diagonal
from hepfit.numerics.block_hessian import BlockHessian, BlockMatrix


class BinnedTerm:
    """The `LikelihoodTerm` of the bins: Poisson counts and whitened Gaussian measurements.

    Attributes:
        rate_model: The expected values.
        data_columns: The indices of the bins in the data.
        is_poisson: Whether each bin is a count. An excluded bin is a count of 0 at a rate of 0,
            which adds nothing to the likelihood or to a toy.
        distribution: The distribution of the observations.
    """

    def __init__(self, rate_model: RateModel) -> None:
        layout = rate_model.layout
        self.rate_model = rate_model
        self.data_columns = slice(0, layout.bin_count)
        self.is_poisson: Mask = ~layout.is_gaussian_bin | rate_model.excluded_bins
        [typical_rates] = layout.sum_by_bin(np.abs(layout.nominal)[None])
        self.distribution = _build_distribution(self.is_poisson, typical_rates)

    def compute_expected_data(self, points: Array) -> Array:
        """Map (batch, parameter) to the rates, (batch, bin)."""
        return RateEvaluation(self.rate_model, points).rates

    def evaluate_deviance(
        self, points: Array, observed: Array, penalty_weights: Array
    ) -> BinnedEvaluation:
        """Evaluate the term. No factor may be exactly 0; see `shift_from_zero`."""
        return BinnedEvaluation(self, points, observed, penalty_weights)


def _build_distribution(is_poisson: Mask, typical_rates: Array) -> Distribution:
    poisson = PoissonDistribution(typical_rates[is_poisson], can_downweight=True)
    if is_poisson.all():
        return poisson
    normal = NormalDistribution(np.ones(np.count_nonzero(~is_poisson)))
    if not is_poisson.any():
        return normal
    groups = [
        ObservationGroup(compress_indices(np.flatnonzero(is_poisson)), poisson),
        ObservationGroup(compress_indices(np.flatnonzero(~is_poisson)), normal),
    ]
    return CompositeDistribution(groups, len(is_poisson))


class BinnedEvaluation:
    """The `TermEvaluation` of a `BinnedTerm`.

    The Gauss-Newton part of the Hessian is J^T D J, where J is the Jacobian of the rates and D the
    second derivative of the deviance by the rates. The second-order part is the Hessian of the
    rates, weighted with the first derivative of the deviance.

    Attributes:
        prediction: The rates.
        deviance: The deviance of each bin, with its derivatives by the rate.
        value: The deviance summed over the bins, (batch,).
    """

    def __init__(
        self, term: BinnedTerm, points: Array, observed: Array, penalty_weights: Array
    ) -> None:
        self._rate_model = term.rate_model
        self.prediction = RateEvaluation(term.rate_model, points)
        rates = self.prediction.rates
        self.deviance = term.distribution.evaluate_deviance(rates, observed, penalty_weights)
        self.value: Array = self.deviance.values.sum(axis=1)

    @property
    def penalty_errors(self) -> Array:
        """How much the finite penalty weight may lower the minimum, (batch, bin)."""
        return self.deviance.penalty_errors

    @cached_property
    def weighted_sum(self) -> WeightedYieldSum:
        """The sum of the rates, each weighted with the derivative of its deviance."""
        bin_of_sample_bin = self._rate_model.layout.bin_of_sample_bin
        weights = self.deviance.first_derivatives.take(bin_of_sample_bin, axis=1)
        return WeightedYieldSum(self.prediction, weights, weights * self.prediction.sample_yields)

    @cached_property
    def _pair_yields(self) -> Array:
        """The yield that each pair of per-bin factors scales, (batch, bin, slot, slot)."""
        return self._rate_model.bin_factors.sum_by_pair(self.prediction.sample_yields)

    @cached_property
    def _inverse_factors(self) -> Array:
        """The reciprocals of the per-bin factors, (batch, bin, slot)."""
        return 1 / self._rate_model.bin_factors.expand_to_bins(self.prediction.per_bin_factors)

    @cached_property
    def _per_bin_jacobian(self) -> Array:
        """The derivative of each rate by its per-bin factors, (batch, bin, slot)."""
        return get_diagonal(self._pair_yields) * self._inverse_factors

    @cached_property
    def _log_gradients(self) -> Array:
        """d ln(factor) / dx for the multiplicative parameters, (batch, column, sample)."""
        log_gradients = self.prediction.sample_factors.compute_log_gradients()
        if self._rate_model.formulas is None:
            return log_gradients
        formula_log_gradients = self.weighted_sum.formula_derivatives.log_gradients
        return np.concatenate([log_gradients, formula_log_gradients], axis=1)

    @cached_property
    def _shift_gradients(self) -> Array:
        """The gradient of each sample's weighted shifts, (batch, sample, column)."""
        return self._rate_model.histosys.compute_sample_gradients(
            self.weighted_sum.shift_weights, self.prediction.interpolation
        )

    @cached_property
    def second_order_diagonal(self) -> Array:
        """The diagonal of the weighted Hessian of the rates, (batch, global)."""
        overlap = self._rate_model.overlap_slice
        diagonal = self.weighted_sum.compute_unmixed_second_derivatives()
        log_gradients = self._log_gradients[:, : overlap.stop - overlap.start]
        mixed = np.einsum("bsk,bks->bk", self._shift_gradients[..., overlap], log_gradients)
        diagonal[:, overlap] += 2 * mixed
        return diagonal

    def add_gradient(self, gradient: Array) -> None:
        """Add the gradient of the term to `gradient`."""
        rate_model = self._rate_model
        per_bin_gradient = self.deviance.first_derivatives[..., None] * self._per_bin_jacobian
        gradient += rate_model.partition.join_vectors(
            self.weighted_sum.compute_global_gradient(),
            rate_model.bin_factors.sum_by_block(per_bin_gradient),
        )

    def add_hessian(self, hessian: HessianSum) -> None:
        """Add the Hessian of the term to `hessian`."""
        log_gradients = np.ascontiguousarray(self._log_gradients.mT)
        group_jacobians = self._compute_group_jacobians(log_gradients)
        gauss_newton = self._compute_gauss_newton(group_jacobians[:, :, 0])
        second_order = self._compute_second_order(log_gradients, group_jacobians[:, :, 1:])
        # A positive diagonal is positive semi-definite, so it need not be regularized.
        get_diagonal(gauss_newton.global_block)[:] += np.maximum(self.second_order_diagonal, 0.0)
        hessian.add_hessian(BlockHessian(self._rate_model.partition, gauss_newton, second_order))

    def _compute_group_jacobians(self, log_gradients: Array) -> Array:
        """Return the gradients of each bin's groups of yields, (batch, bin, 1 + slot, global)."""
        rate_model = self._rate_model
        prediction = self.prediction
        row_count, global_count = prediction.global_values.shape
        jacobians = np.zeros((row_count, rate_model.bin_factors.groups.group_count, global_count))
        jacobians[..., rate_model.histosys_slice] = rate_model.histosys.compute_group_gradients(
            prediction.shift_scales, prediction.interpolation
        )
        yields = prediction.sample_yields.take(rate_model.grouped_sample_bins, axis=1)
        factor_jacobians = rate_model.sum_by_group(yields, log_gradients)
        jacobians[..., rate_model.multiplicative_slice] += factor_jacobians
        if rescaling := prediction.rescaling:
            rescaling_jacobians = rate_model.sum_by_group(yields, rescaling.log_gradients)
            jacobians[..., rate_model.histosys_slice] += rescaling_jacobians
        groups_per_bin = 1 + rate_model.bin_factors.slot_count
        return jacobians.reshape(
            row_count, rate_model.layout.bin_count, groups_per_bin, global_count
        )

    def _compute_gauss_newton(self, jacobian: Array) -> BlockMatrix:
        sum_by_block = self._rate_model.bin_factors.sum_by_block
        roots = np.sqrt(self.deviance.second_derivatives[..., None])
        global_jacobian = roots * jacobian
        per_bin_jacobian = (roots * self._per_bin_jacobian)[..., None]
        return BlockMatrix(
            global_block=global_jacobian.mT @ global_jacobian,
            coupling=sum_by_block(per_bin_jacobian * global_jacobian[:, :, None]),
            per_bin_blocks=sum_by_block(per_bin_jacobian * per_bin_jacobian.mT),
        )

    def _compute_second_order(self, log_gradients: Array, slot_jacobians: Array) -> BlockMatrix:
        """Return the weighted Hessian of the rates, without the positive part of its diagonal."""
        rate_model = self._rate_model
        prediction = self.prediction
        bin_weights = self.deviance.first_derivatives
        slot_weights = (bin_weights[..., None] * self._inverse_factors)[..., None]
        per_bin_blocks = slot_weights * self._pair_yields * self._inverse_factors[:, :, None]
        get_diagonal(per_bin_blocks)[:] = 0.0  # a rate is linear in each per-bin factor

        global_block = self._compute_mixed_derivatives(log_gradients)
        get_diagonal(global_block)[:] = np.minimum(self.second_order_diagonal, 0.0)
        if mc_uncertainty := rate_model.mc_uncertainty:
            columns = rate_model.multiplicative_slice
            global_block[:, columns, columns] += mc_uncertainty.compute_hessian_correction(
                bin_weights,
                prediction.sample_yields,
                prediction.mc_totals,
                log_gradients,
                slot_jacobians[..., columns],
            )
        if clipping := rate_model.clipping:
            columns = rate_model.histosys_slice
            bins = rate_model.layout.bin_of_sample_bin[clipping.sample_bins]
            rate_model.histosys.add_outer_products(
                global_block[:, columns, columns],
                clipping.sample_bins,
                prediction.clipping_second_derivatives * bin_weights[:, bins],
                prediction.interpolation,
            )
        if rescaling := prediction.rescaling:
            self._add_rescaling_hessian(rescaling, log_gradients, global_block)
        sum_by_block = rate_model.bin_factors.sum_by_block
        return BlockMatrix(
            global_block, sum_by_block(slot_weights * slot_jacobians), sum_by_block(per_bin_blocks)
        )

    def _compute_sample_gradients(self, log_gradients: Array, factor_weight: float) -> Array:
        """Return the shift gradients plus `factor_weight` times the factor gradients.

        Both are gradients of each sample's weighted yields, (batch, sample, global).
        """
        rate_model = self._rate_model
        sample_weights = self.weighted_sum.sample_weights
        gradients = np.zeros((*sample_weights.shape, len(rate_model.partition.global_indices)))
        gradients[..., rate_model.histosys_slice] = self._shift_gradients
        factor_gradients = log_gradients * (factor_weight * sample_weights[..., None])
        gradients[..., rate_model.multiplicative_slice] += factor_gradients
        return gradients

    def _compute_mixed_derivatives(self, log_gradients: Array) -> Array:
        """Return the weighted Hessian of the rates, which is valid only off the diagonal.

        Each sample adds the rank-two matrix g s^T + s g^T + w g g^T, where g is its log gradient, s
        its shift gradient and w its weighted yield.
        """
        rate_model = self._rate_model
        sample_gradients = self._compute_sample_gradients(log_gradients, factor_weight=0.5)
        row_count, _, global_count = sample_gradients.shape
        half = np.zeros((row_count, global_count, global_count))
        np.matmul(
            self._log_gradients, sample_gradients, out=half[:, rate_model.multiplicative_slice]
        )
        if rate_model.formulas:
            columns = rate_model.formula_slice
            half[:, columns, columns] = self.weighted_sum.formula_derivatives.weighted_hessian / 2
        return half + half.mT

    def _add_rescaling_hessian(
        self, rescaling: RescalingEvaluation, log_gradients: Array, hessians: Array
    ) -> None:
        """Add the second derivatives that involve a rescaling factor, by the product rule."""
        columns = self._rate_model.histosys_slice
        sample_gradients = self._compute_sample_gradients(log_gradients, factor_weight=1.0)
        mixed = rescaling.log_gradients.mT @ sample_gradients
        hessians[:, columns] += mixed
        hessians[:, :, columns] += mixed.mT
        sample_weights = self.weighted_sum.sample_weights
        hessians[:, columns, columns] += rescaling.compute_weighted_hessian(sample_weights)
