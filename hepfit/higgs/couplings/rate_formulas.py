"""Formulas for cross sections and widths, relative to the SM, in terms of the couplings."""

from collections.abc import Sequence

from hepfit.errors import InputError
from hepfit.higgs.standard_model.loops import CouplingCoefficients
from hepfit.higgs.standard_model.reference import StandardModelReference

# The effective coupling of each loop-induced decay.
LOOP_COUPLINGS = {"gg": "g", "gammagamma": "gamma", "Zgamma": "Zgamma"}

# Rates that are proportional to the square of one coupling.
_PRODUCTION_COUPLINGS = {"WH": "W", "qqZH": "Z", "ttH": "t", "bbH": "b"}
_DECAY_COUPLINGS = {
    "WW": "W",
    "ZZ": "Z",
    "tt": "t",
    "bb": "b",
    "cc": "c",
    "ss": "b",
    "tautau": "tau",
    "mumu": "mu",
}
# Added to the total width, so that vanishing couplings give a rate of 0 instead of 0 / 0.
_MIN_TOTAL_WIDTH = 1e-60


def format_width_formulas(
    reference: StandardModelReference, free_names: Sequence[str]
) -> dict[str, str]:
    """Return the formulas `Gamma_<decay>` of the partial widths, and `width` of their total."""
    formulas = {
        f"Gamma_{decay}": f"kappa_{_DECAY_COUPLINGS[decay]}**2"
        for decay in reference.branching_ratios
        if decay in _DECAY_COUPLINGS
    }
    for decay, coupling in LOOP_COUPLINGS.items():
        name = f"Gamma_{decay}"
        if f"kappa_{coupling}" in free_names:
            formulas[name] = f"kappa_{coupling}**2"
        else:
            formulas[name] = _format_polynomial(reference.coupling_coefficients[name])
    terms = [
        _format_term(ratio, f"Gamma_{decay}") for decay, ratio in reference.branching_ratios.items()
    ]
    formulas["width"] = " + ".join([*terms, repr(_MIN_TOTAL_WIDTH)])
    return formulas


def format_cross_section_formula(
    mode: str, reference: StandardModelReference, free_names: Sequence[str]
) -> str:
    """Return the formula for the cross section of the production `mode`, relative to the SM."""
    cross_sections = reference.cross_sections
    if mode == "ZH" and not cross_sections["ggZH"]:
        mode = "qqZH"
    if mode in _PRODUCTION_COUPLINGS:
        return f"kappa_{_PRODUCTION_COUPLINGS[mode]}**2"
    if mode == "ggF" and "kappa_g" in free_names:
        return "kappa_g**2"
    if not cross_sections.get(mode):
        raise InputError(f"there is no SM cross section for {mode} at this mass and energy")

    if mode == "ZH":
        quark_initiated = cross_sections["ZH"] - cross_sections["ggZH"]
        components = {"qqZH": quark_initiated, "ggZH": cross_sections["ggZH"]}
    elif mode == "tH":
        components = {"tHq": cross_sections["tHq"], "tHW": cross_sections["tHW"]}
    else:
        return _format_polynomial(reference.coupling_coefficients[mode])
    terms = []
    for component, cross_section in components.items():
        if cross_section:
            formula = format_cross_section_formula(component, reference, free_names)
            terms.append(_format_term(cross_section / cross_sections[mode], f"({formula})"))
    return " + ".join(terms)


def _format_term(coefficient: float, factor: str) -> str:
    # The repr of a NumPy float is a function call, which a formula cannot contain.
    return f"{float(coefficient)!r} * {factor}"


def _format_polynomial(coefficients: CouplingCoefficients) -> str:
    return " + ".join(
        _format_term(coefficient, f"kappa_{first} * kappa_{second}")
        for (first, second), coefficient in coefficients.items()
    )
