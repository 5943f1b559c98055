"""Cuts and weights on four events, compared with TTree::Draw in ROOT 6.40 or with counting."""

import struct

import awkward as ak
import numpy as np
import pytest
import uproot

import hepfit
from tests.support.histograms import get_branch_types

EVENTS = {
    "n": np.arange(4, dtype=np.int32),
    "x": np.arange(4) - 1.5,
    "flags": np.array([0, 4, 5, 255], dtype=np.uint8),
    "triggers": np.array([0, 1, 2**63, 2**63 + 1], dtype=np.uint64),
    "passed": np.array([True, False, False, False]),
    "pt": ak.Array([[], [30.0], [30.0, 10.0], [30.0, 25.0, 5.0]]),
    "ids": ak.Array([[], [2], [3, 2], [4, 1, 0]]),
}


@pytest.fixture
def tree_path(tmp_path):
    with uproot.recreate(tmp_path / "events.root", compression=None) as file:
        file.mktree("t", get_branch_types(EVENTS)).extend(EVENTS)
    return tmp_path / "events.root"


def build_from_tree(path, **keys):
    """Build a workspace with one bin for each event."""
    config = {
        "file": str(path),
        "tree": "t",
        "variable": "n",
        "channels": {"c": {"bins": [4, 0, 4]}},
        "samples": {"s": {}},
    }
    return hepfit.build(config | keys).workspace


def get_yields(workspace):
    return workspace["channels"][0]["samples"][0]["data"]


@pytest.mark.parametrize(
    ("cut", "expected_yields"),
    [
        ("(flags & ~4) != 0", [0, 0, 1, 1]),
        ("flags & ~(4 | 1)", [0, 0, 0, 1]),
        ("(flags & 256) == 0", [1, 1, 1, 1]),
        ("(triggers & ~1) > 0", [0, 0, 1, 1]),
        ("(ids[0] & 2) != 0", [0, 1, 1, 0]),
        ("~passed", [0, 1, 1, 1]),
        ("(n > 0) & ~(x > 1)", [0, 1, 1, 0]),
        ("!flags", [1, 0, 0, 0]),
        ("!n == 0", [0, 1, 1, 1]),
        ("!(pt[1] > 20)", [0, 0, 1, 0]),
        ("not pt[1] > 20", [0, 0, 1, 0]),
        ("pt[1] != 10", [0, 0, 0, 1]),
        ("pt[1] > 20 || n > 9", [0, 0, 0, 1]),
        ("Alt$(pt[1], 0) < 20", [1, 1, 1, 0]),
        ("alt(pt[1], pt[0]) > 20", [0, 1, 0, 1]),
        ("!(max(pt) > 20)", [1, 0, 0, 0]),
        ("n != 0 && 3 / n > 1", [0, 1, 1, 0]),
        ("n == 0 || 3 / n > 1", [1, 1, 1, 0]),
        ("x > 0 && sqrt(x) > 1", [0, 0, 0, 1]),
        ("log(x) > 0", [0, 0, 0, 1]),
        ("sum(pt / n > 12) > 0", [0, 1, 1, 0]),
        ("n > 0 && 30 / pt[0] > 0.5", [0, 1, 1, 1]),
        ("n % 2 == 1", [0, 1, 0, 1]),
    ],
)
def test_cut_selects_expected_events(cut, expected_yields, tree_path):
    assert get_yields(build_from_tree(tree_path, cut=cut)) == expected_yields


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cut": "3 / n > 1"}, "division by zero is 0 in ROOT, but infinite"),
        ({"cut": "any(pt / ids > 30)"}, "division by zero"),
        ({"weight": "1 / n"}, "a weight of some selected events is ambiguous"),
        ({"variable": "1 / n", "flow": "merge"}, "the variable of some .* division by zero"),
        ({"cut": "sqrt(x) > 1"}, "absolute value in ROOT"),
        ({"cut": "log(x) > -1"}, "log of zero or less is 0 in ROOT"),
        ({"cut": "x % 2 == 1"}, "truncates its operands"),
        ({"cut": "max(pt) < 20"}, "max of an empty list is 0 in ROOT"),
        ({"cut": "n < 2 || pt[1] > 20"}, "ROOT drops such an event, whereas C.. keeps it"),
        ({"cut": "!(n >= 2 && pt[1] > 20)"}, "ROOT drops such an event"),
        ({"weight": "pt[1] > 20"}, "a weight has no value"),
        ({"cut": "~n"}, "a bitwise or a logical negation"),
        ({"cut": "(n > 0) * x"}, "ROOT would use as weights"),
        ({"cut": "x & 1"}, "& takes integers"),
    ],
)
def test_build_rejects_ambiguous_expression(keys, message, tree_path):
    with pytest.raises(hepfit.InputError, match=message):
        build_from_tree(tree_path, **keys)


def test_cut_of_another_table_excludes_ambiguous_events(tree_path):
    samples = {"s": {"cut": "n > 0", "weight": "6 / n"}}
    assert get_yields(build_from_tree(tree_path, cut="3 / n > 1", samples=samples)) == [0, 6, 3, 0]


def test_tree_weight_scales_yields_and_uncertainties(tree_path):
    # uproot always writes fWeight = 1, followed by fTimerInterval = 0 and fScanField = 25.
    unweighted = struct.pack(">dii", 1.0, 0, 25)
    weighted = struct.pack(">dii", 0.25, 0, 25)
    tree_path.write_bytes(tree_path.read_bytes().replace(unweighted, weighted))
    (sample,) = build_from_tree(tree_path, weight="n")["channels"][0]["samples"]
    assert sample["data"] == [0, 0.25, 0.5, 0.75]
    assert sample["modifiers"][0]["data"] == [0, 0.25, 0.5, 0.75]


@pytest.mark.parametrize(
    ("cut", "equivalent_cut"),
    [("pt[1] && x >= 0", "n > 1"), ("pt[1] || x < 0", "n > 1"), ("!pt[1]", "n < 0")],
)
def test_cut_fails_event_with_missing_element(cut, equivalent_cut, reader_cases):
    case = reader_cases["cut.txt"]
    assert case.read_content(cut) == case.read_content(equivalent_cut)
