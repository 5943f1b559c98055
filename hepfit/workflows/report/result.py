"""The result of `report`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, override

from hepfit.files import FilePath, write_atomically
from hepfit.parallel.executor import Work
from hepfit.results.base import Result
from hepfit.results.tables import Table
from hepfit.workflows.report.html import render_page
from hepfit.workflows.report.sections import (
    SECTION_TITLES,
    build_provenance_section,
    build_result_sections,
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Result):
    """The result of `report`.

    Attributes:
        title: The title of the page.
        parts: The results, under the keys "model", "fit", "limit", "significance",
            "goodness_of_fit", "yields", "pulls", "correlations" and "impacts".
        left_out: The reason for each omitted result, under the key that it would have in `parts`.
        settings: The measurement and the options that the page lists.
    """

    title: str
    parts: Mapping[str, Any]
    left_out: Mapping[str, str]
    settings: Mapping[str, str]

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {"title": self.title, "parts": list(self.parts), "left_out": dict(self.left_out)}

    @override
    def build_tables(self) -> list[Table]:
        rows = [
            [title, "included" if key in self.parts else f"omitted: {self.left_out[key]}"]
            for key, title in SECTION_TITLES.items()
        ]
        return [Table(f"Report on {self.title}", ["part", ""], rows)]

    def to_html(self, work: Work | None = None) -> str:
        """Render the page.

        Args:
            work: Where the plots are drawn. By default, in this process.

        Returns:
            An HTML document that needs no script, other file or network.
        """
        sections = build_result_sections(self.parts, self.left_out)
        sections.append(build_provenance_section(self.source.digest, self.settings))
        return render_page(self.title, sections, Work() if work is None else work)

    def save(self, path: FilePath, work: Work | None = None) -> None:
        """Render the page and write it.

        Args:
            path: The output file.
            work: Where the plots are drawn. By default, in this process.

        Raises:
            InputError: The file cannot be written.
        """
        write_atomically(path, self.to_html(work).encode())
