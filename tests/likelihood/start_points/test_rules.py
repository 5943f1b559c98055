"""Each start rule finds a minimum that the multistart misses without it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import hepfit
from hepfit.minimize import multistart
from hepfit.minimize.options import FIT_KINDS_BY_RULE, FitLevel, StartRule
from tests.support.minimization import minimize_model
from tests.support.simulated import (
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
    generate_hard_workspace,
)


def load_hard_model(seed):
    return hepfit.load(generate_hard_workspace(seed))


def load_coupling_model():
    """Return a model with a local minimum near k = 2, and a perfect fit at k = -2."""
    samples = [
        build_sample("square", [30, 1]),
        build_sample("linear", [0, 4]),
        build_sample("bkg", [50, 60]),
    ]
    scales = [{"samples": "square", "formula": "k**2"}, {"samples": "linear", "formula": "k"}]
    analysis = {"pois": "k", "parameters": {"k": {}}, "scale": scales}
    return hepfit.load(build_workspace({"SR": ([170, 56], samples)}, poi=""), analysis=analysis)


def load_parabola_model(vertex, *, is_poor_fit=False):
    """Return a model with a local minimum below `vertex`, and the lowest one at `vertex` + 1."""
    samples = [
        build_sample("square", [20, 0]),
        build_sample("linear", [0, 5]),
        build_sample("bkg", [50, 50]),
    ]
    channels = {"SR": ([70, 50 + 5 * (vertex + 1)], samples)}
    if is_poor_fit:
        same_sign_normsys = build_normsys("same_sign", 1.002, 1.001)
        channels["mismodeled"] = ([200], [build_sample("other", [50], same_sign_normsys)])
    scales = [
        {"samples": "square", "formula": f"(k - {vertex})**2"},
        {"samples": "linear", "formula": "k"},
    ]
    analysis = {"parameters": {"k": {"bounds": [0, 10]}}, "scale": scales}
    return hepfit.load(build_workspace(channels, poi=""), analysis=analysis)


def load_replaceable_factor_model(systematic_count, factor):
    """Return a model in which many large normsys let a tiny sample replace a free one."""
    systematics = [build_normsys(f"s{i}", factor, 1 / factor) for i in range(systematic_count)]
    samples = [
        build_sample("free", [7, 7], build_modifier("k", "normfactor")),
        build_sample("tiny", [0.003, 0], *systematics, build_normsys("same_sign", 1.02, 1.01)),
    ]
    return hepfit.load(build_workspace({"SR": ([14, 0], samples)}, poi=""))


@dataclass(frozen=True)
class RuleCase:
    """A model that needs one rule.

    The simulated models are small, so some cases disable the rule for small models throughout.
    """

    load_model: object
    level: FitLevel = FitLevel.MULTISTART
    disabled_rule: StartRule | None = None


CASES = {
    StartRule.SECONDARY_MINIMUM: RuleCase(partial(load_hard_model, 374)),
    StartRule.SIGN_FLIP: RuleCase(load_coupling_model),
    StartRule.FACTOR_AT_BOUND: RuleCase(partial(load_replaceable_factor_model, 20, 2.0)),
    StartRule.SMALL_MODEL: RuleCase(
        partial(load_replaceable_factor_model, 6, 3.2), disabled_rule=StartRule.FACTOR_AT_BOUND
    ),
    StartRule.POOR_FIT: RuleCase(
        partial(load_hard_model, 161), disabled_rule=StartRule.SMALL_MODEL
    ),
    StartRule.NONCONVEX_AT_BOUND: RuleCase(
        partial(load_hard_model, 82), disabled_rule=StartRule.SMALL_MODEL
    ),
    StartRule.FAILED_SMALL_MODEL_FIT: RuleCase(partial(load_hard_model, 55)),
    StartRule.FAILED_FIT: RuleCase(
        partial(load_hard_model, 55), FitLevel.MIGRAD_REFINED, StartRule.FAILED_SMALL_MODEL_FIT
    ),
    StartRule.FREE_FORMULA_INPUT: RuleCase(
        partial(load_parabola_model, 1.5), FitLevel.MIGRAD_REFINED
    ),
    StartRule.POOR_SMALL_MODEL_FIT: RuleCase(
        partial(load_parabola_model, 7.5, is_poor_fit=True), FitLevel.MIGRAD_REFINED
    ),
}


def find_minimum(model, level=FitLevel.MULTISTART, search="standard"):
    """Return the exact -2 ln L at the minimum, or infinity if the fit does not converge."""
    minima = minimize_model(model, level, search)
    return model.twice_nll(minima.points[0]) if minima.is_converged[0] else np.inf


@pytest.mark.parametrize("rule", list(FIT_KINDS_BY_RULE), ids=lambda rule: rule.name)
def test_start_rule_finds_lower_minimum(rule, monkeypatch):
    case = CASES[rule]
    model = case.load_model()
    if case.disabled_rule is not None:
        monkeypatch.delitem(FIT_KINDS_BY_RULE, case.disabled_rule)
    minimum = find_minimum(model, case.level)
    monkeypatch.delitem(FIT_KINDS_BY_RULE, rule)
    assert minimum < find_minimum(model, case.level) - 0.1


def test_thorough_search_finds_minimum_of_grid():
    model = load_parabola_model(2.5)
    expected = model.twice_nll(np.linspace(0, 10, 10_001)[:, None]).min()
    assert find_minimum(model, search="thorough") == pytest.approx(expected, abs=1e-4)
    assert find_minimum(model) > expected + 1


def test_high_penalty_start_points_find_lower_minimum(monkeypatch):
    model = load_hard_model(368)
    minimum = find_minimum(model)
    monkeypatch.setattr(multistart, "_HIGH_PENALTY_PERIOD", 10**9)
    assert minimum < find_minimum(model) - 0.1


def test_fit_finds_opposite_sign_of_coupling():
    model = load_coupling_model()
    assert hepfit.fit(model, search="off")["k"].value > 0
    assert hepfit.fit(model)["k"].value == pytest.approx(-2, abs=1e-5)


def test_small_model_gets_same_search_in_large_batch(monkeypatch):
    monkeypatch.delitem(FIT_KINDS_BY_RULE, StartRule.FACTOR_AT_BOUND)
    model = load_replaceable_factor_model(6, 3.2)
    [expected] = minimize_model(model).values
    np.testing.assert_allclose(minimize_model(model, row_count=400).values, expected, atol=1e-5)
