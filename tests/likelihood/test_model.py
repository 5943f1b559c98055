"""The likelihood of a model, compared with pyhf and with finite differences."""

from decimal import Decimal

import numpy as np
import pytest

import hepfit
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.workspace.analysis_file import read_analysis
from tests.support.oracle import (
    PyhfOracle,
    assert_exact_derivatives,
    assert_matches_pyhf,
    sample_valid_points,
)
from tests.support.points import build_point
from tests.support.simulated import (
    build_counting_workspace,
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
    generate_random_workspace,
)
from tests.support.two_regions import build_two_region_workspace

INTERPOLATIONS = [
    {"histosys": "code4p", "normsys": "code4"},
    {"histosys": "code0", "normsys": "code1"},
    {"histosys": "code2", "normsys": "code4"},
    {"histosys": "code4p", "normsys": "code4"},
]
PYHF_DEFAULT_UPPER_BOUND = 10


@pytest.mark.parametrize("seed", range(24))
def test_model_equals_pyhf(seed):
    workspace = generate_random_workspace(seed)
    model = hepfit.load(workspace)
    oracle = PyhfOracle(workspace)
    assert_matches_pyhf(model, oracle, sample_valid_points(model, 4, seed))
    config = oracle.model.config
    parameters = model.parameters
    assert parameters.start.tolist() == config.suggested_init()
    assert parameters.fixed.tolist() == config.suggested_fixed()
    lower, upper = np.transpose(config.suggested_bounds())
    upper[(upper == PYHF_DEFAULT_UPPER_BOUND) & ~parameters.has_stated_bounds] = np.inf
    np.testing.assert_array_equal([parameters.lower, parameters.upper], [lower, upper])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("zero_names", [(), ("mu",), ("mu", "k_top", "transfer")])
def test_derivatives_equal_finite_differences(seed, zero_names):
    workspace = generate_random_workspace(seed)
    for channel in workspace["channels"]:
        bin_count = len(channel["samples"][0]["data"])
        channel["samples"].append(build_sample("floor", [30.0] * bin_count))
    interpolation = INTERPOLATIONS[seed % len(INTERPOLATIONS)]
    model = hepfit.load(workspace, analysis={"interpolation": interpolation})
    [point] = sample_valid_points(model, 1, seed)
    for name in model.parameters.slices.keys() & set(zero_names):
        point[model.parameters.slices[name]] = 0.0
    assert_exact_derivatives(model, point)


@pytest.mark.parametrize("method_name", ["twice_nll", "gradient", "hessian"])
def test_batch_equals_single_points(method_name):
    model = hepfit.load(generate_random_workspace(1))
    method = getattr(model, method_name)
    points = sample_valid_points(model, 5)
    data_sets = model.expected_data(points[::-1])
    expected = [method(point, data) for point, data in zip(points, data_sets, strict=True)]
    np.testing.assert_allclose(method(points, data_sets), expected, rtol=1e-10, atol=1e-9)


def test_twice_nll_is_accurate_for_very_tight_shapesys():
    shapesys = build_modifier("tight", "shapesys", [1e-4])
    model = hepfit.load(build_counting_workspace(50, 0, 50, shapesys))
    tau = Decimal(model.parameters.constraint_widths[1])
    gamma = 1 + 3e-6
    expected = 2 * tau * (Decimal(gamma) - 1 - Decimal(gamma).ln())
    increase = model.twice_nll([0, gamma]) - model.twice_nll([0, 1])
    assert tau > 2e11
    assert increase == pytest.approx(float(expected), rel=1e-8)


def test_twice_nll_is_infinite_for_negative_rate_without_events():
    model = hepfit.load(build_counting_workspace(0, 1, 0.5, build_histosys("a", [3], [-2])))
    assert model.twice_nll([-1, 0]) == np.inf


def test_twice_nll_rejects_point_of_wrong_length():
    with pytest.raises(hepfit.InputError, match=r"rows of length 1, got the shape \(2,\)"):
        hepfit.load(build_counting_workspace(5, 1, 4)).twice_nll([1, 2])


def test_with_parameters_fixes_whole_group():
    systematics = [build_normsys("jet_a", 1.1, 0.9), build_normsys("jet_b", 1.2, 0.8)]
    workspace = build_counting_workspace(12, 1, 10, *systematics)
    model = hepfit.load(workspace, analysis={"groups": {"jets": "jet_*"}})
    parameters = model.with_parameters(fix={"jets": None}).parameters
    assert parameters.fixed.tolist() == [False, True, True]


def test_with_analysis_keeps_overrides_data_and_warnings():
    content = {"parameters": {"c": {}}, "scale": [{"samples": "sig", "formula": "c**2"}]}
    warning = ResultWarning(WarningCode.ASIMOV_DATA, "simulated")
    original = hepfit.load(build_two_region_workspace())
    data = original.expected_data(build_point(original, mu=2, jes=0.5))

    def apply_overrides(model):
        model = model.with_parameters(fix={"k": 1.1}, bounds={"mu": (-3, 4)}, start={"jes": 0.2})
        return model.with_data(data).with_warnings(warning)

    model = apply_overrides(original).with_analysis(read_analysis(content))
    expected = apply_overrides(hepfit.load(build_two_region_workspace(), analysis=content))
    assert model.compute_fingerprint() == expected.compute_fingerprint()
    assert model.warnings == (warning,)
    point = build_point(model, c=1.5)
    assert model.twice_nll(point) == expected.twice_nll(point)


def test_poi_index_requires_single_poi():
    model = hepfit.load(build_two_region_workspace()).with_parameters(pois=["k", "jes"])
    with pytest.raises(hepfit.InputError, match=r"several POIs \(k and jes\)"):
        hepfit.hypotest(model)
    model = model.with_parameters(pois="mu")
    assert model.parameters.labels[model.poi_index] == "mu"
    assert hepfit.hypotest(model).poi == "mu"
