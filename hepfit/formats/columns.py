"""Reject table columns that hold data but that no reader uses."""

import difflib
import re
from collections.abc import Iterable, Sequence

from hepfit.errors import InputError
from hepfit.formats.csv_tables import CsvRow, is_numeric, normalize_name
from hepfit.formatting import format_name_list

# Normalized names of columns that describe a row and cannot change its likelihood.
_DESCRIPTIVE_COLUMN = re.compile(
    r"#.*|unnamed:\d+|index|row|nr?|no|name|label|category|channel|experiment|analysis|run|year|date"
    r"|table|figure|page|version|status|flag|(note|comment|remark|reference|ref|source)s?"
    r"|(arxiv|doi|inspire|hepdata|url)(id)?|(int|integrated)?lumi.*|readfrom|rebuiltfromlimit"
)
_DATA_COLUMN = re.compile(r"(?i)f[_ ]|(err|unc|syst|sigma)|stat(?!us)")
_FLAGS = ("yes", "no", "true", "false")
_TYPO_SIMILARITY = 0.85
_MAX_LISTED_COLUMN_COUNT = 8


def find_unused_data_columns(rows: Sequence[CsvRow], used_columns: Iterable[str]) -> list[str]:
    """Return the titles of unused columns that have numbers, flags or a data-like title."""
    used_names = set(map(normalize_name, used_columns))
    unused_titles = []
    for column, title in rows[0].titles.items():
        name = normalize_name(column)
        if not column or name in used_names or _DESCRIPTIVE_COLUMN.fullmatch(name):
            continue
        cells = {row.get_text(column) for row in rows} - {""}
        similar_names = difflib.get_close_matches(column, used_names, cutoff=_TYPO_SIMILARITY)
        has_data_title = bool(_DATA_COLUMN.match(title) or similar_names)
        if any(has_data_title or is_numeric(cell) or cell.lower() in _FLAGS for cell in cells):
            unused_titles.append(title)
    return unused_titles


def require_no_columns(titles: Sequence[str], location: str, expected: str) -> None:
    """Raise if there are any `titles`; `expected` describes the columns that are read."""
    if titles:
        names = format_name_list(titles, max_count=_MAX_LISTED_COLUMN_COUNT)
        raise InputError(
            f"{location}: the data in the column {names} would not be used; "
            f"expected {expected}. Rename or remove the column, or put # before its title"
        )
