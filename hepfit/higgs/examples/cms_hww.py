"""A counting experiment as a first example: the cut-based H -> WW search of CMS at 120 GeV.

The counts are those of CMS with up to 4.7/fb at 7 TeV, as given in Table 1 of Azatov, Contino and
Galloway (arXiv:1202.3415). As in their eq. 3.27, the uncertainties are log-normal and independent.
"""

import math

import numpy as np

from hepfit.higgs.standard_model.data_tables import DataRow, read_data_table
from hepfit.workspace.specification import (
    JsonObject,
    build_measurement,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)

# Rounding makes the workspace and its digest the same on every platform.
_FACTOR_DECIMAL_COUNT = 10


def build_cms_hww_workspace() -> JsonObject:
    """Return the workspace, with one bin for each category."""
    channels = {}
    observations = {}
    for row in read_data_table("cms-hww-2011"):
        signal = _build_uncertain_sample(f"{row['production']}_WW", row, "signal")
        signal["modifiers"].append(build_modifier("mu", "normfactor"))
        background = _build_uncertain_sample("background", row, "background")
        channels[row["channel"]] = [signal, background]
        observations[row["channel"]] = np.array([int(row["observed"])])
    return build_workspace(channels, observations, [build_measurement("cms-hww-2011", "mu", {})])


def _build_uncertain_sample(name: str, row: DataRow, column: str) -> JsonObject:
    expected_count = float(row[column])
    relative_uncertainty = float(row[f"{column}_error"]) / expected_count
    up_factor = round(math.exp(relative_uncertainty), _FACTOR_DECIMAL_COUNT)
    down_factor = round(math.exp(-relative_uncertainty), _FACTOR_DECIMAL_COUNT)
    normsys = build_normsys(f"{column}_{row['channel']}", up_factor, down_factor)
    return build_sample(name, np.array([expected_count]), [normsys])
