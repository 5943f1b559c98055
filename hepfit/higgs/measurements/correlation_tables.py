"""The reader of CSV correlation matrices whose rows and columns are labeled."""

from collections.abc import Sequence

import numpy as np

from hepfit.errors import InputError
from hepfit.files import FilePath, format_path
from hepfit.formats.columns import find_unused_data_columns, require_no_columns
from hepfit.formats.csv_tables import CsvRow, normalize_name, read_csv_table
from hepfit.formatting import format_name_list
from hepfit.higgs.measurements.strength_tables import MAX_ROW_COUNT
from hepfit.numerics.arrays import Array
from hepfit.validation import require_unique_names

# The two triangles of a published matrix can be rounded to different second decimals.
_MAX_ASYMMETRY = 0.011
_MIN_EIGENVALUE = 1e-9


def read_correlation_matrix(path: FilePath, names: Sequence[str]) -> Array:
    """Return the matrix in the order of `names`. Either triangle of the file may be empty."""
    location = format_path(path)
    keys = [normalize_name(name) for name in names]
    require_unique_names(keys, f"{location} (ignoring case and punctuation)", "row")
    header_description = f"the ids {format_name_list(names)}"
    rows = read_csv_table(path, set(keys).issubset, header_description, MAX_ROW_COUNT)
    rows_by_key = _index_rows(rows, set(keys))
    missing_names = [name for name in names if normalize_name(name) not in rows_by_key]
    if missing_names:
        raise InputError(f"{location} has no line for {format_name_list(missing_names)}")
    unused_columns = find_unused_data_columns(rows, [*keys, *_find_id_columns(rows, set(keys))])
    require_no_columns(unused_columns, location, header_description)

    entries = np.array([_parse_entries(rows_by_key[key], names) for key in keys])
    matrix = np.where(np.isnan(entries), entries.T, entries)
    return _validate_matrix(matrix, names, location)


def _index_rows(rows: Sequence[CsvRow], keys: set[str]) -> dict[str, CsvRow]:
    """Return the rows by their ids, which are in a column that is not part of the matrix."""
    rows_by_key = {}
    for row in rows:
        labels = (normalize_name(cell) for column, cell in row.cells.items() if column not in keys)
        row_key = next((label for label in labels if label in keys), None)
        if row_key is None or row_key in rows_by_key:
            raise InputError(
                f"{row.location}: expected the line to begin with an id of the table that no other "
                "line has"
            )
        rows_by_key[row_key] = row
    return rows_by_key


def _find_id_columns(rows: Sequence[CsvRow], keys: set[str]) -> list[str]:
    return [
        column
        for column in rows[0].titles
        if all(normalize_name(row.get_text(column)) in keys for row in rows)
    ]


def _parse_entries(row: CsvRow, names: Sequence[str]) -> list[float]:
    return [row.parse_float(name) if row.get_text(name) else np.nan for name in names]


def _validate_matrix(matrix: Array, names: Sequence[str], location: str) -> Array:
    # A NaN, which is an entry missing from both triangles, fails the comparison.
    is_valid = np.abs(matrix - matrix.T) < _MAX_ASYMMETRY
    is_valid &= np.where(np.eye(len(names), dtype=bool), matrix == 1, np.abs(matrix) <= 1)
    if not is_valid.all():
        row_index, column_index = np.argwhere(~is_valid)[0].tolist()
        raise InputError(
            f"{location}, {names[row_index]} with {names[column_index]}: expected a complete, "
            "symmetric matrix with entries between -1 and 1 and with 1 on its diagonal, got "
            f"{matrix[row_index, column_index]:g}"
        )
    symmetric_matrix: Array = (matrix + matrix.T) / 2
    min_eigenvalue = np.linalg.eigvalsh(symmetric_matrix)[0]
    if min_eigenvalue <= _MIN_EIGENVALUE:
        raise InputError(
            f"{location} is not positive definite: it has the eigenvalue {min_eigenvalue:.2g}; "
            "give its entries with more digits"
        )
    return symmetric_matrix
