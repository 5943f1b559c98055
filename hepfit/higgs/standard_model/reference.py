"""Standard Model cross sections and branching ratios, and their dependence on the couplings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.higgs.standard_model.constants import ENERGIES, HIGGS_MASS, RUN1_ENERGIES, RUN2_ENERGY
from hepfit.higgs.standard_model.data_tables import (
    DataRow,
    parse_polynomial,
    read_data_table,
    select_energy_rows,
    select_nearest_energy_row,
)
from hepfit.higgs.standard_model.loops import CouplingCoefficients, loop_coefficients
from hepfit.higgs.standard_model.processes import PartialComposition, Process

# The range of the tables by Higgs mass, in GeV.
_MIN_MASS = 110
_MAX_MASS = 600
# The SM values at 125 GeV apply within this distance in GeV.
_MASS_TOLERANCE = 1.0


@dataclass(frozen=True, slots=True)
class StandardModelReference:
    """The Standard Model at one Higgs mass and collision energy.

    Attributes:
        cross_sections: The cross section of each production mode, in pb.
        branching_ratios: The branching ratio of each decay; they sum to 1.
        coupling_coefficients: For each production mode and each `Gamma_<decay>` that depends on
            several couplings, its ratio to the SM as a polynomial in those couplings.
    """

    cross_sections: Mapping[str, float]
    branching_ratios: Mapping[str, float]
    coupling_coefficients: Mapping[str, CouplingCoefficients]

    def complete_composition(
        self, composition: PartialComposition, location: str
    ) -> dict[Process, float]:
        """Return normalized fractions; a fraction of None is proportional to the SM rate."""
        weights = {}
        for (production, decay), fraction in composition.items():
            if fraction is None:
                fraction = self.cross_sections[production] * self.branching_ratios[decay]
            weights[production, decay] = fraction
        total = sum(weights.values())
        if not total:
            raise InputError(f"{location}: the SM rate is 0 at this mass and energy")
        return {process: weight / total for process, weight in weights.items() if weight}


def validate_energy(sqrt_s: float, location: str) -> float:
    """Return `sqrt_s` if there are SM values at this energy."""
    if sqrt_s not in ENERGIES:
        energies = format_name_list((f"{energy:g}" for energy in ENERGIES), max_count=len(ENERGIES))
        raise InputError(f"{location}: there are SM values for {energies} TeV, got {sqrt_s:g}")
    return sqrt_s


@lru_cache(maxsize=64)
def get_reference(sqrt_s: float, mass: float | None = None) -> StandardModelReference:
    """Return the SM at `mass`; for None, near 125 GeV and with higher orders in the loops."""
    validate_energy(sqrt_s, "`sqrt_s`")
    has_mass_tables = sqrt_s in RUN1_ENERGIES
    if mass is None or (not has_mass_tables and abs(mass - HIGGS_MASS) < _MASS_TOLERANCE):
        return StandardModelReference(
            _read_cross_sections(sqrt_s),
            get_branching_ratios(RUN2_ENERGY),
            _read_coupling_coefficients(sqrt_s),
        )
    if not (has_mass_tables and _MIN_MASS <= mass <= _MAX_MASS):
        raise InputError(
            f"expected a `mass` of {HIGGS_MASS:g} GeV or, at 7 and 8 TeV, from {_MIN_MASS} to "
            f"{_MAX_MASS} GeV; got {mass:g} GeV at {sqrt_s:g} TeV"
        )
    return _interpolate_reference(sqrt_s, mass)


def select_decay_rows(sqrt_s: float) -> dict[str, DataRow]:
    """Return, by decay, the rows of the report to which data at this energy are normalized."""
    report = "YR3" if sqrt_s < RUN2_ENERGY else "YR4"
    return {row["decay"]: row for row in read_data_table("decays") if row["report"] == report}


@cache
def get_branching_ratios(sqrt_s: float) -> Mapping[str, float]:
    """Return the branching ratios to which data at this energy are normalized, summing to 1."""
    rows = select_decay_rows(sqrt_s)
    return _normalize_values({decay: float(row["branching_ratio"]) for decay, row in rows.items()})


def _normalize_values[K](values: Mapping[K, float]) -> dict[K, float]:
    total = sum(values.values())
    return {key: value / total for key, value in values.items()}


def _read_cross_sections(sqrt_s: float) -> dict[str, float]:
    """Return the cross sections in pb. ZH includes ggZH, and tH is tHq plus tHW."""
    cross_sections = dict.fromkeys(["ggZH", "bbH", "tHq", "tHW"], 0.0)
    for row in select_energy_rows("production", sqrt_s):
        cross_sections[row["mode"]] = float(row["cross_section_pb"])
    cross_sections["tH"] = cross_sections["tHq"] + cross_sections["tHW"]
    return cross_sections


def _read_coupling_coefficients(sqrt_s: float) -> dict[str, CouplingCoefficients]:
    """Return each quantity's coefficients at the nearest tabulated energy, summing to 1."""
    rows = read_data_table("scaling")
    coefficients = {}
    for quantity in dict.fromkeys(row["quantity"] for row in rows):
        quantity_rows = [row for row in rows if row["quantity"] == quantity]
        terms = parse_polynomial(select_nearest_energy_row(quantity_rows, sqrt_s)["coefficients"])
        coefficients[quantity] = _normalize_values(
            {(first, second): value for (first, second), value in terms}
        )
    return coefficients


def _interpolate_reference(sqrt_s: float, mass: float) -> StandardModelReference:
    cross_sections = dict.fromkeys(["ggZH", "bbH", "tH"], 0.0)
    cross_sections |= _interpolate_columns(select_energy_rows("production-by-mass", sqrt_s), mass)
    branching_ratios = _interpolate_columns(read_data_table("decays-by-mass"), mass)
    leading_order = loop_coefficients(mass)
    coefficients = {
        "ggF": leading_order["gg"],
        "VBF": get_reference(sqrt_s).coupling_coefficients["VBF"],
        "Gamma_gg": leading_order["gg"],
        "Gamma_gammagamma": leading_order["gammagamma"],
        "Gamma_Zgamma": {("W", "W"): 1.0},
    }
    return StandardModelReference(cross_sections, _normalize_values(branching_ratios), coefficients)


def _interpolate_columns(rows: Sequence[DataRow], mass: float) -> dict[str, float]:
    """Interpolate to `mass`. A column is 0 beyond its last value, as VH and ttH above 400 GeV."""
    values = {}
    for column in sorted(rows[0].keys() - {"sqrt_s_tev", "mass_GeV"}):
        filled_rows = [row for row in rows if row[column]]
        masses = [float(row["mass_GeV"]) for row in filled_rows]
        column_values = [float(row[column]) for row in filled_rows]
        values[column] = float(np.interp(mass, masses, column_values, right=0.0))
    return values
