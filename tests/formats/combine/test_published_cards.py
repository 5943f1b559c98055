"""Published datacards, compared with the recorded results of Combine."""

import numpy as np
import pytest

import hepfit
from tests.support.imported_models import REFERENCE_DIRECTORY, read_reference_cases

DIRECTORY = REFERENCE_DIRECTORY / "datacards"
CASES = read_reference_cases("datacards/expected.json")
# A case is compared on the first of these results that it has.
RESULT_KEYS = ("refuse", "limit_obs", "poi_hat", "toy_limit", "bayesian_limit")


def select_cases(result_key):
    return [
        name
        for name, case in CASES.items()
        if next(key for key in RESULT_KEYS if key in case) == result_key
    ]


def load_case(name):
    return hepfit.load(DIRECTORY / name, mass=float(CASES[name].get("mass", 125)))


@pytest.mark.parametrize("name", select_cases("refuse"))
def test_load_rejects_parametric_shapes(name):
    with pytest.raises(hepfit.InputError, match=r"RooWorkspace.*parametric"):
        hepfit.load(DIRECTORY / name)


@pytest.mark.parametrize("name", select_cases("limit_obs"))
def test_asymptotic_limit_equals_combine(name):
    case = CASES[name]
    limit = hepfit.upper_limit(load_case(name), calctype="asymptotics")
    tolerance = 0.05 if "comb_hww" in name else 0.02
    assert limit.observed == pytest.approx(case["limit_obs"], rel=tolerance)
    if "limit_exp" in case:
        assert list(limit.expected) == pytest.approx(case["limit_exp"], rel=tolerance)
    else:
        assert limit.expected[2] == pytest.approx(case["limit_median"], rel=tolerance)


@pytest.mark.parametrize("name", select_cases("poi_hat"))
def test_best_fit_and_interval_equal_combine(name):
    case = CASES[name]
    model = load_case(name).with_parameters(bounds={"r": case.get("poi_bounds", (0, 20))})
    estimate = hepfit.fit(model, minos=["r"])["r"]
    assert estimate.value == pytest.approx(case["poi_hat"], abs=0.02)
    offsets = np.subtract(estimate.interval, estimate.value)
    assert offsets == pytest.approx(case["interval"], rel=0.04)


@pytest.mark.parametrize("name", select_cases("toy_limit"))
def test_toy_limit_equals_combine(name):
    case = CASES[name]
    limit = hepfit.upper_limit(load_case(name), toys=hepfit.Toys(precision=0.03))
    uncertainty = np.hypot(limit.toys.errors["limit_obs"], case["toy_limit_error"])
    assert limit.observed == pytest.approx(case["toy_limit"], abs=3 * uncertainty)


@pytest.mark.parametrize("name", select_cases("bayesian_limit"))
def test_bayesian_limit_equals_combine(name):
    case = CASES[name]
    limit = hepfit.bayesian_limit(load_case(name))
    uncertainty = np.hypot(limit.errors["limit_obs"], case["bayesian_limit_error"])
    assert limit.observed == pytest.approx(case["bayesian_limit"], abs=3 * uncertainty)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "per_process" in case])
def test_production_strengths_equal_combine(name):
    result = hepfit.fit(hepfit.higgs.load(load_case(name), "mu-production"))
    strengths = [result["mu_ggF"].value, result["mu_VBF"].value]
    assert strengths == pytest.approx(list(CASES[name]["per_process"].values()), abs=0.02)


def test_vhbb_profile_equals_independent_likelihood(reference):
    """The expected value is from a separate NumPy implementation of Combine's formulas."""
    model = hepfit.load(reference / "datacards/combine-vhbb/vhbb_Zee_SR_250_400_13TeV.txt")
    background_fit = hepfit.fit(model.with_parameters(fix={"r": 0}))
    signal_fit = hepfit.fit(model.with_parameters(fix={"r": 4.66}))
    assert signal_fit.twice_nll - background_fit.twice_nll == pytest.approx(4.4874, abs=1e-3)
