"""Tables as plain text, HTML, LaTeX and CSV."""

import csv
import html
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hepfit.formatting import escape_control_characters

_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # Without braces, LaTeX could read these characters as part of the preceding command.
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)
_SPREADSHEET_FORMULA_PREFIXES = ("=", "+", "-", "@")


@dataclass(frozen=True, slots=True)
class Table:
    """Rows of formatted cells with a header and a title."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def to_text(self) -> str:
        """Return the table with aligned columns, for a terminal."""
        rows = [list(map(escape_control_characters, row)) for row in (self.header, *self.rows)]
        column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in column_widths])
        lines = [escape_control_characters(self.title)]
        for row in rows:
            padded_cells = map(str.ljust, row, column_widths, strict=True)
            lines.append("  ".join(padded_cells).rstrip())
        return "\n".join(lines)

    def to_html(self) -> str:
        """Return a `table` element in which all text is escaped."""
        caption = _escape_html(self.title)
        header = _format_html_row("th", self.header)
        body = "".join(_format_html_row("td", row) for row in self.rows)
        return f"<table><caption>{caption}</caption>{header}{body}</table>"

    def to_latex(self) -> str:
        """Return a `tabular` environment that needs no package."""
        alignments = "l" + "r" * (len(self.header) - 1)
        lines = [
            f"% {escape_control_characters(self.title)}",
            rf"\begin{{tabular}}{{{alignments}}}",
            r"\hline",
            _format_latex_row(self.header),
            r"\hline",
            *map(_format_latex_row, self.rows),
            r"\hline",
            r"\end{tabular}",
        ]
        return "\n".join(lines)


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return the rows as CSV. None and non-finite numbers become empty cells."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(map(_convert_csv_cell, row) for row in rows)
    return buffer.getvalue()


def _convert_csv_cell(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if not isinstance(value, str):
        return value
    text = escape_control_characters(value)
    if value.lstrip().startswith(_SPREADSHEET_FORMULA_PREFIXES):
        return f"'{text}"  # the apostrophe keeps a spreadsheet from evaluating the text
    return text


def _escape_html(text: str) -> str:
    return html.escape(escape_control_characters(text))


def _format_html_row(tag: str, row: Sequence[str]) -> str:
    cells = "".join(f"<{tag}>{_escape_html(cell)}</{tag}>" for cell in row)
    return f"<tr>{cells}</tr>"


def _format_latex_row(row: Sequence[str]) -> str:
    cells = (escape_control_characters(cell).translate(_LATEX_ESCAPES) for cell in row)
    return " & ".join(cells) + r" \\"
