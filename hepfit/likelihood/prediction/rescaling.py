"""Restore the total of a sample whose bins were clipped at 0, as Combine does for its templates.

Clipping adds the excess D to a sample with the nominal total S, so the sample is multiplied by
S / (S + D). This factor depends on every histosys of the sample, and is 1 while no bin is clipped.
"""

from functools import cached_property

import numpy as np

from hepfit.likelihood.prediction.clipping import Clipping
from hepfit.likelihood.prediction.histosys import HistosysVariations
from hepfit.likelihood.prediction.layout import Layout
from hepfit.numerics.arrays import Array, Mask, get_diagonal


class Rescaling:
    """The templates that define the factors. They include the excluded bins.

    Attributes:
        layout: The layout with all bins.
        histosys: The histosys variations in `layout`.
        clipping: The clipping of the sample bins in `layout`.
        totals: The nominal total of each rescaled sample, and 1 for each other sample.
    """

    def __init__(
        self,
        layout: Layout,
        histosys: HistosysVariations,
        clipping: Clipping,
        is_rescaled_sample: Mask,
    ) -> None:
        self.layout = layout
        self.histosys = histosys
        self.clipping = clipping
        [totals] = layout.sum_by_sample(layout.nominal[None])
        is_rescaled_sample = is_rescaled_sample & (totals > 0)
        self.totals = np.where(is_rescaled_sample, totals, 1.0)
        self._is_rescaled = is_rescaled_sample[layout.sample_of_sample_bin[clipping.sample_bins]]

    def scatter_values(self, values: Array) -> Array:
        """Map (batch, clipped sample bin) to (batch, sample bin); 0 outside rescaled samples."""
        scattered = np.zeros((len(values), self.layout.sample_bin_count))
        scattered[:, self.clipping.sample_bins] = values * self._is_rescaled
        return scattered


class RescalingEvaluation:
    """The factors at a batch of points, and their derivatives.

    Attributes:
        factors: The factors, (batch, sample).
        is_active: Whether any bin of a rescaled sample is clipped.
    """

    def __init__(self, rescaling: Rescaling, x: Array) -> None:
        """Evaluate at the histosys parameters `x`, (batch, column)."""
        self._rescaling = rescaling
        layout = rescaling.layout
        self._interpolation = rescaling.histosys.evaluate_interpolation(x)
        shifted = layout.nominal + rescaling.histosys.compute_shifts(x, self._interpolation)
        unclipped = shifted[:, rescaling.clipping.sample_bins]
        self._clipped = rescaling.clipping.clip_yields(unclipped)
        excess = layout.sum_by_sample(rescaling.scatter_values(self._clipped.values - unclipped))
        self._clipped_totals = rescaling.totals + excess
        self.factors: Array = rescaling.totals / self._clipped_totals
        self.is_active = bool(excess.any() or self._excess_derivatives.any())

    @cached_property
    def _excess_derivatives(self) -> Array:
        """d excess / d shift, (batch, sample bin)."""
        return self._rescaling.scatter_values(self._clipped.first_derivatives - 1)

    @cached_property
    def log_gradients(self) -> Array:
        """d ln(factor) / dx, (batch, sample, column)."""
        excess_gradients = self._rescaling.histosys.compute_sample_gradients(
            self._excess_derivatives, self._interpolation
        )
        log_gradients: Array = -excess_gradients / self._clipped_totals[..., None]
        return log_gradients

    def compute_weighted_hessian(self, sample_weights: Array) -> Array:
        """Return the sum over samples of weight / factor times the Hessian of the factor."""
        rescaling = self._rescaling
        histosys = rescaling.histosys
        layout = rescaling.layout
        weighted_gradients = sample_weights[..., None] * self.log_gradients
        hessian: Array = 2 * self.log_gradients.mT @ weighted_gradients

        excess_weights = -sample_weights / self._clipped_totals
        weights = excess_weights.take(layout.sample_of_sample_bin, axis=1)
        _, symmetric_sums = histosys.sum_coefficients(weights * self._excess_derivatives)
        term_diagonal = symmetric_sums * self._interpolation.second_derivatives
        get_diagonal(hessian)[:] += histosys.sum_by_column(term_diagonal)

        clipping_weights = weights * rescaling.scatter_values(self._clipped.second_derivatives)
        sample_bins = np.arange(layout.sample_bin_count)
        histosys.add_outer_products(hessian, sample_bins, clipping_weights, self._interpolation)
        return hessian
