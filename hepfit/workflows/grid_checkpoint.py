"""Identify a grid's inputs without their blinded counts, and store the results of its points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from msgspec import field

from hepfit.errors import HepfitError, InputError
from hepfit.files import FilePath
from hepfit.inference.fitting.treatment import StorableTreatment, TreatmentLike
from hepfit.inference.signal_grid.task import PointResult
from hepfit.parallel.checkpoint import Checkpoint
from hepfit.parallel.stored_warnings import (
    WarningRecord,
    build_warning_records,
    is_default_bound_warning,
    restore_warnings,
)
from hepfit.results.base import Provenance, StoredProvenance
from hepfit.validation import validate_mapping, validate_strings
from hepfit.workflows.grid_inputs import GridPoint
from hepfit.workflows.grid_worker import GridWorker
from hepfit.workspace.blinding import redact_blinded_counts
from hepfit.workspace.digest import SerializedWorkspace, compute_digest

# A stored result of version 1 is kept if these keys agree with a recomputation.
_COMPARED_KEYS = (
    "CLs_obs",
    "CLs_exp",
    "limit_obs",
    "limit_exp",
    "p0_obs",
    "p0_exp",
    "best_fit_interval",
)
_RELATIVE_TOLERANCE = 2e-3  # above the numerical error of the compared values


class _GridHeader(msgspec.Struct):
    settings: dict[str, Any] = field(name="settings")


class _PointRecord(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    name: str = field(name="name")
    checksum: str = field(name="content")
    calculator_type: str | None = field(name="calctype", default=None)  # not in version 1
    result: dict[str, Any] = field(name="numbers")
    warning_records: list[WarningRecord] | None = field(name="warning_codes", default=None)


def compute_provenance(worker: GridWorker, points: Sequence[GridPoint]) -> Provenance:
    """Return the background or, if each point is a workspace, a digest of all points."""
    if worker.background is None:
        checksums = [_compute_redacted_checksum(worker, point) for point in points]
        return StoredProvenance(compute_digest(checksums))
    analysis = worker.merge_analysis(points[0])
    if not analysis.blind:
        return worker.background
    return SerializedWorkspace(redact_blinded_counts(worker.background.to_json(), analysis))


def _compute_redacted_checksum(worker: GridWorker, point: GridPoint) -> str:
    analysis = worker.merge_analysis(point)
    if not analysis.blind:
        return point.checksum
    try:
        # Any patch can hold blinded counts, so only the patched workspace can be redacted.
        raw_workspace = redact_blinded_counts(worker.build_raw_workspace(point), analysis)
    except InputError:
        return ""  # the point fails, and reports why
    return compute_digest([SerializedWorkspace(raw_workspace).checksum, point.analysis])


class GridCheckpoint:
    """The stored results of one grid. Opening it checks that the settings are the same.

    Attributes:
        file: The checkpoint file.
    """

    def __init__(self, path: FilePath, worker: GridWorker, points: Sequence[GridPoint]) -> None:
        self._worker = worker
        self._points = {point.name: point for point in points}
        unredacted_settings = _build_settings(worker)
        settings = dict(unredacted_settings)
        if any(worker.merge_analysis(point).blind for point in points):
            settings["patches"] = None  # covered by each point's checksum
            if worker.background is not None:
                settings["workspace"] = compute_provenance(worker, points).digest
        self.file = Checkpoint.open_or_create(path, "grid", _GridHeader(settings))
        expected_settings = unredacted_settings if self.file.version == 1 else settings
        self.file.require_settings(expected_settings, "this run; use another file")

    def read_results(self) -> dict[str, PointResult]:
        """Return the stored results that this run would compute in the same way, by name."""
        results = {}
        for record, location in self.file.read_records(_PointRecord):
            point = self._points.get(record.name)
            if point is None:
                continue
            if record.checksum != self._compute_checksum(point):
                if self.file.version == 1:  # version 1 imported datacards and XML differently
                    continue
                raise InputError(
                    f"{location}: the point {point.name} has changed since it was saved; use "
                    "another `checkpoint`"
                )
            validate_mapping(record.result, location, ["warnings"], None)
            messages = validate_strings(record.result["warnings"], location)
            warnings = restore_warnings(messages, record.warning_records, location)
            result = record.result | {"warnings": warnings}
            if self._is_reusable(result, record.calculator_type, point):
                results[point.name] = result
        return results

    def append_result(self, point: GridPoint, result: PointResult) -> None:
        """Store the result of a point. The file's lock must be held."""
        record = _PointRecord(
            name=point.name,
            checksum=self._compute_checksum(point),
            calculator_type=self._worker.task.calculator_type,
            result=result,
            warning_records=build_warning_records(result["warnings"]),
        )
        self.file.append_record(record)

    def _compute_checksum(self, point: GridPoint) -> str:
        if self.file.version == 1:
            return point.checksum
        return _compute_redacted_checksum(self._worker, point)

    def _is_reusable(self, result: PointResult, stored_type: str | None, point: GridPoint) -> bool:
        task = self._worker.task
        try:
            if stored_type is None:  # written in version 1, which had no "auto"
                stored_type = "asymptotics" if task.toys is None else "toybased"
                if self._is_affected_by_default_bound(result, point):
                    return False
            if stored_type == "asymptotics" and task.calculator_type == "auto":
                return task.is_asymptotic(self._worker.load_model(point))
        except HepfitError:
            return False
        return stored_type == task.calculator_type

    def _is_affected_by_default_bound(self, result: PointResult, point: GridPoint) -> bool:
        """Return whether the upper bound of 10 that version 1 applied changed a stored result."""
        task = self._worker.task
        if task.toys is not None:  # toys are too slow to recompute
            return any(map(is_default_bound_warning, result["warnings"]))
        # Without a warning, the bound may still have been active along a profile.
        asymptotic_task = replace(task, calculator_type="asymptotics")
        current_result = asymptotic_task.compute_point_result(self._worker.load_model(point))
        for key in current_result.keys() & _COMPARED_KEYS:
            current = np.array(current_result[key], dtype=float)
            stored = np.array(result.get(key), dtype=float)
            if not np.allclose(current, stored, rtol=_RELATIVE_TOLERANCE, atol=0, equal_nan=True):
                return True
        return False


def _build_settings(worker: GridWorker) -> dict[str, Any]:
    task = worker.task
    toys = task.toys
    return {
        "quantities": task.quantities,
        "mu": task.poi_value,
        "cl": task.confidence_level,
        "test_stat": task.test_statistic,
        "asimov": task.asimov_type,
        "nuisances": task.nuisance_mode,
        "toys": None if toys is None else [toys.count, toys.seed, toys.precision],
        "theory": _describe_treatment(task.theory),
        "optimizer": task.options.optimizer,
        "search": task.options.search,
        "workspace": None if worker.background is None else worker.background.digest,
        "patches": compute_digest([operations for operations, _ in worker.common_patches]),
        "measurement": worker.measurement,
        "analysis": compute_digest(worker.analysis.to_fingerprint_content()),
        "parameters": {
            key: repr(value) for key, value in worker.parameter_changes.items() if value
        },
    }


def _describe_treatment(theory: TreatmentLike | None) -> Any:
    """Return the stored form of a treatment. A name or None is stored unchanged."""
    if theory is None or isinstance(theory, str):
        return theory
    if isinstance(theory, StorableTreatment):
        return theory.to_stored_settings()
    return [type(theory).__name__, vars(theory)]  # a treatment that the user has defined
