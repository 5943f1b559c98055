"""The interpolation codes of histosys and normsys."""

import numpy as np
import pytest

import hepfit
from tests.support.oracle import PyhfOracle, assert_matches_pyhf, sample_valid_points
from tests.support.points import build_point
from tests.support.simulated import (
    build_counting_workspace,
    build_histosys,
    build_normsys,
    generate_random_workspace,
)


@pytest.mark.parametrize(("histosys", "normsys"), [("code0", "code1"), ("code2", "code4")])
def test_interpolation_code_equals_pyhf(histosys, normsys):
    workspace = generate_random_workspace(5)
    codes = {"histosys": histosys, "normsys": normsys}
    model = hepfit.load(workspace, analysis={"interpolation": codes})
    settings = {modifier_type: {"interpcode": code} for modifier_type, code in codes.items()}
    points = sample_valid_points(model, 6)
    if histosys == "code2":  # which is discontinuous at |x| = 1 in pyhf
        points = np.where(model.parameters.start == 0, np.tanh(points), points)
    assert_matches_pyhf(model, PyhfOracle(workspace, modifier_settings=settings), points)


def test_code2_continues_along_its_tangents():
    workspace = build_counting_workspace(10, 0, 10, build_histosys("a", [14], [9]))
    model = hepfit.load(workspace, analysis={"interpolation": {"histosys": "code2"}})
    rates = model.expected_data([build_point(model, a=a) for a in (-2, -1, 1, 2)])[:, 0]
    np.testing.assert_allclose(rates, [9 + 0.5, 9, 14, 14 + 5.5])


def test_code_by_name_applies_to_one_modifier():
    systematics = [build_normsys("a", 1.3, 0.9), build_normsys("b", 1.3, 0.9)]
    workspace = build_counting_workspace(10, 0, 10, *systematics)
    interpolation = {"by_name": {"normsys": {"b": "code1"}}}
    model = hepfit.load(workspace, analysis={"interpolation": interpolation})
    points = [build_point(model, a=0.5), build_point(model, b=0.5)]
    code4_rate = PyhfOracle(workspace).model.expected_data(points[0])[0]
    np.testing.assert_allclose(model.expected_data(points)[:, 0], [code4_rate, 10 * 1.3**0.5])


@pytest.mark.parametrize("x", [-1.7, -0.3, 0, 0.2, 0.5, 2])
def test_combine_code_equals_asymmetric_log_normal(x):
    workspace = build_counting_workspace(5, 1, 10, build_normsys("k", 1.6, 0.9))
    model = hepfit.load(workspace, analysis={"interpolation": {"normsys": "combine"}})
    t = np.clip(2 * x, -1, 1)
    smooth_sign = t * (3 * t**4 - 10 * t**2 + 15) / 8
    log_hi = np.log(1.6)
    log_lo = -np.log(0.9)
    log_kappa = (log_hi + log_lo) / 2 + (log_hi - log_lo) / 2 * smooth_sign
    rate = model.expected_data(build_point(model, k=x, mu=0))[0]
    assert rate == pytest.approx(10 * np.exp(x * log_kappa))
