"""Sets of measured signal strengths, from bundled tables or from files."""

import hashlib
import os
from collections import namedtuple
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from pathlib import Path

from hepfit.errors import InputError
from hepfit.files import FilePath, format_path
from hepfit.higgs.bundled_names import is_bundled_name
from hepfit.higgs.measurements.bundled_datasets import BUNDLED_DATASETS
from hepfit.higgs.measurements.correlation_tables import read_correlation_matrix
from hepfit.higgs.measurements.strength_tables import StrengthRow, read_strength_rows
from hepfit.higgs.standard_model.constants import RUN2_ENERGY
from hepfit.higgs.standard_model.data_tables import DATA_DIRECTORY
from hepfit.higgs.standard_model.processes import Process
from hepfit.higgs.standard_model.reference import (
    get_branching_ratios,
    get_reference,
    validate_energy,
)
from hepfit.numerics.arrays import Array
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import require_unique_names, validate_choice, validate_list

DEFAULT_ENERGY = RUN2_ENERGY

# The digest in results is the hash of this record's repr, so its names must never change.
_DigestRow = namedtuple(  # type: ignore[name-match]
    "Measurement", ["name", "mu", "down", "up", "composition", "sqrt_s", "includes_theory"]
)


@dataclass(frozen=True, slots=True, kw_only=True)
class SignalStrength:
    """A measured rate divided by the Standard Model rate.

    Attributes:
        name: The row's id, or its production and decay.
        mu: The measured value.
        down: The lower uncertainty, as a positive number.
        up: The upper uncertainty.
        composition: The SM fraction of each pair of production mode and decay.
        sqrt_s: The collision energy in TeV.
        includes_theory: Whether the uncertainties include those of the SM prediction, or None if
            that is not stated.
    """

    name: str
    mu: float
    down: float
    up: float
    composition: Mapping[Process, float]
    sqrt_s: float
    includes_theory: bool | None


@dataclass(frozen=True, eq=False)
class DataSet:
    """Measured signal strengths, as returned by `read_table`.

    Attributes:
        name: The bundled name, or the file's name without its suffix.
        rows: The measurements.
        correlations: The correlation matrix of the rows, or None if they are independent.
        event_samples: Labels of the analyzed events. Sets with a common label cannot be combined.
        warnings: The assumptions that were made in reading the table.
    """

    name: str
    rows: tuple[SignalStrength, ...]
    correlations: Array | None = None
    event_samples: tuple[str, ...] = ()
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def has_theory_flags(self) -> bool:
        """Whether every row states if its uncertainties include those of the SM prediction."""
        return all(row.includes_theory is not None for row in self.rows)


type DatasetSource = FilePath | DataSet
type DatasetSources = DatasetSource | Sequence[DatasetSource]


@dataclass(frozen=True, slots=True)
class DatasetProvenance:
    """The provenance of a result that comes from tables, and not from a workspace."""

    datasets: Sequence[DataSet]

    @property
    def digest(self) -> str:
        """The SHA-256 hash of all rows and correlations."""
        content = []
        for dataset in self.datasets:
            rows = tuple(_to_digest_row(row) for row in dataset.rows)
            correlations = None if dataset.correlations is None else dataset.correlations.tolist()
            content.append((rows, correlations))
        return hashlib.sha256(repr(content).encode()).hexdigest()


def _to_digest_row(row: SignalStrength) -> _DigestRow:
    return _DigestRow(
        row.name, row.mu, row.down, row.up, row.composition, row.sqrt_s, row.includes_theory
    )


def read_table(
    path: FilePath,
    correlations: FilePath | None = None,
    *,
    includes_theory: bool | None = None,
    sqrt_s: float | None = None,
) -> DataSet:
    """Read signal strengths from a CSV file.

    Args:
        path: The table, with the columns mu, err (or err_down and err_up), and production and
            decay (or composition).
        correlations: A CSV file with the correlation matrix of the rows. By default they are
            independent.
        includes_theory: Whether the uncertainties include those of the SM prediction, for rows
            that do not state it.
        sqrt_s: The collision energy in TeV, for rows that do not state it. The default is 13.

    Returns:
        The data set, for `load` and the other functions of `hepfit.higgs`.

    Raises:
        InputError: A file is invalid, or an argument contradicts a column.
    """
    rows = read_strength_rows(path)
    for row in rows:
        location = f"{format_path(path)}, row {row.name}"
        _require_agreement("includes_theory", includes_theory, row.includes_theory, location)
        _require_agreement("sqrt_s", sqrt_s, row.sqrt_s, location)
    return _build_dataset(path, rows, correlations, includes_theory, sqrt_s)


def _require_agreement(name: str, argument: object, cell_value: object, location: str) -> None:
    if argument is not None and cell_value is not None and argument != cell_value:
        raise InputError(f"{location} has the value {cell_value}, but `{name}` is {argument}")


def _build_dataset(
    path: FilePath,
    rows: Sequence[StrengthRow],
    correlation_path: FilePath | None,
    includes_theory: bool | None,
    sqrt_s: float | None,
) -> DataSet:
    location = format_path(path)
    default_energy = DEFAULT_ENERGY if sqrt_s is None else sqrt_s
    strengths = tuple(_complete_row(row, location, includes_theory, default_energy) for row in rows)
    correlations = None
    if correlation_path is not None:
        correlations = read_correlation_matrix(correlation_path, [row.name for row in rows])
        energy_count = len({strength.sqrt_s for strength in strengths})
        if energy_count > 1:
            raise InputError(
                f"{location}: expected correlated rows at 1 energy, got {energy_count}"
            )

    warnings = []
    if sqrt_s is None and any(row.sqrt_s is None for row in rows):
        message = f"{location} gives no energy, so {DEFAULT_ENERGY:g} TeV is assumed"
        warnings.append(ResultWarning(WarningCode.ASSUMED_ENERGY, message, [location]))
    if any(row.has_sm_uncertainty for row in rows):
        message = f"{location}: sm_err is not used; theory uncertainties are those of the budget"
        warnings.append(ResultWarning(WarningCode.UNUSED_COLUMN, message, [location]))
    return DataSet(
        name=Path(path).stem,
        rows=strengths,
        correlations=correlations,
        event_samples=(os.path.realpath(path),),
        warnings=tuple(warnings),
    )


def _complete_row(
    row: StrengthRow, table_location: str, includes_theory: bool | None, default_energy: float
) -> SignalStrength:
    location = f"{table_location}, row {row.name}"
    sqrt_s = validate_energy(default_energy if row.sqrt_s is None else row.sqrt_s, location)
    reference = replace(get_reference(sqrt_s), branching_ratios=get_branching_ratios(sqrt_s))
    return SignalStrength(
        name=row.name,
        mu=row.mu,
        down=row.down,
        up=row.up,
        composition=reference.complete_composition(row.composition, location),
        sqrt_s=sqrt_s,
        includes_theory=includes_theory if row.includes_theory is None else row.includes_theory,
    )


@cache
def read_bundled_dataset(name: str) -> DataSet:
    """Return the bundled data set `name`, which is the same object in each call."""
    metadata = BUNDLED_DATASETS[name]
    path = DATA_DIRECTORY / f"{name}.csv"
    correlation_path = DATA_DIRECTORY / f"{name}-correlations.csv"
    dataset = _build_dataset(
        path,
        read_strength_rows(path),
        correlation_path if correlation_path.exists() else None,
        metadata.includes_theory,
        metadata.sqrt_s,
    )
    return replace(dataset, event_samples=metadata.event_samples)


def read_datasets(data: DatasetSources) -> list[DataSet]:
    """Read the data sets from names, paths or objects, and reject sets that share events."""
    is_single_source = isinstance(data, str | os.PathLike | DataSet)
    sources = [data] if is_single_source else validate_list(data, "`data`")
    if not sources:
        raise InputError("expected at least one data set in `data`, got none")
    datasets = [_read_dataset(source) for source in sources]
    for first, second in combinations(datasets, 2):
        if not set(first.event_samples).isdisjoint(second.event_samples):
            raise InputError(
                f"{first.name} and {second.name} share events, so they cannot be combined"
            )
    require_unique_names([dataset.name for dataset in datasets], "`data`", "set")
    return datasets


def _read_dataset(source: object) -> DataSet:
    if isinstance(source, DataSet):
        return source
    if is_bundled_name(source):
        return read_bundled_dataset(validate_choice(source, "data set or file", BUNDLED_DATASETS))
    if isinstance(source, str | os.PathLike):
        return read_table(source)
    raise InputError(
        f"`data`: expected a name, a path or a data set, got a {type(source).__name__}"
    )


def collect_dataset_warnings(datasets: Sequence[DataSet]) -> list[ResultWarning]:
    """Return the warnings of all data sets."""
    return [warning for dataset in datasets for warning in dataset.warnings]


def get_max_energy(datasets: Sequence[DataSet]) -> float:
    """Return the highest collision energy of any row."""
    return max(row.sqrt_s for dataset in datasets for row in dataset.rows)


def format_row_names(datasets: Sequence[DataSet]) -> list[list[str]]:
    """Return the names of each set's rows, prefixed by the set's name if there are several sets."""
    if len(datasets) == 1:
        return [[row.name for row in dataset.rows] for dataset in datasets]
    return [[f"{dataset.name}_{row.name}" for row in dataset.rows] for dataset in datasets]
