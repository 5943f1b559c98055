"""A simulated search for H -> gamma gamma, after Mistlberger et al. (arXiv:1204.3851, section 4).

The shapes and yields are invented to resemble 10/fb at 8 TeV. The observed counts are exactly the
background plus a signal at 125 GeV, without fluctuations, as in that paper's figures.
"""

import math
from itertools import pairwise

import numpy as np

from hepfit.theory.sources import Source
from hepfit.workspace.digest import compute_digest
from hepfit.workspace.specification import (
    JsonObject,
    build_measurement,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)

# Masses are in GeV.
_BIN_EDGES = range(100, 151)
_SIGNAL_MASSES = range(110, 141)
_TRUE_MASS = 125
_RELATIVE_RESOLUTION = 0.012
# The background is exponential, with this yield per bin at the true mass.
_BACKGROUND_YIELD = 1200
_BACKGROUND_DECAY_LENGTH = 35
# The total signal yield is a Gaussian function of the Higgs mass.
_MAX_SIGNAL_YIELD = 260
_MAX_YIELD_MASS = 118
_SIGNAL_YIELD_WIDTH = 27

_SCALE_UP_FACTOR = 1.10
_SCALE_DOWN_FACTOR = 0.85
_PDF_UNCERTAINTY = Source.gaussian(0.075, cl=0.9).sigma
_POI_BOUNDS = (-5, 10)
# Rounding makes the workspace and its digest the same on every platform.
_YIELD_DECIMAL_COUNT = 2
_FACTOR_DECIMAL_COUNT = 4


def build_diphoton_workspace() -> JsonObject:
    """Return the workspace with the signal at 125 GeV."""
    pdf_up_factor = round(1 + _PDF_UNCERTAINTY, _FACTOR_DECIMAL_COUNT)
    pdf_down_factor = round(1 / (1 + _PDF_UNCERTAINTY), _FACTOR_DECIMAL_COUNT)
    signal_modifiers = [
        build_modifier("mu", "normfactor"),
        build_normsys("pdf", pdf_up_factor, pdf_down_factor),
        build_normsys("theory_scale", _SCALE_UP_FACTOR, _SCALE_DOWN_FACTOR),
    ]
    signal_yields = np.array(_compute_signal_yields(_TRUE_MASS))
    background_yields = np.array(_compute_background_yields())
    samples = [
        build_sample("ggF_gammagamma", signal_yields, signal_modifiers),
        build_sample("background", background_yields, []),
    ]
    observed_counts = np.round(signal_yields + background_yields, _YIELD_DECIMAL_COUNT)
    measurement = build_measurement("simulated", "mu", {"mu": {"bounds": [list(_POI_BOUNDS)]}})
    channel_name = "simulated_diphoton_mass"
    return build_workspace({channel_name: samples}, {channel_name: observed_counts}, [measurement])


def build_diphoton_patchset() -> JsonObject:
    """Return the patchset that moves the signal to each mass."""
    patches = []
    for mass in _SIGNAL_MASSES:
        yields = _compute_signal_yields(mass)
        operation = {"op": "replace", "path": "/channels/0/samples/0/data", "value": yields}
        patches.append({"metadata": {"name": f"mH_{mass}", "values": [mass]}, "patch": [operation]})
    metadata = {
        "description": "Simulated diphoton signals",
        "digests": {"sha256": compute_digest(build_diphoton_workspace())},
        "labels": ["mass_GeV"],
        # The schema requires a HEPData record, which a simulation does not have.
        "references": {"hepdata": "ins0000000"},
    }
    return {"metadata": metadata, "patches": patches, "version": "1.0.0"}


def _compute_background_yields() -> list[float]:
    yields = []
    for lower_edge, upper_edge in pairwise(_BIN_EDGES):
        distance = (lower_edge + upper_edge) / 2 - _TRUE_MASS
        bin_yield = _BACKGROUND_YIELD * math.exp(-distance / _BACKGROUND_DECAY_LENGTH)
        yields.append(round(bin_yield, _YIELD_DECIMAL_COUNT))
    return yields


def _compute_signal_yields(mass: float) -> list[float]:
    relative_distance = (mass - _MAX_YIELD_MASS) / _SIGNAL_YIELD_WIDTH
    total_yield = _MAX_SIGNAL_YIELD * math.exp(-(relative_distance**2))
    sigma = _RELATIVE_RESOLUTION * mass
    cumulative = [math.erf((edge - mass) / (sigma * math.sqrt(2))) / 2 for edge in _BIN_EDGES]
    return [
        round(total_yield * (upper - lower), _YIELD_DECIMAL_COUNT)
        for lower, upper in pairwise(cumulative)
    ]
