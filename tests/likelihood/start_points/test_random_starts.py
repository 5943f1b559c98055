"""The criterion for a poor fit."""

import numpy as np
import pytest

import hepfit
from hepfit.likelihood.start_points.random_starts import _is_poor_fit
from tests.support.simulated import build_normsys, build_sample, build_workspace


@pytest.mark.parametrize("sigma", [0.2, 1.0, 2.0])
def test_poor_fit_threshold_is_in_standard_deviations(sigma):
    sample = build_sample("bkg", [50], build_normsys("norm", 1.01, 0.99))
    model = hepfit.load(build_workspace({"SR": ([50], [sample])}, poi=""))
    parameters = model.parameters.with_normal_constraints(np.array([0]), 0.0, sigma)
    model = model.with_parameter_table(parameters)
    pulls = np.array([[2.0], [2.5]])  # the threshold for one systematic is 2.29

    objective = model.likelihood.build_objective(model.data[None])
    evaluation = objective.evaluate_points(sigma * pulls, np.full(len(pulls), 1e3))

    assert _is_poor_fit(evaluation).tolist() == [False, True]
