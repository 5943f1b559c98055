"""Access to the bundled CSV tables, whose sources data/README.md lists."""

import csv
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

DATA_DIRECTORY = Path(__file__).parents[1] / "data"

type DataRow = Mapping[str, str]


@cache
def read_data_table(name: str) -> list[DataRow]:
    """Return the rows of the bundled table `name`, as text by column."""
    text = (DATA_DIRECTORY / f"{name}.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))


def select_energy_rows(name: str, sqrt_s: float) -> list[DataRow]:
    """Return the rows of the table `name` at exactly this energy."""
    return [row for row in read_data_table(name) if float(row["sqrt_s_tev"]) == sqrt_s]


def select_nearest_energy_row(rows: Iterable[DataRow], sqrt_s: float) -> DataRow:
    """Return the row whose energy is closest to `sqrt_s`. A row without an energy counts as 0."""
    return min(rows, key=lambda row: abs(float(row["sqrt_s_tev"] or 0) - sqrt_s))


def parse_polynomial(text: str) -> list[tuple[list[str], float]]:
    """Parse terms such as "t*W:-0.66 t*t:0.07" into factors and coefficients."""
    terms = []
    for term in text.split():
        product, _, coefficient = term.rpartition(":")
        terms.append((product.split("*"), float(coefficient)))
    return terms
