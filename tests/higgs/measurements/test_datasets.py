"""Tests of the bundled data sets and of their combination."""

import numpy as np
import pytest

import hepfit
from hepfit import InputError, higgs
from hepfit.higgs.measurements.datasets import read_bundled_dataset


def test_atlas_run2_has_correlation_from_hepdata():
    dataset = read_bundled_dataset("atlas-run2")
    names = [row.name for row in dataset.rows]
    assert dataset.correlations[names.index("ggF+bbH_ZZ"), names.index("WH+ZH_ZZ")] == -0.26


def test_combined_likelihood_is_product_of_datasets():
    def compute_twice_nll_difference(data):
        likelihood = hepfit.likelihood_of(higgs.load(data, theory="none"))
        return np.diff(likelihood(mu=[0.9, 1.1]))

    names = ["atlas-run2", "cms-run2", "lhc-run1"]
    expected = sum(compute_twice_nll_difference(name) for name in names)
    assert compute_twice_nll_difference(names) == pytest.approx(expected)


@pytest.mark.parametrize(
    "names", [["lhc-run1", "run1-categories"], ["cms-2016", "cms-run2"], ["cms-run2", "cms-run2"]]
)
def test_load_rejects_datasets_that_share_events(names):
    with pytest.raises(InputError, match="share events"):
        higgs.load(names)
