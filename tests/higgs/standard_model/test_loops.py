"""Tests of the leading-order loop amplitudes against reference values."""

import numpy as np
import pytest

from hepfit import InputError
from hepfit.higgs import loop_coefficients
from hepfit.higgs.standard_model.loops import compute_boson_amplitude, compute_fermion_amplitude
from tests.support.method_values import CASES


@pytest.mark.parametrize(("decay", "key"), [("gammagamma", "kappa_gamma2"), ("gg", "kappa_g2")])
def test_loop_coefficients_match_reference(decay, key):
    case = CASES["kappa_loops"]
    coefficients = loop_coefficients(**case.inputs)[decay]
    for product, expected in case.expected[key].items():
        first, second = product.split("*")
        assert coefficients[first, second] == case.approx(expected)


def test_photon_amplitudes_match_reference():
    case = CASES["kappa_loops"]
    top_amplitude = 4 / 3 * compute_fermion_amplitude(case.inputs["m_H"], case.inputs["m_t"])
    w_amplitude = compute_boson_amplitude(case.inputs["m_H"], case.inputs["m_W"])
    assert np.real([top_amplitude, w_amplitude]) == case.approx(
        case.expected["top_and_W_amplitudes"]
    )


def test_loop_coefficients_reject_mass_of_zero():
    with pytest.raises(InputError, match="`m_b`"):
        loop_coefficients(m_b=0)
