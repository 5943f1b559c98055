"""Read CSV tables with any common separator, title lines above the header, and empty rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from hepfit.errors import InputError
from hepfit.files import FilePath, format_path, read_text
from hepfit.validation import parse_float, require_unique_names

MAX_BYTES = 2**24
MAX_TITLE_LINE_COUNT = 1000
MAX_CELL_COUNT = 2000  # in one row

_SEPARATORS = ",;\t|"
# A number with a decimal mark, which group 1 captures, at the start of a line or after a colon.
_DECIMAL_NUMBER = re.compile(r"(?m)(?:^|(?<=:))[-+\u2212]?\d++([.,])\d++(?:[eE][-+]?\d++)?(?!\S)")
# A number such as 1,250 or 1.250, whose mark could separate thousands.
_AMBIGUOUS_NUMBER = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}$")
_NUMERIC_CELL = re.compile(
    r"(?i)(?:[-+\u2212±<>~/ ]*(?:\d++[.,]?\d*+|[.,]\d++)(?:e[-+]?\d++)?)++ *(?:%|[kmgt]ev|[fp]b)?"
)
_TRUE_WORDS = ("1", "true", "yes", "y")
_FALSE_WORDS = ("0", "false", "no", "n")

type ColumnAliases = Mapping[str, Sequence[str]]


@lru_cache(maxsize=4096)
def normalize_name(text: str) -> str:
    """Return a name in lower case, without spaces and punctuation."""
    return re.sub(r"[\s_.()\[\]-]", "", unicodedata.normalize("NFKC", text).lower())


def is_numeric(cell: str) -> bool:
    """Return whether a cell is a number, optionally with uncertainties or a unit."""
    return bool(_NUMERIC_CELL.fullmatch(cell))


@dataclass(frozen=True, slots=True)
class CsvRow:
    """One data row of a table.

    Attributes:
        cells: The text of each cell, by normalized column name.
        location: The file and line, for messages.
        has_decimal_comma: Whether the table's decimal mark is a comma.
        titles: Each column's title as written, by normalized column name.
    """

    cells: Mapping[str, str]
    location: str
    has_decimal_comma: bool
    titles: Mapping[str, str]

    def get_text(self, column: str) -> str:
        """Return a cell, or "" if the table has no such column."""
        if column not in self.cells:
            column = normalize_name(column)
        return self.cells.get(column, "")

    def parse_float(self, column: str, text: str | None = None) -> float:
        """Parse a cell, or the substring `text` of it, as a finite number."""
        if text is None:
            text = self.get_text(column)
        ascii_text = text.replace("\N{MINUS SIGN}", "-")
        location = f"{self.location}, {column}"
        thousands_mark = "." if self.has_decimal_comma else ","
        if thousands_mark in ascii_text and _AMBIGUOUS_NUMBER.search(ascii_text):
            raise InputError(
                f"{location}: {text:.40} is ambiguous, since its mark could separate decimals or "
                "thousands; use one decimal mark throughout, and none for thousands"
            )
        if self.has_decimal_comma:
            ascii_text = ascii_text.replace(",", ".")
        return parse_float(ascii_text, location)

    def parse_flag(self, column: str) -> bool | None:
        """Parse a cell as a Boolean; None if it is empty."""
        text = self.get_text(column).lower().removesuffix(".0").removesuffix(",0")
        if not text:
            return None
        if text not in _TRUE_WORDS and text not in _FALSE_WORDS:
            raise InputError(f"{self.location}, {column}: expected yes or no, got {text!r:.40}")
        return text in _TRUE_WORDS


@dataclass(frozen=True, slots=True)
class _CsvLine:
    cells: list[str]
    location: str


@dataclass(frozen=True)
class _CsvHeader:
    titles: list[str]
    separator: str
    remaining_lines: Iterator[_CsvLine]


def read_csv_table(
    path: FilePath,
    is_header: Callable[[set[str]], bool],
    expected_columns: str,
    max_row_count: int,
    aliases: ColumnAliases | None = None,
    *,
    case_sensitive: bool = False,
) -> list[CsvRow]:
    """Read the rows below the header.

    Args:
        path: The file.
        is_header: Tests whether the normalized cells of a line are the header.
        expected_columns: The description of the header in the error for a missing header.
        max_row_count: The limit on the number of data rows.
        aliases: Alternative titles of each column, used if no title is the column's own name.
        case_sensitive: Whether titles such as cT and ct are two columns, each keyed as written.

    Returns:
        At least one row.

    Raises:
        InputError: The file has no header or no rows, is malformed, or exceeds a limit.
    """
    text = read_text(path, MAX_BYTES)
    file_name = format_path(path)
    aliases = aliases or {}
    header = _find_header(text, file_name, is_header, aliases)
    if header is None:
        raise InputError(f"{file_name} has no header row with {expected_columns}")
    columns = _normalize_titles(header.titles, aliases)
    if case_sensitive:
        columns = _restore_colliding_titles(columns, header.titles)
    require_unique_names([column for column in columns if column], file_name, "the column")

    lines = _read_data_lines(header, file_name, max_row_count)
    _require_titles(columns, lines)
    if not lines:
        raise InputError(f"{file_name} has no rows below its header")
    last_line = lines[-1]
    if any(columns[len(last_line.cells) :]) and not text.endswith(("\n", "\r")):
        raise InputError(f"{last_line.location} ends before the last column; the file is truncated")

    has_decimal_comma = _has_decimal_comma(lines, header.separator)
    titles = dict(zip(columns, header.titles, strict=True))
    return [
        CsvRow(_index_cells(columns, line.cells), line.location, has_decimal_comma, titles)
        for line in lines
    ]


def _find_header(
    text: str, file_name: str, is_header: Callable[[set[str]], bool], aliases: ColumnAliases
) -> _CsvHeader | None:
    for separator in _SEPARATORS:
        lines = _iter_lines(text, separator, file_name)
        for line in islice(lines, MAX_TITLE_LINE_COUNT + 1):
            if line.cells and is_header(set(_normalize_titles(line.cells, aliases))):
                return _CsvHeader(line.cells, separator, lines)
    return None


def _iter_lines(text: str, separator: str, file_name: str) -> Iterator[_CsvLine]:
    # The appended empty line is the last row, unless it is inside an unclosed quote.
    padded_text = f"{text}\n\n"
    stream = io.StringIO(padded_text, newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    line_number = 1
    try:
        for cells in reader:
            location = f"{file_name}, line {line_number}"
            line_number = reader.line_num + 1
            if len(cells) > MAX_CELL_COUNT:
                raise InputError(f"{location} is over the limit of {MAX_CELL_COUNT:,} cells")
            if cells and stream.tell() == len(padded_text):
                raise InputError(f"{location} opens a quote that is never closed")
            yield _CsvLine([cell.strip() for cell in cells], location)
    except csv.Error as error:
        raise InputError(f"{file_name}, line {line_number} is not valid CSV: {error}") from None


def _normalize_titles(titles: Sequence[str], aliases: ColumnAliases) -> list[str]:
    columns = list(map(normalize_name, titles))
    for name, alternatives in aliases.items():
        column = normalize_name(name)
        for alternative in map(normalize_name, alternatives):
            if column not in columns and alternative in columns:
                columns[columns.index(alternative)] = column
    return columns


def _restore_colliding_titles(columns: Sequence[str], titles: Sequence[str]) -> list[str]:
    normalized_titles = list(map(normalize_name, titles))
    return [
        title if normalized_titles.count(column) > 1 else column
        for column, title in zip(columns, titles, strict=True)
    ]


def _read_data_lines(header: _CsvHeader, file_name: str, max_row_count: int) -> list[_CsvLine]:
    normalized_titles = list(map(normalize_name, header.titles))
    lines = []
    for line in header.remaining_lines:
        if not _is_data_line(line, normalized_titles):
            continue
        lines.append(line)
        if len(lines) > max_row_count:
            raise InputError(f"{file_name} is over the limit of {max_row_count:,} rows")
        if any(line.cells[len(header.titles) :]):
            raise InputError(
                f"{line.location} has more cells than the header; quote any cell that contains "
                f"{header.separator!r}"
            )
    return lines


def _is_data_line(line: _CsvLine, normalized_titles: list[str]) -> bool:
    """Return False for an empty row, a comment or a repeated header."""
    if not any(line.cells):
        return False
    first_cell = line.cells[0]
    starts_like_header = normalize_name(first_cell) == normalized_titles[0]
    if starts_like_header and list(map(normalize_name, line.cells)) == normalized_titles:
        return False
    if len(line.cells) == len(normalized_titles) and re.match(r"#\d", first_cell):
        raise InputError(
            f"{line.location}: {first_cell:.40} could be a name or a comment; remove the # or "
            "the row"
        )
    return not first_cell.startswith("#")


def _require_titles(columns: Sequence[str], lines: Sequence[_CsvLine]) -> None:
    """Reject numbers in an untitled column, unless it precedes all titles as an index does."""
    first_titled_index = next((index for index, name in enumerate(columns) if name), len(columns))
    untitled_indices = [
        index for index in range(first_titled_index, len(columns)) if not columns[index]
    ]
    for line in lines:
        for index in untitled_indices:
            if index < len(line.cells) and is_numeric(line.cells[index]):
                raise InputError(f"{line.location}: column {index + 1} has a number, but no title")


def _has_decimal_comma(lines: Sequence[_CsvLine], separator: str) -> bool:
    """Infer the decimal mark from the numbers in which it cannot separate thousands."""
    if separator == ",":
        return False
    text = "\n".join({cell for line in lines for cell in line.cells})
    decimal_marks = {
        match[1]
        for match in _DECIMAL_NUMBER.finditer(text)
        if not _AMBIGUOUS_NUMBER.search(match[0])
    }
    return "," in decimal_marks or (separator == ";" and not decimal_marks)


def _index_cells(columns: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    """Key cells by column. Only the first untitled column is kept, as it may name the rows."""
    cells_by_column: dict[str, str] = {}
    for column, cell in zip(columns, cells, strict=False):
        cells_by_column.setdefault(column, cell)
    return cells_by_column
