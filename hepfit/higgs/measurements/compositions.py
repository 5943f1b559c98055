"""The columns of a table that say which processes make up a channel."""

import re
from collections.abc import Mapping, Sequence
from itertools import product

from hepfit.errors import InputError
from hepfit.formats.csv_tables import CsvRow, normalize_name
from hepfit.formatting import format_name_list, format_unknown_name_error
from hepfit.higgs.standard_model.processes import DECAYS, PRODUCTIONS, PartialComposition, Process

FRACTION_COLUMNS = tuple(f"f_{mode}" for mode in PRODUCTIONS)
COMPOSITION_COLUMNS = ("production", "decay", "composition", *FRACTION_COLUMNS)
FRACTION_COLUMN_ALIASES = {"f_ggF": ("f_ggH",), "f_VBF": ("f_qqH",)}

_PRODUCTION_ALIASES = {
    "ggH": ("ggF",),
    "qqH": ("VBF",),
    "VH": ("WH", "ZH"),
    "inclusive": PRODUCTIONS,
}
_DECAY_ALIASES = {"gamgam": ("gammagamma",), "Zgam": ("Zgamma",), "VV": ("WW", "ZZ")}
_COMPOSITION_TERM = re.compile(r"(?P<production>[^_]+)_(?P<decay>[^:]+):(?P<fraction>.+)")
# Published fractions are rounded, so their sum is 1 or 100% only to this relative tolerance.
_FRACTION_SUM_TOLERANCE = 0.05

type _Term = tuple[str, str, float]  # production, decay and fraction


def parse_composition(row: CsvRow) -> PartialComposition:
    """Parse `composition`, or the `f_` columns with `decay`, or `production` with `decay`."""
    terms = [_parse_term(row, text) for text in row.get_text("composition").split()]
    fraction_columns = [column for column in FRACTION_COLUMNS if row.get_text(column)]
    if terms and fraction_columns:
        raise InputError(
            f"{row.location}: expected either composition or {format_name_list(fraction_columns)}, "
            "got both"
        )
    decay = row.get_text("decay")
    for column in fraction_columns:
        terms.append((column.removeprefix("f_"), decay, row.parse_float(column)))
    if terms:
        return _normalize_terms(terms, row.location)
    return dict.fromkeys(_parse_processes(row.get_text("production"), decay, row.location))


def _parse_term(row: CsvRow, text: str) -> _Term:
    match = _COMPOSITION_TERM.fullmatch(text)
    if match is None:
        raise InputError(
            f"{row.location}, composition: expected a term such as ggF_WW:0.8, got {text!r:.40}"
        )
    return match["production"], match["decay"], row.parse_float("composition", match["fraction"])


def _normalize_terms(terms: Sequence[_Term], location: str) -> dict[Process, float]:
    fractions = [fraction for _, _, fraction in terms]
    if min(fractions) < 0:
        raise InputError(f"{location}: expected fractions of at least 0, got {min(fractions):g}")
    total = sum(fractions)
    if min(abs(total - 1), abs(total / 100 - 1)) > _FRACTION_SUM_TOLERANCE:
        raise InputError(f"{location}: expected fractions that sum to 1 or 100, got {total:g}")
    composition: dict[Process, float] = {}
    for production, decay, fraction in terms:
        process, *further_processes = _parse_processes(production, decay, location)
        if further_processes or process in composition:
            raise InputError(
                f"{location}: expected exactly one fraction for each production and decay, got a "
                f"shared or repeated one for {production}_{decay}"
            )
        if fraction:
            composition[process] = fraction / total
    return composition


def _parse_processes(production: str, decay: str, location: str) -> list[Process]:
    productions = _parse_modes(production, "production", PRODUCTIONS, _PRODUCTION_ALIASES, location)
    decays = _parse_modes(decay, "decay", DECAYS, _DECAY_ALIASES, location)
    return list(product(productions, decays))


def _parse_modes(
    text: str,
    kind: str,
    valid_names: Sequence[str],
    aliases: Mapping[str, Sequence[str]],
    location: str,
) -> list[str]:
    """Parse names or aliases that are joined by +."""
    modes_by_key: dict[str, Sequence[str]] = {normalize_name(name): [name] for name in valid_names}
    modes_by_key |= {normalize_name(alias): modes for alias, modes in aliases.items()}
    parsed_modes: list[str] = []
    for name in text.split("+"):
        if normalize_name(name) not in modes_by_key:
            raise InputError(f"{location}: {format_unknown_name_error(kind, name, valid_names)}")
        parsed_modes += modes_by_key[normalize_name(name)]
    return list(dict.fromkeys(parsed_modes))
