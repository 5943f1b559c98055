"""Converting the axis types of hist."""

import hist
import pytest

from tests.support.histograms import build_single_channel, get_sample_yields


@pytest.mark.parametrize(
    "axis",
    [
        hist.axis.Integer(0, 2),
        hist.axis.Integer(0, 2, underflow=False),
        hist.axis.Integer(0, 1, growth=True),
        hist.axis.Regular(2, 0, 2, circular=True),
        hist.axis.Regular(2, 0, 2, overflow=False),
        hist.axis.Regular(2, 0, 2, growth=True),
        hist.axis.IntCategory([0, 1]),
        hist.axis.Boolean(),
    ],
)
def test_build_reads_only_inner_bins(axis):
    histogram = hist.Hist(axis, storage="weight").fill([0, 1], weight=[3, 7])
    assert get_sample_yields(build_single_channel({"a": histogram})) == [[3, 7]]
