"""Asymptotic upper limits and CLs curves, against single tests and pyhf."""

from functools import partial

import numpy as np
import pytest

import hepfit
from hepfit.results.warnings import WarningCode
from tests.support.simulated import (
    build_counting_workspace,
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
    generate_hard_workspace,
    generate_random_workspace,
)

compute_cls = partial(hepfit.hypotest, calctype="asymptotics")
compute_limit = partial(hepfit.upper_limit, calctype="asymptotics")
compute_scan = partial(hepfit.cls_scan, calctype="asymptotics")


def load_binned_model(counts, signal, background):
    samples = [
        build_sample("s", signal, build_modifier("mu", "normfactor")),
        build_sample("b", background),
    ]
    return hepfit.load(build_workspace({"SR": (counts, samples)}))


@pytest.mark.parametrize("seed", range(10))
def test_upper_limit_is_where_cls_crosses_level(seed):
    model = hepfit.load(generate_random_workspace(seed))
    cl = [0.95, 0.9, 0.68, 0.999, 0.5][seed % 5]
    statistic = ["qtilde", "q"][seed % 2]
    limit = compute_limit(model, cl=cl, test_stat=statistic)
    cls_values = [compute_cls(model, limit.observed, test_stat=statistic).cls]
    for quantile_index, value in enumerate(limit.expected):
        cls_values.append(compute_cls(model, value, test_stat=statistic).expected[quantile_index])
    np.testing.assert_allclose(cls_values, 1 - cl, rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-8, 1e-3, 1e4, 1e8])
def test_upper_limit_scales_inversely_with_signal(scale):
    def compute_all_limits(signal):
        workspace = build_counting_workspace(26, signal, 22, build_normsys("a", 1.2, 0.85))
        limit = compute_limit(hepfit.load(workspace))
        return np.array([limit.observed, *limit.expected])

    scaled_limits = scale * compute_all_limits(5 * scale)
    np.testing.assert_allclose(scaled_limits, compute_all_limits(5), rtol=1e-5)


def test_upper_limit_of_degenerate_signal_does_not_exist():
    settings = [{"name": "k", "bounds": [[-np.inf, np.inf]]}]
    factor = build_modifier("k", "normfactor")
    model = hepfit.load(build_counting_workspace(26, 5, 22, factor, settings=settings))
    result = hepfit.upper_limit(model).to_dict()
    assert result["limit_obs"] is None
    assert result["limit_exp"] == [None] * 5
    assert "mu is degenerate with other parameters" in result["warnings"][-1]


def test_upper_limit_reports_existing_quantiles_beside_missing_one(run_pyhf_hypotest):
    signal = build_sample(
        "sig", [10], build_modifier("mu", "normfactor"), build_histosys("a", [13], [7])
    )
    workspace = build_workspace({"SR": ([20], [signal, build_sample("bkg", [20])])})
    limit = compute_scan(hepfit.load(workspace)).limit
    assert run_pyhf_hypotest(workspace, limit.observed) == pytest.approx(0.05, rel=1e-3)
    assert limit.to_dict()["limit_exp"][-1] is None
    assert "no expected +2σ limit" in limit.warnings[-1]


def test_upper_limit_on_negative_signal_equals_pyhf(run_pyhf_hypotest):
    limit = compute_limit(hepfit.load(build_counting_workspace(20, -4, 22)))
    assert 0 < limit.observed < 22 / 4
    workspace = build_counting_workspace(20, -4, 22, settings=[{"name": "mu", "bounds": [[0, 5]]}])
    assert run_pyhf_hypotest(workspace, limit.observed) == pytest.approx(0.05, rel=1e-3)


def test_upper_limit_stops_at_zero_rate():
    limit = compute_limit(hepfit.load(build_counting_workspace(0, -3, 10)))
    assert limit.observed == pytest.approx(10 / 3, rel=1e-4)
    assert "observed limit is where a rate would turn negative" in limit.warnings[-1]


def test_upper_limit_with_q_warns_of_zero_rate_below_zero():
    limit = compute_limit(load_binned_model([0, 70], [0.001, 30], [0, 100]), test_stat="q")
    assert WarningCode.POI_LIMITED_BY_ZERO_RATE in [warning.code for warning in limit.warnings]


@pytest.mark.parametrize(
    ("signal", "background", "expects_warning"),
    [([1, 3], [1000, 1], True), ([100, 0.01], [1000, 1], False), ([0.2] * 100, [1] * 100, False)],
)
def test_low_count_warning_depends_on_sensitive_bins(signal, background, expects_warning):
    limit = compute_limit(load_binned_model(background, signal, background))
    codes = [warning.code for warning in limit.warnings]
    assert (WarningCode.LOW_EVENT_COUNT in codes) == expects_warning


def test_upper_limit_agrees_with_test_that_starts_in_another_basin():
    model = hepfit.load(generate_random_workspace(352, harsh=True))
    limit = compute_limit(model)
    assert compute_cls(model, limit.observed).cls == pytest.approx(0.05, rel=1e-3)


def test_upper_limit_follows_remote_minimum_of_thorough_search():
    model = hepfit.load(generate_hard_workspace(84))
    result = compute_cls(model, compute_limit(model).observed, search="thorough")
    assert result.cls == pytest.approx(0.05, rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"), [({"cl": 95}, "between 0 and 1"), ({"test_stat": "t"}, "one-sided")]
)
def test_upper_limit_rejects_invalid_argument(hww_model, arguments, message):
    with pytest.raises(hepfit.InputError, match=message):
        compute_limit(hww_model, **arguments)


def test_cls_scan_equals_single_tests_and_limit(hww_model):
    scan = compute_scan(hww_model, [0.5, 0.0, 1.0])
    tests = [compute_cls(hww_model, value) for value in scan.values]
    np.testing.assert_allclose(scan.observed, [test.cls for test in tests], rtol=1e-5)
    np.testing.assert_allclose(scan.expected, [test.expected for test in tests], rtol=1e-5)
    assert scan.limit.observed == compute_limit(hww_model).observed


def test_cls_scan_default_range_covers_all_limits(hww_model):
    scan = compute_scan(hww_model)
    assert scan.observed[0] == 1
    assert scan.expected[-1].plus_2 < 0.05


def test_cls_scan_has_no_number_at_negative_rate():
    observed = compute_scan(hepfit.load(build_counting_workspace(2, -3, 10))).to_dict()["CLs_obs"]
    assert observed[0] == 1
    assert observed[-1] is None


def test_cls_scan_rejects_too_many_steps(hww_model):
    with pytest.raises(hepfit.InputError, match="`steps` from 2 to 100,000"):
        compute_scan(hww_model, steps=10**9)
