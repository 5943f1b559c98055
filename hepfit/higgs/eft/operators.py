"""The linear response of Higgs rates to effective operators.

A coefficient is c = C v^2 / Lambda^2, as in Murphy (arXiv:1710.02008), so that c = 1 is Lambda = v.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from hepfit.errors import InputError
from hepfit.files import FilePath, format_path
from hepfit.formats.csv_tables import normalize_name
from hepfit.higgs.eft.matrix_tables import read_labeled_matrix
from hepfit.higgs.standard_model.constants import ALPHA_S, HIGGS_MASS, TOP_MASS, VEV
from hepfit.higgs.standard_model.data_tables import (
    parse_polynomial,
    read_data_table,
    select_nearest_energy_row,
)
from hepfit.higgs.standard_model.processes import DECAYS, MAIN_PRODUCTIONS, Process
from hepfit.higgs.standard_model.reference import get_branching_ratios
from hepfit.numerics.arrays import Array
from hepfit.validation import require_unique_names

PAIR_PRODUCTION = "hh"

# The shift of the trilinear coupling, relative to the SM, for each unit of the coefficient phi.
_TRILINEAR_SLOPE = -2 * (VEV / HIGGS_MASS) ** 2
# The coefficients c6bar and cHbar in terms of the Warsaw basis.
DERIVED_COEFFICIENTS = {"c6bar": {"phi": _TRILINEAR_SLOPE}, "cHbar": {"phiBox": -2.0}}
# The range of c6bar for a first-order phase transition: the quartic coupling is negative, and the
# broken vacuum is still the lowest.
FIRST_ORDER_WINDOW = (2 / 3, 2.0)

_WAVE_FUNCTION_SHIFT = -0.001536  # dZ_H of arXiv:1607.04251
# The value of C / Lambda^2 in 1/TeV^2 for c = 1.
_UNIT_COEFFICIENT_PER_TEV2 = (1000 / VEV) ** 2
# A production mode without its own row takes the row of a similar mode.
_FALLBACK_RATES = {"tH": "ttH", "bbH": "ggF"}
# The couplings of arXiv:1507.02245 in the SM.
_STANDARD_PAIR_COUPLINGS = {"kl": 1.0, "kt": 1.0, "c2": 0.0, "cg": 0.0, "c2g": 0.0}


@dataclass(frozen=True, eq=False)
class OperatorResponse:
    """The relative change of rates for each unit of each coefficient.

    Attributes:
        name: The name of the table in messages.
        coefficients: The names of the coefficients.
        slopes: One vector for each rate or measurement, by its normalized name.
    """

    name: str
    coefficients: tuple[str, ...]
    slopes: Mapping[str, Array]

    @property
    def is_complete(self) -> bool:
        """Whether there is a row for each decay and each main production mode."""
        return all(self.has_row(rate) for rate in (*DECAYS, *MAIN_PRODUCTIONS))

    def has_row(self, name: str) -> bool:
        """Return whether the rate or measurement `name` has its own row."""
        return normalize_name(name) in self.slopes

    def get_slopes(self, name: str) -> Array:
        """Return the row of a rate or measurement."""
        row_name = name if self.has_row(name) else _FALLBACK_RATES.get(name, name)
        if not self.has_row(row_name):
            raise InputError(f"{self.name} has no row for {name}")
        return self.slopes[normalize_name(row_name)]

    def compute_width_slopes(self, sqrt_s: float) -> Array:
        """Return the response of the total width."""
        branching_ratios = get_branching_ratios(sqrt_s)
        terms = [ratio * self.get_slopes(decay) for decay, ratio in branching_ratios.items()]
        return np.asarray(np.sum(terms, axis=0))

    def compute_strength_slopes(self, composition: Mapping[Process, float], sqrt_s: float) -> Array:
        """Return the response of the signal strength of a mixture of processes."""
        terms = [
            fraction * (self.get_slopes(production) + self.get_slopes(decay))
            for (production, decay), fraction in composition.items()
        ]
        return np.asarray(np.sum(terms, axis=0) - self.compute_width_slopes(sqrt_s))


def read_response(path: FilePath) -> OperatorResponse:
    """Read a CSV table with the column rate, and one column for each coefficient."""
    columns, rows = read_labeled_matrix(path, "rate", ["id", "name"])
    require_unique_names([normalize_name(name) for name in rows], format_path(path), "row")
    slopes = {normalize_name(name): row for name, row in rows.items()}
    return OperatorResponse(format_path(path), tuple(columns), slopes)


@cache
def build_warsaw_response(sqrt_s: float) -> OperatorResponse:
    """Return the response in the Warsaw basis, with the loop effects of the self-coupling."""
    slopes_by_rate = {}
    for row in read_data_table("smeft-warsaw"):
        slopes = {
            name: slope * _UNIT_COEFFICIENT_PER_TEV2
            for (name,), slope in parse_polynomial(row["per_TeV2"])
        }
        slopes["phi"] = _compute_self_coupling_slope(row["rate"], sqrt_s)
        slopes_by_rate[row["rate"].removeprefix("Gamma_")] = slopes
    slopes_by_rate[PAIR_PRODUCTION] = _compute_pair_production_slopes(sqrt_s)
    names = tuple(sorted({name for slopes in slopes_by_rate.values() for name in slopes}))
    vectors = {
        normalize_name(rate): np.array([slopes.get(name, 0.0) for name in names])
        for rate, slopes in slopes_by_rate.items()
    }
    return OperatorResponse("the Warsaw basis", names, vectors)


def _compute_self_coupling_slope(rate: str, sqrt_s: float) -> float:
    rows = [row for row in read_data_table("self-coupling") if row["rate"] == rate]
    vertex_correction = 0.0
    if rows:
        row = select_nearest_energy_row(rows, sqrt_s)
        vertex_correction = float(row["c1"]) / float(row["k_ew"] or 1)
    return (vertex_correction + 2 * _WAVE_FUNCTION_SHIFT) * _TRILINEAR_SLOPE


def _compute_pair_production_slopes(sqrt_s: float) -> dict[str, float]:
    """Return the slopes of gg -> hh through the couplings of arXiv:1507.02245.

    Shifts of the input parameters are neglected.
    """
    row = select_nearest_energy_row(read_data_table("higgs-pairs"), sqrt_s)
    gradient = dict.fromkeys(_STANDARD_PAIR_COUPLINGS, 0.0)
    for factors, coefficient in parse_polynomial(row["coefficients"]):
        for index, name in enumerate(factors):
            other_factors = factors[:index] + factors[index + 1 :]
            other_values = [_STANDARD_PAIR_COUPLINGS[factor] for factor in other_factors]
            gradient[name] += coefficient * math.prod(other_values)
    kinetic_slope = 3 * gradient["kl"] + gradient["kt"] + gradient["c2"]
    yukawa_slope = gradient["kt"] + 1.5 * gradient["c2"]
    return {
        "phi": _TRILINEAR_SLOPE * gradient["kl"],
        "phiBox": kinetic_slope,
        "phiD": -kinetic_slope / 4,
        "uphi_33": -VEV / (math.sqrt(2) * TOP_MASS) * yukawa_slope,
        "phiG": 12 * math.pi / ALPHA_S * (gradient["cg"] - gradient["c2g"]),
    }


def compute_sextic_scale(c6bar: float) -> float:
    """Return Lambda in GeV, for a potential with the term |H|^6 / Lambda^2."""
    return VEV**2 / HIGGS_MASS * math.sqrt(2 / c6bar)


def compute_implied_scale(penalty: float) -> float:
    """Return the scale in GeV at which c equals 1/sqrt(penalty), the largest sigma of c."""
    return float(VEV * penalty**0.25)


def compute_published_scale(penalty: float) -> float:
    """Return the scale that the paper quotes, which does not follow from its bound on sigma."""
    return VEV * math.sqrt(penalty)
