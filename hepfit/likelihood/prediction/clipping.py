"""Clip the shifted yields of a sample at 0, as ROOT and Combine do."""

import numpy as np

from hepfit.likelihood.prediction.histosys import HistosysEntries
from hepfit.likelihood.prediction.interpolation import FunctionValues
from hepfit.likelihood.prediction.layout import Layout
from hepfit.numerics.arrays import Array

# Minima often lie where a yield reaches 0, so max(yield, 0) is smoothed below this fraction of the
# largest shift of the bin.
_SMOOTHING_FRACTION = 1e-3
_MIN_SMOOTHING_WIDTH = 1e-30  # for a bin without shifts


class Clipping:
    """The smoothed max(yield, 0) of the samples that have a histosys.

    Attributes:
        sample_bins: The sample bins that are clipped.
    """

    def __init__(self, layout: Layout, entries: HistosysEntries) -> None:
        self.sample_bins = layout.list_sample_bins(layout.find_modified_samples("histosys"))
        max_shifts = np.maximum(np.abs(entries.up_shifts), np.abs(entries.down_shifts))
        widths = np.full(layout.sample_bin_count, _MIN_SMOOTHING_WIDTH)
        np.maximum.at(widths, entries.sample_bins, _SMOOTHING_FRACTION * max_shifts)
        # The smoothing must not change a nominal yield.
        widths = np.where(layout.nominal > 0, np.minimum(widths, layout.nominal), widths)
        self._widths = widths[self.sample_bins]

    def clip_yields(self, yields: Array) -> FunctionValues:
        """Clip the `yields` of `sample_bins`."""
        fractions = np.clip(yields / self._widths, 0.0, 1.0)
        is_smoothed = fractions * (1 - fractions) > 0
        return FunctionValues(
            yields * fractions * (2 - fractions),
            fractions * (4 - 3 * fractions),
            (4 - 6 * fractions) / self._widths * is_smoothed,
        )
