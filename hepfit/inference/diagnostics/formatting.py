"""Values with asymmetric or missing uncertainties, for tables and results."""

from typing import Any

import numpy as np

from hepfit.formatting import format_to_uncertainty, format_with_uncertainty
from hepfit.inference.fitting.linearity import ASYMMETRY_TOLERANCE
from hepfit.numerics.arrays import Array


def format_with_interval(
    value: float, uncertainty: float | None, down: float | None, up: float | None
) -> str:
    """Return "value ± uncertainty", or "value -down +up" if the interval is clearly asymmetric."""
    if down is not None and up is not None and abs(up - down) > ASYMMETRY_TOLERANCE * (up + down):
        half_width = (up + down) / 2
        value_text = format_to_uncertainty(value, half_width)
        down_text = format_to_uncertainty(down, half_width)
        up_text = format_to_uncertainty(up, half_width)
        return f"{value_text} -{down_text} +{up_text}"
    if uncertainty is None or uncertainty == 0:
        return f"{value:.4g} (no uncertainty)"
    return format_with_uncertainty(value, uncertainty)


def convert_nan_to_none(values: Array) -> list[Any]:
    """Return `values` as nested lists, with None for NaN."""
    return list(np.where(np.isnan(values), np.array(None), values).tolist())
