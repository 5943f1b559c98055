"""Confidence and credible regions in the plane of two parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list, format_number
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.treatment import (
    POSTERIOR_DELTA_TWICE_NLL,
    TreatmentLike,
    apply_treatment,
)
from hepfit.inference.scans.scan_values import (
    require_scannable,
    select_scanned_indices,
    validate_scan_values,
)
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.numerics.arrays import Array, Indices, Mask
from hepfit.numerics.grids import (
    SIGMA_PROBABILITIES,
    build_mesh,
    compute_confidence_thresholds,
    compute_credible_thresholds,
    compute_trapezoid_weights,
    find_intervals_below,
)
from hepfit.results.base import Result
from hepfit.results.tables import Table
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_floats

DEFAULT_AXIS_STEP_COUNT = 81
_AXIS_COUNT = 2
_MAX_AXIS_STEP_COUNT = 1000
# An automatic range has a margin around the 99.73% contour, which is at 11.83.
_RANGE_DELTA_TWICE_NLL = 15.0
# Plots have three line styles, and automatic ranges cover no more than three sigma.
_MAX_PROBABILITY_COUNT = 3
_PROBABILITY_LIMIT = 0.9974
# The resolution that a mesh needs to normalize a posterior.
_MIN_POSTERIOR_STEP_COUNT = 61
_POSTERIOR_STEPS_PER_SIGMA = 2
_MIN_INNER_POINT_COUNT = 12  # a contour around fewer points is a coarse polygon


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Region(Result):
    """A scan of two parameters. A region is the set of points below one of the levels.

    Attributes:
        parameters: The names of the two parameters.
        x: The values of the first parameter.
        y: The values of the second parameter.
        delta_twice_nll: -2 ln L above its minimum; element `[i, j]` is at `x[i]` and `y[j]`. In a
            Bayesian scan, -2 ln(density / density at the mode).
        levels: The thresholds on `delta_twice_nll`. In a Bayesian scan, they bound the regions of
            highest density.
        probabilities: The probability of each level.
        best_fit: The best fit or, in a Bayesian scan, the mesh point of highest density.
        bayesian: Whether the scan is a posterior.
    """

    parameters: tuple[str, str]
    x: Array
    y: Array
    delta_twice_nll: Array
    levels: tuple[float, ...]
    probabilities: tuple[float, ...]
    best_fit: tuple[float, float]
    bayesian: bool

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {
            "x": self.x.tolist(),
            "y": self.y.tolist(),
            "delta_twice_nll": self.delta_twice_nll.tolist(),
            "parameters": self.parameters,
            "levels": self.levels,
            "probabilities": self.probabilities,
            "best_fit": self.best_fit,
            "bayesian": self.bayesian,
        }

    @override
    def build_tables(self) -> list[Table]:
        rows = [
            [
                f"{probability:.2%}",
                f"{level:.2f}",
                _format_projection(self.x, self.delta_twice_nll.min(axis=1), level),
                _format_projection(self.y, self.delta_twice_nll.min(axis=0), level),
            ]
            for probability, level in zip(self.probabilities, self.levels, strict=True)
        ]
        kind = "highest-density regions; mode" if self.bayesian else "confidence regions; best fit"
        title = f"Extent of the {kind} ({', '.join(map(format_number, self.best_fit))})"
        return [Table(title, ["level", "-2 Δln L", *self.parameters], rows)]


def _format_projection(axis: Array, delta_twice_nll: Array, threshold: float) -> str:
    intervals = find_intervals_below(axis, delta_twice_nll, threshold)
    return " and ".join(f"[{low:.3g}, {high:.3g}]" for low, high in intervals)


def region(
    model: Model,
    parameters: Sequence[str] | None = None,
    values: tuple[Sequence[float], Sequence[float]] | None = None,
    *,
    steps: int = DEFAULT_AXIS_STEP_COUNT,
    bayesian: bool = False,
    probabilities: Sequence[float] = (),
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Region:
    """Fit all other parameters at each point in the plane of two parameters.

    Args:
        model: The model returned by `load`.
        parameters: The names of the two parameters, by default the POIs.
        values: The two axes. By default, they cover every part of the 99.73% region, connected
            or not.
        steps: The number of default values on each axis, from 2 to 1,000. By default, 81.
        bayesian: Whether to read the scan as a posterior with flat priors within the parameters'
            bounds. By default, only under a Bayesian treatment.
        probabilities: Up to three probabilities of at most 0.9973, one for each level. By
            default, 68.27%, 95.45% and 99.73%.
        theory: A treatment from `hepfit.theory`, or its name. By default, the model's own.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        -2 ln L on the mesh, the levels and the best fit.

    Raises:
        InputError: An argument is invalid, a parameter is fixed, a value is outside its bounds,
            or a default range is unbounded.
        FitError: A fit did not converge.
    """
    probabilities = _validate_probabilities(probabilities)
    treatment = apply_treatment(model, theory)
    options = MinimizerOptions(optimizer, search)
    model = treatment.model
    is_bayesian = bayesian or treatment.is_bayesian
    indices = select_scanned_indices(model, parameters)
    axes = _validate_axes(model, indices, values, steps)
    function = treatment.build_twice_nll_function(options, indices)

    can_normalize = False
    if axes is None:
        threshold = POSTERIOR_DELTA_TWICE_NLL if is_bayesian else _RANGE_DELTA_TWICE_NLL
        box = treatment.find_bounding_box(options, indices, threshold)
        axes = [
            np.linspace(low, high, steps) for low, high in zip(box.lower, box.upper, strict=True)
        ]
        max_widths = steps * box.sigma / _POSTERIOR_STEPS_PER_SIGMA
        is_resolved = bool((box.upper - box.lower < max_widths).all())
        can_normalize = is_resolved and steps >= _MIN_POSTERIOR_STEP_COUNT
    twice_nll = function(build_mesh(axes))

    if not is_bayesian:
        minimum = function.minimum
        best_values = function.best_point[indices]
        thresholds = compute_confidence_thresholds(_AXIS_COUNT, probabilities)
    elif can_normalize:
        minimum, best_values, thresholds = _summarize_posterior(axes, twice_nll, probabilities)
    else:
        posterior_axes = treatment.build_posterior_axes(
            options, indices, _MIN_POSTERIOR_STEP_COUNT, _POSTERIOR_STEPS_PER_SIGMA
        )
        minimum, best_values, thresholds = _summarize_posterior(
            posterior_axes, function(build_mesh(posterior_axes)), probabilities
        )

    x, y = axes
    x_name, y_name = (model.parameters.labels[index] for index in indices)
    best_x, best_y = best_values.tolist()
    delta_twice_nll = np.maximum(twice_nll - minimum, 0.0).reshape(len(x), len(y))
    return Region(
        parameters=(x_name, y_name),
        x=x,
        y=y,
        delta_twice_nll=delta_twice_nll,
        levels=tuple(thresholds.tolist()),
        probabilities=tuple(probabilities),
        best_fit=(best_x, best_y),
        bayesian=is_bayesian,
        warnings=(
            *model.warnings,
            *Fitter(model, options).collect_bound_warnings(function.best_point[None]),
            *_collect_resolution_warnings(delta_twice_nll < thresholds[0]),
        ),
        source=model.workspace.source,
        theory=treatment.description,
    )


def _validate_probabilities(probabilities: Sequence[float]) -> list[float]:
    """Return the probabilities in increasing order, or the defaults if there are none."""
    values = validate_floats(list(probabilities) or SIGMA_PROBABILITIES, "`probabilities`")
    is_in_range = all(0 < value < _PROBABILITY_LIMIT for value in values)
    if len(values) > _MAX_PROBABILITY_COUNT or not is_in_range:
        raise InputError(
            f"expected up to three `probabilities`, each above 0 and at most 0.9973, got {values}"
        )
    return sorted(map(float, values))


def _validate_axes(
    model: Model, indices: Indices, values: Sequence[Sequence[float]] | None, step_count: int
) -> list[Array] | None:
    """Return the sorted axes, or None if they are automatic."""
    if len(indices) != _AXIS_COUNT:
        names = format_name_list(model.parameters.labels[index] for index in indices)
        raise InputError(f"expected two `parameters` for a region, got {names or 'none'}")
    if values is not None and len(values) != _AXIS_COUNT:
        raise InputError(f"expected `values` for two parameters, got {len(values)} axes")
    axes = []
    for position, index in enumerate(indices):
        axis_values = None if values is None else values[position]
        axis = validate_scan_values(axis_values, step_count, _MAX_AXIS_STEP_COUNT) or []
        require_scannable(model.parameters, index, axis)
        axes.append(np.unique(axis))
    return None if values is None else axes


def _summarize_posterior(
    axes: Sequence[Array], twice_nll: Array, probabilities: Sequence[float]
) -> tuple[float, Array, Array]:
    """Return the minimum, its coordinates and the thresholds; the mesh spans the posterior."""
    minimum = float(twice_nll.min())
    weights = compute_trapezoid_weights(axes)
    thresholds = compute_credible_thresholds(twice_nll - minimum, weights, probabilities)
    return minimum, build_mesh(axes)[twice_nll.argmin()], thresholds


def _collect_resolution_warnings(is_innermost: Mask) -> list[ResultWarning]:
    point_count = np.count_nonzero(is_innermost)
    if point_count >= _MIN_INNER_POINT_COUNT:
        return []
    message = (
        f"only {point_count} points lie in the innermost region; use more steps or other ranges"
    )
    return [ResultWarning(WarningCode.COARSE_GRID, message)]
