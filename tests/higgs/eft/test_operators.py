"""Tests of the response to effective operators, and of the scales that follow from it."""

import math

import numpy as np
import pytest

from hepfit.higgs.eft.operators import (
    FIRST_ORDER_WINDOW,
    build_warsaw_response,
    compute_implied_scale,
    compute_published_scale,
    compute_sextic_scale,
)
from hepfit.higgs.standard_model.data_tables import read_data_table
from tests.support.method_values import CASES


def test_first_order_window_matches_reference():
    case = CASES["phase_transition"]
    scales = sorted(compute_sextic_scale(c6bar) for c6bar in FIRST_ORDER_WINDOW)
    assert np.array(FIRST_ORDER_WINDOW) == case.approx(case.expected["c6bar"])
    assert np.array(scales) == case.approx(case.expected["Lambda_GeV"])


def test_implied_scales_match_reference():
    case = CASES["phase_transition"]
    *_, expected_implied_scale, expected_published_scale = case.expected.values()
    assert compute_implied_scale(10) == case.approx(expected_implied_scale)
    assert compute_published_scale(10) == case.approx(expected_published_scale)


def compute_pair_production_rate(phi=0.0, phiBox=0.0, uphi_33=0.0, phiG=0.0):
    """Evaluate the tabulated polynomial at 13 TeV."""
    top_shift = 246 * uphi_33 / (2**0.5 * 172.5)
    gluon_coupling = 12 * math.pi * phiG / 0.118
    couplings = {
        "kl": 1 - 2 * (246 / 125) ** 2 * phi + 3 * phiBox,
        "kt": 1 + phiBox - top_shift,
        "c2": phiBox - 1.5 * top_shift,
        "cg": gluon_coupling,
        "c2g": -gluon_coupling,
    }
    (row,) = [row for row in read_data_table("higgs-pairs") if row["sqrt_s_tev"] == "13"]
    rate = 0.0
    for term in row["coefficients"].split():
        product, coefficient = term.split(":")
        rate += float(coefficient) * math.prod(couplings[name] for name in product.split("*"))
    return rate


@pytest.mark.parametrize("name", ["phi", "phiBox", "uphi_33", "phiG"])
def test_pair_production_slope_matches_finite_difference(name):
    step = 1e-7
    upper_rate = compute_pair_production_rate(**{name: step})
    lower_rate = compute_pair_production_rate(**{name: -step})
    response = build_warsaw_response(13.0)
    slope = response.get_slopes("hh")[response.coefficients.index(name)]
    assert slope == pytest.approx((upper_rate - lower_rate) / (2 * step), rel=1e-5)
