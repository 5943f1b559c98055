"""The stored form of toys. Every key is a literal, since users' files depend on it."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import field

from hepfit.errors import InputError
from hepfit.inference.fitting.poi_profiles import AsimovType
from hepfit.inference.hypothesis_tests.asymptotic_formulae import TestStatistic
from hepfit.inference.hypothesis_tests.definitions import (
    ClsTest,
    DiscoveryTest,
    FeldmanCousinsTest,
    HypothesisTest,
    UpperLimitTest,
)
from hepfit.inference.hypothesis_tests.toys.crossing_search import PValueCurve
from hepfit.inference.hypothesis_tests.toys.fitting import EnsembleKey, ToyStatistics
from hepfit.inference.hypothesis_tests.toys.options import MAX_TOY_COUNT
from hepfit.inference.hypothesis_tests.toys.store import TheoryPoint, ToyBlock, ToyStore
from hepfit.numerics.arrays import Array
from hepfit.parallel.checkpoint import Checkpoint
from hepfit.parallel.stored_warnings import WarningRecord, build_warning_records, restore_warnings
from hepfit.structs import FiniteFloat, convert_struct

type _TestType = Literal["cls", "significance", "limit", "interval"]
type _Count = Annotated[int, msgspec.Meta(ge=0, description="an integer of 0 or more")]
type _BlockSize = Annotated[
    int, msgspec.Meta(ge=1, le=MAX_TOY_COUNT, description="a positive number of toys")
]
type _Matrix = list[list[float | None]]  # (hypothesis, toy); None for NaN

_TEST_CLASSES: dict[_TestType, type[HypothesisTest]] = {
    "cls": ClsTest,
    "significance": DiscoveryTest,
    "limit": UpperLimitTest,
    "interval": FeldmanCousinsTest,
}
_TEST_TYPES = {test_class: test_type for test_type, test_class in _TEST_CLASSES.items()}
_TILTED_ROW_COUNT = 3  # null, tilted and alternative


class _TestSettings(msgspec.Struct):
    """The settings of the test, which a merge needs. The header also has model settings."""

    workspace_digest: str = field(name="workspace")
    poi_name: str = field(name="poi")
    theory: str | None = field(name="theory")
    test_type: _TestType = field(name="job")
    test_statistic: TestStatistic = field(name="test_stat")
    asimov_type: AsimovType = field(name="asimov")
    poi_value: FiniteFloat = field(name="mu")
    confidence_level: FiniteFloat = field(name="cl")


class _CurveRecord(msgspec.Struct, array_like=True):
    """Stored as a list in this order, with None for infinity."""

    origin: float
    guess: float | None
    bound: float | None
    is_non_monotonic: bool


class _TheoryPointRecord(msgspec.Struct):
    parameter_values: dict[str, FiniteFloat] | None = field(name="theory_at")
    best_fit: FiniteFloat | None = field(name="best_fit")
    curves: list[_CurveRecord] = field(name="curves")
    warnings: list[str] = field(name="warnings")
    warning_records: list[WarningRecord] | None = field(name="warning_codes", default=None)


class ToyHeader(msgspec.Struct):
    """The first line of a checkpoint of toys."""

    settings: dict[str, Any] = field(name="settings")
    theory_points: list[_TheoryPointRecord] = field(name="cases")
    seeds: list[_Count] = field(name="seeds")
    block_size: _BlockSize = field(name="block")


class ToyBlockRecord(msgspec.Struct, omit_defaults=True):
    """A line after the header, which holds one block of toys."""

    theory_index: _Count = field(name="case")
    poi_value: FiniteFloat = field(name="value")
    observed_statistic: float | None = field(name="observed")
    seed: _Count = field(name="seed")
    first_index: _Count = field(name="first")
    statistics: _Matrix = field(name="statistics")
    log_ratios: _Matrix = field(name="log_ratios")
    retried_count: _Count = field(name="retried")
    deficit_log_ratios: _Matrix | None = field(name="deficit_log_ratios", default=None)


def build_header(
    store: ToyStore, model_settings: Mapping[str, Any], seed: int, block_size: int
) -> ToyHeader:
    """Return the header of a new checkpoint for `store`."""
    test = store.test
    test_settings = _TestSettings(
        workspace_digest=store.workspace_digest,
        poi_name=store.poi_name,
        theory=store.theory,
        test_type=_TEST_TYPES[type(test)],
        test_statistic=test.test_statistic,
        asimov_type=test.asimov_type,
        poi_value=float(test.poi_value),
        confidence_level=float(test.confidence_level),
    )
    theory_points = list(map(_build_theory_point_record, store.theory_points))
    settings = {
        **msgspec.to_builtins(test_settings),
        **model_settings,
        "theory_at": [point.parameter_values for point in theory_points],
    }
    return ToyHeader(settings, theory_points, [seed], block_size)


def build_block_record(block: ToyBlock) -> ToyBlockRecord:
    """Return the stored form of a block."""
    deficit_log_ratios = block.toys.deficit_log_ratios
    return ToyBlockRecord(
        theory_index=block.key.theory_index,
        poi_value=block.key.poi_value,
        observed_statistic=block.observed_statistic,
        seed=block.seed,
        first_index=block.first_index,
        statistics=block.toys.statistics.tolist(),
        log_ratios=block.toys.log_ratios.tolist(),
        retried_count=block.toys.retried_count,
        deficit_log_ratios=None if deficit_log_ratios is None else deficit_log_ratios.tolist(),
    )


def read_empty_store(checkpoint: Checkpoint) -> ToyStore:
    """Return the store that the header of a checkpoint describes, without toys."""
    location = f"{checkpoint.name}, line 1"
    header = checkpoint.read_header(ToyHeader)
    settings = convert_struct(header.settings, _TestSettings, f"{location}, settings")
    test = _TEST_CLASSES[settings.test_type](
        test_statistic=settings.test_statistic,
        asimov_type=settings.asimov_type,
        poi_value=settings.poi_value,
        confidence_level=settings.confidence_level,
    )
    theory_points = [_parse_theory_point(record, location) for record in header.theory_points]
    store = ToyStore(
        test, settings.poi_name, settings.theory, settings.workspace_digest, theory_points
    )
    if not _has_consistent_theory_points(store):
        raise InputError(f'{location} is corrupt: the key "cases" does not match "settings"')
    return store


def read_blocks(checkpoint: Checkpoint, store: ToyStore) -> Iterator[ToyBlock]:
    """Yield the blocks of a checkpoint that has the settings of `store`."""
    for record, location in checkpoint.read_records(ToyBlockRecord):
        if record.theory_index >= len(store.theory_points):
            raise InputError(
                f"{location} is corrupt: there is no case {record.theory_index}; the header has "
                f"{len(store.theory_points)}"
            )
        if record.observed_statistic is None and not store.is_blind:
            raise InputError(f"{location} is corrupt: it has no observed statistic")
        yield ToyBlock(
            key=EnsembleKey(record.theory_index, record.poi_value),
            observed_statistic=None if store.is_blind else record.observed_statistic,
            seed=record.seed,
            first_index=record.first_index,
            toys=_parse_statistics(record, store.test, location),
        )


def _build_theory_point_record(point: TheoryPoint) -> _TheoryPointRecord:
    return _TheoryPointRecord(
        parameter_values=None if point.parameter_values is None else dict(point.parameter_values),
        best_fit=point.best_fit,
        curves=[
            _CurveRecord(curve.origin, curve.guess, curve.bound, curve.is_non_monotonic)
            for curve in point.curves
        ],
        warnings=list(map(str, point.warnings)),
        warning_records=build_warning_records(point.warnings),
    )


def _parse_theory_point(record: _TheoryPointRecord, location: str) -> TheoryPoint:
    curves = [
        PValueCurve(
            origin=curve.origin,
            guess=math.inf if curve.guess is None else curve.guess,
            bound=math.inf if curve.bound is None else curve.bound,
            is_non_monotonic=curve.is_non_monotonic,
        )
        for curve in record.curves
    ]
    warnings = restore_warnings(record.warnings, record.warning_records, location)
    return TheoryPoint(record.parameter_values, record.best_fit, curves, tuple(warnings))


def _has_consistent_theory_points(store: ToyStore) -> bool:
    if not store.theory_points:
        return False
    curve_count = store.test.crossing_count
    if store.is_blind:
        if not store.test.expected_quantiles:
            return False
        curve_count = max(curve_count - 1, 0)
    return all(
        (point.best_fit is None) == store.is_blind and len(point.curves) == curve_count
        for point in store.theory_points
    )


def _parse_statistics(record: ToyBlockRecord, test: HypothesisTest, location: str) -> ToyStatistics:
    row_count = test.hypothesis_count if record.deficit_log_ratios is None else _TILTED_ROW_COUNT
    toy_count = max(map(len, record.statistics), default=0)

    def parse_matrix(rows: _Matrix) -> Array:
        if len(rows) != row_count or any(len(row) != toy_count for row in rows):
            raise InputError(f"{location} is corrupt: expected {row_count} rows of equal length")
        return np.array(rows, dtype=float)

    statistics = parse_matrix(record.statistics)
    log_ratios = parse_matrix(record.log_ratios)
    if (np.isnan(log_ratios) & ~np.isnan(statistics)).any() or (statistics < 0).any():
        raise InputError(f"{location} is corrupt: a statistic is negative or lacks its log ratio")
    deficit_log_ratios = None
    if record.deficit_log_ratios is not None:
        deficit_log_ratios = parse_matrix(record.deficit_log_ratios)
    return ToyStatistics(statistics, log_ratios, record.retried_count, deficit_log_ratios)
