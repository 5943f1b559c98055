"""Coupling models, as an analysis whose formulas scale the signal samples."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hepfit.errors import InputError
from hepfit.higgs.couplings.rate_formulas import (
    LOOP_COUPLINGS,
    format_cross_section_formula,
    format_width_formulas,
)
from hepfit.higgs.couplings.signal_processes import PARENT_MODES, SignalProcess
from hepfit.higgs.standard_model.processes import DECAYS, PRODUCTIONS
from hepfit.higgs.standard_model.reference import StandardModelReference
from hepfit.validation import validate_choice

MODELS = {
    "mu": "one signal strength for all processes",
    "mu-production": "a signal strength for each production mode",
    "mu-decay": "a signal strength for each decay",
    "kv-kf": "one coupling to vector bosons and one to fermions",
    "kappas": "a coupling to each particle, with the loops resolved",
    "kappas-effective": "kappas, with free couplings to gluons, photons and Z gamma",
    "kg-kgamma": "free couplings to gluons and photons only",
    "a-c": "kv-kf as a in [0, 3] and c in [-3, 3]",
    "mchm4": "the composite Higgs with a = c = sqrt(1 - xi)",
    "mchm5": "the composite Higgs with a = sqrt(1 - xi) and c = (1 - 2 xi) / a",
    "custom": "only the formulas of the analysis file",
}

# Maps a collision energy to the Standard Model at that energy.
type ReferenceLookup = Callable[[float], StandardModelReference]

_MODELS_WITH_TOTAL_WIDTH = ("kv-kf", "kappas", "kappas-effective", "kg-kgamma")
# These rare production modes take the signal strength of a similar mode.
_STRENGTH_MODES = {"bbH": "ggF", "tH": "ttH"}
_VECTOR_COUPLINGS = ("kappa_W", "kappa_Z")
_FERMION_COUPLINGS = ("kappa_t", "kappa_b", "kappa_tau", "kappa_mu")
# The total width diverges at BR_BSM = 1, and the fermion coupling of MCHM5 at xi = 1.
_MAX_FRACTION = 1 - 1e-6
_BSM_RATIO_SETTINGS = {"start": 0.05, "bounds": (0.0, _MAX_FRACTION)}
_XI_SETTINGS = {"start": 0.0, "bounds": (0.0, _MAX_FRACTION)}


@dataclass(frozen=True, slots=True)
class _Reparametrization:
    """New parameters for kv-kf, and its two couplings as formulas of them."""

    parameters: dict[str, Any]
    vector_formula: str
    fermion_formula: str


_REPARAMETRIZATIONS = {
    "a-c": _Reparametrization(
        {"a": {"bounds": (0.0, 3.0)}, "c": {"bounds": (-3.0, 3.0)}}, "a", "c"
    ),
    "mchm4": _Reparametrization({"xi": _XI_SETTINGS}, "sqrt(1 - xi)", "sqrt(1 - xi)"),
    "mchm5": _Reparametrization(
        {"xi": _XI_SETTINGS}, "sqrt(1 - xi)", "(1 - 2 * xi) / sqrt(1 - xi)"
    ),
}


@dataclass(frozen=True, slots=True)
class CouplingModel:
    """One of `MODELS`, with the options that `load` describes."""

    name: str
    has_bsm_width: bool = False
    free_loops: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        validate_choice(self.name, "coupling model", MODELS)
        if self.has_bsm_width and self.name not in _MODELS_WITH_TOTAL_WIDTH:
            raise InputError(
                f"the model {self.name} has no total width for `bsm_width`; expected one of "
                f"{', '.join(_MODELS_WITH_TOTAL_WIDTH)}"
            )
        if self.free_loops and self.name != "kappas":
            raise InputError(f"`free_loops` requires `model='kappas'`, got {self.name!r}")
        for loop in self.free_loops:
            validate_choice(loop, "loop", LOOP_COUPLINGS.values())

    def build_raw_analysis(
        self, signals: Sequence[SignalProcess], get_reference: ReferenceLookup
    ) -> dict[str, Any]:
        """Return the content of an analysis file, for any model but mu and custom."""
        if self.name in ("mu-production", "mu-decay"):
            return self._build_strength_analysis(signals)
        if self.name not in _REPARAMETRIZATIONS:
            return self._build_kappa_analysis(signals, get_reference)
        reparametrization = _REPARAMETRIZATIONS[self.name]
        analysis = CouplingModel("kv-kf").build_raw_analysis(signals, get_reference)
        analysis["parameters"] = reparametrization.parameters
        analysis["formulas"]["kappa_V"] = reparametrization.vector_formula
        analysis["formulas"]["kappa_F"] = reparametrization.fermion_formula
        return analysis

    def _build_strength_analysis(self, signals: Sequence[SignalProcess]) -> dict[str, Any]:
        factors = []
        for signal in signals:
            mode = PARENT_MODES.get(signal.production, signal.production)
            suffix = signal.decay if self.name == "mu-decay" else _STRENGTH_MODES.get(mode, mode)
            factors.append(f"mu_{suffix}")
        ordered_names = [f"mu_{suffix}" for suffix in (*PRODUCTIONS, *DECAYS)]
        parameters = {
            name: {"bounds": (-math.inf, math.inf)} for name in ordered_names if name in factors
        }
        return {"parameters": parameters, "scale": _build_scale_entries(signals, factors)}

    def _build_kappa_analysis(
        self, signals: Sequence[SignalProcess], get_reference: ReferenceLookup
    ) -> dict[str, Any]:
        free_names, formulas = self._select_couplings({signal.decay for signal in signals})
        parameters: dict[str, Any] = {
            name: {"bounds": self._get_coupling_bounds(name, free_names)} for name in free_names
        }
        formulas |= format_width_formulas(get_reference(signals[0].sqrt_s), free_names)
        if self.has_bsm_width:
            parameters["BR_BSM"] = _BSM_RATIO_SETTINGS
            formulas["width"] = f"({formulas['width']}) / (1 - BR_BSM)"

        # Beside a ggZH sample, the ZH sample is only the quark-initiated part.
        ggzh_samples = {
            (signal.channel, signal.decay) for signal in signals if signal.production == "ggZH"
        }
        factors = []
        for signal in signals:
            mode = signal.production
            if mode == "ZH" and (signal.channel, signal.decay) in ggzh_samples:
                mode = "qqZH"
            formula_name = f"sigma_{mode}_{signal.sqrt_s:g}".replace(".", "p")
            if formula_name not in formulas:
                reference = get_reference(signal.sqrt_s)
                formulas[formula_name] = format_cross_section_formula(mode, reference, free_names)
            factors.append(f"{formula_name} * (Gamma_{signal.decay} / width)")
        scale_entries = _build_scale_entries(signals, factors)
        return {"parameters": parameters, "formulas": formulas, "scale": scale_entries}

    def _select_couplings(self, measured_decays: set[str]) -> tuple[list[str], dict[str, str]]:
        """Return the free couplings, and formulas for the other tree-level couplings."""
        formulas = {"kappa_c": "kappa_t"}
        if self.name == "kv-kf":
            formulas |= dict.fromkeys(_VECTOR_COUPLINGS, "kappa_V")
            formulas |= dict.fromkeys(_FERMION_COUPLINGS, "kappa_F")
            return ["kappa_V", "kappa_F"], formulas
        if self.name == "kg-kgamma":
            formulas |= dict.fromkeys(_VECTOR_COUPLINGS + _FERMION_COUPLINGS, "1")
            return ["kappa_g", "kappa_gamma"], formulas

        free_names = [*_VECTOR_COUPLINGS, *_FERMION_COUPLINGS]
        if "mumu" not in measured_decays:
            free_names.remove("kappa_mu")
            formulas["kappa_mu"] = "kappa_tau"
        if self.name == "kappas-effective":
            free_names += ["kappa_g", "kappa_gamma"]
            if "Zgamma" in measured_decays:
                free_names.append("kappa_Zgamma")
        free_names += [f"kappa_{loop}" for loop in self.free_loops]
        return free_names, formulas

    def _get_coupling_bounds(self, name: str, free_names: Sequence[str]) -> tuple[float, float]:
        # Only the top quark's sign is measured well, through the photon loop if that is resolved.
        if name in ("kappa_F", "kappa_t") and "kappa_gamma" not in free_names:
            return -math.inf, math.inf
        # A BSM width is degenerate with larger couplings, so by convention kappa_V is at most 1.
        if self.has_bsm_width and name in ("kappa_V", *_VECTOR_COUPLINGS):
            return 0.0, 1.0
        return 0.0, math.inf


def _build_scale_entries(
    signals: Sequence[SignalProcess], factors: Sequence[str]
) -> list[dict[str, Any]]:
    channel_names = defaultdict(list)
    for signal, factor in zip(signals, factors, strict=True):
        channel_names[signal.sample, factor].append(signal.channel)
    return [
        {"samples": sample, "channels": channels, "formula": factor}
        for (sample, factor), channels in channel_names.items()
    ]
