"""The result that lists the objects in a ROOT file."""

from dataclasses import dataclass
from typing import Any, override

from hepfit.formats.histograms import format_shape
from hepfit.formatting import format_number
from hepfit.results.base import Result
from hepfit.results.tables import Table


@dataclass(frozen=True, kw_only=True, repr=False)
class RootContents(Result):
    """The objects in a ROOT file, by their paths. The digest is computed from this listing.

    Attributes:
        histograms: For each histogram, its "class", the "edges" of each axis, the "total" of its
            bins, and the total of its "flow" bins.
        trees: For each tree, its "class", its number of "entries", and the type of each of its
            "branches".
        others: The class of each other object.
    """

    histograms: dict[str, dict[str, Any]]
    trees: dict[str, dict[str, Any]]
    others: dict[str, str]

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {"histograms": self.histograms, "trees": self.trees, "others": self.others}

    @override
    def build_tables(self) -> list[Table]:
        tables = [self._build_histogram_table()]
        for name, tree in self.trees.items():
            title = f"{tree['class']} {name}, {tree['entries']:,} entries"
            tables.append(Table(title, ["branch", "type"], list(tree["branches"].items())))
        other_table = Table("Other objects", ["name", "class"], list(self.others.items()))
        nonempty_tables = [table for table in (*tables, other_table) if table.rows]
        return nonempty_tables or [other_table]

    def _build_histogram_table(self) -> Table:
        rows = [
            [
                name,
                histogram["class"],
                format_shape([len(edges) - 1 for edges in histogram["edges"]]),
                " x ".join(f"[{edges[0]:g}, {edges[-1]:g}]" for edges in histogram["edges"]),
                format_number(histogram["total"]),
                format_number(histogram["flow"]),
            ]
            for name, histogram in self.histograms.items()
        ]
        return Table(
            "Histograms", ["name", "class", "bins", "range", "total", "under/overflow"], rows
        )
