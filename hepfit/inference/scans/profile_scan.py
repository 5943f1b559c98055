"""The profile likelihood or the posterior of one parameter, on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from hepfit.formatting import format_number
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.inference.scans.gridded_posterior import GriddedPosterior
from hepfit.inference.scans.scan_values import (
    DEFAULT_STEP_COUNT,
    require_scannable,
    validate_scan_values,
)
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.numerics.grids import (
    SIGMA_PROBABILITIES,
    IntervalBounds,
    compute_confidence_thresholds,
    find_intervals_below,
)
from hepfit.results.base import Result
from hepfit.results.tables import Table

_RANGE_DELTA_TWICE_NLL = 9.0  # an automatic range spans three standard deviations


@dataclass(frozen=True, kw_only=True, repr=False)
class ProfileScan(Result):
    """The profile likelihood or the posterior of one parameter.

    Attributes:
        parameter: The name of the scanned parameter.
        values: The values of the scanned parameter.
        delta_twice_nll: -2 ln L above its minimum at each value; infinite where the likelihood is
            zero. In a Bayesian scan, -2 ln(density / density at the mode).
        best_fit: The best fit of the parameter, or the mode of its posterior.
        twice_nll: -2 ln L at `best_fit`.
        bayesian: Whether the curve is a posterior.
        levels: The thresholds on `delta_twice_nll` for 68.27%, 95.45% and 99.73%.
        intervals: For each level, the intervals in which the curve is below it.
    """

    parameter: str
    values: tuple[float, ...]
    delta_twice_nll: tuple[float, ...]
    best_fit: float
    twice_nll: float
    bayesian: bool
    levels: tuple[float, ...]
    intervals: tuple[tuple[IntervalBounds, ...], ...]

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {
            "parameter": self.parameter,
            "values": self.values,
            "delta_twice_nll": self.delta_twice_nll,
            "best_fit": self.best_fit,
            "twice_nll": self.twice_nll,
            "bayesian": self.bayesian,
            "levels": self.levels,
            "intervals": self.intervals,
        }

    @override
    def build_tables(self) -> list[Table]:
        if self.bayesian:
            curve_title = "Posterior; mode"
            interval_title = "Highest-density intervals"
        else:
            curve_title = "Profile likelihood; best fit"
            interval_title = "Intervals, interpolated between these points"
        curve_title += f" {self.parameter} = {format_number(self.best_fit)}"
        curve_rows = [
            [f"{value:.6g}", f"{delta:.4f}"]
            for value, delta in zip(self.values, self.delta_twice_nll, strict=True)
        ]
        interval_rows = [
            [f"{probability:.2%}", _format_intervals(intervals)]
            for probability, intervals in zip(SIGMA_PROBABILITIES, self.intervals, strict=True)
        ]
        return [
            Table(curve_title, [self.parameter, "-2 Δln L"], curve_rows),
            Table(interval_title, ["level", self.parameter], interval_rows),
        ]


def _format_intervals(intervals: Sequence[IntervalBounds]) -> str:
    return " and ".join(f"[{format_number(low)}, {format_number(high)}]" for low, high in intervals)


def scan(
    model: Model,
    parameter: str | None = None,
    values: Sequence[float] | None = None,
    *,
    steps: int = DEFAULT_STEP_COUNT,
    bayesian: bool = False,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> ProfileScan:
    """Fit all other parameters at each value of one parameter.

    Args:
        model: The model returned by `load`.
        parameter: The name of the parameter to scan, by default the POI.
        values: The values of the parameter. By default, they span three standard deviations on both
            sides of the best fit, within the parameter's bounds.
        steps: The number of default values, from 2 to 100,000. By default, 41.
        bayesian: Whether to read the curve as a posterior with a flat prior within the
            parameter's bounds. By default, only under a Bayesian treatment.
        theory: A treatment from `hepfit.theory`, or its name. By default, the model's own.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        The curve, the best fit, and the intervals at 68.27%, 95.45% and 99.73%.

    Raises:
        InputError: An argument is invalid, the parameter is fixed, a value is outside its bounds,
            or the default range is unbounded.
        FitError: A fit did not converge.
    """
    treatment = apply_treatment(model, theory)
    options = MinimizerOptions(optimizer, search)
    return run_scan(treatment, options, parameter, values, steps=steps, bayesian=bayesian)


def run_scan(
    treatment: AppliedTreatment,
    options: MinimizerOptions,
    parameter: str | None = None,
    values: Sequence[float] | None = None,
    *,
    steps: int = DEFAULT_STEP_COUNT,
    bayesian: bool = False,
) -> ProfileScan:
    """Compute the result of `scan` from the treatment's shared profile likelihood."""
    model = treatment.model
    index = model.poi_index if parameter is None else model.parameters.get_index(parameter)
    indices = np.array([index])
    requested_values = validate_scan_values(values, steps)
    require_scannable(model.parameters, index, requested_values or [])
    function = treatment.build_twice_nll_function(options, indices)
    posterior = None
    if bayesian or treatment.is_bayesian:
        posterior = GriddedPosterior.from_function(treatment, options, function, indices)

    if requested_values is not None:
        axis = np.array(requested_values)
    elif posterior is not None:
        axis = np.linspace(*posterior.plot_range, steps)
    else:
        box = treatment.find_bounding_box(options, indices, _RANGE_DELTA_TWICE_NLL)
        axis = np.linspace(box.lower[0], box.upper[0], steps)
    twice_nll = function(axis[:, None])

    minimum = function.minimum if posterior is None else posterior.minimum
    delta_twice_nll = np.maximum(twice_nll - minimum, 0.0)
    if posterior is None:
        best_fit = float(function.best_point[index])
        thresholds = compute_confidence_thresholds(1)
        curve = (axis, delta_twice_nll)
    else:
        best_fit = posterior.mode
        thresholds = posterior.thresholds
        curve = (posterior.values, posterior.delta_twice_nll)
    bound_warnings = Fitter(model, options).collect_bound_warnings(function.best_point[None])
    return ProfileScan(
        parameter=model.parameters.labels[index],
        values=tuple(axis.tolist()),
        delta_twice_nll=tuple(delta_twice_nll.tolist()),
        best_fit=best_fit,
        twice_nll=minimum,
        bayesian=posterior is not None,
        levels=tuple(thresholds.tolist()),
        intervals=tuple(find_intervals_below(*curve, threshold) for threshold in thresholds),
        warnings=(*model.warnings, *bound_warnings),
        source=model.workspace.source,
        theory=treatment.description,
    )
