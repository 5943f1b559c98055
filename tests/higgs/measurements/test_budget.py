"""Tests of the budget of theory uncertainties."""

import pytest

from hepfit import higgs


@pytest.fixture(scope="module")
def run1_budget():
    return higgs.budget("lhc-run1")


def test_run1_budget_matches_fichet_and_moreau(run1_budget):
    assert run1_budget.modes["ggF, 8 TeV"]["total"] == pytest.approx(0.10, abs=0.003)


def test_run1_budget_anticorrelates_only_tth(run1_budget):
    for name, channel in run1_budget.channels.items():
        (loading,) = channel.loadings.values()
        assert (loading < 0) == name.startswith("ttH")


def test_budget_scales_loadings_by_inflation(run1_budget):
    inflated_budget = higgs.budget("lhc-run1", inflation=1.5)
    for name, channel in run1_budget.channels.items():
        expected = {parameter: 1.5 * loading for parameter, loading in channel.loadings.items()}
        assert inflated_budget.channels[name].loadings == pytest.approx(expected)
