"""Create histograms and ROOT files, and read the samples of built workspaces."""

import awkward as ak
import hist
import numpy as np
import pyhf
import pytest
import uproot

import hepfit

EDGES = [0, 20, 45, 70, 100]


def create_histogram(values, variances=0):
    """Return a histogram with regular bins from 0 to 1."""
    histogram = hist.Hist.new.Reg(len(values), 0, 1).Weight()
    histogram[...] = np.transpose(np.broadcast_arrays(values, variances)).astype(float)
    return histogram


def fill_histogram(values, weights=1.0, edges=EDGES):
    return hist.Hist.new.Var(edges).Weight().fill(values, weight=weights)


def write_histograms(path, histograms):
    """Write a ROOT file, and return its path as a string."""
    with uproot.recreate(path) as file:
        for name, histogram in histograms.items():
            file[name] = histogram
    return str(path)


def get_branch_types(events):
    return {name: ak.type(values).content for name, values in events.items()}


def build_single_channel(histograms, **config):
    """Build one channel with a sample for each of `histograms`."""
    samples = {name: {"histogram": histogram} for name, histogram in histograms.items()}
    return hepfit.build({"channels": {"c": {}}, "samples": samples} | config).workspace


def get_sample_yields(workspace):
    """Return the nominal yields of each sample of the first channel."""
    return [sample["data"] for sample in workspace["channels"][0]["samples"]]


def get_validated_samples(built):
    """Return the yields and the modifier data, by type, of each sample of the first channel."""
    # pyhf's schema requires observations.
    observations = [{"name": "placeholder", "data": [0]}]
    pyhf.schema.validate(built.workspace | {"observations": observations}, "workspace.json")
    samples = {}
    for sample in built.workspace["channels"][0]["samples"]:
        modifiers = {modifier["type"]: modifier["data"] for modifier in sample["modifiers"]}
        samples[sample["name"]] = {"yields": sample["data"]} | modifiers
    return samples


def assert_sample_equals(sample, histogram):
    assert sample["yields"] == pytest.approx(histogram.values().ravel())
    assert sample["staterror"] == pytest.approx(np.sqrt(histogram.variances()).ravel())
