"""Asymptotic CLs and significances, against pyhf and closed forms."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import chi2, norm

import hepfit
from hepfit.results.warnings import WarningCode
from tests.support.simulated import (
    build_counting_workspace,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)

compute_cls = partial(hepfit.hypotest, calctype="asymptotics")
compute_significance = partial(hepfit.significance, calctype="asymptotics")


def load_counting_model(observed_count, *, has_observations=True):
    workspace = build_counting_workspace(observed_count, 5, 22, build_normsys("a", 1.2, 0.85))
    if not has_observations:
        del workspace["observations"]
    return hepfit.load(workspace)


@pytest.mark.parametrize("mu", [0.2, 1.0, 3.0])
def test_hypotest_equals_pyhf(hww_model, run_pyhf_hypotest, mu):
    cls, tails, band = run_pyhf_hypotest(
        hww_model.workspace.source.to_json(), mu, return_tail_probs=True, return_expected_set=True
    )
    result = compute_cls(hww_model, mu)
    actual = [result.cls, result.clsb, result.clb, *result.expected]
    np.testing.assert_allclose(actual, [cls, *tails, *band], rtol=3e-4)


@pytest.mark.parametrize("lower_bound", [-10, 0])
def test_hypotest_with_q_ignores_poi_bounds(run_pyhf_hypotest, lower_bound):
    def build_bounded_workspace(lower):
        settings = [{"name": "mu", "bounds": [[lower, 10]]}]
        return build_counting_workspace(30, 6, 42, build_normsys("a", 1.1, 0.9), settings=settings)

    expected = run_pyhf_hypotest(build_bounded_workspace(-5), 1.0, test_stat="q")
    result = compute_cls(hepfit.load(build_bounded_workspace(lower_bound)), test_stat="q")
    assert result.cls == pytest.approx(float(expected), rel=1e-4)
    codes = [warning.code for warning in result.warnings]
    assert (WarningCode.BEST_FIT_OUTSIDE_BOUNDS in codes) == (lower_bound == 0)


@pytest.mark.parametrize("statistic", ["qtilde", "q", "ttilde", "t"])
@pytest.mark.parametrize("best_fit", [-0.7, 0.4, 2.5])
def test_hypotest_equals_integral_over_gaussian_measurement(statistic, best_fit):
    mu = 1.3
    is_one_sided = statistic in ("qtilde", "q")
    measurements = np.linspace(-9, 11, 400_001)

    def compute_statistic(measurement):
        value = (measurement - mu) ** 2
        if statistic in ("qtilde", "ttilde"):
            value -= np.minimum(measurement, 0) ** 2
        return np.where(measurement <= mu, value, 0.0) if is_one_sided else value

    def integrate_tail(true_mu, threshold):
        weights = norm.pdf(measurements, true_mu)
        return weights[compute_statistic(measurements) >= threshold].sum() / weights.sum()

    # At these counts, mu is measured with a Gaussian uncertainty of 1.
    model = hepfit.load(build_counting_workspace(1e8 + 1e4 * best_fit, 1e4, 1e8))
    result = compute_cls(model, mu, test_stat=statistic)
    if is_one_sided and best_fit > mu:
        assert result.clsb == 0.5
    else:
        expected = [integrate_tail(true_mu, compute_statistic(best_fit)) for true_mu in (mu, 0)]
        assert [result.clsb, result.clb] == pytest.approx(expected, abs=3e-4)
    background_measurements = norm.ppf(np.linspace(1e-6, 1 - 1e-6, 200_001))
    median = np.median(compute_statistic(background_measurements))
    assert result.expected.median == pytest.approx(2 * integrate_tail(mu, median), abs=5e-4)


def test_hypotest_with_t_follows_wilks_theorem(hww_model):
    (delta_twice_nll,) = hepfit.scan(hww_model, values=[2.0]).delta_twice_nll
    result = compute_cls(hww_model, 2.0, test_stat="t")
    assert result.clsb == pytest.approx(chi2.sf(delta_twice_nll, 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mu": -1}, "needs a non-negative POI, got -1"),
        ({"mu": float("nan")}, "finite"),
        ({"test_stat": "q0"}, "use significance"),
        ({"asimov": "pre-fit"}, "did you mean 'prefit'"),
    ],
)
def test_hypotest_rejects_invalid_argument(hww_model, arguments, message):
    with pytest.raises(hepfit.InputError, match=message):
        compute_cls(hww_model, **arguments)


def test_significance_equals_pyhf(hww_model, run_pyhf_hypotest):
    p0, median = run_pyhf_hypotest(
        hww_model.workspace.source.to_json(), 0.0, test_stat="q0", return_expected=True
    )
    result = compute_significance(hww_model)
    assert [result.p0, result.p0_expected] == pytest.approx([float(p0), float(median)], rel=1e-4)


def test_significance_of_deficit_is_zero():
    assert compute_significance(hepfit.load(build_counting_workspace(30, 6, 42))).p0 == 0.5


def test_significance_of_one_event_on_tiny_background():
    result = compute_significance(hepfit.load(build_counting_workspace(1, 1.0, 1e-7)))
    assert result.z**2 == pytest.approx(2 * (np.log(1e7) - 1 + 1e-7), rel=1e-7)


def test_significance_with_signal_only_bin_lacks_only_expected_value():
    samples = [
        build_sample("s", [0.001, 30], build_modifier("mu", "normfactor")),
        build_sample("b", [0, 100]),
    ]
    result = compute_significance(hepfit.load(build_workspace({"SR": ([0, 140], samples)})))
    assert result.z == pytest.approx(np.sqrt(2 * (140 * np.log(1.4) - 40)), rel=1e-3)
    assert result.to_dict()["Z_exp"] is None
    assert result.warnings[-1].code is WarningCode.NO_EXPECTED_SIGNIFICANCE


@pytest.mark.parametrize("function", [hepfit.hypotest, hepfit.upper_limit])
def test_prefit_band_does_not_depend_on_observations(function):
    result = function(load_counting_model(61, has_observations=False), asimov="prefit")
    assert result.expected == pytest.approx(function(load_counting_model(22)).expected, rel=1e-5)
    assert result.expected == function(load_counting_model(61), asimov="prefit").expected


def test_prefit_limit_has_no_observed_value():
    limit = hepfit.upper_limit(load_counting_model(61), asimov="prefit", calctype="asymptotics")
    assert limit.observed is None


def test_prefit_significance_equals_that_of_expected_counts():
    result = compute_significance(load_counting_model(61, has_observations=False), asimov="prefit")
    assert result.z is None
    assert result.z_expected == pytest.approx(compute_significance(load_counting_model(27)).z)
