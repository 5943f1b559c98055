"""The relative uncertainties of the Standard Model cross sections and widths at 125 GeV."""

from collections.abc import Mapping
from functools import cache

from hepfit.higgs.standard_model.data_tables import DataRow, select_energy_rows
from hepfit.higgs.standard_model.reference import select_decay_rows
from hepfit.theory.sources import Source

_WIDTH_PARAMETERS = ("alphas", "mb", "mc", "mt")
_GLUON_INITIATED_MODES = ("ggF", "ttH")

# The ggF uncertainties for Run 1 of Fichet and Moreau (arXiv:1509.00472, section 6.2). They give
# only the sum in quadrature of the three effective-theory sources, here taken to be equal.
_RUN1_GGF_SIGMAS = {
    "scale_ggF": 0.0416,
    "eft_quark_masses": 0.056 / 3**0.5,
    "eft_boson_masses": 0.056 / 3**0.5,
    "eft_mb_scheme": 0.056 / 3**0.5,
}


@cache
def get_production_uncertainties(sqrt_s: float) -> Mapping[str, Mapping[str, Source]]:
    """Return, for each production mode, its sources of uncertainty by name."""
    uncertainties = {}
    for row in select_energy_rows("production", sqrt_s):
        # tH takes the uncertainties of tHq, its larger component.
        mode = "tH" if row["mode"] == "tHq" else row["mode"]
        if row["errors_from"] and mode != "tHW":
            uncertainties[mode] = _parse_production_sources(mode, row)
    return uncertainties


def _parse_production_sources(mode: str, row: DataRow) -> dict[str, Source]:
    if mode == "ggF" and row["errors_from"] == "YR3":
        sources = {name: Source.flat(sigma) for name, sigma in _RUN1_GGF_SIGMAS.items()}
    else:
        quoted_scale = _parse_percentage(row["scale_percent"])
        scale_sigma = _parse_percentage(row["scale_sigma_percent"] or row["scale_percent"])
        sources = {f"scale_{mode}": Source(scale_sigma, "flat", quoted=quoted_scale)}
    pdf_name = "pdf_gg" if mode in _GLUON_INITIATED_MODES else "pdf_qq"
    sources[pdf_name] = Source.gaussian(_parse_percentage(row["pdf_percent"]))
    sources["alphas"] = Source.gaussian(_parse_percentage(row["alphas_percent"]))
    return {name: source for name, source in sources.items() if source.sigma}


@cache
def get_width_shifts(sqrt_s: float) -> Mapping[str, Mapping[str, float]]:
    """Return, for each source of uncertainty, the signed shift of each partial width."""
    rows = select_decay_rows(sqrt_s)
    shifts = {}
    for parameter in _WIDTH_PARAMETERS:
        column = f"{parameter}_percent"
        shifts[parameter] = {decay: _parse_percentage(row[column]) for decay, row in rows.items()}
    for decay, row in rows.items():
        shifts[f"width_{decay}"] = {decay: _parse_percentage(row["theory_percent"])}
    return shifts


def _parse_percentage(text: str) -> float:
    return float(text) / 100 if text else 0.0
