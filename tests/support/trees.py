"""Simulated events in ROOT files, with a build configuration that reads them."""

from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from tests.support.histograms import EDGES, fill_histogram, get_branch_types

EVENT_COUNT = 5000
BASKET_SIZE = 500


@dataclass(frozen=True)
class SimulatedTrees:
    directory: Path
    events: dict

    def build_config(self, **overrides):
        config = {
            "file": str(self.directory / "all.root"),
            "tree": "tree",
            "variable": "x",
            "weight": "w",
            "flow": "drop",
            "channels": {"SR": {"edges": EDGES}},
            "samples": {"s": {"normfactors": "mu"}},
        }
        return config | overrides


def write_simulated_trees(directory):
    """Write the same events to a TTree of several baskets, an RNTuple, and two half files."""
    rng = np.random.default_rng(0)
    jet_counts = rng.poisson(2, EVENT_COUNT)
    events = {
        "x": rng.normal(50, 30, EVENT_COUNT).astype("f4"),
        "w": rng.normal(1, 0.6, EVENT_COUNT),
        "n": jet_counts.astype("u4"),
        "pt": ak.unflatten(rng.exponential(40, jet_counts.sum()), jet_counts),
    }
    midpoint = EVENT_COUNT // 2
    ranges = {"all": (0, EVENT_COUNT), "part1": (0, midpoint), "part2": (midpoint, EVENT_COUNT)}
    for name, (first_index, stop_index) in ranges.items():
        with uproot.recreate(directory / f"{name}.root") as file:
            tree = file.mktree("tree", get_branch_types(events))
            for start in range(first_index, stop_index, BASKET_SIZE):
                basket = slice(start, start + BASKET_SIZE)
                tree.extend({branch: values[basket] for branch, values in events.items()})
            file.mkrntuple("ntuple", events)
            file["h"] = fill_histogram(events["x"], events["w"])
    return SimulatedTrees(directory, events)
