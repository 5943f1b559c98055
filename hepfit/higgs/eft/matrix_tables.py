"""The readers of CSV tables of numbers with named rows and columns."""

from collections.abc import Iterable, Sequence

import numpy as np

from hepfit.errors import InputError
from hepfit.files import FilePath, format_path
from hepfit.formats.csv_tables import is_numeric, normalize_name, read_csv_table
from hepfit.formatting import format_name_list, format_unknown_name_error
from hepfit.numerics.arrays import Array
from hepfit.validation import require_unique_names

MAX_COLUMN_COUNT = 500
MAX_ROW_COUNT = 2000


def read_labeled_matrix(
    path: FilePath,
    label_column: str,
    label_aliases: Sequence[str],
    expected_columns: Sequence[str] = (),
) -> tuple[list[str], dict[str, Array]]:
    """Read a matrix in which an empty cell is 0.

    Args:
        path: The CSV file.
        label_column: The title of the column with the rows' names.
        label_aliases: Other accepted titles of `label_column`.
        expected_columns: Column titles of which the header must have at least one, unless empty.

    Returns:
        The titles of the numeric columns, and each row by its name.

    Raises:
        InputError: The table is invalid or too large.
    """
    expected_keys = {normalize_name(column) for column in expected_columns}

    def is_header(keys: set[str]) -> bool:
        has_expected_column = not expected_keys or not keys.isdisjoint(expected_keys)
        return label_column in keys and len(keys) > 1 and has_expected_column

    header_description = f"the column {label_column}"
    if expected_columns:
        header_description += f" and any of {format_name_list(expected_columns)}"
    aliases = {label_column: label_aliases}
    rows = read_csv_table(
        path, is_header, header_description, MAX_ROW_COUNT, aliases, case_sensitive=True
    )
    skipped_keys = {"", label_column}
    # A column "kind" describes the rows, unless it is numeric like a coefficient's column.
    if not any(is_numeric(row.get_text("kind")) for row in rows):
        skipped_keys.add("kind")
    columns = [title for key, title in rows[0].titles.items() if key not in skipped_keys]
    if not 0 < len(columns) <= MAX_COLUMN_COUNT:
        raise InputError(
            f"{format_path(path)}: expected 1 to {MAX_COLUMN_COUNT} columns of numbers, "
            f"got {len(columns)}"
        )
    names = [row.get_text(label_column) for row in rows]
    require_unique_names(names, format_path(path), "row")
    values = [
        [row.parse_float(column) if row.get_text(column) else 0.0 for column in columns]
        for row in rows
    ]
    return columns, dict(zip(names, np.array(values), strict=True))


def read_penalty(path: FilePath, names: Sequence[str]) -> Array:
    """Return a penalty matrix in the order of `names`, with 0 for entries that the file omits."""
    columns, rows = read_labeled_matrix(path, "coefficient", ["id", "name", ""], names)
    row_indices = _find_coefficient_indices(rows, names, format_path(path))
    column_indices = _find_coefficient_indices(columns, names, format_path(path))
    matrix = np.zeros((len(names), len(names)))
    matrix[np.ix_(row_indices, column_indices)] = list(rows.values())
    return matrix


def _find_coefficient_indices(
    labels: Iterable[str], names: Sequence[str], location: str
) -> list[int]:
    """Match each label exactly or, if that is unambiguous, ignoring case and punctuation."""
    matched_names = []
    for label in labels:
        if label in names:
            matched_names.append(label)
            continue
        similar_names = [name for name in names if normalize_name(name) == normalize_name(label)]
        if len(similar_names) != 1:
            raise InputError(
                f"{location}: {format_unknown_name_error('coefficient', label, names)}"
            )
        matched_names += similar_names
    require_unique_names(matched_names, location, "coefficient")
    return [names.index(name) for name in matched_names]
