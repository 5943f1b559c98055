"""Conditional fits at very many values of a few parameters."""

from dataclasses import dataclass

import numpy as np

from hepfit.inference.fitting.fitter import Bounds, Fitter
from hepfit.inference.fitting.local_minima import REGION_DELTA_TWICE_NLL
from hepfit.minimize.continuation import ReferenceMinima
from hepfit.minimize.options import FitLevel
from hepfit.minimize.problem import MinimizationResult, Problem
from hepfit.numerics.arrays import (
    MEMORY_ELEMENT_COUNT,
    Array,
    Indices,
    Mask,
    split_by_memory,
    split_rows,
)
from hepfit.numerics.blas import limit_blas_threads

# Up to this number of points, every fit uses multistart. With more points, the minima are predicted
# from a sample of reference fits.
_MAX_MULTISTART_POINT_COUNT = 500
# A fit stops early this far above the minimum of -2 ln L, so its value is only an upper bound.
_MAX_DELTA_TWICE_NLL = 1e4
_POINTS_PER_REFERENCE = 50
_MAX_REFERENCE_COUNT = 2000
# Multistart has found another minimum if it lowers -2 ln L by this.
_MIN_MULTISTART_IMPROVEMENT = 1e-4
# The multiples of this number spread evenly modulo 1, also over the rows of a mesh.
_GOLDEN_RATIO_FRACTION = (5**0.5 - 1) / 2
# The scale of an axis is at least this fraction of the references' range along that axis.
_MIN_AXIS_SCALE_FRACTION = 1e-3
_MIN_AXIS_SCALE = 1e-100  # avoids a division by zero


@dataclass(frozen=True, eq=False)
class ConditionalBatchFitter:
    """Fits the model's data with the parameters `indices` fixed at each row of values.

    Attributes:
        fitter: The model and the options.
        indices: The parameters that are fixed.
        min_deviance: The deviance of the free fit.
    """

    fitter: Fitter
    indices: Indices
    min_deviance: float

    def fit_from_minima(self, values: Array, minima: Array) -> tuple[Array, Array]:
        """Return the deviances and fitted points. Each fit starts at the nearest of `minima`."""
        start_points = minima[_find_nearest_rows(values, minima[:, self.indices])]
        if len(values) <= _MAX_MULTISTART_POINT_COUNT or not self._has_free_parameters():
            return self.fit_from_starts(values, start_points, FitLevel.MULTISTART)
        return self._fit_by_continuation(values, start_points)

    def fit_from_starts(
        self, values: Array, start_points: Array, level: FitLevel
    ) -> tuple[Array, Array]:
        """Return the deviance and the fitted point for each row of `values`."""
        model = self.fitter.model
        points = start_points.copy()
        points[:, self.indices] = values
        if not self._has_free_parameters():
            with limit_blas_threads():
                return model.compute_deviances(points), points
        deviances = np.empty(len(points))
        for rows in split_by_memory(len(points), len(model.data) + len(model.parameters)):
            data, bounds = self._build_batch(values[rows])
            minima = self.fitter.fit_batch(
                data,
                bounds,
                points[rows],
                level,
                self._cutoff,
                include_default_start=len(points) <= _MAX_MULTISTART_POINT_COUNT,
            )
            self._resolve_unconverged_rows(minima, data, values[rows])
            deviances[rows] = minima.values
            points[rows] = minima.points
        return deviances, points

    @property
    def _cutoff(self) -> float:
        return self.min_deviance + _MAX_DELTA_TWICE_NLL

    def _has_free_parameters(self) -> bool:
        return not np.delete(self.fitter.model.parameters.fixed, self.indices).all()

    def _build_batch(self, values: Array) -> tuple[Array, Bounds]:
        """Return the data and the bounds of one fit for each row of `values`."""
        data = self.fitter.model.data
        lower, upper = self.fitter.build_bounds(len(values))
        lower[:, self.indices] = values
        upper[:, self.indices] = values
        return np.broadcast_to(data, (len(values), len(data))), (lower, upper)

    def _resolve_unconverged_rows(
        self, minima: MinimizationResult, data: Array, values: Array
    ) -> None:
        """Raise for a failed fit; evaluate infeasible and cut-off rows without the penalty."""
        rows = np.flatnonzero(~minima.is_converged)
        if not len(rows):
            return
        has_failed = ~minima.is_infeasible[rows] & (minima.values[rows] < self._cutoff)
        if has_failed.any():
            row = int(rows[has_failed][0])
            labels = self.fitter.model.parameters.labels
            assignments = [
                f"{labels[index]} = {value:g}"
                for index, value in zip(self.indices, values[row], strict=True)
            ]
            raise self.fitter.build_fit_error(data, minima, row, f" with {', '.join(assignments)}")
        with limit_blas_threads():
            minima.values[rows] = self.fitter.model.compute_deviances(minima.points[rows])

    def _fit_by_continuation(self, values: Array, start_points: Array) -> tuple[Array, Array]:
        """Fit a sample of reference points, and predict all minima from the nearest reference."""
        max_region_deviance = self.min_deviance + REGION_DELTA_TWICE_NLL
        reference_rows = self._select_reference_rows(len(values))
        reference_values = values[reference_rows]
        data, bounds = self._build_batch(reference_values)
        references = self.fitter.fit_batch(
            data, bounds, start_points[reference_rows], FitLevel.LOCAL, self._cutoff
        )
        is_relevant = references.values < max_region_deviance
        multistart_deviances, _ = self.fit_from_starts(
            reference_values[is_relevant], references.points[is_relevant], FitLevel.MULTISTART
        )
        improvements = references.values[is_relevant] - multistart_deviances

        deviances, points, is_converged = self._predict_minima(
            values, start_points, reference_values, references
        )

        def refit_rows(is_selected: Mask, level: FitLevel) -> None:
            deviances[is_selected], points[is_selected] = self.fit_from_starts(
                values[is_selected], points[is_selected], level
            )

        refit_rows(~is_converged, FitLevel.LOCAL)
        has_secondary_minima = (improvements > _MIN_MULTISTART_IMPROVEMENT).any()
        if has_secondary_minima:
            refit_rows(deviances < max_region_deviance, FitLevel.MULTISTART)
        return deviances, points

    def _select_reference_rows(self, row_count: int) -> Indices:
        # The Hessians of all references are in memory at once.
        max_hessian_count = MEMORY_ELEMENT_COUNT // len(self.fitter.model.parameters) ** 2
        sample_count = min(
            row_count // _POINTS_PER_REFERENCE, max_hessian_count, _MAX_REFERENCE_COUNT
        )
        fractions = np.arange(sample_count + 1) * _GOLDEN_RATIO_FRACTION % 1
        return (fractions * row_count).astype(np.intp)

    def _predict_minima(
        self,
        values: Array,
        start_points: Array,
        reference_values: Array,
        references: MinimizationResult,
    ) -> tuple[Array, Array, Mask]:
        """Return the deviances, the points, and a mask of the rows that need no further fit."""
        model = self.fitter.model
        nearest_rows = _find_nearest_rows(values, reference_values)
        deviances = np.empty(len(values))
        points = start_points.copy()
        is_converged = np.zeros(len(values), dtype=bool)
        with limit_blas_threads():
            data, bounds = self._build_batch(reference_values)
            objective = model.likelihood.build_objective(data)
            reference_problem = Problem(objective, *bounds, references.penalty_weights)
            continuation = ReferenceMinima(reference_problem, references)
            # A prediction needs no Hessian, so twice as many rows fit into a batch.
            for rows in split_rows(np.arange(len(values)), 2 * objective.batch_size):
                data, bounds = self._build_batch(values[rows])
                problem = Problem(
                    model.likelihood.build_objective(data), *bounds, np.empty(len(rows))
                )
                minima = continuation.predict_minima(problem, nearest_rows[rows])
                deviances[rows] = minima.values
                is_converged[rows] = minima.is_converged
                points[rows] = np.where(np.isfinite(minima.points), minima.points, points[rows])
        return deviances, points, is_converged


def _find_nearest_rows(values: Array, references: Array) -> Indices:
    """Return the nearest reference to each row of `values`, with each axis scaled by its range."""
    if len(references) == 1:
        return np.zeros(len(values), dtype=np.intp)
    # KDTree would do, but importing scipy.spatial takes longer than a typical scan.
    origin = values.min(axis=0)
    min_scales = _MIN_AXIS_SCALE_FRACTION * np.ptp(references, axis=0)
    scales = np.maximum(np.ptp(values, axis=0), min_scales) + _MIN_AXIS_SCALE
    scaled_values = (values - origin) / scales
    scaled_references = (references - origin) / scales
    half_norms = np.vecdot(scaled_references, scaled_references) / 2
    nearest_rows = np.empty(len(values), dtype=np.intp)
    for rows in split_by_memory(len(values), len(references)):
        nearest_rows[rows] = (half_norms - scaled_values[rows] @ scaled_references.T).argmin(axis=1)
    return nearest_rows
