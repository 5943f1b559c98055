"""The stages of a fit, and the state that it reports."""

import numpy as np
import pytest

import hepfit
from hepfit.minimize import driver, newton
from hepfit.minimize.options import FitLevel, MinimizerOptions
from hepfit.minimize.problem import MinimizationStatus
from tests.support.minimization import minimize_model
from tests.support.simulated import (
    build_counting_workspace,
    build_normsys,
    build_sample,
    build_workspace,
)


@pytest.fixture(scope="module")
def counting_model():
    return hepfit.load(build_counting_workspace(70, 10, 40, build_normsys("b", 1.2, 0.8)))


def load_two_basin_model():
    """Return a model whose huge bin favors k = 1 over k = -1, unlike its small bin."""
    samples = [
        build_sample("quartic", [1e6, 0]),
        build_sample("linear", [0, 3]),
        build_sample("bkg", [1e9, 20]),
    ]
    scales = [
        {"samples": "quartic", "formula": "(k**2 - 1)**2 + 0.05 * (1 - k)**2"},
        {"samples": "linear", "formula": "k"},
    ]
    analysis = {"parameters": {"k": {}}, "scale": scales}
    return hepfit.load(build_workspace({"SR": ([1e9, 17], samples)}, poi=""), analysis=analysis)


def test_converged_fit_reports_iterations_and_edm(counting_model):
    minima = minimize_model(counting_model, FitLevel.LOCAL)
    assert minima.get_status(0) == MinimizationStatus.CONVERGED
    assert minima.points[0] == pytest.approx([3, 0], abs=1e-4)
    assert 2 <= minima.iteration_counts[0] <= 10
    assert 0 <= minima.edms[0] < MinimizerOptions().edm_tolerance


def test_fit_above_cutoff_stops_early(counting_model):
    model = counting_model.with_parameters(fix={"mu": 0})
    minima = minimize_model(model, FitLevel.LOCAL, cutoff=0.1)
    assert minima.get_status(0) == MinimizationStatus.ABOVE_CUTOFF
    assert minima.iteration_counts[0] < minimize_model(model, FitLevel.LOCAL).iteration_counts[0]


def test_fit_with_events_but_no_yield_is_infeasible():
    model = hepfit.load(build_counting_workspace(3, 1, 0)).with_parameters(fix={"mu": 0})
    assert minimize_model(model).get_status(0) == MinimizationStatus.INFEASIBLE


def test_fit_at_iteration_limit_is_not_converged(counting_model, monkeypatch):
    monkeypatch.setattr(newton, "MAX_ITERATION_COUNT", 1)
    monkeypatch.setattr(driver, "minimize_migrad", newton.minimize_newton)
    minima = minimize_model(counting_model, FitLevel.LOCAL)
    assert minima.get_status(0) == MinimizationStatus.NOT_CONVERGED
    assert minima.edms[0] > 1


def test_fit_never_ends_above_its_start(monkeypatch):
    model = load_two_basin_model()
    start_value = model.twice_nll(model.parameters.start)
    assert model.twice_nll(minimize_model(model, FitLevel.LOCAL).points[0]) < start_value
    monkeypatch.setattr(driver, "_restart_if_above_start", lambda *arguments: None)
    assert model.twice_nll(minimize_model(model, FitLevel.LOCAL).points[0]) > start_value + 10


def test_multistart_tries_every_default_start():
    samples = [build_sample("square", [20, 0]), build_sample("linear", [0, 5])]
    scales = [{"samples": "square", "formula": "(k - 3)**2"}, {"samples": "linear", "formula": "k"}]
    analysis = {"parameters": {"k": {"bounds": [0, 10]}}, "scale": scales}
    model = hepfit.load(build_workspace({"SR": ([20, 20], samples)}, poi=""), analysis=analysis)
    assert minimize_model(model).points[0, 0] < 3
    minima = minimize_model(model, default_starts=[np.array([1.0]), np.array([5.0])])
    assert minima.points[0, 0] == pytest.approx(4, abs=1e-4)
