"""Edges and flow bins of a build, compared with hist."""

import hist
import numpy as np
import pytest

import hepfit
from tests.support.histograms import (
    EDGES,
    assert_sample_equals,
    fill_histogram,
    get_validated_samples,
)


@pytest.mark.parametrize(
    ("flow", "min_value", "max_value"),
    [
        ("drop", -np.inf, np.inf),
        ("merge", 20, 99),
        ("merge-under", 20, np.inf),
        ("merge-over", -np.inf, 99),
    ],
)
@pytest.mark.parametrize("sample", [{"weight": "w"}, {"histogram": "h"}])
def test_build_merges_bins_and_flow(flow, min_value, max_value, sample, trees):
    edges = [20, 70, 100]
    config = trees.build_config(flow=flow, channels={"SR": {"edges": edges}}, samples={"s": sample})
    del config["weight"]
    clipped_values = np.clip(trees.events["x"], min_value, max_value)
    expected = fill_histogram(clipped_values, trees.events["w"], edges)
    assert_sample_equals(get_validated_samples(hepfit.build(config))["s"], expected)


def test_build_flattens_two_axes_of_tree_and_histogram(trees):
    plane = hist.Hist.new.Reg(4, 0, 100).Reg(2, 0, 4, underflow=False).Weight()
    plane.fill(trees.events["x"], trees.events["n"], weight=trees.events["w"])
    tree_config = trees.build_config(
        variable=["x", "n"], channels={"SR": {"bins": [[2, 0, 100], [1, 0, 4]]}}
    )
    histogram_config = {
        "flow": "drop",
        "channels": {"SR": {"rebin": 2}},
        "samples": {"s": {"histogram": plane}},
    }
    for config in (tree_config, histogram_config):
        built = hepfit.build(config)
        assert_sample_equals(get_validated_samples(built)["s"], plane[::2j, ::2j])
        assert built.analysis["channels"]["SR"]["edges"] == [[0, 50, 100], [0, 4]]


@pytest.mark.parametrize(
    ("channel", "histogram", "message"),
    [
        ({}, fill_histogram([-5]), "outside the bins; set flow"),
        ({}, fill_histogram([5], edges=[0, 20, 50, 70, 100]), "an edge at 50, where .* has 45"),
        ({"edges": [0, 50]}, fill_histogram([5]), "no edge at 50; the nearest is 45"),
    ],
)
def test_build_rejects_ambiguous_binning(channel, histogram, message):
    samples = {"a": {"histogram": fill_histogram([5])}, "b": {"histogram": histogram}}
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.build({"channels": {"SR": channel}, "samples": samples})


@pytest.mark.parametrize(
    ("channel", "other_histogram"), [({"edges": EDGES}, [1, 0, 0, 0]), ({}, fill_histogram([5]))]
)
def test_build_gives_array_the_edges_of_its_channel(channel, other_histogram):
    samples = {"a": {"histogram": [1, 2, 3, 4]}, "b": {"histogram": other_histogram}}
    built = hepfit.build({"channels": {"SR": channel}, "samples": samples})
    assert built.analysis["channels"]["SR"]["edges"] == [EDGES]
    assert get_validated_samples(built)["a"]["yields"] == [1, 2, 3, 4]


def build_three_bin_config(signal_edges, background_edges, **channel):
    samples = {}
    for name, edges in (("s", signal_edges), ("b", background_edges)):
        histogram = hist.Hist(hist.axis.Variable(edges), storage=hist.storage.Weight())
        samples[name] = {"histogram": histogram.fill([0.5, 1.5, 1.5, 2.5, 2.5, 2.5])}
    return {"channels": {"SR": channel}, "samples": samples}


@pytest.mark.parametrize("edges", [[0, 1, 2, np.inf], [-np.inf, 1, 2, np.inf]])
@pytest.mark.parametrize(("channel", "expected"), [({}, [1, 2, 3]), ({"rebin": 3}, [6])])
def test_build_accepts_infinite_edges(edges, channel, expected, tmp_path):
    built = hepfit.build(build_three_bin_config(edges, edges, label="Signal region", **channel))
    assert built.workspace["channels"][0]["samples"][0]["data"] == expected
    built.save(tmp_path / "workspace.json")
    labels = hepfit.load(tmp_path / "workspace.json").workspace.analysis.channels["SR"]
    assert labels.label == "Signal region"
    assert not labels.edges


def test_build_selects_finite_edges_of_infinite_axis():
    edges = [-np.inf, 1, 2, np.inf]
    built = hepfit.build(build_three_bin_config(edges, edges, edges=[1, 2], flow="merge-over"))
    assert built.workspace["channels"][0]["samples"][0]["data"] == [5]
    assert built.analysis["channels"]["SR"]["edges"] == [[1, 2]]


@pytest.mark.parametrize(
    ("edges", "message"),
    [([0, 1, 2, 3], "an edge at 3, where .* has inf"), ([0, 1, 2.01, np.inf], "an edge at 2.01")],
)
def test_build_rejects_edges_that_differ_from_infinite_axis(edges, message):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.build(build_three_bin_config([0, 1, 2, np.inf], edges))
