"""The best fit and its uncertainties, against SciPy and Minuit on pyhf's likelihood."""

import itertools

import numpy as np
import pytest
from iminuit import Minuit

import hepfit
from hepfit.inference.fitting import maximum_likelihood
from hepfit.results.warnings import WarningCode
from tests.support import stress
from tests.support.oracle import PyhfOracle
from tests.support.simulated import (
    build_counting_workspace,
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
    generate_random_workspace,
)

# These workspaces have a remote minimum, or a first local fit that does not converge.
DIFFICULT_SEEDS = [8, 58, 431, 594, 751]


@pytest.fixture(scope="module")
def staterror_model():
    staterror = build_modifier("stat", "staterror", [4.0])
    return hepfit.load(build_counting_workspace(47, 11, 40, staterror))


@pytest.mark.parametrize("seed", range(4))
def test_fit_is_as_low_as_scipy(seed):
    workspace = generate_random_workspace(seed)
    model = hepfit.load(workspace)
    oracle = PyhfOracle(workspace)
    result = hepfit.fit(model)
    assert result.twice_nll == pytest.approx(oracle.compute_twice_nll(result.values), abs=1e-7)
    assert result.twice_nll <= oracle.find_minimum(model.parameters.start).fun + 1e-6


@pytest.mark.parametrize(
    "seed",
    [
        *range(1000, 1005),
        *DIFFICULT_SEEDS,
        *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1005, 1016)),
    ],
)
def test_fit_of_hard_workspace_reaches_minimum_of_many_starts(seed):
    assert stress.compute_minimum_gap(seed, start_count=3) < stress.MAX_GAP


@pytest.mark.parametrize("seed", range(4))
def test_fit_covariance_is_twice_inverse_hessian(seed):
    model = hepfit.load(generate_random_workspace(seed)).with_parameters(fix={"lumi": 1.01})
    result = hepfit.fit(model)
    estimates = list(result.parameters.values())
    indices = [index for index, estimate in enumerate(estimates) if estimate.error]
    block = np.ix_(indices, indices)
    expected = 2 * np.linalg.inv(model.hessian(result.values)[block])
    np.testing.assert_allclose(result.covariance[block], expected, rtol=1e-6, atol=1e-10)
    if not result.at_bound:  # uncertainties that depend on an active bound come from the profile
        uncertainties = [estimates[index].error for index in indices]
        np.testing.assert_allclose(uncertainties, np.sqrt(np.diag(expected)), rtol=1e-6)
    np.testing.assert_allclose(np.diag(result.correlation)[indices], 1)
    assert result["lumi"].error == 0


def test_fit_uncertainties_and_intervals_equal_minuit():
    signal = build_sample(
        "s", [2, 6], build_modifier("mu", "normfactor"), build_normsys("b", 1.2, 0.8)
    )
    background = build_sample(
        "b", [20, 7], build_normsys("a", 1.3, 0.85), build_modifier("stat", "staterror", [2.0, 1.0])
    )
    workspace = build_workspace({"SR": ([25, 19], [signal, background])})
    model = hepfit.load(workspace)
    result = hepfit.fit(model, minos=["mu", "a", "stat"])

    oracle = PyhfOracle(workspace)
    minuit = Minuit(oracle.compute_twice_nll, model.parameters.start, name=model.parameters.labels)
    minuit.strategy = 2
    minuit.tol = 1e-4
    minuit.migrad().hesse().minos()
    for name in ("mu", "a", "stat[0]", "stat[1]"):
        offsets = np.array([minuit.merrors[name].lower, minuit.merrors[name].upper])
        estimate = result[name]
        assert estimate.error == pytest.approx(minuit.errors[name], rel=5e-3)
        expected_interval = minuit.values[name] + offsets
        assert estimate.interval == pytest.approx(expected_interval, abs=5e-3 * estimate.error)


@pytest.mark.parametrize("seed", range(8))
def test_fit_handles_non_differentiable_interpolation(seed):
    rng = np.random.default_rng(seed)
    nominal = rng.uniform(20, 60, 3)
    shapes = [build_histosys(name, *nominal * rng.uniform(0.9, 1.25, (2, 3))) for name in "ab"]
    background = build_sample("b", nominal, *shapes, build_normsys("c", *rng.uniform(0.95, 1.2, 2)))
    counts = rng.poisson(0.9 * nominal).tolist()
    workspace = build_workspace({"SR": (counts, [background])}, poi="")

    # With code0 and code1 the likelihood is smooth in each orthant, so SciPy fits all of them.
    oracle = PyhfOracle(workspace, modifier_settings={})
    orthant_minima = []
    for signs in itertools.product([-1, 1], repeat=3):
        bounds = [sorted([0, 5 * sign]) for sign in signs]
        oracle.model.config.suggested_bounds = lambda bounds=bounds: bounds
        orthant_minima.append(oracle.find_minimum(0.3 * np.array(signs)).fun)

    analysis = {"interpolation": {"histosys": "code0", "normsys": "code1"}}
    result = hepfit.fit(hepfit.load(workspace, analysis=analysis))
    assert result.twice_nll == pytest.approx(min(orthant_minima), abs=1e-5)


def test_fit_reports_flat_direction_and_keeps_other_uncertainties():
    factors = [build_modifier("j", "normfactor"), build_modifier("k", "normfactor")]
    channels = {
        "CR": ([120], [build_sample("b", [100], *factors)]),
        "SR": ([64], [build_sample("s", [8], build_modifier("mu", "normfactor"))]),
    }
    result = hepfit.fit(hepfit.load(build_workspace(channels)))
    assert result["j"].value * result["k"].value == pytest.approx(1.2)
    assert result["j"].error is None
    assert result["k"].error is None
    assert result["mu"].error == pytest.approx(1.0)
    (warning,) = result.warnings
    assert warning.code is WarningCode.FLAT_DIRECTION
    assert warning.subjects == ("j", "k")
    assert warning.startswith("flat direction: the data do not determine j and k")


def test_fit_accepts_model_without_parameters():
    workspace = build_workspace({"SR": ([0], [build_sample("b", [2.5])])}, poi="")
    assert hepfit.fit(hepfit.load(workspace)).twice_nll == pytest.approx(5.0)


def test_fit_puts_shapefactors_of_empty_bins_at_zero():
    counts = [0, 7] * 100
    background = build_sample("b", [5] * 200, build_modifier("f", "shapefactor"))
    result = hepfit.fit(hepfit.load(build_workspace({"SR": (counts, [background])}, poi="")))
    np.testing.assert_allclose(result.values, np.divide(counts, 5), atol=1e-6)


def test_fit_keeps_parameter_fixed_at_given_value(staterror_model):
    result = hepfit.fit(staterror_model.with_parameters(fix={"stat[0]": 0.9}))
    assert result["mu"].value == pytest.approx(1)


def test_fit_keeps_parameter_fixed_at_start_value(staterror_model):
    assert hepfit.fit(staterror_model.with_parameters(fix={"mu": None}))["mu"].value == 1
    assert not staterror_model.parameters.fixed.any()


def test_fit_stops_at_bound(staterror_model):
    assert hepfit.fit(staterror_model.with_parameters(bounds={"mu": (2, 5)})).at_bound == ("mu",)


def test_fit_varies_freed_parameter(staterror_model):
    fixed_model = staterror_model.with_parameters(fix={"mu": 3})
    freed_model = fixed_model.with_parameters(free="mu", start={"mu": 9})
    assert hepfit.fit(freed_model)["mu"].value == pytest.approx(7 / 11)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fix": {"Mu": 1}}, "did you mean 'mu'"),
        ({"fix": {"stat[1]": 1}}, r"the last is stat\[0\]"),
        ({"fix": {"mu": float("nan")}}, "finite number"),
        ({"fix": {"stat": [1, 2]}}, "1 components, not 2"),
        ({"fix": ["mu"]}, "`fix`"),
        ({"fix": {"mu": 1}, "free": "mu"}, "both fixed and freed"),
        ({"start": {"mu": -1}}, "outside its bounds"),
        ({"bounds": {"mu": (2, 1)}}, r"expected \[low, high\]"),
    ],
)
def test_with_parameters_rejects_invalid_change(staterror_model, changes, message):
    with pytest.raises(hepfit.InputError, match=message):
        staterror_model.with_parameters(**changes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"optimizer": "scipy"}, "no optimizer named"), ({"minos": True}, "`minos`")],
)
def test_fit_rejects_invalid_argument(staterror_model, arguments, message):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.fit(staterror_model, **arguments)


@pytest.mark.parametrize(
    ("function", "source"), [(hepfit.fit, "workspace.json"), (hepfit.check, {})]
)
def test_function_rejects_unloaded_workspace(function, source):
    with pytest.raises(hepfit.InputError, match=r"from `?hepfit\.load"):
        function(source)


def test_fit_gives_no_uncertainty_to_parameter_at_zero_rate():
    model = hepfit.load(build_counting_workspace(0, 3, 2)).with_parameters(bounds={"mu": (-5, 5)})
    estimate = hepfit.fit(model, minos="mu")["mu"]
    assert estimate.error is None
    assert estimate.interval == pytest.approx((-2 / 3, -0.5), abs=1e-4)


def test_fit_survives_failed_profile_of_its_uncertainties(monkeypatch):
    def raise_fit_error(*_):
        raise hepfit.FitError

    monkeypatch.setattr(maximum_likelihood, "find_parameter_intervals", raise_fit_error)
    workspace = build_counting_workspace(99, 10, 100, build_normsys("b", 1.3, 0.7))
    result = hepfit.fit(hepfit.load(workspace))
    assert result["mu"].value == 0
    assert result["b"].error is None
    assert result.warnings[-1].code is WarningCode.MISSING_UNCERTAINTY
    assert "no uncertainty is given for b" in result.warnings[-1]


def test_minos_interval_of_one_event_ends_above_zero():
    # The profile 2 (x - 1 - ln x) diverges at 0, and is 1 at x = 0.3017 and 2.3577.
    result = hepfit.fit(hepfit.load(build_counting_workspace(1, 2, 0)), minos="mu")
    assert result["mu"].interval == pytest.approx((0.3017 / 2, 2.3577 / 2), rel=1e-3)
