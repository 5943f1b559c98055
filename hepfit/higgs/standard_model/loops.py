"""The loop-induced couplings to photons and gluons, at leading order."""

import cmath
from collections.abc import Mapping
from itertools import combinations_with_replacement

from hepfit.higgs.standard_model.constants import BOTTOM_POLE_MASS, TAU_MASS, TOP_MASS, W_MASS
from hepfit.validation import validate_positive

# The coefficient of each product of two couplings in a rate.
type CouplingCoefficients = dict[tuple[str, str], float]

# The number of colors times the squared electric charge.
_TOP_CHARGE_FACTOR = 4 / 3
_BOTTOM_CHARGE_FACTOR = 1 / 3


def loop_coefficients(
    m_H: float = 125.09,
    m_t: float = TOP_MASS,
    m_b: float = BOTTOM_POLE_MASS,
    m_tau: float = TAU_MASS,
    m_W: float = W_MASS,
) -> dict[str, CouplingCoefficients]:
    """Compute kappa_gamma^2 and kappa_g^2 as polynomials in the other couplings, at leading order.

    Coupling models use this result only if they are given a Higgs mass. Otherwise they use the
    coefficients of the LHC Higgs Working Group, which include higher orders.

    Args:
        m_H: The Higgs mass in GeV, by default 125.09.
        m_t: The top mass in GeV, by default 172.5.
        m_b: The bottom mass in GeV, by default 4.75.
        m_tau: The tau mass in GeV, by default 1.777.
        m_W: The W mass in GeV, by default 80.385.

    Returns:
        For "gammagamma" and "gg", the coefficient of each pair of couplings, such as ("t", "W").

    Raises:
        InputError: A mass is not a positive number.
    """
    masses = {"m_H": m_H, "m_t": m_t, "m_b": m_b, "m_tau": m_tau, "m_W": m_W}
    for name, mass in masses.items():
        validate_positive(mass, f"`{name}`")
    top_amplitude = compute_fermion_amplitude(m_H, m_t)
    bottom_amplitude = compute_fermion_amplitude(m_H, m_b)
    photon_amplitudes = {
        "t": _TOP_CHARGE_FACTOR * top_amplitude,
        "b": _BOTTOM_CHARGE_FACTOR * bottom_amplitude,
        "tau": compute_fermion_amplitude(m_H, m_tau),
        "W": compute_boson_amplitude(m_H, m_W),
    }
    gluon_amplitudes = {"t": top_amplitude, "b": bottom_amplitude}
    return {
        "gammagamma": _expand_squared_sum(photon_amplitudes),
        "gg": _expand_squared_sum(gluon_amplitudes),
    }


def compute_fermion_amplitude(higgs_mass: float, fermion_mass: float) -> complex:
    """Return the amplitude of a spin-1/2 loop."""
    x = (higgs_mass / (2 * fermion_mass)) ** 2
    return 2 * (x + (x - 1) * _compute_form_factor(x)) / x**2


def compute_boson_amplitude(higgs_mass: float, boson_mass: float) -> complex:
    """Return the amplitude of a spin-1 loop."""
    x = (higgs_mass / (2 * boson_mass)) ** 2
    return -(2 * x**2 + 3 * x + 3 * (2 * x - 1) * _compute_form_factor(x)) / x**2


def _compute_form_factor(x: float) -> complex:
    """Return f(x) for x = m_H^2 / (4 m^2), which is complex above the pair threshold."""
    if x <= 1:
        return cmath.asin(x**0.5) ** 2
    beta = (1 - 1 / x) ** 0.5
    return -((cmath.log((1 + beta) / (1 - beta)) - 1j * cmath.pi) ** 2) / 4


def _expand_squared_sum(amplitudes: Mapping[str, complex]) -> CouplingCoefficients:
    """Expand |sum of kappa * amplitude|^2, normalized to 1 in the SM."""
    standard_rate = abs(sum(amplitudes.values())) ** 2
    coefficients = {}
    for first, second in combinations_with_replacement(amplitudes, 2):
        multiplicity = 1 if first == second else 2
        interference = (amplitudes[first] * amplitudes[second].conjugate()).real
        coefficients[first, second] = multiplicity * interference / standard_rate
    return coefficients
