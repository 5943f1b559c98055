"""The base classes of results: warnings, provenance, a JSON form and a printed form."""

import html
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, override

from hepfit.formatting import escape_control_characters
from hepfit.results.tables import Table, format_csv
from hepfit.results.warnings import ResultWarning, deduplicate_warnings
from hepfit.version import __version__


class Provenance(Protocol):
    """The input that a result was computed from."""

    @property
    def digest(self) -> str:
        """The SHA-256 digest of the input."""


@dataclass(frozen=True, slots=True)
class StoredProvenance:
    """An input of which only the digest is known."""

    digest: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(ABC):
    """Base class of all results. A result is immutable and prints as a table.

    Attributes:
        warnings: The warnings that affect the interpretation of the result.
        source: The input. Its `digest` identifies the workspace.
        theory: The description of the treatment of theory uncertainties, if one was applied.
        theory_at: Under the worst-case treatment, the values of the theory parameters that give
            the observed result.
    """

    warnings: tuple[ResultWarning, ...]
    source: Provenance
    theory: str | None = None
    theory_at: Mapping[str, float] | None = None

    @abstractmethod
    def _to_json_fields(self) -> dict[str, Any]:
        """Return the fields of this type of result, under literal JSON keys."""

    @abstractmethod
    def build_tables(self) -> list[Table]:
        """Return the tables that the result prints."""

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to the JSON that the command line writes.

        Returns:
            Plain Python values. An undefined number is None, never NaN.
        """
        provenance = {"hepfit_version": __version__, "digest": {"sha256": self.source.digest}}
        return self.to_json_values() | provenance

    def to_json_values(self, json_fields: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return `to_dict` without the provenance; `json_fields` overrides `_to_json_fields`."""
        if json_fields is None:
            json_fields = self._to_json_fields()
        values: dict[str, Any] = _convert_to_json(json_fields)
        if self.theory:
            values["theory"] = self.theory
        if self.theory_at:
            values["theory_at"] = dict(self.theory_at)
        values["warnings"] = list(self.warnings)
        return values

    def with_theory_description(
        self, theory: str | None, at: Mapping[str, float] | None = None
    ) -> Self:
        """Return a copy with the fields `theory` and `theory_at` replaced."""
        return replace(self, theory=theory, theory_at=at)

    def with_warnings(self, *warnings: ResultWarning) -> Self:
        """Return a copy with `warnings` appended."""
        return replace(self, warnings=(*self.warnings, *warnings))

    def format_footnotes(self) -> list[str]:
        """Return the lines below the tables: the theory treatment, then the warnings."""
        footnotes = []
        if self.theory:
            footnotes.append(self._format_theory_footnote())
        footnotes += [f"warning: {warning}" for warning in self.warnings]
        return footnotes

    def _format_theory_footnote(self) -> str:
        footnote = f"theory uncertainties: {self.theory}"
        if not self.theory_at:
            return footnote
        values = ", ".join(f"{name} = {value:.4g}" for name, value in self.theory_at.items())
        return f"{footnote}; found at {values}"

    def __repr__(self) -> str:
        paragraphs = [table.to_text() for table in self.build_tables()]
        if footnotes := self.format_footnotes():
            paragraphs.append("\n".join(map(escape_control_characters, footnotes)))
        return "\n\n".join(paragraphs)

    def _repr_html_(self) -> str:
        tables = [table.to_html() for table in self.build_tables()]
        footnotes = [f"<p>{html.escape(footnote)}</p>" for footnote in self.format_footnotes()]
        return "".join(tables + footnotes)


@dataclass(frozen=True, kw_only=True, repr=False)
class TabularResult(Result):
    """A result that can also be exported as CSV and LaTeX."""

    @abstractmethod
    def _to_csv_rows(self) -> Iterable[Iterable[object]]:
        """Return the header, then rows of unrounded values."""

    def to_csv(self) -> str:
        """Export the numbers with full precision.

        Returns:
            CSV text with a header row. An undefined number is an empty cell.
        """
        return format_csv(self._to_csv_rows())

    def to_latex(self) -> str:
        """Export the printed tables.

        Returns:
            A `tabular` environment for each table, followed by the warnings as comments.
        """
        tables = [table.to_latex() for table in self.build_tables()]
        comments = [f"% {escape_control_characters(line)}" for line in self.format_footnotes()]
        return "\n\n".join(tables + comments) + "\n"


@dataclass(frozen=True, kw_only=True, repr=False)
class TreatmentComparison(Result):
    """One kind of result under several treatments of theory uncertainties, by treatment name."""

    results: Mapping[str, Result]

    @classmethod
    def from_results(cls, results: Mapping[str, Result]) -> Self:
        """Collect results of the same input."""
        warnings = (warning for result in results.values() for warning in result.warnings)
        first_result = next(iter(results.values()))
        return cls(
            results=results, warnings=deduplicate_warnings(warnings), source=first_result.source
        )

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {"treatments": {name: result.to_dict() for name, result in self.results.items()}}

    @override
    def build_tables(self) -> list[Table]:
        tables = []
        for name, result in self.results.items():
            description = result.theory or "uncertainties as given"
            for table in result.build_tables():
                tables.append(replace(table, title=f"{name}: {description}. {table.title}"))
        return tables


def _convert_to_json(value: Any) -> Any:
    """Replace tuples by lists, NumPy floats by floats, and non-finite floats by None."""
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
