"""Matching bins by their labels."""

import hist
import pytest

import hepfit
from tests.support.histograms import build_single_channel, get_sample_yields, write_histograms


def fill_categories(counts, *, can_grow=True):
    histogram = hist.Hist(hist.axis.StrCategory(list(counts), growth=can_grow), storage="weight")
    return histogram.fill(list(counts), weight=list(counts.values()))


def fill_plane(categories):
    plane = hist.Hist.new.Reg(2, 0, 2).IntCat(categories).Weight()
    return plane.fill([0.5, 1.5, 1.5], [11, 11, 13], weight=[1, 2, 3])


@pytest.mark.parametrize("is_stored", [False, True])
def test_build_matches_labels_of_samples_variations_and_data(is_stored, tmp_path):
    histograms = {
        "a": fill_categories({"ee": 10, "mm": 1}),
        "b": fill_categories({"em": 5, "mm": 2, "ee": 20}),
        "up": fill_categories({"mm": 3, "ee": 8}),
        "data": fill_categories({"mm": 4, "em": 6}),
    }
    config = {}
    if is_stored:
        config["file"] = write_histograms(tmp_path / "h.root", histograms)
        histograms = {name: name for name in histograms}
    config["data"] = {"histogram": histograms.pop("data")}
    config["systematics"] = {"s": {"samples": "a", "up": {"histogram": histograms.pop("up")}}}
    workspace = build_single_channel(histograms, **config)
    assert get_sample_yields(workspace) == [[10, 1, 0], [20, 2, 5]]
    assert workspace["observations"][0]["data"] == [0, 4, 6]
    sample_a, sample_b = workspace["channels"][0]["samples"]
    assert sample_a["modifiers"][-1]["data"]["hi_data"] == [8, 3, 0]
    assert sample_b["modifiers"][0]["data"] == [20, 2, 5]


def test_build_adds_files_by_label(tmp_path):
    for index, counts in enumerate([{"ee": 10, "mm": 1}, {"mm": 2, "ee": 20}, {"em": 5}]):
        write_histograms(tmp_path / f"job{index}.root", {"h": fill_categories(counts)})
    workspace = build_single_channel({"a": "h"}, file=str(tmp_path / "job*.root"))
    assert get_sample_yields(workspace) == [[30, 3, 5]]


def test_build_matches_integer_categories_on_second_axis():
    workspace = build_single_channel({"a": fill_plane([11, 13]), "b": fill_plane([13, 11])})
    assert get_sample_yields(workspace) == [[1, 0, 2, 3], [1, 0, 2, 3]]


@pytest.mark.parametrize(
    ("histogram", "message"),
    [
        ([1, 2], "bin 0 of .*sample c has no label"),
        (fill_categories({"ee": 1}, can_grow=False), "has no bin mm, and its axis cannot grow"),
        (fill_categories({"x": 1, "y": 2}), "share none"),
    ],
)
def test_build_rejects_bins_that_labels_cannot_match(histogram, message):
    histograms = {
        "a": fill_categories({"ee": 1, "mm": 2}),
        "b": fill_categories({"mm": 2, "ee": 1}),
        "c": histogram,
    }
    with pytest.raises(hepfit.InputError, match=message):
        build_single_channel(histograms)


def test_build_keeps_order_when_labels_agree():
    workspace = build_single_channel({"a": fill_categories({"mm": 1, "ee": 2}), "b": [3, 4]})
    assert get_sample_yields(workspace) == [[1, 2], [3, 4]]


@pytest.mark.parametrize("file_name", ["card.txt", "top.xml"])
def test_load_rejects_conflicting_labels(file_name, tmp_path):
    histograms = {
        "sig": hist.Hist.new.Reg(2, 0, 2).Weight().fill([0, 1]),
        "bkg": fill_categories({"ee": 10, "mm": 1}),
        "data_obs": fill_categories({"mm": 1, "ee": 10}),
    }
    write_histograms(tmp_path / "h.root", histograms)
    (tmp_path / "card.txt").write_text(
        "shapes * * h.root $PROCESS\nbin a\nobservation -1\nbin a a\nprocess sig bkg\n"
        "process 0 1\nrate -1 -1"
    )
    (tmp_path / "top.xml").write_text(
        '<Combination><Input>a.xml</Input><Measurement Name="m"/></Combination>'
    )
    (tmp_path / "a.xml").write_text(
        '<Channel Name="a" InputFile="h.root"><Data HistoName="data_obs"/>'
        '<Sample Name="sig" HistoName="sig"/><Sample Name="bkg" HistoName="bkg"/></Channel>'
    )
    with pytest.raises(hepfit.InputError, match=r"'mm' is on bin 0 .* matches bins by index"):
        hepfit.load(tmp_path / file_name)
