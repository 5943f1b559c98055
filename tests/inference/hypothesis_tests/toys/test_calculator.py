"""Toy-based tests and limits, against exact sums and the asymptotic formulae."""

import json

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm, poisson

import hepfit
from hepfit import Toys
from hepfit.results.warnings import WarningCode
from tests.support.oracle import assert_within_uncertainties
from tests.support.simulated import build_counting_workspace, build_modifier, build_normsys
from tests.support.toys import build_toy_workspace, find_exact_signal_limit

SINGLE_COUNT_WORKSPACE = build_counting_workspace(12, 6, 10)
SINGLE_COUNT_CLS = 0.07651  # the exact value at mu = 1.5
CLI_TOYS = Toys(1000, seed=7)
CLI_TOY_OPTIONS = ["--calctype", "toybased", "--toys", 1000, "--seed", 7]


def load_counting_model(*arguments):
    return hepfit.load(build_counting_workspace(*arguments))


def load_high_count_model(observed_count):
    return load_counting_model(observed_count, 1500, 100_000, build_normsys("b", 1.005, 0.995))


def test_mc_error_equals_standard_deviation_between_seeds():
    model = hepfit.load(build_toy_workspace())
    results = [hepfit.hypotest(model, toys=Toys(200, seed)) for seed in range(40)]
    mean_error = np.mean([result.toys.errors["CLs_obs"] for result in results])
    assert np.std([result.cls for result in results]) == pytest.approx(mean_error, rel=0.35)


@pytest.mark.parametrize("statistic", ["qtilde", "q", "ttilde", "t"])
def test_toy_cls_equals_asymptotic_at_high_counts(statistic):
    model = load_high_count_model(100_400)
    asymptotic = hepfit.hypotest(model, test_stat=statistic).to_dict()
    result = hepfit.hypotest(model, test_stat=statistic, toys=4000)
    keys = ["CLs_obs", "CLsb_obs", "CLb_obs", "CLs_exp"]
    assert_within_uncertainties(result, {key: asymptotic[key] for key in keys})


@pytest.mark.parametrize("asimov", ["postfit", "prefit"])
@pytest.mark.parametrize(
    ("function", "prefixes"), [(hepfit.upper_limit, ["limit"]), (hepfit.significance, ["p0", "Z"])]
)
def test_toy_result_equals_asymptotic_at_high_counts(function, prefixes, asimov):
    model = load_high_count_model(101_000)
    asymptotic = function(model, asimov=asimov).to_dict()
    result = function(model, asimov=asimov, toys=2000)
    suffixes = ["exp"] if asimov == "prefit" else ["obs", "exp"]
    keys = [f"{prefix}_{suffix}" for prefix in prefixes for suffix in suffixes]
    assert_within_uncertainties(result, {key: asymptotic[key] for key in keys})
    assert (result.to_dict()[f"{prefixes[0]}_obs"] is None) == (asimov == "prefit")


@pytest.mark.parametrize(("observed_count", "background"), [(0, 0), (0, 3), (25, 8), (4, 9)])
def test_toy_limit_stops_at_precision(observed_count, background):
    model = load_counting_model(observed_count, 2, background)
    expected = {"limit_obs": find_exact_signal_limit(observed_count, background) / 2}
    coarse = hepfit.upper_limit(model, toys=Toys(precision=0.03))
    fine = hepfit.upper_limit(model, toys=Toys(precision=0.005))
    assert_within_uncertainties(coarse, expected, max_relative_uncertainty=0.033)
    assert_within_uncertainties(fine, expected, max_relative_uncertainty=0.0055)
    if background > 0:
        assert coarse.toys.count < fine.toys.count
    assert WarningCode.LOW_EVENT_COUNT not in [warning.code for warning in fine.warnings]


def test_toy_limit_reports_missed_precision():
    limit = hepfit.upper_limit(hepfit.load(SINGLE_COUNT_WORKSPACE), toys=Toys(500, precision=0.001))
    assert limit.warnings[-1].code is WarningCode.TOY_PRECISION_NOT_REACHED
    assert "allow more toys" in limit.warnings[-1]


def test_toy_limit_on_negative_signal_avoids_negative_rates(tmp_path):
    def compute_cls(mu):
        return poisson.sf(0, 4 - 3 * mu) / poisson.sf(0, 4)

    work = hepfit.Work(checkpoint=tmp_path / "toys")
    limit = hepfit.upper_limit(load_counting_model(1, -3, 4), toys=Toys(), work=work)
    expected = brentq(lambda mu: compute_cls(mu) - 0.05, 0, 4 / 3)
    assert_within_uncertainties(limit, {"limit_obs": expected})
    assert hepfit.merge([work.checkpoint]).observed == limit.observed


def test_tail_beyond_background_toys_is_reweighted():
    result = hepfit.significance(load_counting_model(30, 15, 10), toys=2000)
    p0 = poisson.sf(29, 10)
    assert_within_uncertainties(result, {"p0_obs": p0, "Z_obs": norm.isf(p0)})
    assert result.warnings[-1].code is WarningCode.EMPTY_TAIL


@pytest.mark.parametrize("signal", [1, 100])
def test_tail_far_from_both_hypotheses_has_only_upper_bound(signal):
    result = hepfit.significance(load_counting_model(30, signal, 10), toys=2000)
    assert result.p0 is None
    assert result.z is None
    assert result.toys.below == {"p0_obs": 3 / 2000}
    assert result.warnings[-1].code is WarningCode.EMPTY_TAIL


def test_distant_hypotheses_give_upper_bound_on_cls():
    result = hepfit.hypotest(load_counting_model(3, 1000, 3), toys=1000)
    assert [result.cls, *result.expected] == [None] * 6
    assert result.clb == pytest.approx(poisson.cdf(3, 3), abs=0.05)
    assert result.toys.below["CLs_obs"] == pytest.approx(3 / 1000 / result.clb)
    assert "< 0.00" in str(result)


def test_signal_without_background_has_no_expected_significance():
    assert hepfit.significance(load_counting_model(0, 9, 0), toys=1000).z_expected is None


def test_band_is_sorted_where_cls_is_not_monotonic():
    model = load_counting_model(3, 2, 1, build_normsys("b", 3, 1 / 3))
    band = hepfit.hypotest(model, toys=5000).expected
    assert list(band) == sorted(band)


def test_very_tight_poisson_constraint_does_not_change_cls():
    model = load_counting_model(12, 6, 10, build_modifier("tight", "shapesys", [1e-10]))
    assert_within_uncertainties(
        hepfit.hypotest(model, 1.5, toys=2000), {"CLs_obs": SINGLE_COUNT_CLS}
    )


def test_ties_count_despite_nuisance_parameter():
    # Without events the statistic is twice the signal, whatever the background is.
    model = load_counting_model(0, 3, 0.5, build_normsys("b", 1.3, 0.7))
    assert hepfit.hypotest(model, toys=4000).cls == pytest.approx(np.exp(-3), rel=0.1)


@pytest.mark.parametrize(
    ("command", "function"),
    [
        ("cls", hepfit.hypotest),
        ("limit", hepfit.upper_limit),
        ("significance", hepfit.significance),
        ("interval", hepfit.interval),
    ],
)
def test_toy_command_equals_function(command, function, run_cli, write_json):
    _, output, _ = run_cli(command, write_json(SINGLE_COUNT_WORKSPACE), *CLI_TOY_OPTIONS)
    expected = function(hepfit.load(SINGLE_COUNT_WORKSPACE), toys=CLI_TOYS)
    assert json.loads(output) == expected.to_dict()


def test_plot_option_does_not_change_toy_limit(run_cli, write_json, tmp_path):
    path = write_json(SINGLE_COUNT_WORKSPACE)
    _, output, _ = run_cli("limit", path, *CLI_TOY_OPTIONS, "--plot", tmp_path / "limit.svg")
    expected = hepfit.upper_limit(hepfit.load(SINGLE_COUNT_WORKSPACE), toys=CLI_TOYS)
    assert json.loads(output)["limit_obs"] == expected.observed


def test_scan_command_with_toys_equals_exact_cls(run_cli, write_json):
    path = write_json(SINGLE_COUNT_WORKSPACE)
    _, output, _ = run_cli("scan", path, "--cls", "--values", "0,1.5", *CLI_TOY_OPTIONS)
    assert json.loads(output)["CLs_obs"] == pytest.approx([1, SINGLE_COUNT_CLS], abs=0.012)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cls", "--calctype", "asymptotics", "--seed", 1], "--seed"),
        (["limit", "--calctype", "asymptotics", "--jobs", 2], "--jobs"),
        (["cls", "--calctype", "asymptotics", "--toys", 99], "--toys"),
        (["cls", "--toys", 0], "the number of toys"),
        (["cls", "--toys", 100, "--seed", -1], "seed"),
        (["cls", "--toys", 100, "--jobs", 0], "jobs"),
        (["limit", "--toys", 100, "--precision", 5], "such as 0.01"),
        (["interval", "--toys", 20], "--toys must be at least 100 for --cl 0.95, got 20"),
        (["interval", "--theory", "marginal", "--theory-parameter", "b"], "no test or limit"),
    ],
)
def test_toy_command_rejects_invalid_option(arguments, message, run_cli, write_json):
    status, _, error_output = run_cli(*arguments, write_json(build_toy_workspace()))
    assert status == 2
    assert message in error_output
