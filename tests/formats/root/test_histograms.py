"""Stored histograms: fill buffers, and published files compared with uproot."""

import numpy as np
import pytest
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x

import hepfit
from tests.support.histograms import (
    assert_sample_equals,
    build_single_channel,
    get_validated_samples,
    write_histograms,
)


def write_buffered_histogram(path, contents, buffer, upper_edge=2.0):
    histogram = to_TH1x(
        fName="h",
        fTitle="",
        data=np.array([0.0, *contents, 0.0]),
        fEntries=0,
        fTsumw=0,
        fTsumw2=0,
        fTsumwx=0,
        fTsumwx2=0,
        fSumw2=None,
        fXaxis=to_TAxis("xaxis", "", 2, 0.0, upper_edge),
        fBufferSize=len(buffer),
        fBuffer=np.array(buffer, dtype=">f8"),
    )
    return write_histograms(path, {"h": histogram})


@pytest.mark.parametrize(
    ("contents", "entry_count", "expected_yields", "expected_variances"),
    [([0, 0], 3, [2, 4], [4, 10]), ([1, 0], 2, [3, 3], [5, 9]), ([2, 4], -3, [2, 4], [2, 4])],
)
def test_build_adds_buffered_entries(
    contents, entry_count, expected_yields, expected_variances, tmp_path
):
    """A negative count means that the bins already hold the entries."""
    buffer = [entry_count, 2, 0.5, 3, 1.5, 1, 1.0]
    path = write_buffered_histogram(tmp_path / "h.root", contents, buffer)
    (sample,) = build_single_channel({"a": "h"}, file=path)["channels"][0]["samples"]
    assert sample["data"] == expected_yields
    assert np.square(sample["modifiers"][0]["data"]) == pytest.approx(expected_variances)


def test_build_rejects_buffer_without_axis_range(tmp_path):
    path = write_buffered_histogram(tmp_path / "h.root", [0, 0], [1, 1, 0.5], upper_edge=0.0)
    with pytest.raises(hepfit.InputError, match="BufferEmpty"):
        build_single_channel({"a": "h"}, file=path)


@pytest.mark.parametrize(
    "file_name",
    ["cabinetry-tutorial/inputs/histograms.root", "skhep-testdata/uproot-hepdata-example.root"],
)
def test_build_reads_published_histograms(file_name, reference):
    path = reference / "root" / file_name
    config = {"file": str(path), "flow": "drop", "channels": {"SR": {}}, "samples": {"s": {}}}
    with uproot.open(path) as file:
        for name in hepfit.inspect(path).histograms:
            built = hepfit.build(config | {"histogram": name})
            assert_sample_equals(get_validated_samples(built)["s"], file[name].to_hist())
