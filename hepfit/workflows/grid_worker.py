"""Load and compute one point of a signal grid, in any process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hepfit.errors import FitError, HepfitError
from hepfit.inference.signal_grid.task import GridTask, PointResult
from hepfit.likelihood.model import Model
from hepfit.loading import build_patched_model
from hepfit.workflows.grid_inputs import GridPoint
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.analysis_file import read_analysis
from hepfit.workspace.digest import SerializedWorkspace
from hepfit.workspace.parser import SampleCache, build_sample_cache
from hepfit.workspace.patches import apply_patch

_PROCESS_LOCAL_ATTRIBUTES = ("_raw_background", "_sample_cache")


@dataclass(frozen=True)
class GridWorker:
    """The inputs and settings that all points of a grid share. Calling it computes one point.

    Attributes:
        background: The workspace that each point patches; None if each point is a workspace.
        common_patches: The operations and location of each patch applied after a point's own patch.
        measurement: The name of the measurement, or None for the default.
        analysis: The analysis settings that override the settings of each point.
        parameter_changes: The arguments of `Model.with_parameters`.
        task: The quantities to compute.
    """

    background: SerializedWorkspace | None
    common_patches: Sequence[tuple[Any, str]]
    measurement: str | None
    analysis: Analysis
    parameter_changes: Mapping[str, Any]
    task: GridTask

    def __call__(self, point: GridPoint) -> PointResult | HepfitError:
        """Return the result of a point, or the error that its computation raised."""
        try:
            return self.task.compute_point_result(self.load_model(point))
        except HepfitError as error:
            return type(error)(str(error))  # without the traceback, which holds the model
        except Exception as error:  # even a bug in hepfit must not lose the other points
            return FitError(f"unexpected {type(error).__name__}: {error}")

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in _PROCESS_LOCAL_ATTRIBUTES
        }

    def merge_analysis(self, point: GridPoint) -> Analysis:
        """Return the point's own analysis settings, overridden by the grid's `analysis`."""
        return read_analysis(point.analysis).merge_overrides(self.analysis)

    def build_raw_workspace(self, point: GridPoint) -> Any:
        """Return the JSON of the point's workspace, with all patches applied."""
        if self.background is None:
            raw_workspace = point.content.to_json()
            patches = self.common_patches
        else:
            raw_workspace = self._raw_background
            patches = [(point.content.to_json(), "the patch"), *self.common_patches]
        measurement = self.merge_analysis(point).select_measurement(self.measurement)
        for operations, location in patches:
            raw_workspace = apply_patch(raw_workspace, operations, location, measurement)
        return raw_workspace

    def load_model(self, point: GridPoint) -> Model:
        """Compile the model of a point."""
        raw_workspace = self.build_raw_workspace(point)
        analysis = self.merge_analysis(point)
        model = build_patched_model(
            raw_workspace, [], self.measurement, analysis, point.warnings, self._sample_cache
        )
        return model.with_parameters(**self.parameter_changes)

    @cached_property
    def _raw_background(self) -> Any:
        return None if self.background is None else self.background.to_json()

    @cached_property
    def _sample_cache(self) -> SampleCache:
        """The samples of the background, which each process validates only once."""
        return {} if self.background is None else build_sample_cache(self._raw_background)
