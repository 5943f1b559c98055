"""Rendering of the report as one HTML page that needs no script, other file or network."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup
from matplotlib.axes import Axes

from hepfit.errors import InputError
from hepfit.files import FilePath
from hepfit.formatting import escape_control_characters
from hepfit.parallel.executor import TaskRunner, Work
from hepfit.plot.figures import render_image
from hepfit.results.tables import Table

_MAX_EXPANDED_TABLE_COUNT = 3  # a larger group of tables starts collapsed
_GENERATOR_MARKER = b'name="generator" content="hepfit"'
_MARKER_SEARCH_BYTE_COUNT = 200


@dataclass(frozen=True, eq=False)
class ReportFigure:
    """A plot that is drawn when the page is rendered."""

    description: str
    draw: Callable[[], Axes]
    is_half_width: bool = False


@dataclass(frozen=True, kw_only=True)
class ReportSection:
    """One section of the page. `key` is its HTML identifier."""

    key: str
    title: str
    tables: Sequence[Table] = ()
    figures: Sequence[ReportFigure] = ()
    footnotes: Sequence[str] = ()
    omission_reason: str | None = None

    def group_tables(self) -> dict[str, list[Table]]:
        """Return the tables by title. A wide table is split into several with one title."""
        tables_by_title: dict[str, list[Table]] = {}
        for table in self.tables:
            tables_by_title.setdefault(table.title, []).append(table)
        return tables_by_title


def render_page(title: str, sections: Sequence[ReportSection], work: Work) -> str:
    """Draw the figures as `work` specifies, and return the page."""
    figures = [figure for section in sections for figure in section.figures]
    with TaskRunner(work, partial(_encode_figure, figures)) as runner:
        images = {figures[index]: image for index, image in runner.run_tasks(range(len(figures)))}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hepfit.workflows.report", "."),
        autoescape=True,
        finalize=_escape_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        title=title,
        sections=sections,
        images=images,
        max_expanded_table_count=_MAX_EXPANDED_TABLE_COUNT,
    )


def _encode_figure(figures: Sequence[ReportFigure], index: int) -> Markup:
    svg = render_image(figures[index].draw(), "svg")
    return Markup(base64.b64encode(svg).decode())  # base64 has no character that needs escaping


def _escape_text(text: str) -> str:
    return text if isinstance(text, Markup) else escape_control_characters(text)


def require_replaceable_report(path: FilePath) -> None:
    """Raise if the default output `path` holds a file other than an earlier report."""
    if not Path(path).is_file():
        return
    with Path(path).open("rb") as file:
        header = file.read(_MARKER_SEARCH_BYTE_COUNT)
    if _GENERATOR_MARKER not in header:
        raise InputError(f"{path} exists and is not a hepfit report; pass `output_file`")
