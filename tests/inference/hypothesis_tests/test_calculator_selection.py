"""The default calculator, against exact Poisson sums and precise toys."""

import json
import sys

import numpy as np
import pytest
from scipy.stats import norm, poisson

import hepfit
from hepfit.results.warnings import WarningCode
from tests.support.simulated import (
    build_counting_workspace,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
    generate_large_uncertainty_workspace,
    generate_low_count_workspace,
)
from tests.support.toys import compute_exact_cls, find_exact_signal_limit

HIGH_COUNT_WORKSPACE = build_counting_workspace(1030, 50, 1000, build_normsys("b", 1.03, 0.97))
LOW_COUNT_WORKSPACE = build_counting_workspace(0, 1, 0.1)


def load_counting_model(*arguments):
    return hepfit.load(build_counting_workspace(*arguments))


def load_binned_model(counts, signal, background, *background_modifiers):
    samples = [
        build_sample("sig", signal, build_modifier("mu", "normfactor")),
        build_sample("bkg", background, *background_modifiers),
    ]
    return hepfit.load(build_workspace({"SR": (counts, samples)}))


@pytest.mark.parametrize(
    ("count", "background"),
    [(0, 0), (0, 0.1), (0, 3), (1, 1), (5, 4.5), (6, 12), (40, 60), (0, 9), (3, 40)],
)
def test_default_limit_equals_exact_poisson_limit(count, background):
    limit = hepfit.upper_limit(load_counting_model(count, 1, background))
    assert limit.observed == pytest.approx(find_exact_signal_limit(count, background), rel=0.04)


@pytest.mark.parametrize(
    ("generate_workspace", "seed"),
    [
        (generate_low_count_workspace, 1),
        (generate_low_count_workspace, 17),
        (generate_low_count_workspace, 1008),
        (generate_large_uncertainty_workspace, 5),
    ],
)
def test_default_limit_of_small_model_is_within_5_percent_of_toys(generate_workspace, seed):
    model = hepfit.load(generate_workspace(seed))
    precise_limit = hepfit.upper_limit(model, toys=hepfit.Toys(8000, seed=1, precision=0.015))
    assert hepfit.upper_limit(model).observed == pytest.approx(precise_limit.observed, rel=0.05)


@pytest.mark.parametrize(
    "function", [hepfit.hypotest, hepfit.upper_limit, hepfit.significance, hepfit.cls_scan]
)
def test_default_is_asymptotic_at_high_counts(function):
    model = hepfit.load(HIGH_COUNT_WORKSPACE)
    assert function(model).to_dict() == function(model, calctype="asymptotics").to_dict()


def test_default_is_asymptotic_for_gaussian_measurements():
    limit = hepfit.upper_limit(hepfit.load("atlas-run2"))
    assert limit.calctype == "asymptotics"
    assert WarningCode.LOW_EVENT_COUNT not in [warning.code for warning in limit.warnings]


def test_default_cls_at_default_limit_is_5_percent():
    model = load_counting_model(2, 1, 1.5, build_normsys("b", 1.2, 0.8))
    limit = hepfit.upper_limit(model)
    test = hepfit.hypotest(model, limit.observed)
    assert limit.calctype == test.calctype == "toybased"
    assert test.cls == pytest.approx(0.05, abs=0.004)


def test_limit_command_reports_seeded_automatic_toys(run_cli, write_json, monkeypatch):
    path = write_json(LOW_COUNT_WORKSPACE)

    def run_limit(*options):
        _, output, error_output = run_cli("limit", path, *options)
        return json.loads(output), error_output

    asymptotic, _ = run_limit("--calctype", "asymptotics")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    result, error_output = run_limit()
    repeated, _ = run_limit()
    reseeded, _ = run_limit("--seed", 1)

    assert result["asymptotic"] == {key: asymptotic[key] for key in ("limit_obs", "limit_exp")}
    assert asymptotic["limit_obs"] == pytest.approx(2.025, abs=1e-3)
    assert "toys are used" in error_output
    assert "[####" in error_output
    assert repeated == result
    assert reseeded["limit_obs"] != result["limit_obs"]


@pytest.mark.parametrize("signal", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("count", "background"), [(1, 1e-3), (5, 0.1), (14, 1)])
def test_default_significance_is_exact_at_any_signal_scale(count, background, signal):
    result = hepfit.significance(load_counting_model(count, signal, background))
    assert result.z == pytest.approx(norm.isf(poisson.sf(count - 1, background)), abs=0.02)
    assert np.isfinite(result.z_expected)


def test_one_event_in_pure_bin_of_high_count_model_selects_toys():
    model = load_binned_model([1000, 1], [50, 0.02], [1000, 1e-5])
    assert hepfit.significance(model).calctype == "toybased"


@pytest.mark.parametrize(("count", "background", "signal"), [(0, 8, 2.85), (0, 30, 10), (5, 20, 1)])
def test_default_cls_after_large_deficit_is_exact(count, background, signal):
    result = hepfit.hypotest(load_counting_model(count, 1, background), signal)
    assert result.cls == pytest.approx(compute_exact_cls(count, signal, background), rel=0.03)
    assert result.clb == pytest.approx(poisson.cdf(count, background), rel=0.1)


def test_deficit_in_two_bins_equals_exact_sum_and_survives_checkpoint(tmp_path):
    counts = [0, 5]
    background = np.array([0.05, 20])
    model = load_binned_model(counts, [1, 1], background)
    result = hepfit.hypotest(model, 1.5, work=hepfit.Work(checkpoint=tmp_path / "toys"))
    # Only no event in the first bin and at most 5 in the second are as background-like.
    clsb = poisson.cdf(counts, background + 1.5).prod()
    clb = poisson.cdf(counts, background).prod()
    assert result.cls == pytest.approx(clsb / clb, rel=0.03)
    assert hepfit.merge(tmp_path / "toys").cls == result.cls


def test_unresolved_tail_is_asymptotic_and_never_zero():
    model = load_counting_model(2, 1, 2)
    result = hepfit.hypotest(model, 650)
    assert result.calctype == "asymptotics"
    assert result.cls == hepfit.hypotest(model, 650, calctype="asymptotics").cls > 0
    assert [warning.code for warning in result.warnings] == [WarningCode.ASYMPTOTIC_FALLBACK]
    assert "toys cannot resolve" in result.warnings[-1]


def test_masked_parameters_do_not_change_calculator():
    workspace = build_counting_workspace(0, 1, 5.5)
    sample = build_sample("bkg", [50] * 12, build_modifier("stat", "staterror", [5] * 12))
    workspace["channels"].append({"name": "VR", "samples": [sample]})
    model = hepfit.load(workspace, analysis={"blind": "VR", "mask": "VR"})
    assert hepfit.upper_limit(model).observed == pytest.approx(2.996, rel=0.03)


def test_redundant_factors_keep_asymptotic_formulae():
    factors = [build_modifier("a", "normfactor"), build_modifier("b", "normfactor")]
    model = load_binned_model([260, 1000], [30, 0], [250, 1000], *factors)
    assert hepfit.hypotest(model).calctype == "asymptotics"


def test_cls_scan_with_automatic_toys_has_no_gaps():
    resolved_values = [0, 2, 5]
    scan = hepfit.cls_scan(load_counting_model(1, 1, 1), [*resolved_values, 900])
    expected = compute_exact_cls(1, np.array(resolved_values), 1)
    assert scan.observed[: len(resolved_values)] == pytest.approx(expected, rel=0.2)
    assert np.isfinite(scan.observed).all()
    assert np.isfinite(scan.expected).all()


def test_cls_scan_with_automatic_toys_has_requested_steps():
    assert len(hepfit.cls_scan(hepfit.load(LOW_COUNT_WORKSPACE), steps=4).values) == 4


def test_grid_selects_calculator_for_each_point():
    points = hepfit.grid(HIGH_COUNT_WORKSPACE, LOW_COUNT_WORKSPACE, quantities="limit").points
    assert [point["calctype"] for point in points.values()] == ["asymptotics", "toybased"]
    assert points["1"]["limit_obs"] == hepfit.upper_limit(hepfit.load(LOW_COUNT_WORKSPACE)).observed


def test_report_uses_default_calculator():
    parts = hepfit.report(hepfit.load(LOW_COUNT_WORKSPACE)).parts
    assert parts["limit"].limit.observed == pytest.approx(2.996, rel=0.03)
    assert parts["significance"].calctype == "toybased"


def test_limit_exists_when_data_exclude_background_alone():
    # The limit is then that of CLs+b, which is Poisson's for a single count.
    limit = hepfit.upper_limit(load_counting_model(3, 1, 0))
    assert limit.observed == pytest.approx(7.754, rel=0.03)
    assert "a bin has counts but no background" in limit.warnings[0]


def test_unused_checkpoint_has_warning(tmp_path):
    work = hepfit.Work(checkpoint=tmp_path / "toys")
    result = hepfit.hypotest(hepfit.load(HIGH_COUNT_WORKSPACE), work=work)
    assert [warning.code for warning in result.warnings] == [WarningCode.CHECKPOINT_UNUSED]
    assert not work.checkpoint.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"calctype": "toys"}, "no calculator type named 'toys'"),
        ({"calctype": "asymptotics", "toys": 100}, "`toys` requires"),
        ({"calctype": "asymptotics", "work": hepfit.Work()}, "`work` requires"),
    ],
)
def test_hypotest_rejects_conflicting_calctype(arguments, message):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.hypotest(hepfit.load(LOW_COUNT_WORKSPACE), **arguments)
