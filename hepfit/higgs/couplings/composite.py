"""Rates in the (a, c) plane of Azatov, Contino and Galloway (arXiv:1202.3415)."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.formatting import format_number
from hepfit.higgs.couplings.electroweak import Ellipse, epsilon_shifts
from hepfit.higgs.couplings.models import CouplingModel
from hepfit.higgs.couplings.signal_processes import SignalProcess
from hepfit.higgs.reconstruction.searches import BUNDLED_LIMIT_ENERGY, LimitSources, reconstruct
from hepfit.higgs.standard_model.constants import HIGGS_MASS
from hepfit.higgs.standard_model.processes import DECAYS, MAIN_PRODUCTIONS, format_process
from hepfit.higgs.standard_model.reference import StandardModelReference, get_reference
from hepfit.likelihood.model import Model, compile_model
from hepfit.numerics.arrays import Array
from hepfit.numerics.grids import IntervalBounds
from hepfit.results.base import Result, StoredProvenance
from hepfit.results.tables import Table
from hepfit.validation import validate_choice, validate_float
from hepfit.workspace.analysis_file import read_analysis
from hepfit.workspace.digest import compute_digest
from hepfit.workspace.parser import parse_workspace
from hepfit.workspace.specification import (
    build_measurement,
    build_modifier,
    build_sample,
    build_workspace,
)

# Formulas are evaluated slightly away from 0, so a smaller ratio stands for exactly 0.
_MIN_RATE_RATIO = 1e-30


def composite_couplings(model: str, xi: ArrayLike) -> tuple[Array, Array]:
    """Compute the couplings of a minimal composite Higgs model.

    Args:
        model: "mchm4" or "mchm5".
        xi: The compositeness v^2 / f^2, from 0 to below 1.

    Returns:
        The couplings a to vector bosons and c to fermions, each with the shape of `xi`.

    Raises:
        InputError: `model` is unknown, or `xi` is out of range.
    """
    validate_choice(model, "model", ["mchm4", "mchm5"])
    xi_values = np.asarray(xi, dtype=float)
    is_valid = (xi_values >= 0) & (xi_values < 1)
    if not is_valid.all():
        raise InputError(f"`xi` must be in [0, 1), got {xi_values[~is_valid][0]:g}")
    a = np.sqrt(1 - xi_values)
    if model == "mchm4":
        return a, a.copy()
    return a, (1 - 2 * xi_values) / a


def rate_ratios(
    a: ArrayLike,
    c: ArrayLike,
    mass: float = HIGGS_MASS,
    sqrt_s: float = BUNDLED_LIMIT_ENERGY,
    *,
    reference: StandardModelReference | None = None,
) -> dict[str, Array]:
    """Compute cross section times branching ratio of each process, relative to the SM.

    Args:
        a: The coupling to vector bosons, relative to the SM.
        c: The coupling to fermions, relative to the SM. It broadcasts with `a`.
        mass: The Higgs mass in GeV. The default is 125.
        sqrt_s: The collision energy in TeV. The default is 7.
        reference: The SM cross sections and branching ratios, by default at `mass` and `sqrt_s`.

    Returns:
        The ratios by `<production>_<decay>`, including the production "inclusive".

    Raises:
        InputError: A coupling is not finite, or there are no SM values at this mass and energy.
    """
    if reference is None:
        reference = get_reference(sqrt_s, mass)
    model = _build_ratio_model(reference, sqrt_s)
    a_values, c_values = np.broadcast_arrays(a, c)
    for name, values in (("a", a_values), ("c", c_values)):
        if not np.isfinite(values).all():
            raise InputError(f"`{name}` must be finite, got {values[~np.isfinite(values)][0]}")
    points = np.tile(model.parameters.start, (a_values.size, 1))
    points[:, model.parameters.get_index("a")] = a_values.ravel()
    points[:, model.parameters.get_index("c")] = c_values.ravel()
    shape = (len(MAIN_PRODUCTIONS), len(DECAYS), *a_values.shape)
    mode_ratios = model.expected_data(points).T.reshape(shape)
    mode_ratios = np.where(np.abs(mode_ratios) < _MIN_RATE_RATIO, 0.0, mode_ratios)

    ratios_by_mode = dict(zip(MAIN_PRODUCTIONS, mode_ratios, strict=True))
    cross_sections = [reference.cross_sections[mode] for mode in MAIN_PRODUCTIONS]
    ratios_by_mode["inclusive"] = np.average(mode_ratios, axis=0, weights=cross_sections)
    return {
        format_process((mode, decay)): ratio
        for mode, decay_ratios in ratios_by_mode.items()
        for decay, ratio in zip(DECAYS, decay_ratios, strict=True)
    }


def _build_ratio_model(reference: StandardModelReference, sqrt_s: float) -> Model:
    """Return the model a-c with one bin of yield 1 for each process, so that rates are ratios."""
    processes = list(product(MAIN_PRODUCTIONS, DECAYS))
    signals = []
    samples = []
    for (mode, decay), yields in zip(processes, np.eye(len(processes)), strict=True):
        name = format_process((mode, decay))
        signals.append(SignalProcess("all", name, mode, decay, sqrt_s))
        samples.append(build_sample(name, yields, [build_modifier("mu", "normfactor")]))
    observations = {"all": np.zeros(len(processes))}
    measurement = build_measurement("ratios", "mu", {})
    raw_workspace = build_workspace({"all": samples}, observations, [measurement])
    raw_analysis = CouplingModel("a-c").build_raw_analysis(signals, lambda _: reference)
    return compile_model(parse_workspace(raw_workspace, None, read_analysis(raw_analysis)))


def strength_limit(
    tables: LimitSources, a: ArrayLike, c: ArrayLike, mass: float, cl: float = 0.95
) -> Array:
    """Compute the upper limit on a common factor on the rates at some couplings.

    Args:
        tables: "cms-2011", "atlas-2011", the path of a table of limits whose channels have a
            production and a decay, or a list of these.
        a: The coupling to vector bosons, relative to the SM.
        c: The coupling to fermions, relative to the SM. It broadcasts with `a`.
        mass: The Higgs mass in GeV.
        cl: The confidence level. The default is 0.95.

    Returns:
        The limit at each pair of couplings. A limit below 1 excludes the couplings. The limit is
        infinite if they give no signal.

    Raises:
        InputError: A coupling is not finite, a table is invalid, no channel covers `mass`, or a
            channel has no process.
    """
    reconstruction = reconstruct(tables, mass, cl=cl)
    sqrt_s = BUNDLED_LIMIT_ENERGY if reconstruction.sqrt_s is None else reconstruction.sqrt_s
    ratios = rate_ratios(a, c, mass, sqrt_s)
    channel_ratios = []
    for name, fractions in reconstruction.compute_signal_fractions().items():
        if not fractions.keys() <= ratios.keys():
            raise InputError(
                f"channel {name}: expected a decay and a production among "
                f"{', '.join(MAIN_PRODUCTIONS)}, got {', '.join(fractions)}"
            )
        sample_ratios = [ratios[sample] for sample in fractions]
        channel_ratios.append(np.average(sample_ratios, axis=0, weights=list(fractions.values())))
    with np.errstate(all="ignore"):
        combination = reconstruction.likelihoods.combine_channels(np.stack(channel_ratios, axis=-1))
        limits = combination.compute_limit(cl)
    return np.where(np.isnan(limits), np.inf, limits)


@dataclass(frozen=True, kw_only=True, repr=False)
class Rates(Result):
    """The result of `rates`: the predictions at one point of the (a, c) plane.

    Attributes:
        a: The coupling to vector bosons, relative to the SM.
        c: The coupling to fermions, relative to the SM.
        mass: The Higgs mass in GeV.
        sqrt_s: The collision energy in TeV.
        ratios: The rates relative to the SM, by `<production>_<decay>`.
        epsilon_shifts: The shifts of epsilon_1 and epsilon_3 from their SM values.
        electroweak_chi2: The chi^2 of the shifts, or None without an ellipse.
        allowed_a2: The intervals of a^2 allowed at 99% CL, or None without an ellipse.
    """

    a: float
    c: float
    mass: float
    sqrt_s: float
    ratios: Mapping[str, float]
    epsilon_shifts: tuple[float, float]
    electroweak_chi2: float | None
    allowed_a2: tuple[IntervalBounds, ...] | None

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {
            "a": self.a,
            "c": self.c,
            "mass": self.mass,
            "sqrt_s": self.sqrt_s,
            "ratios": dict(self.ratios),
            "epsilon_shifts": self.epsilon_shifts,
            "electroweak_chi2": self.electroweak_chi2,
            "allowed_a2": self.allowed_a2,
        }

    @override
    def build_tables(self) -> list[Table]:
        modes = ("inclusive", *MAIN_PRODUCTIONS)
        ratio_rows = []
        for decay in DECAYS:
            ratios = [self.ratios[format_process((mode, decay))] for mode in modes]
            ratio_rows.append([decay, *(format_number(ratio) for ratio in ratios)])
        ratio_title = (
            f"Rates relative to the SM at a = {self.a:.4g}, c = {self.c:.4g}, {self.mass:g} GeV, "
            f"{self.sqrt_s:g} TeV"
        )
        shift_1, shift_3 = self.epsilon_shifts
        electroweak_rows = [["Δε1", format_number(shift_1)], ["Δε3", format_number(shift_3)]]
        if self.allowed_a2 is not None:
            intervals = " and ".join(f"[{low:.3f}, {high:.3f}]" for low, high in self.allowed_a2)
            electroweak_rows.append(["χ²", format_number(self.electroweak_chi2)])
            electroweak_rows.append(["a² at 99% CL", intervals or "none"])
        return [
            Table(ratio_title, ["decay", *modes], ratio_rows),
            Table("Electroweak", ["", "value"], electroweak_rows),
        ]


def rates(
    a: float,
    c: float,
    mass: float = HIGGS_MASS,
    sqrt_s: float = BUNDLED_LIMIT_ENERGY,
    ellipse: Ellipse | None = None,
) -> Rates:
    """Predict the rates and the electroweak shifts at one point of the (a, c) plane.

    Args:
        a: The coupling to vector bosons, relative to the SM.
        c: The coupling to fermions, relative to the SM.
        mass: The Higgs mass in GeV. The default is 125.
        sqrt_s: The collision energy in TeV. The default is 7.
        ellipse: An electroweak measurement to compare the shifts with. The default is None.

    Returns:
        The rate ratios, the shifts and, with `ellipse`, the comparison.

    Raises:
        InputError: An argument is not finite, or there are no SM values at this mass and energy.
    """
    a = validate_float(a, "`a`")
    c = validate_float(c, "`c`")
    mass = validate_float(mass, "`mass`")
    sqrt_s = validate_float(sqrt_s, "`sqrt_s`")
    ratios = rate_ratios(a, c, mass, sqrt_s)
    shift_1, shift_3 = epsilon_shifts(a, mass)
    return Rates(
        a=a,
        c=c,
        mass=mass,
        sqrt_s=sqrt_s,
        ratios={name: float(ratio) for name, ratio in ratios.items()},
        epsilon_shifts=(float(shift_1), float(shift_3)),
        electroweak_chi2=None if ellipse is None else float(ellipse.compute_chi2(a, mass)),
        allowed_a2=None if ellipse is None else ellipse.allowed(mass),
        warnings=(),
        source=StoredProvenance(compute_digest([a, c, mass, sqrt_s])),
    )
