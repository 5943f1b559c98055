"""Formulas that scale samples."""

import random

import numpy as np
import pytest

import hepfit
from tests.support.oracle import PyhfOracle, assert_exact_derivatives, sample_valid_points
from tests.support.simulated import (
    build_counting_workspace,
    build_modifier,
    build_sample,
    build_workspace,
    generate_random_workspace,
)

COUPLING_ANALYSIS = {
    "pois": ["a", "b"],
    "parameters": {"a": {"bounds": [-3, 3]}, "b": {"start": 0.8}},
    "formulas": {"width": "0.7*a**2 + 0.3*b**2 + 0.1"},
    "scale": [
        {"samples": "sig*", "formula": "a**2 * b**2 / width"},
        {"samples": ["signal", "top"], "channels": "SR*", "formula": "1 + 0.2*mu*(a - b)"},
        {"samples": "Wjets", "formula": "sqrt(width) + exp(-a/9)*cos(b)**2 + tan(sin(a)/2)**4"},
        {"samples": "top", "channels": "CR", "formula": "abs(log(width) - 5)**(b/9) * 2**-a"},
    ],
}
FORMULA_LEAVES = ["k", "mu", "2", "0.5", "0", "1", "-k"]
FORMULA_TEMPLATES = ["({}+{})", "({}-{})", "{}*{}", "({})/(1+({})**2)", "sin({})*({})**3"]


def load_scaled_model(formula, **analysis_overrides):
    """Return a counting model whose signal is scaled by a formula of mu and k."""
    analysis = {"parameters": {"k": {}}, "scale": [{"samples": "sig", "formula": formula}]}
    return hepfit.load(build_counting_workspace(47, 11, 40), analysis=analysis | analysis_overrides)


def compute_coupling_factors(channel_name, mu, a, b):
    """Return the factors of `COUPLING_ANALYSIS` by sample name."""
    width = 0.7 * a**2 + 0.3 * b**2 + 0.1
    mixing = 1 + 0.2 * mu * (a - b) if channel_name.startswith("SR") else 1
    return {
        "signal": a**2 * b**2 / width * mixing,
        "top": abs(np.log(width) - 5) ** (b / 9) * 2**-a if channel_name == "CR" else mixing,
        "Wjets": width**0.5 + np.exp(-a / 9) * np.cos(b) ** 2 + np.tan(np.sin(a) / 2) ** 4,
    }


def scale_sample(sample, factor):
    sample["data"] = [factor * value for value in sample["data"]]
    for modifier in sample["modifiers"]:
        if modifier["type"] == "histosys":
            for key, values in modifier["data"].items():
                modifier["data"][key] = [factor * value for value in values]


def generate_formula(rng, depth):
    if depth == 0:
        return rng.choice(FORMULA_LEAVES)
    template = rng.choice(FORMULA_TEMPLATES)
    left = generate_formula(rng, depth - 1)
    right = generate_formula(rng, rng.randrange(depth))
    return template.format(left, right)


@pytest.mark.parametrize("seed", range(4))
def test_rates_equal_pyhf_with_scaled_yields(seed):
    workspace = generate_random_workspace(seed)
    model = hepfit.load(workspace, analysis=COUPLING_ANALYSIS)
    [point] = sample_valid_points(model, 1, seed)
    *pyhf_point, a, b = point
    mu = point[model.parameters.get_index("mu")]
    for channel in workspace["channels"]:
        factors = compute_coupling_factors(channel["name"], mu, a, b)
        for sample in channel["samples"]:
            scale_sample(sample, factors.get(sample["name"], 1))
    expected = PyhfOracle(workspace).model.expected_actualdata(pyhf_point)
    np.testing.assert_allclose(model.expected_data(point)[: model.bin_count], expected, rtol=1e-10)


def test_random_formulas_equal_python():
    rng = random.Random(0)
    for _ in range(100):
        formula = f"({generate_formula(rng, depth=3)})**2 + k"
        factor = eval(formula, {"k": 0.7, "mu": 1.3, "sin": np.sin})
        [rate] = load_scaled_model(formula).expected_data([1.3, 0.7])
        assert rate == pytest.approx(40 + 11 * 1.3 * factor)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("zero_names", [(), ("a",), ("a", "b", "mu")])
def test_derivatives_equal_finite_differences(seed, zero_names):
    model = hepfit.load(generate_random_workspace(seed), analysis=COUPLING_ANALYSIS)
    [point] = sample_valid_points(model, 1, seed)
    point[[model.parameters.get_index(name) for name in zero_names]] = 0.0
    assert_exact_derivatives(model, point)


def test_derivatives_are_exact_where_formula_vanishes():
    assert_exact_derivatives(load_scaled_model("k - mu"), np.array([0.7, 0.7]))


@pytest.mark.parametrize("true_mu", [0.0, 0.04, 2.25])
@pytest.mark.parametrize("start", [0.0, 5.0])
def test_fit_with_square_root_does_not_stall_at_zero(true_mu, start):
    samples = [
        build_sample("sig", [10, 2], build_modifier("mu", "normfactor")),
        build_sample("interference", [-4, -9]),
        build_sample("bkg", [50, 60]),
    ]
    observed = [50 + 10 * true_mu - 4 * true_mu**0.5, 60 + 2 * true_mu - 9 * true_mu**0.5]
    analysis = {"scale": [{"samples": "interference", "formula": "sqrt(mu)"}]}
    model = hepfit.load(build_workspace({"SR": (observed, samples)}), analysis=analysis)
    result = hepfit.fit(model.with_parameters(start={"mu": start}), search="off")
    assert result["mu"].value == pytest.approx(true_mu, abs=1e-4)


def test_limit_on_coupling_is_square_root_of_limit_on_rate():
    parameters = {"k": {"bounds": [0, 9]}, "mu": {"fixed": True}}
    coupling_limit = hepfit.upper_limit(load_scaled_model("k**2", pois="k", parameters=parameters))
    rate_limit = hepfit.upper_limit(hepfit.load(build_counting_workspace(47, 11, 40)))
    assert coupling_limit.observed**2 == pytest.approx(rate_limit.observed, rel=1e-5)
    assert np.square(coupling_limit.expected) == pytest.approx(rate_limit.expected, rel=1e-5)


@pytest.mark.parametrize(
    ("formula", "analysis_overrides", "message"),
    [
        ("__import__('os').getcwd()", {}, "is not allowed"),
        ("k.real", {}, "is not allowed"),
        ("k^2", {}, r"x\*\*2"),
        ("2k", {}, "cannot read"),
        ("k # * 2", {}, "cannot read"),
        ("ln(k)", {}, "no function named 'ln'"),
        ("K", {}, "did you mean 'k'"),
        ("mu", {}, "parameter k is not in the workspace"),
        ("k * 9**9**9", {}, "scale 0, formula: .* has a number that is not finite"),
        ("k / 0", {}, "sample sig: the formula .* not finite"),
        ("sqrt(-k)", {}, "not finite"),
        ("k+" * 6000 + "k", {}, "over the limit"),
        ("-" * 300 + "k", {}, "nested deeper"),
        ("k*f", {"formulas": {"f": "g", "g": "f"}}, "depends on itself"),
        ("k", {"formulas": {"mu": "2"}}, "both a formula and a parameter"),
        ("k*f0", {"formulas": {f"f{i}": f"f{i + 1}+1" for i in range(2000)}}, "nested too deeply"),
        ("k", {"scale": [{"samples": "Sig", "formula": "k"}]}, "no sample matches Sig"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_load_rejects_invalid_formula(formula, analysis_overrides, message):
    with pytest.raises(hepfit.InputError, match=message):
        load_scaled_model(formula, **analysis_overrides)
