"""Give every histogram of a channel the channel's binning."""

from collections.abc import Mapping, Sequence

from hepfit.errors import InputError
from hepfit.formats.builder.config import ChannelConfig
from hepfit.formats.builder.sources import HistogramSource
from hepfit.formats.histograms import FLOW_MODES, Histogram, format_shape
from hepfit.formats.labels import align_labels, require_shared_labels


class ChannelBinner:
    """Aligns the labels of a channel's histograms, and applies its edges and flow mode.

    Attributes:
        reference: The first sample's histogram, whose binning all other histograms must have.
    """

    def __init__(
        self,
        channel: ChannelConfig,
        histograms: Mapping[HistogramSource, Histogram],
        nominal_sources: Sequence[HistogramSource],
    ) -> None:
        self._channel = channel
        require_shared_labels(list(histograms.values()))
        aligned_histograms = align_labels(list(histograms.values()))
        self._histograms = dict(zip(histograms, aligned_histograms, strict=True))
        nominals = [self._histograms[source] for source in nominal_sources]
        # An array takes the edges of the first sample that has edges.
        self._default_edges = next((nominal.edges for nominal in nominals if nominal.has_edges), ())
        self.reference = self._apply_binning(nominals[0])

    def build_histogram(self, source: HistogramSource) -> Histogram:
        """Return the histogram of a source in the channel's binning."""
        return self._apply_binning(self._histograms[source]).validate_binning(self.reference)

    def _apply_binning(self, histogram: Histogram) -> Histogram:
        channel = self._channel
        histogram = histogram.with_default_edges(self._default_edges)
        if channel.edges is not None:
            histogram = histogram.with_default_edges(channel.edges).with_merged_bins(channel.edges)
        elif channel.section.rebin is not None:
            histogram = self._merge_neighbors(histogram, channel.section.rebin)
        if histogram.has_flow and channel.flow_mode is None:
            raise InputError(
                f"{channel.source.location}: {histogram.origin} has events outside the bins; set "
                f"flow to one of {', '.join(FLOW_MODES)}"
            )
        return histogram.with_merged_flow(channel.flow_mode or "drop")

    def _merge_neighbors(self, histogram: Histogram, factor: int) -> Histogram:
        if any(bin_count % factor for bin_count in histogram.shape):
            raise InputError(
                f"{self._channel.source.location}: {histogram.origin} has "
                f"{format_shape(histogram.shape)} bins, which rebin = {factor} does not divide; "
                "give edges instead"
            )
        return histogram.with_merged_bins([edges[::factor].tolist() for edges in histogram.edges])
