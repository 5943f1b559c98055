"""Uncertainties of yields and pulls where the Hessian fails, against SciPy and closed forms."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.stats import poisson

import hepfit
from hepfit.inference.diagnostics import yield_intervals
from hepfit.inference.diagnostics.yield_derivatives import YieldAggregator, YieldEvaluation
from tests.support.oracle import PyhfOracle
from tests.support.simulated import (
    build_counting_workspace,
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)


def build_validation_region_model(*variations):
    """Return a control region that measures k, and a masked region with the `variations`."""
    factor = build_modifier("k", "normfactor")
    channels = {
        "CR": ([10_000], [build_sample("bkg", [10_000], factor)]),
        "VR": ([125], [build_sample("bkg", [100], factor, *variations)]),
    }
    return hepfit.load(build_workspace(channels, poi="")).with_masks(mask="VR")


def build_mc_statistics_model():
    def build_mc_sample(name, yields, *modifiers):
        return build_sample(name, yields, build_modifier("mc", "staterror", [2.0, 3.0]), *modifiers)

    top_modifiers = [build_normsys("a", 1.2, 0.9), build_histosys("b", [90, 60], [105, 45])]
    samples = [
        build_mc_sample("sig", [10, 20], build_modifier("mu", "normfactor")),
        build_mc_sample("top", [100, 50], *top_modifiers),
        build_mc_sample("other", [30, 15]),
    ]
    workspace = build_workspace({"SR": ([150, 75], samples)})
    return hepfit.load(workspace, analysis={"moving_errors": ["mc"]})


def find_quantity_distances(oracle, minimum, compute_quantity):
    """Return how far a quantity can fall and rise at q <= 1, by SLSQP on pyhf's likelihood."""
    central_value = compute_quantity(minimum.x)

    def compute_margin(point):
        return minimum.fun + 1 - oracle.compute_twice_nll(point)

    def compute_negative_distance(point, sign):
        return -sign * (compute_quantity(point) - central_value)

    distances = []
    for sign in (-1, 1):
        results = [
            minimize(
                compute_negative_distance,
                np.where(minimum.x == 0, 0.0, minimum.x + offset),
                args=(sign,),
                method="SLSQP",
                bounds=oracle.model.config.suggested_bounds(),
                constraints={"type": "ineq", "fun": compute_margin},
                tol=1e-6,
            )
            for offset in (-0.01, 0.01)
        ]
        distances.append(max(-result.fun for result in results if result.success))
    return np.array(distances)


def find_parameter_distances(oracle, minimum, index):
    """Return how far a parameter can fall and rise at q <= 1."""

    def compute_residual(shift):
        conditional = oracle.find_minimum(minimum.x, {index: minimum.x[index] + shift})
        return conditional.fun - minimum.fun - 1

    return np.array([-brentq(compute_residual, -2, 0), brentq(compute_residual, 0, 2)])


@pytest.mark.parametrize(("stage", "expected_down"), [("prefit", 0.0), ("postfit", 1.0)])
def test_yields_cover_same_sign_variation(stage, expected_down):
    result = hepfit.yields(build_validation_region_model(build_normsys("model", 1.3, 1.25)))
    total = getattr(result, stage)["VR"].total
    assert total.sum_error_up == pytest.approx(30, rel=0.01)
    assert total.sum_error_down == pytest.approx(expected_down, abs=0.1)
    assert total.errors == pytest.approx((total.sum_error_up + total.sum_error_down) / 2)
    assert "+30" in str(result)


def test_yields_combine_variations_without_gradient():
    variations = [build_histosys(name, [120], [120]) for name in "ab"]
    result = hepfit.yields(build_validation_region_model(*variations).with_parameters(fix={"k": 1}))
    angles = np.linspace(0, np.pi / 2, 2001)
    alphas = np.array([np.cos(angles), np.sin(angles)])
    shifts = 20 * alphas**2 * (15 - 10 * alphas**2 + 3 * alphas**4) / 8  # pyhf's code4p
    for stage in (result.prefit, result.postfit):
        assert stage["VR"].total.sum_error_up == pytest.approx(shifts.sum(axis=0).max(), rel=0.01)


def test_prefit_yield_has_interval_of_product_of_log_normals():
    variations = [build_normsys(name, 1.3, 1 / 1.3) for name in "abcd"]
    model = hepfit.load(build_counting_workspace(100, 5, 100, *variations))
    background = hepfit.yields(model, postfit=False).prefit["SR"].background
    assert background.sum_error_down == pytest.approx(100 - 100 / 1.3**2, rel=0.01)
    assert background.sum_error_up == pytest.approx(100 * 1.3**2 - 100, rel=0.01)


@pytest.mark.parametrize("count", [0, 1, 4])
def test_postfit_yield_has_poisson_interval(count):
    def compute_residual(rate):
        return 2 * (poisson.logpmf(count, count) - poisson.logpmf(count, rate)) - 1

    low = brentq(compute_residual, 1e-9, count) if count else 0.0
    high = brentq(compute_residual, count + 1e-9, 50)
    samples = [build_sample("bkg", [2.0], build_modifier("mu", "normfactor"))]
    model = hepfit.load(build_workspace({"SR": ([count], samples)}))
    total = hepfit.yields(model).postfit["SR"].total
    assert total.sum_error_down == pytest.approx(count - low, rel=0.01, abs=1e-6)
    assert total.sum_error_up == pytest.approx(high - count, rel=0.01, abs=1e-6)


def test_postfit_yields_of_bins_samples_and_sums_equal_scipy():
    background = build_sample(
        "bkg",
        [6, 2],
        build_normsys("rate", 1.5, 0.8),
        build_histosys("shape", [7, 3.5], [5.5, 1.8]),
        build_modifier("mc", "shapesys", [1.0, 1.5]),
    )
    signal = build_sample("sig", [1, 3], build_modifier("mu", "normfactor"))
    workspace = build_workspace({"SR": ([7, 1], [signal, background])})
    model = hepfit.load(workspace)
    oracle = PyhfOracle(workspace)
    minimum = oracle.find_minimum(model.parameters.start)

    def sum_yields(sample_indices, bin_indices, point):
        rates = oracle.model.main_model.expected_data(point, return_by_sample=True)
        return rates[np.ix_(sample_indices, bin_indices)].sum()

    channel = hepfit.yields(model).postfit["SR"]
    pyhf_sample_indices = {"bkg": [0], "sig": [1], "total": [0, 1]}
    for name, result in {**channel.samples, "total": channel.total}.items():
        for bin_index in (0, 1, None):
            bin_indices = [0, 1] if bin_index is None else [bin_index]
            compute_yield = partial(sum_yields, pyhf_sample_indices[name], bin_indices)
            expected = find_quantity_distances(oracle, minimum, compute_yield)
            _, symmetric, down, up = result.select_bin(bin_index)
            assert symmetric == pytest.approx(expected.mean(), rel=0.04)
            assert [down, up] == pytest.approx(expected, abs=0.04 * expected.mean())


def test_yields_skip_profile_where_propagation_is_linear(monkeypatch):
    monkeypatch.setattr(yield_intervals, "_YieldProfiler", None)
    workspace = build_counting_workspace(11_000, 1000, 10_000, build_normsys("a", 1.01, 0.99))
    total = hepfit.yields(hepfit.load(workspace)).postfit["SR"].total
    assert total.sum_error == pytest.approx(11_000**0.5, rel=1e-3)


@pytest.mark.parametrize("uses_asimov_data", [False, True])
def test_backgrounds_with_yield_dependent_mc_uncertainties_are_not_signal(uses_asimov_data):
    model = build_mc_statistics_model()
    if uses_asimov_data:
        model = hepfit.with_asimov_data(model)
    channel = hepfit.yields(model).prefit["SR"]
    assert channel.signals == ("sig",)
    assert channel.background.sum == pytest.approx(195)


@pytest.mark.parametrize(
    "build_model", [build_mc_statistics_model, lambda: hepfit.higgs.load("lhc-run1", "kv-kf")]
)
def test_yield_gradients_equal_finite_differences(build_model):
    model = build_model()
    aggregator = YieldAggregator(model, set())
    point = model.parameters.start + 0.1
    step = 1e-6
    offsets = step * np.eye(len(point))
    differences = aggregator.evaluate_yields(point + offsets)
    differences -= aggregator.evaluate_yields(point - offsets)
    expected = differences.T / (2 * step)
    points = np.tile(point, (len(expected), 1))
    gradients = YieldEvaluation(aggregator, np.arange(len(points)), points).compute_gradients()
    assert gradients == pytest.approx(expected, rel=1e-5, abs=1e-4)


def test_pulls_and_fit_let_poi_leave_its_bound():
    workspace = build_counting_workspace(99, 10, 100, build_normsys("s", 1.2, 0.8))
    model = hepfit.load(workspace)
    oracle = PyhfOracle(workspace)
    minimum = oracle.find_minimum(model.parameters.start)
    expected = find_parameter_distances(oracle, minimum, model.parameters.get_index("s"))
    pulls = hepfit.pulls(model)
    pull = pulls["s"]
    assert [pull.constraint_down, pull.constraint_up] == pytest.approx(expected, rel=0.01)
    assert pull.constraint == pytest.approx(expected.mean(), rel=0.01)
    assert hepfit.fit(model)["s"].error == pytest.approx(expected.mean(), rel=0.01)
    assert pulls["mu"].error is None
    assert pulls["mu"].error_down == 0


def test_pull_of_per_bin_parameter_has_poisson_interval():
    def compute_residual(gamma):
        return 4 * (gamma - 1 - np.log(gamma)) - 1

    samples = [build_sample("bkg", [1.0], build_modifier("mc", "shapesys", [1.0]))]
    pull = hepfit.pulls(hepfit.load(build_workspace({"SR": ([1], samples)}, poi="")))["mc[0]"]
    assert pull.error_down == pytest.approx(1 - brentq(compute_residual, 0.01, 1), rel=0.01)
    assert pull.error_up == pytest.approx(brentq(compute_residual, 1, 9) - 1, rel=0.01)


def test_top_impacts_include_same_sign_variation():
    variations = [build_histosys("even", [1100], [1100]), build_normsys("odd", 1.01, 0.99)]
    model = hepfit.load(build_counting_workspace(2000, 1000, 1000, *variations))
    result = hepfit.impacts(model, top=1)
    assert list(result.ranking) == ["even"]
    assert result["even"].postfit_up == pytest.approx(-0.1, rel=0.01)
    assert result["even"].postfit_down == pytest.approx(-0.1, rel=0.01)
    low, high = hepfit.fit(model, minos="mu")["mu"].interval
    assert result.breakdown["total"].error == pytest.approx((high - low) / 2, rel=0.01)


def test_goodness_of_fit_uses_toys_for_few_events():
    sample = build_sample("bkg", [1.5], build_normsys("a", 1.0, 1.0))
    model = hepfit.load(build_workspace({"SR": ([0], [sample])}, poi=""))
    result = hepfit.goodness_of_fit(model.with_parameters(fix={"a": 0}))
    counts = np.arange(40)
    deviances = poisson.logpmf(counts, counts) - poisson.logpmf(counts, 1.5)
    exact = poisson.pmf(counts, 1.5)[deviances >= deviances[0]].sum()
    assert abs(result.p_value - exact) < 3 * result.p_error < abs(result.p_asymptotic - exact)


@pytest.mark.parametrize(
    "compute_result",
    [
        hepfit.fit,
        hepfit.pulls,
        hepfit.yields,
        hepfit.impacts,
        hepfit.correlations,
        hepfit.goodness_of_fit,
        hepfit.bayesian_limit,
        lambda model: hepfit.posterior(model, precision=0.05),
        lambda model: hepfit.fit(hepfit.higgs.load(model, "mu-production")),
        lambda model: hepfit.yields(hepfit.higgs.load(hepfit.with_asimov_data(model))),
    ],
)
def test_result_does_not_depend_on_blinded_count(compute_result):
    def compute_json_values(blinded_count):
        signal = build_sample("ggF_WW", [5, 8, 20], build_modifier("mu", "normfactor"))
        background = build_sample("bkg", [60, 20, 4], build_normsys("a", 1.3, 0.9))
        workspace = build_workspace({"SR": ([66, 30, blinded_count], [signal, background])})
        return compute_result(hepfit.load(workspace).with_masks(blind="SR[2]")).to_json_values()

    assert compute_json_values(3) == compute_json_values(70)


def test_last_bin_of_sbottom_has_profile_interval(reference):
    directory = reference / "workspaces/atlas-sbottom/RegionA"
    patch_path = directory / "patch.sbottom_1400_950_60.json"
    model = hepfit.load(directory / "BkgOnly.json", patch=patch_path)
    minimum = hepfit.fit(model).twice_nll
    bin_index = model.bin_count - 1

    def fit_other_count(count):
        """Return a point on the profile likelihood of the bin's rate."""
        data = model.data.copy()
        data[bin_index] = count
        return hepfit.fit(model.with_data(data)).values

    count = brentq(lambda count: model.twice_nll(fit_other_count(count)) - minimum - 1, 2, 12)
    rate = model.expected_data(fit_other_count(count))[bin_index]
    total = hepfit.yields(model).postfit["SR_meff"].total
    assert total.errors_up[-1] == pytest.approx(rate - total.values[-1], rel=0.01)
    assert total.errors_up[-1] > 1.5 * total.errors_down[-1]
