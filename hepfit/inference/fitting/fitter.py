"""Minimize a model's deviance, and describe failures in terms of its bins and parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepfit.errors import FitError, HepfitError, InputError
from hepfit.formatting import format_name_list
from hepfit.inference.fitting.unbounded_factors import (
    compute_first_stage_bounds,
    continue_bounded_fits,
)
from hepfit.likelihood.model import Model
from hepfit.likelihood.start_points.plan import BinnedMultistartPlan
from hepfit.minimize.driver import minimize
from hepfit.minimize.lbfgs import PreconditionedLbfgs
from hepfit.minimize.options import FitLevel, MinimizerOptions
from hepfit.minimize.problem import MinimizationResult, Problem
from hepfit.numerics.arrays import Array, Indices, Mask
from hepfit.numerics.blas import limit_blas_threads
from hepfit.results.warnings import ResultWarning, WarningCode

type Bounds = tuple[Array, Array]  # lower and upper, each of shape (row, parameter)

# The EDM tolerance of preconditioned fits is far below the tie tolerance of toys.
_DEFAULT_EDM_TOLERANCE = 1e-5
_RELATIVE_BOUND_TOLERANCE = 1e-12  # rounding error of a parameter that was clipped to its bound


@dataclass(frozen=True, slots=True)
class Fitter:
    """A model together with the options of its minimizer."""

    model: Model
    options: MinimizerOptions

    def build_bounds(self, row_count: int = 1) -> Bounds:
        """Return the lower and upper bounds of a batch; they are equal for a fixed parameter."""
        parameters = self.model.parameters
        lower = np.where(parameters.fixed, parameters.start, parameters.lower)
        upper = np.where(parameters.fixed, parameters.start, parameters.upper)
        return np.tile(lower, (row_count, 1)), np.tile(upper, (row_count, 1))

    def fit_batch(
        self,
        data: Array,
        bounds: Bounds,
        start_points: Array,
        level: FitLevel,
        cutoff: float = np.inf,
        *,
        include_default_start: bool = False,
        preconditioner: PreconditionedLbfgs | None = None,
    ) -> MinimizationResult:
        """Minimize the deviance of each row.

        Args:
            data: The data sets, (row, datum).
            bounds: The bounds of each row.
            start_points: The start of each fit, (row, parameter).
            level: Whether multistart and MIGRAD follow the local fit.
            cutoff: A fit may stop early if its minimum lies above this deviance.
            include_default_start: Begin multistart with every constraint met exactly. The
                start points and the model's start values are then only further candidates, so
                they cannot decide which of several minima is found first.
            preconditioner: Replaces most Hessians, for fits that are similar to its reference.

        Returns:
            The minimum of each row, which may be unconverged.
        """
        lower, upper = bounds
        parameters = self.model.parameters
        default_starts: Sequence[Array] = ()
        if include_default_start:
            default_starts = (parameters.centered_start, parameters.start)

        def minimize_rows(
            rows: Indices,
            row_upper: Array,
            row_starts: Array,
            row_level: FitLevel,
            row_default_starts: Sequence[Array] = (),
        ) -> MinimizationResult:
            objective = self.model.likelihood.build_objective(data[rows])
            return minimize(
                objective,
                lower[rows],
                row_upper,
                row_starts,
                options=self.options,
                level=row_level,
                multistart=BinnedMultistartPlan(objective),
                cutoff=cutoff,
                default_starts=row_default_starts,
                preconditioner=preconditioner,
            )

        all_rows = np.arange(len(start_points))
        if preconditioner is not None or level == FitLevel.LOCAL:
            return minimize_rows(all_rows, upper, start_points, level, default_starts)
        first_upper = compute_first_stage_bounds(self.model, lower, upper, start_points)
        minima = minimize_rows(all_rows, first_upper, start_points, level, default_starts)
        continue_bounded_fits(minimize_rows, minima, first_upper, upper, level)
        return minima

    def fit_observed_data(self, start_point: Array) -> MinimizationResult:
        """Return the converged free fit to the model's data, as a batch of one row."""
        self.require_fitted_bins()
        data = self.model.data[None]
        minimum = self.fit_batch(
            data,
            self.build_bounds(),
            start_point[None],
            FitLevel.MIGRAD_REFINED,
            include_default_start=np.array_equal(start_point, self.model.parameters.start),
        )
        if not minimum.is_converged[0]:
            raise self.build_fit_error(data, minimum, 0)
        return minimum

    def require_fitted_bins(self) -> None:
        """Raise `InputError` if the model excludes every bin."""
        if self.model.excluded_bins.all():
            raise InputError("every bin is blinded or masked, so there is nothing to fit")

    def build_exact_minimum(self, data: Array, point: Array) -> MinimizationResult:
        """Return, without a fit, the minimum for `data` that equal the expectation at `point`."""
        objective = self.model.likelihood.build_objective(data[None])
        problem = Problem(objective, *self.build_bounds(), np.ones(1))
        minimum = MinimizationResult.from_start_points(problem, point[None])
        minimum.values[0] = 0.0
        minimum.is_converged[0] = True
        return minimum

    def build_preconditioner(
        self,
        data: Array,
        bounds: Bounds,
        reference: MinimizationResult,
        edm_tolerance: float = _DEFAULT_EDM_TOLERANCE,
    ) -> PreconditionedLbfgs:
        """Return a minimizer for fits that are similar to the one that ended at `reference`."""
        with limit_blas_threads():
            objective = self.model.likelihood.build_objective(data)
            problem = Problem(objective, *bounds, reference.penalty_weights)
            return PreconditionedLbfgs(problem, reference, edm_tolerance)

    def build_fit_error(
        self, data: Array, minima: MinimizationResult, row: int, condition: str = ""
    ) -> HepfitError:
        """Return the error for an unconverged row. `condition` names its fixed parameters."""
        if np.isnan(minima.values[row]):
            return InputError(
                f"a formula evaluates to NaN{condition}; restrict the bounds of its parameters"
            )
        if minima.is_infeasible[row]:
            return self._build_infeasibility_error(data, minima, row, condition)
        return FitError(
            f"the fit{condition} did not converge; check for unconstrained parameters, and try "
            "other start values or tighter bounds"
        )

    def _build_infeasibility_error(
        self, data: Array, minima: MinimizationResult, row: int, condition: str
    ) -> InputError:
        """Name the datum whose non-negativity constraint is violated most."""
        model = self.model
        rows = np.array([row])
        objective = model.likelihood.build_objective(data[rows])
        evaluation = objective.evaluate_points(minima.points[rows], minima.penalty_weights[rows])
        datum_index = int(evaluation.penalty_errors[0].argmax())
        if datum_index >= model.bin_count:
            parameter_index = model.parameters.constrained_indices[datum_index - model.bin_count]
            label = model.parameters.labels[parameter_index]
            return InputError(f"parameter {label} must be above 0{condition}")
        location = model.likelihood.rate_model.layout.format_bin(datum_index)
        count = data[row, datum_index]
        requirement = "positive" if count else "non-negative"
        return InputError(
            f"{location}: the count is {count:g}, but the prediction cannot be made {requirement}"
            f"{condition}, so the likelihood is zero; merge the bin with a neighbor or give it a "
            "background"
        )

    def is_at_bound(self, points: Array) -> Mask:
        """Return which free parameters are at a bound, for one point or a batch."""
        parameters = self.model.parameters
        distances = np.minimum(points - parameters.lower, parameters.upper - points)
        return ~parameters.fixed & (distances <= _RELATIVE_BOUND_TOLERANCE * np.abs(points))

    def collect_bound_warnings(
        self, points: Array, ignored_index: int | None = None
    ) -> list[ResultWarning]:
        """Report the parameters at a bound, and the rates at zero, at any of `points`."""
        warnings = []
        is_at_bound = self.is_at_bound(points)
        if ignored_index is not None:
            is_at_bound[:, ignored_index] = False
        if is_at_bound.any():
            labels = self.model.parameters.labels
            label_by_text = {
                f"{labels[index]} = {points[row, index]:g}": labels[index]
                for row, index in np.argwhere(is_at_bound)
            }
            message = (
                f"at a bound: {format_name_list(label_by_text)}; the result depends on that bound"
            )
            subjects = dict.fromkeys(label_by_text.values())
            warnings.append(ResultWarning(WarningCode.PARAMETER_AT_BOUND, message, subjects))

        bin_indices = self.model.likelihood.find_negative_rate_bins(points)
        if len(bin_indices):
            layout = self.model.likelihood.rate_model.layout
            bin_names = [layout.format_bin(index) for index in bin_indices]
            message = (
                f"rate at zero in {format_name_list(bin_names)}: the non-negativity constraint "
                "is active"
            )
            warnings.append(ResultWarning(WarningCode.RATE_AT_ZERO, message, bin_names))
        return warnings
