"""The reader of CSV tables of measured Higgs signal strengths."""

from dataclasses import dataclass

from hepfit.errors import InputError
from hepfit.files import FilePath, format_path
from hepfit.formats.columns import find_unused_data_columns, require_no_columns
from hepfit.formats.csv_tables import CsvRow, normalize_name, read_csv_table
from hepfit.higgs.measurements.compositions import (
    COMPOSITION_COLUMNS,
    FRACTION_COLUMN_ALIASES,
    FRACTION_COLUMNS,
    parse_composition,
)
from hepfit.higgs.standard_model.processes import PartialComposition
from hepfit.validation import require_unique_names

MAX_ROW_COUNT = 1000

# The limit on (1 + |mu|) / uncertainty, beyond which the yields of a workspace lose digits.
_MAX_RELATIVE_PRECISION = 1e6
# The accepted Higgs masses in GeV; the SM values apply only near 125 GeV.
_MIN_MASS = 120.0
_MAX_MASS = 130.0
# Most Run-1 data are at 8 TeV.
_COMBINED_RUN1_ENERGY = 8.0

_HEADER_DESCRIPTION = "mu, err or err_down and err_up, and production and decay or composition"
_COLUMN_ALIASES = FRACTION_COLUMN_ALIASES | {"sqrt_s_tev": ("sqrt_s", "energy", "energy_tev")}
_MASS_COLUMNS = ("mh_gev", "mh", "mass_gev", "mass")
# These columns are accepted but not used, because the SM uncertainties come from the budget.
_SM_UNCERTAINTY_COLUMNS = ("sm_err", "sm_err_down", "sm_err_up")
_VALID_COLUMNS = (
    "id",
    "mu",
    "err",
    "err_down",
    "err_up",
    "at_boundary",
    "includes_theory",
    "sqrt_s_tev",
    *COMPOSITION_COLUMNS,
    *_MASS_COLUMNS,
    *_SM_UNCERTAINTY_COLUMNS,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class StrengthRow:
    """A measured rate divided by the SM rate, as the table gives it. None means not stated."""

    name: str
    mu: float
    down: float
    up: float
    composition: PartialComposition
    sqrt_s: float | None
    includes_theory: bool | None
    has_sm_uncertainty: bool


def read_strength_rows(path: FilePath) -> list[StrengthRow]:
    """Read and validate a table of signal strengths."""
    location = format_path(path)
    rows = read_csv_table(path, _is_header, _HEADER_DESCRIPTION, MAX_ROW_COUNT, _COLUMN_ALIASES)
    expected_columns = (
        f"{_HEADER_DESCRIPTION}, with one total uncertainty, and fractions among "
        f"{', '.join(FRACTION_COLUMNS)}"
    )
    require_no_columns(find_unused_data_columns(rows, _VALID_COLUMNS), location, expected_columns)
    strengths = [_parse_strength(row) for row in rows]
    names = [strength.name for strength in strengths]
    require_unique_names(names, f"{location} (an id column names the rows)", "row")
    return strengths


def _is_header(column_keys: set[str]) -> bool:
    return "mu" in column_keys and not column_keys.isdisjoint({"decay", "composition"})


def _parse_strength(row: CsvRow) -> StrengthRow:
    mu = row.parse_float("mu")
    down, up = _parse_uncertainties(row, mu)
    _require_standard_mass(row)
    composition = parse_composition(row)
    return StrengthRow(
        name=row.get_text("id") or _format_default_name(composition),
        mu=mu,
        down=down,
        up=up,
        composition=composition,
        sqrt_s=_parse_energy(row),
        includes_theory=row.parse_flag("includes_theory"),
        has_sm_uncertainty=any(row.get_text(column) for column in _SM_UNCERTAINTY_COLUMNS),
    )


def _parse_uncertainties(row: CsvRow, mu: float) -> tuple[float, float]:
    """Return the lower and the upper uncertainty, both positive."""
    down = abs(_parse_one_sided_uncertainty(row, "err_down"))
    up = _parse_one_sided_uncertainty(row, "err_up")
    if row.parse_flag("at_boundary"):
        # The fit stopped at 0, so the lower value is no uncertainty.
        down = up
    min_uncertainty = min(down, up)
    if min_uncertainty <= 0:
        raise InputError(
            f"{row.location}: expected uncertainties above 0, got {min_uncertainty:g}; mark a fit "
            "that stopped at 0 with at_boundary"
        )
    if 1 + abs(mu) > _MAX_RELATIVE_PRECISION * min_uncertainty:
        raise InputError(
            f"{row.location}: expected uncertainties above 1e-6 * (1 + |mu|), got "
            f"{min_uncertainty:g} for mu = {mu:g}"
        )
    return down, up


def _parse_one_sided_uncertainty(row: CsvRow, column: str) -> float:
    if row.get_text("err") and not row.get_text(column):
        return row.parse_float("err")
    return row.parse_float(column)


def _require_standard_mass(row: CsvRow) -> None:
    for column in _MASS_COLUMNS:
        if row.get_text(column) and not _MIN_MASS <= row.parse_float(column) <= _MAX_MASS:
            raise InputError(
                f"{row.location}, {column}: expected a Higgs mass from {_MIN_MASS:g} to "
                f"{_MAX_MASS:g} GeV, got {row.get_text(column)}"
            )


def _parse_energy(row: CsvRow) -> float | None:
    text = row.get_text("sqrt_s_tev")
    if not text:
        return None
    if normalize_name(text) == "7+8":
        return _COMBINED_RUN1_ENERGY
    return row.parse_float("sqrt_s_tev")


def _format_default_name(composition: PartialComposition) -> str:
    """Return a name such as VBF+WH_ZZ."""
    productions = dict.fromkeys(production for production, _ in composition)
    decays = dict.fromkeys(decay for _, decay in composition)
    return f"{'+'.join(productions)}_{'+'.join(decays)}"
