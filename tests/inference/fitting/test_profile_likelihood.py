"""The shared free fit, and its restart from a lower conditional fit."""

import numpy as np
import pytest

import hepfit
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood, RestartFailedError
from hepfit.minimize.options import FitLevel, MinimizerOptions
from tests.support.oracle import PyhfOracle
from tests.support.simulated import build_histosys, build_modifier, build_sample, build_workspace

SIGNAL = build_sample("s", [1, 6], build_modifier("mu", "normfactor"))
BACKGROUND = build_sample("b", [100, 40], build_histosys("shape", [112, 33], [125, 44]))
WORKSPACE = build_workspace({"SR": ([140, 30], [SIGNAL, BACKGROUND])})


@pytest.fixture(scope="module")
def model():
    """A model with a minimum at each sign of `shape`, which starts at the higher one."""
    return hepfit.load(WORKSPACE).with_parameters(start={"shape": -1})


@pytest.fixture(scope="module")
def global_minimum(model):
    start_point = model.with_parameters(start={"shape": 1}).parameters.start
    return PyhfOracle(WORKSPACE).find_minimum(start_point)


@pytest.fixture
def shape_index(model):
    return model.parameters.get_index("shape")


@pytest.fixture
def likelihood(model, global_minimum):
    """A likelihood without multistart, whose free fit is at the higher minimum."""
    likelihood = ProfileLikelihood(Fitter(model, MinimizerOptions(search="off")))
    assert likelihood.minimum > global_minimum.fun + 1
    return likelihood


def test_fit_finds_global_minimum_only_with_search(model):
    off, standard, thorough = (
        hepfit.fit(model, search=search).twice_nll for search in ("off", "standard", "thorough")
    )
    assert off > standard + 1
    assert thorough == pytest.approx(standard)


def test_lower_cached_fit_restarts_shared_free_fit(likelihood, shape_index, global_minimum):
    profile = likelihood.with_scanned_parameters([shape_index])
    profile.fit_values([global_minimum.x[shape_index] + 0.1], FitLevel.LOCAL)
    assert likelihood.minimum == pytest.approx(global_minimum.fun, abs=1e-5)


def test_lower_scan_point_restarts_shared_free_fit(likelihood, shape_index, global_minimum):
    likelihood.with_scanned_parameters([shape_index])(np.linspace(-3, 3, 25)[:, None])
    assert likelihood.minimum == pytest.approx(global_minimum.fun, abs=1e-5)


def test_lower_fit_outside_bounds_keeps_free_fit(likelihood, shape_index, global_minimum):
    profile = likelihood.with_scanned_parameters([shape_index], bounds=(-5.0, 0.0))
    free_fit = profile.free_fit
    profile.fit_values([global_minimum.x[shape_index]], FitLevel.LOCAL)
    assert profile.free_fit is free_fit


def test_restart_repeats_computation_with_new_covariance(likelihood, model, global_minimum):
    lower_fit = likelihood.fitter.fit_observed_data(global_minimum.x)
    covariances = []

    def compute_minimum():
        covariances.append(likelihood.covariance)
        likelihood.require_lowest_minimum(lower_fit)
        return likelihood.minimum

    minimum = likelihood.run_at_lowest_minimum(compute_minimum)
    assert minimum == pytest.approx(global_minimum.fun, abs=1e-5)
    stale_covariance, final_covariance = covariances
    assert final_covariance is not stale_covariance
    assert final_covariance is likelihood.covariance


def test_restart_without_progress_raises(likelihood):
    unreachable_fit = likelihood.fitter.fit_observed_data(likelihood.best_point)
    unreachable_fit.values[0] -= 1
    with pytest.raises(RestartFailedError, match="is 1 below the free fit"):
        likelihood.run_at_lowest_minimum(lambda: likelihood.require_lowest_minimum(unreachable_fit))
