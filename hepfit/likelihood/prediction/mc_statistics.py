"""MC uncertainties that depend on the factors of their samples, as in Combine's autoMCStats.

Such a staterror, with the width sigma, adds (gamma - 1) / sigma * T to its bin, where T^2 is the
sum of (factor * uncertainty)^2 over the samples. Each sample gets an auxiliary sample for its
fraction of that term, with the same factors and with gamma - 1 as its per-bin factor. T is
homogeneous in the factors, so the auxiliary samples have the correct first derivatives. Only the
second derivatives need a correction.
"""

from array import array
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from hepfit.likelihood.parameters import Parameters
from hepfit.likelihood.prediction.bin_factors import BinFactors
from hepfit.likelihood.prediction.layout import Layout
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.linear_maps import LinearMap
from hepfit.workspace.schema import SAMPLE_FACTOR_TYPES, Channel, Modifiers, Sample

_MIN_RELATIVE_TOTAL = 1e-20  # below this fraction of its nominal value, T is only rounding error
_MIN_VARIANCE = 1e-300  # keeps T positive


def add_uncertainty_samples(
    channels: Sequence[Channel], staterror_names: Collection[str], parameters: Parameters
) -> list[Channel]:
    """Return the channels with `staterror_names` moved to auxiliary samples."""
    extended_channels = []
    for channel in channels:
        samples = []
        for sample in channel.samples:
            samples.extend(_split_sample(sample, channel, staterror_names, parameters))
        extended_channels.append(replace(channel, samples=tuple(samples)))
    return extended_channels


def _split_sample(
    sample: Sample, channel: Channel, staterror_names: Collection[str], parameters: Parameters
) -> list[Sample]:
    """Return the auxiliary samples of `sample`, then `sample` without `staterror_names`."""
    staterrors = sample.modifiers.get("staterror")
    if staterrors is None:
        return [sample]
    factors = {
        modifier_type: modifiers
        for modifier_type, modifiers in sample.modifiers.items()
        if modifier_type in SAMPLE_FACTOR_TYPES
    }
    samples = []
    other_names = []
    histograms = np.reshape(staterrors.columns, (-1, channel.bin_count))
    for name, uncertainties in zip(staterrors.names, histograms, strict=True):
        if name not in staterror_names:
            other_names.append(name)
            continue
        offset = parameters.get_channel_offset(name, channel.name)
        sigmas = parameters.constraint_widths[offset : offset + channel.bin_count]
        nominal = array("d", np.abs(uncertainties) / sigmas)
        samples.append(
            Sample(sample.name, nominal, factors | {"staterror": Modifiers((name,), ())})
        )
    remaining_modifiers = {**sample.modifiers, "staterror": Modifiers(tuple(other_names), ())}
    return [*samples, replace(sample, modifiers=remaining_modifiers)]


class YieldDependentUncertainty:
    """The total MC uncertainty T of each bin that has several auxiliary samples.

    Attributes:
        parameter_offsets: 1 for each gamma of a yield-dependent staterror and 0 for all other
            per-bin parameters, (block, slot).
        sample_bins: The auxiliary sample bins that share their gamma with another sample bin.
    """

    def __init__(self, layout: Layout, bin_factors: BinFactors, parameter_indices: Indices) -> None:
        self._layout = layout
        self.parameter_offsets = np.isin(bin_factors.block_indices, parameter_indices).astype(float)
        is_auxiliary = np.isin(bin_factors.parameters, parameter_indices)
        sample_bins = bin_factors.sample_bins[is_auxiliary]
        gammas = bin_factors.parameters[is_auxiliary]
        # With a single sample, T is its factor times its uncertainty, and needs no correction.
        sample_counts = np.bincount(gammas, layout.nominal[sample_bins] != 0)
        is_shared = sample_counts[gammas] > 1
        self.sample_bins = sample_bins[is_shared]

        unique_gammas, first_members, self._gamma_of_member = np.unique(
            gammas[is_shared], return_index=True, return_inverse=True
        )
        member_count = len(self.sample_bins)
        self._sum_by_gamma = LinearMap.from_index_pairs(
            self._gamma_of_member, np.arange(member_count), (len(unique_gammas), member_count)
        )
        self._bins = layout.bin_of_sample_bin[self.sample_bins[first_members]]
        blocks = bin_factors.block_indices[bin_factors.block_of_bin[self._bins]]
        self._slots = (blocks == unique_gammas[:, None]).argmax(axis=1)
        self._nominal_totals = self._sum_in_quadrature(layout.nominal[None, self.sample_bins])

    def _sum_in_quadrature(self, uncertainties: Array) -> Array:
        return np.sqrt(self._sum_by_gamma(uncertainties**2) + _MIN_VARIANCE)

    def compute_fractions(self, scales: Array) -> tuple[Array, Array]:
        """Return uncertainty / T for `sample_bins`, and T, from the factors of all sample bins."""
        uncertainties = scales[:, self.sample_bins] * self._layout.nominal[self.sample_bins]
        totals = self._sum_in_quadrature(uncertainties)
        return uncertainties / totals[:, self._gamma_of_member], totals

    def compute_gradient_correction(self, weighted_yields: Array, yields: Array) -> Array:
        """Return the correction to `weighted_yields` for weights that differ within a bin.

        The fraction of T that belongs to one sample depends on the factors of the other samples.
        """
        layout = self._layout
        is_member = np.zeros(layout.sample_bin_count, dtype=bool)
        is_member[self.sample_bins] = True
        totals = layout.sum_by_bin(yields * is_member)
        weighted_totals = layout.sum_by_bin(weighted_yields * is_member)
        mean_weights = weighted_totals / np.where(totals, totals, 1.0)
        corrections: Array = weighted_yields - yields * mean_weights[:, layout.bin_of_sample_bin]
        return corrections * is_member

    def compute_hessian_correction(
        self,
        bin_weights: Array,
        yields: Array,
        totals: Array,
        log_gradients: Array,
        slot_jacobians: Array,
    ) -> Array:
        """Return the weighted covariance of the samples' log gradients, by their fractions of T^2.

        Args:
            bin_weights: The derivative of the deviance by each rate, (batch, bin).
            yields: The yields, (batch, sample bin).
            totals: T from `compute_fractions`.
            log_gradients: d ln(factor) / dx, (batch, sample, column).
            slot_jacobians: The gradient of the yield that each slot scales,
                (batch, bin, slot, column).
        """
        is_significant = totals > _MIN_RELATIVE_TOTAL * self._nominal_totals
        weights = bin_weights[:, self._bins] * is_significant
        member_yields = yields[:, self.sample_bins]
        weighted_yields = np.zeros(yields.shape)
        weighted_yields[:, self.sample_bins] = member_yields * weights[:, self._gamma_of_member]
        sample_weights = self._layout.sum_by_sample(weighted_yields)
        second_moments = log_gradients.mT @ (sample_weights[..., None] * log_gradients)

        first_moments = slot_jacobians[:, self._bins, self._slots]
        yield_sums = self._sum_by_gamma(member_yields)
        ratios = np.divide(weights, yield_sums, out=np.zeros(weights.shape), where=yield_sums != 0)
        covariance: Array = second_moments - first_moments.mT @ (ratios[..., None] * first_moments)
        return covariance
