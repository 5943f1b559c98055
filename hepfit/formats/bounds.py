"""Represent infinite bounds, which an analysis file can hold but pyhf JSON cannot."""

import math

from hepfit.workspace.specification import JsonObject, build_range_settings

UNBOUNDED = (-math.inf, math.inf)
NON_NEGATIVE = (0.0, math.inf)

# Without bounds pyhf would limit a free factor to 10, so the JSON gets this multiple of the start.
_JSON_RANGE_FACTOR = 1e6


def build_json_settings(start: float, bounds: tuple[float, float]) -> JsonObject:
    """Return a parameter's settings, with a distant finite value for each infinite bound."""
    lower, upper = bounds
    scale = max(abs(value) for value in (start, 1.0, lower, upper) if math.isfinite(value))
    max_distance = _JSON_RANGE_FACTOR * scale
    return build_range_settings(start, max(lower, -max_distance), min(upper, max_distance))


def build_bound_override(bounds: tuple[float, float]) -> JsonObject:
    """Return the analysis settings that restore infinite bounds; empty for finite bounds."""
    if all(map(math.isfinite, bounds)):
        return {}
    return {"bounds": list(bounds)}
