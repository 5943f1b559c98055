"""The checks of a workspace against its parameters and its analysis."""

import numpy as np
import pytest

import hepfit
from tests.support.simulated import (
    build_counting_workspace,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        ({"constraints": {"a": "poisson"}}, "a is a normsys"),
        ({"constraints": {"a": {"mean": 0, "sigma": 1}}}, "only an unconstrained parameter"),
        ({"moving_errors": ["a"]}, "not a Gaussian staterror"),
        ({"groups": {"g": "b*"}}, "group g"),
        ({"interpolation": {"reach": {"a": 0.5}}}, "histosys"),
        ({"interpolation": {"sample_reach": {"a": {"SR": {"bkg": 0.5}}}}}, "has no histosys a"),
        ({"interpolation": {"clip": True, "rescale": ["CR"]}}, "no channel named 'CR'"),
        ({"channels": {"SR": {"edges": [0, 1, 2]}}}, "1 bins, but edges for 2"),
    ],
)
def test_load_rejects_inconsistent_analysis(analysis, message):
    workspace = build_counting_workspace(12, 1, 10, build_normsys("a", 1.1, 0.9))
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(workspace, analysis=analysis)


def test_load_rejects_too_many_global_parameters():
    systematics = [build_normsys(f"s{index}", 1.01, 0.99) for index in range(10_001)]
    with pytest.raises(hepfit.InputError, match="over the limit of 10,000"):
        hepfit.load(build_counting_workspace(5, 1, 5, *systematics))


def test_staterror_samples_may_differ_between_channels():
    def build_channel(*sample_names):
        staterror = build_modifier("stat", "staterror", [1])
        return [20], [build_sample(name, [10], staterror) for name in sample_names]

    channels = {"A": build_channel("x", "y"), "B": build_channel("x")}
    model = hepfit.load(build_workspace(channels, poi=""))
    np.testing.assert_allclose(model.parameters.constraint_widths, [2**0.5 / 20, 0.1])
