"""Propagation of the relative uncertainties of cross sections and widths to a channel.

This follows Fichet and Moreau (arXiv:1509.00472, sections 6, 7.1 and 8.1).
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hepfit.higgs.standard_model.processes import Process
from hepfit.higgs.standard_model.reference import get_branching_ratios
from hepfit.higgs.standard_model.uncertainties import get_production_uncertainties, get_width_shifts
from hepfit.theory.sources import Source, combine

# The sign with which the gluon PDF shifts each gluon-initiated production mode.
_GLUON_PDF_SIGNS = {"ggF": 1, "bbH": 1, "ttH": -1, "tH": -1}
_VECTOR_MODES = ("VBF", "WH", "ZH")
_GLUON_GROUP = {mode: ("ggF", sign) for mode, sign in _GLUON_PDF_SIGNS.items()}
# For each grouping, the parameter and the sign of each production mode (eqs. 95 and 96).
_GROUPINGS = {
    "two-groups": _GLUON_GROUP | dict.fromkeys(_VECTOR_MODES, ("VBF", 1)),
    "one-group": _GLUON_GROUP | dict.fromkeys(_VECTOR_MODES, ("ggF", -1)),
}
# Eqs. 116 and 117 as printed, which move all channels in the same direction.
UNSIGNED_GROUPINGS = {"two-groups-unsigned": "two-groups", "one-group-unsigned": "one-group"}
CORRELATION_NAMES = (
    *_GROUPINGS,
    "uncorrelated",
    "sources",
    "principal-components",
    *UNSIGNED_GROUPINGS,
)


@dataclass(frozen=True, slots=True)
class ChannelUncertainties:
    """The relative theory uncertainties of one channel.

    Attributes:
        production: The total uncertainty from the cross sections.
        decay: The total uncertainty from the branching ratios.
        loadings: The signed shift of the channel's rate by each theory parameter.
    """

    production: float
    decay: float
    loadings: dict[str, float]


def add_shifts(shifts: Iterable[float], *, bias: bool) -> float:
    """Add independent shifts in quadrature or, for a bias, by their magnitudes."""
    if bias:
        return sum(abs(shift) for shift in shifts)
    return math.hypot(*shifts)


def compute_total_uncertainty(sources: Iterable[Source], *, bias: bool) -> float:
    """Add sources by the Bayesian rule or by the bias rule."""
    return combine(list(sources), "bias" if bias else "bayesian").width


def compute_group_loadings(mode_shifts: Mapping[str, float], grouping: str) -> dict[str, float]:
    """Sum the shifts from the production modes with their signs, for each group's parameter."""
    loadings: dict[str, float] = defaultdict(float)
    for mode, shift in mode_shifts.items():
        group, sign = _GROUPINGS[grouping][mode]
        loadings[group] += sign * shift
    return dict(loadings)


def compute_branching_shifts(
    decay_fractions: Mapping[str, float],
    branching_ratios: Mapping[str, float],
    width_shifts: Mapping[str, Mapping[str, float]],
) -> dict[str, float]:
    """Return, by source, the relative shift of the branching ratio of a mixture of decays."""
    return {
        source: sum(
            (decay_fractions.get(decay, 0.0) - branching_ratios[decay]) * shift
            for decay, shift in shifts.items()
        )
        for source, shifts in width_shifts.items()
    }


def compute_channel_uncertainties(
    channel_name: str,
    composition: Mapping[Process, float],
    sqrt_s: float,
    correlation: str,
    *,
    bias: bool,
) -> ChannelUncertainties:
    """Return a channel's uncertainties, for one of `CORRELATION_NAMES`."""
    mode_sources = get_production_uncertainties(sqrt_s)
    if not mode_sources:
        return ChannelUncertainties(0.0, 0.0, {})
    mode_fractions: dict[str, float] = defaultdict(float)
    decay_fractions: dict[str, float] = defaultdict(float)
    for (mode, decay), fraction in composition.items():
        mode_fractions[mode] += fraction
        decay_fractions[decay] += fraction
    decay_shifts = compute_branching_shifts(
        decay_fractions, get_branching_ratios(sqrt_s), get_width_shifts(sqrt_s)
    )
    decay_total = add_shifts(decay_shifts.values(), bias=bias)

    if correlation in ("sources", "principal-components"):
        production_shifts = _compute_source_shifts(mode_fractions, mode_sources, bias=bias)
        loadings = {
            source: production_shifts.get(source, 0.0) + decay_shifts.get(source, 0.0)
            for source in production_shifts | decay_shifts
        }
        production_total = add_shifts(production_shifts.values(), bias=bias)
        return ChannelUncertainties(production_total, decay_total, loadings)

    mode_shifts = {
        mode: fraction * compute_total_uncertainty(mode_sources[mode].values(), bias=bias)
        for mode, fraction in mode_fractions.items()
    }
    return _group_uncertainties(channel_name, mode_shifts, decay_total, correlation, bias=bias)


def _compute_source_shifts(
    mode_fractions: Mapping[str, float],
    mode_sources: Mapping[str, Mapping[str, Source]],
    *,
    bias: bool,
) -> dict[str, float]:
    shifts: dict[str, float] = defaultdict(float)
    for mode, fraction in mode_fractions.items():
        for name, source in mode_sources[mode].items():
            sign = _GLUON_PDF_SIGNS[mode] if name == "pdf_gg" else 1
            size = source.quoted if bias else source.sigma
            shifts[name] += sign * fraction * size
    return dict(shifts)


def _group_uncertainties(
    channel_name: str,
    mode_shifts: Mapping[str, float],
    decay_total: float,
    correlation: str,
    *,
    bias: bool,
) -> ChannelUncertainties:
    grouping = "two-groups" if correlation == "uncorrelated" else correlation
    grouping = UNSIGNED_GROUPINGS.get(grouping, grouping)
    loadings = compute_group_loadings(mode_shifts, grouping)
    production_total = add_shifts(loadings.values(), bias=bias)
    total = add_shifts([production_total, decay_total], bias=bias)
    dominant_mode = max(mode_shifts, key=lambda mode: mode_shifts[mode])
    dominant_group, mode_sign = _GROUPINGS[grouping][dominant_mode]
    if correlation == "uncorrelated":
        loadings = {channel_name: total}
    elif correlation in UNSIGNED_GROUPINGS:
        loadings = {"bias": total}
    elif bias:
        loadings[dominant_group] += math.copysign(decay_total, loadings[dominant_group])
    else:
        # The leading-moment approximation assigns the total to the largest source.
        sign = loadings[dominant_group] if loadings[dominant_group] else mode_sign
        loadings = {dominant_group: math.copysign(total, sign)}
    return ChannelUncertainties(production_total, decay_total, loadings)
