"""The settings of parameters. A bound that the input does not state never changes a result."""

import numpy as np
import pytest

import hepfit
from tests.support.oracle import PyhfOracle, assert_matches_pyhf, sample_valid_points
from tests.support.simulated import (
    build_counting_workspace,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)


def build_control_region_workspace(factor_type, settings=()):
    """Return two regions that observe 15 times their nominal background, and no signal."""
    factor = build_modifier("k", factor_type)
    signal = build_sample("sig", [10], build_modifier("mu", "normfactor"))
    channels = {
        "SR": ([150], [signal, build_sample("bkg", [10], factor)]),
        "CR": ([1500], [build_sample("bkg", [100], factor)]),
    }
    return build_workspace(channels, settings)


def test_measurement_overrides_constraints_as_in_pyhf():
    background = build_sample(
        "b",
        [30, 20],
        build_normsys("a", 1.2, 0.9),
        build_modifier("stat", "staterror", [3.0, 2.0]),
        build_modifier("shape", "shapesys", [4.0, 0.0]),
    )
    settings = [
        {"name": "a", "auxdata": [0.4], "inits": [0.1], "bounds": [[-2, 3]]},
        {"name": "stat", "auxdata": [1.1, 0.9], "sigmas": [0.2, 0.3]},
        {"name": "shape", "auxdata": [20.5, 3.0], "factors": [25.0, 2.0]},
    ]
    workspace = build_workspace({"SR": ([31.5, 18], [background])}, settings, poi="")
    model = hepfit.load(workspace)
    assert_matches_pyhf(model, PyhfOracle(workspace), sample_valid_points(model, 3))


@pytest.mark.parametrize("factor_type", ["normfactor", "shapefactor"])
def test_large_free_factor_gives_no_false_discovery(factor_type):
    model = hepfit.load(build_control_region_workspace(factor_type))
    assert hepfit.fit(model)["k"].value == pytest.approx(15, rel=1e-5)
    assert hepfit.significance(model).z == pytest.approx(0, abs=1e-2)


def test_stated_bound_is_kept():
    workspace = build_control_region_workspace("normfactor", [{"name": "k", "bounds": [[0, 10]]}])
    result = hepfit.fit(hepfit.load(workspace))
    assert result["k"].value == 10
    assert result.at_bound == ("k",)


def test_poi_can_exceed_10():
    result = hepfit.fit(hepfit.load(build_counting_workspace(160, 1, 100)))
    assert result["mu"].value == pytest.approx(60)


@pytest.mark.parametrize("modifier_type", ["staterror", "shapesys"])
def test_per_bin_factor_with_large_uncertainty_can_exceed_10(modifier_type):
    workspace = build_counting_workspace(3, 1, 0.01, build_modifier("stat", modifier_type, [0.5]))
    model = hepfit.load(workspace).with_parameters(fix={"mu": 0})
    factors = np.linspace(1, 400, 400_000)
    twice_nll = 2 * (0.01 * factors - 3 * np.log(factors))
    if modifier_type == "staterror":
        twice_nll += ((factors - 1) / 50) ** 2
    else:
        twice_nll += 2 * (factors - np.log(factors)) / 50**2
    assert hepfit.fit(model)["stat"].value == pytest.approx(factors[twice_nll.argmin()], rel=1e-3)


def test_systematic_keeps_five_sigma_bound():
    model = hepfit.load(build_counting_workspace(10_000, 1, 1000, build_normsys("b", 1.1, 0.9)))
    assert hepfit.fit(model.with_parameters(fix={"mu": 0}))["b"].value == 5


@pytest.fixture(scope="module")
def equal_bounds_model():
    settings = [{"name": "k", "bounds": [[12, 12]]}]
    return hepfit.load(build_control_region_workspace("normfactor", settings))


def test_equal_bounds_fix_parameter(equal_bounds_model):
    result = hepfit.fit(equal_bounds_model)
    assert result["k"].fixed
    assert result["k"].value == 12
    assert result.at_bound == ()
    assert result["mu"].value == pytest.approx(3)


def test_wider_bounds_free_parameter(equal_bounds_model):
    model = equal_bounds_model.with_parameters(bounds={"k": (0, 20)})
    assert hepfit.fit(model)["k"].value == pytest.approx(15)


def test_free_rejects_parameter_with_equal_bounds(equal_bounds_model):
    with pytest.raises(hepfit.InputError, match="both of its bounds are 12"):
        equal_bounds_model.with_parameters(free=["k"])


@pytest.mark.parametrize("other_settings", [{}, {"bounds": [[0.8, 0.8]], "inits": [0.8]}])
def test_luminosity_of_zero_width_is_fixed(other_settings):
    settings = [{"name": "lumi", "auxdata": [0.8], "sigmas": [0]} | other_settings]
    lumi = build_modifier("lumi", "lumi")
    workspace = build_counting_workspace(100, 10, 100, lumi, settings=settings)
    result = hepfit.fit(hepfit.load(workspace))
    assert result["lumi"].fixed
    assert (result["mu"].value, result["mu"].error) == pytest.approx((2, 1))


def test_bayesian_limit_ignores_unbounded_factor_of_masked_channel():
    workspace = build_counting_workspace(110, 10, 100)
    expected = hepfit.bayesian_limit(hepfit.load(workspace)).observed
    control_sample = build_sample("bkg", [50], build_modifier("k", "normfactor"))
    workspace["channels"].append({"name": "CR", "samples": [control_sample]})
    workspace["observations"].append({"name": "CR", "data": [60]})
    model = hepfit.load(workspace).with_masks(mask="CR")
    assert hepfit.bayesian_limit(model).observed == pytest.approx(expected, rel=0.01)
    assert np.isfinite(hepfit.posterior(model).log_evidence)
