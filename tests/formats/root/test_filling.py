"""Filling histograms from trees, compared with Awkward Array and hist."""

import awkward as ak
import pytest
import uproot

import hepfit
from hepfit.formats.root import filling
from tests.support.histograms import (
    EDGES,
    assert_sample_equals,
    fill_histogram,
    get_validated_samples,
)

# Each cut, with the function that computes its mask.
CUTS = {
    "n >= 2 && !(x > 60) || n == 0": lambda events: (
        (events.n >= 2) & (events.x <= 60) | (events.n == 0)
    ),
    "(n & 1) == 1 and 10 < TMath::Abs(x) < 80": lambda events: (
        (events.n % 2 == 1) & (abs(events.x) > 10) & (abs(events.x) < 80)
    ),
    "n - 3 < 0": lambda events: events.n < 3,
    "pt[1] > 30": lambda events: ak.fill_none(ak.pad_none(events.pt, 2)[:, 1] > 30, False),
    "sum(pt[pt > 20]) > 70 && count(pt) < 4": lambda events: (
        (ak.sum(events.pt[events.pt > 20], axis=1) > 70) & (events.n < 4)
    ),
}


@pytest.mark.parametrize(
    ("file_pattern", "tree_name"),
    [("all.root", "tree"), ("all.root", "ntuple"), ("part*.root", "tree")],
)
@pytest.mark.parametrize("cut", CUTS)
def test_build_fills_tree_in_chunks(file_pattern, tree_name, cut, trees, monkeypatch):
    monkeypatch.setattr(filling, "CHUNK_VALUE_COUNT", 1)
    events = ak.Array(trees.events)
    selected = events[CUTS[cut](events)]
    path = str(trees.directory / file_pattern)
    built = hepfit.build(trees.build_config(file=path, tree=tree_name, cut=cut, data={}))
    assert_sample_equals(get_validated_samples(built)["s"], fill_histogram(selected.x, selected.w))
    expected_counts = fill_histogram(selected.x).values().tolist()
    assert built.workspace["observations"][0]["data"] == expected_counts


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"cut": "xx > 1"}, "sample s: .*no branch named 'xx'; did you mean 'x'"),
        ({"variable": "pt"}, "a list for each event"),
        ({"variable": "pt[0]"}, "no value for some selected events"),
    ],
)
def test_build_rejects_unusable_branch(overrides, message, trees):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.build(trees.build_config(**overrides))


@pytest.mark.parametrize(
    ("file_pattern", "tree_name", "branch"),
    [("skhep-testdata/uproot-HZZ.root", "events", "Muon_E"), ("*/*rntuple*", "Events", "Muon_pt")],
)
def test_build_fills_published_tree(file_pattern, tree_name, branch, reference):
    path = next((reference / "root").glob(file_pattern))
    with uproot.open(path) as file:
        lists = file[tree_name].arrays([branch])[branch]
    config = {
        "file": str(path),
        "tree": tree_name,
        "variable": f"{branch}[0]",
        "cut": f"count({branch}) > 0",
        "flow": "drop",
        "channels": {"SR": {"edges": EDGES}},
        "samples": {"s": {}},
    }
    sample = get_validated_samples(hepfit.build(config))["s"]
    assert_sample_equals(sample, fill_histogram(ak.drop_none(ak.firsts(lists))))
