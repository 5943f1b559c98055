"""The catalog of data sets and of their rows."""

from dataclasses import dataclass
from typing import Any, override

from hepfit.formatting import format_name_list
from hepfit.higgs.measurements.bundled_datasets import BUNDLED_DATASETS, DatasetMetadata
from hepfit.higgs.measurements.datasets import (
    DataSet,
    DatasetProvenance,
    DatasetSources,
    SignalStrength,
    collect_dataset_warnings,
    read_bundled_dataset,
    read_datasets,
)
from hepfit.higgs.standard_model.processes import format_process
from hepfit.results.base import Result
from hepfit.results.tables import Table

_FLAG_TEXTS = {True: "yes", False: "no", None: "-"}
_PRINTED_PROCESS_COUNT = 3


@dataclass(frozen=True, kw_only=True, repr=False)
class DataCatalog(Result):
    """The result of `data`.

    Attributes:
        datasets: The listed data sets.
        includes_rows: Whether the tables and the JSON list each measurement.
    """

    datasets: tuple[DataSet, ...]
    includes_rows: bool

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        summaries = {}
        for dataset in self.datasets:
            metadata = _get_metadata(dataset)
            summary: dict[str, Any] = {
                "measurements": len(dataset.rows),
                "correlated": dataset.correlations is not None,
                "includes_theory": _get_common_theory_flag(dataset),
                "publication": None if metadata is None else metadata.publication,
                "read_through": None if metadata is None else metadata.compilation,
            }
            if self.includes_rows:
                summary["rows"] = [_to_json_row(row) for row in dataset.rows]
            summaries[dataset.name] = summary
        return {"sets": summaries}

    @override
    def build_tables(self) -> list[Table]:
        header = ["name", "rows", "correlated", "includes theory", "publication", "taken from"]
        summary_rows = [_format_dataset(dataset) for dataset in self.datasets]
        tables = [Table("Higgs signal strengths", header, summary_rows)]
        if self.includes_rows:
            header = ["row", "mu", "uncertainties", "TeV", "SM composition"]
            for dataset in self.datasets:
                tables.append(
                    Table(dataset.name, header, [_format_row(row) for row in dataset.rows])
                )
        return tables


def _get_metadata(dataset: DataSet) -> DatasetMetadata | None:
    # A file can have the name of a bundled set.
    if dataset.name in BUNDLED_DATASETS and dataset is read_bundled_dataset(dataset.name):
        return BUNDLED_DATASETS[dataset.name]
    return None


def _get_common_theory_flag(dataset: DataSet) -> bool | None:
    flags = {row.includes_theory for row in dataset.rows}
    return flags.pop() if len(flags) == 1 else None


def _to_json_row(row: SignalStrength) -> dict[str, Any]:
    composition = {format_process(process): value for process, value in row.composition.items()}
    return {
        "name": row.name,
        "mu": row.mu,
        "down": row.down,
        "up": row.up,
        "composition": composition,
        "sqrt_s": row.sqrt_s,
        "includes_theory": row.includes_theory,
    }


def _format_dataset(dataset: DataSet) -> list[str]:
    metadata = _get_metadata(dataset)
    return [
        dataset.name,
        str(len(dataset.rows)),
        _FLAG_TEXTS[dataset.correlations is not None],
        _FLAG_TEXTS[_get_common_theory_flag(dataset)],
        "-" if metadata is None else metadata.publication,
        "-" if metadata is None else metadata.compilation,
    ]


def _format_row(row: SignalStrength) -> list[str]:
    fractions = row.composition
    processes = sorted(fractions, key=lambda process: fractions[process], reverse=True)
    terms = [f"{format_process(process)} {fractions[process]:.0%}" for process in processes]
    return [
        row.name,
        f"{row.mu:g}",
        f"-{row.down:g} +{row.up:g}",
        f"{row.sqrt_s:g}",
        format_name_list(terms, max_count=_PRINTED_PROCESS_COUNT),
    ]


def data(data: DatasetSources = ()) -> DataCatalog:
    """List the bundled data sets, or the rows of some data sets.

    Args:
        data: The name of a bundled set, the path of a CSV table, a `read_table` result, or a list
            of these. By default all bundled sets are listed, without their rows.

    Returns:
        The origin of each set and, if `data` is given, its rows as they were read.

    Raises:
        InputError: A name is unknown, a table is invalid, or two sets share events.
    """
    if data:
        datasets = read_datasets(data)
    else:
        datasets = [read_bundled_dataset(name) for name in BUNDLED_DATASETS]
    return DataCatalog(
        datasets=tuple(datasets),
        includes_rows=bool(data),
        warnings=tuple(collect_dataset_warnings(datasets)),
        source=DatasetProvenance(datasets),
    )
