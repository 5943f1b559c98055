"""Impacts and the uncertainty breakdown, against refits of pyhf's likelihood and closed forms."""

import pytest
from scipy.optimize import brentq

import hepfit
from hepfit import WarningCode
from tests.support.oracle import PyhfOracle
from tests.support.simulated import (
    build_counting_workspace,
    build_normsys,
    generate_random_workspace,
)
from tests.support.two_regions import allow_negative_poi, build_two_region_workspace


def load_linear_model():
    """The counts are so high, and the variations so small, that the model is linear."""
    modifiers = [build_normsys("a", 1.002, 0.998), build_normsys("b", 1.001, 0.999)]
    workspace = build_counting_workspace(1_100_000, 1e5, 1e6, *modifiers)
    return hepfit.load(workspace, analysis={"groups": {"first": ["a"]}})


@pytest.mark.parametrize("seed", [2, 5])
def test_impacts_match_refits_of_pyhf_likelihood(seed):
    workspace = allow_negative_poi(generate_random_workspace(seed))
    oracle = PyhfOracle(workspace)
    model = hepfit.load(workspace)
    fit = hepfit.fit(model)

    impacts = hepfit.impacts(model)

    assert set(impacts.ranking) == {name for name in fit if not fit[name].fixed} - {"mu"}
    magnitudes = [impact.magnitude for impact in impacts.ranking.values()]
    assert magnitudes == sorted(magnitudes, reverse=True)
    for name in list(impacts.ranking)[:3]:
        index = model.parameters.get_index(name)
        pull = impacts.pulls[name]
        shifts = {"postfit_up": pull.error_up, "postfit_down": -pull.error_down}
        if pull.constraint is not None:
            shifts["prefit_up"] = pull.error / pull.constraint
        for field, shift in shifts.items():
            refit = oracle.find_minimum(fit.values, {index: pull.value + shift})
            expected = refit.x[oracle.model.config.poi_index] - impacts.best_fit
            assert getattr(impacts[name], field) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("method", ["refit", "covariance"])
def test_impacts_of_linear_model_match_closed_form(method):
    impacts = hepfit.impacts(load_linear_model(), method=method)

    assert impacts["a"].changes == pytest.approx([-0.02, 0.02, -0.02, 0.02], rel=2e-3)
    assert impacts.breakdown["statistical"].error == pytest.approx(1.1e6**0.5 / 1e5, rel=1e-3)
    assert impacts.groups["first"].error == pytest.approx(0.02, rel=1e-3)
    assert impacts.breakdown["other_systematic"].error == pytest.approx(0.01, rel=1e-3)
    assert impacts.breakdown["mc_statistical"].error == 0


def test_impacts_top_keeps_largest_impact():
    assert list(hepfit.impacts(load_linear_model(), top=1).ranking) == ["a"]


def test_statistical_component_is_interval_with_constrained_parameters_fixed(pyhf_fit):
    poi_index = pyhf_fit.names.index("mu")
    constrained_indices = map(pyhf_fit.names.index, pyhf_fit.constraint_sigmas)
    fixed_values = {index: pyhf_fit.point[index] for index in constrained_indices}

    def compute_residual(mu):
        minimum = pyhf_fit.oracle.find_minimum(pyhf_fit.point, fixed_values | {poi_index: mu})
        return minimum.fun - pyhf_fit.twice_nll - 1

    expected = brentq(compute_residual, 1.2, 3) - pyhf_fit.point[poi_index]

    statistical = hepfit.impacts(pyhf_fit.model).breakdown["statistical"]
    assert statistical.up == pytest.approx(expected, rel=2e-3)


def test_impacts_remove_active_poi_bound():
    deficit_counts = (90, 75, 1000)
    unbounded_workspace = allow_negative_poi(build_two_region_workspace(deficit_counts))
    expected = hepfit.impacts(hepfit.load(unbounded_workspace))

    impacts = hepfit.impacts(hepfit.load(build_two_region_workspace(deficit_counts)))

    assert impacts.best_fit == pytest.approx(expected.best_fit, abs=1e-4)
    assert impacts["theory_bkg"].changes == pytest.approx(expected["theory_bkg"].changes, abs=1e-3)
    assert abs(impacts["theory_bkg"].postfit_up) > 0.1
    assert "mu is at its bound" in " ".join(impacts.warnings)


def test_impacts_use_asimov_data_if_zero_rate_constrains_poi():
    workspace = build_counting_workspace(0, 5, 3, build_normsys("a", 1.3, 0.7))

    impacts = hepfit.impacts(hepfit.load(workspace))

    assert "the data are simulated" in " ".join(impacts.warnings)


@pytest.mark.parametrize(("count", "crosses_bound"), [(104, True), (200, False)])
def test_impacts_warn_if_poi_crosses_bound(count, crosses_bound):
    workspace = build_counting_workspace(count, 20, 100, build_normsys("a", 1.1, 0.9))

    impacts = hepfit.impacts(hepfit.load(workspace))

    codes = [warning.code for warning in impacts.warnings]
    assert (impacts.best_fit + impacts["a"].prefit_up < 0) == crosses_bound
    assert (WarningCode.POI_BOUND_LIFTED in codes) == crosses_bound


def test_impacts_keep_bound_that_excludes_mirror_solution():
    analysis = {
        "pois": ["c"],
        "parameters": {"c": {"start": 1, "bounds": [0, 5]}, "mu": {"fixed": True}},
        "scale": [{"samples": "sig", "formula": "c**2"}],
    }
    workspace = build_counting_workspace(60, 10, 50, build_normsys("a", 1.2, 0.8))
    model = hepfit.load(workspace, analysis=analysis)
    expected_interval = hepfit.fit(model, minos="c")["c"].interval

    impacts = hepfit.impacts(model)

    total = impacts.breakdown["total"]
    interval = (impacts.best_fit - total.down, impacts.best_fit + total.up)
    assert interval == pytest.approx(expected_interval, abs=1e-4)


def test_expected_impacts_with_all_parameters_at_nonsmooth_point():
    model = hepfit.load("cms-hww-2011", analysis={"interpolation": {"normsys": "code1"}})
    asimov_model = hepfit.with_asimov_data(model, asimov="prefit")
    fixed_values = dict.fromkeys(set(model.parameters.labels) - {"mu"}, 0)
    statistical_fit = hepfit.fit(asimov_model.with_parameters(fix=fixed_values), minos="mu")
    _, upper_end = statistical_fit["mu"].interval

    statistical = hepfit.impacts(asimov_model).breakdown["statistical"]

    assert statistical.up == pytest.approx(upper_end - 1, rel=1e-3)


def test_impacts_iterate_over_ranked_names():
    impacts = hepfit.impacts(load_linear_model(), method="covariance")

    assert list(impacts) == ["a", "b"]
    assert "mu" not in impacts
