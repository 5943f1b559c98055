"""Tests of the (a, c) plane and of the composite Higgs models."""

import numpy as np
import pytest

import hepfit
from hepfit import InputError, higgs
from hepfit.higgs.standard_model.reference import StandardModelReference
from tests.support.method_values import CASES

XI_VALUES = np.array([0.0, 0.1, 0.5, 0.8])


def build_paper_reference():
    """Return the SM of Azatov, Contino and Galloway, whose photon amplitude is 1.8 c - 8.3 a."""
    inputs = CASES["azatov_rates"].inputs
    fermionic = {("t", "t"): 1.0}
    bosonic = {("W", "W"): 1.0}
    photon_coefficients = {
        ("t", "t"): 1.8**2 / 6.5**2,
        ("t", "W"): -2 * 1.8 * 8.3 / 6.5**2,
        ("W", "W"): 8.3**2 / 6.5**2,
    }
    total_ratio = sum(inputs["BR"].values())
    return StandardModelReference(
        cross_sections=inputs["cross_sections_pb"] | {"ggZH": 0},
        branching_ratios={decay: ratio / total_ratio for decay, ratio in inputs["BR"].items()},
        coupling_coefficients={
            "ggF": fermionic,
            "VBF": bosonic,
            "Gamma_gg": fermionic,
            "Gamma_gammagamma": photon_coefficients,
            "Gamma_Zgamma": bosonic,
        },
    )


def test_rate_ratios_with_paper_inputs_match_reference():
    case = CASES["azatov_rates"]
    for (a, c), expected in zip(case.inputs["a_c"], case.expected, strict=True):
        ratios = higgs.rate_ratios(a, c, reference=build_paper_reference())
        values = [
            ratios["inclusive_gammagamma"],
            ratios["inclusive_WW"],
            ratios["VBF_gammagamma"],
            ratios["VBF_gammagamma"] / a**2,
            ratios["VBF_WW"] / a**2,
        ]
        assert np.array(values) == case.approx(list(expected.values()))


def test_rate_ratios_with_bundled_inputs_approximate_reference():
    case = CASES["azatov_rates"]
    a, c = np.transpose(case.inputs["a_c"])
    expected = [values["R_gammagamma"] for values in case.expected]
    assert higgs.rate_ratios(a, c)["inclusive_gammagamma"] == pytest.approx(expected, rel=0.03)


def test_rate_ratios_use_values_at_given_mass():
    ratios = higgs.rate_ratios([1.0, 1.0], [2.0, -2.0], 600)
    # At 600 GeV: the branching ratios to WW, ZZ and top quarks, and the ggF and VBF cross sections.
    width_ratio = 0.558 + 0.272 + 4 * 0.1695
    production_ratio = (4 * 0.3445 + 0.06242) / 0.40692
    assert ratios["inclusive_ZZ"] == pytest.approx(production_ratio / width_ratio, rel=1e-3)


def test_rate_ratios_reject_mass_outside_tables():
    with pytest.raises(InputError, match="110 to 600 GeV"):
        higgs.rate_ratios(1, 1, 700)


@pytest.mark.parametrize("model_name", ["mchm4", "mchm5"])
def test_composite_model_is_curve_in_a_c_plane(model_name):
    a, c = higgs.composite_couplings(model_name, XI_VALUES)
    curve_likelihood = hepfit.likelihood_of(higgs.load("cms-2011", model_name, mass=140))
    plane_likelihood = hepfit.likelihood_of(higgs.load("cms-2011", "a-c", mass=140))
    assert curve_likelihood(xi=XI_VALUES) == pytest.approx(plane_likelihood(a=a, c=c))


@pytest.mark.parametrize(("model_name", "is_common_factor"), [("mchm4", True), ("mchm5", False)])
def test_strength_limit_rescales_standard_limit(model_name, is_common_factor):
    a, c = higgs.composite_couplings(model_name, XI_VALUES)
    limits = higgs.strength_limit("cms-2011", a, c, 140)
    assert limits[0] == pytest.approx(hepfit.reconstruct("cms-2011", 140).observed)
    assert (limits * (1 - XI_VALUES) == pytest.approx(limits[0])) == is_common_factor


def test_epsilon_shifts_match_reference():
    case = CASES["azatov_epsilon"]
    shifts = higgs.epsilon_shifts(np.sqrt(case.inputs["a2"]), case.inputs["m_h"])
    assert np.transpose(shifts) == case.approx(case.expected)


def test_rate_ratios_accept_numpy_mass():
    # No other test uses this mass, so the SM values are not cached for a Python float.
    ratios = higgs.rate_ratios(1.0, 1.0, np.float64(121.5), np.float64(8))
    assert list(ratios.values()) == pytest.approx([1.0] * len(ratios))


def test_strength_limit_rejects_nan_coupling():
    with pytest.raises(InputError, match="`a` must be finite, got nan"):
        higgs.strength_limit("cms-2011", [np.nan, 1], 1, 125)


def test_composite_couplings_are_separate_arrays():
    a, c = higgs.composite_couplings("mchm4", [0.1, 0.2])

    assert not np.shares_memory(a, c)
