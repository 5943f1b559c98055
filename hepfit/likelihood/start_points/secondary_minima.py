"""Start points for the systematics that may have a second, lower minimum.

The deviance of the bins is convex in the rates. So if one parameter moves and all other parameters
are profiled, the deviance increases by at least the change of that parameter's constraint, plus the
change of the rates weighted with the current derivatives of the deviance. That lower bound is an
inexpensive function of one variable. For a linear variation it is the constraint's parabola. A
lower minimum can exist only where a same-sign variation takes the bound well below that parabola.

The bound neglects products of the effects of different parameters, for which it has a margin. It
also neglects the second derivative of the deviance, which rules out a second minimum for a
parameter that acts almost linearly and that the data measure well.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from hepfit.likelihood.binned_term import BinnedEvaluation
from hepfit.likelihood.objective import DevianceEvaluation
from hepfit.likelihood.prediction.evaluation import RateEvaluation
from hepfit.likelihood.prediction.rates import RateModel
from hepfit.likelihood.prediction.sample_factors import SampleFactorEvaluation
from hepfit.likelihood.start_points.minima import (
    compute_constraint_residuals,
    compute_inverse_diagonals,
    evaluate_minima,
    iter_perturbed_starts,
)
from hepfit.minimize.multistart import MinimaBatch, StartPoint
from hepfit.numerics.arrays import Array, Indices, Mask

# The parameter values at which the bound is evaluated. The central value belongs to both sides.
_POSITIVE_PROBES = np.array([0.3, 0.6, 1.0, 1.5, 2.2, 3.5])
_PROBES = np.concatenate([-_POSITIVE_PROBES[::-1], [1e-9], _POSITIVE_PROBES])
_CENTRAL_PROBE = len(_POSITIVE_PROBES)
_SIDE_SIGNS = np.array([-1, 1])
_MIN_PROBE_DISTANCE = 0.25  # a closer probe is in the basin of the current minimum
_MIN_SIDE_PULL = 0.5  # a minimum with a larger pull already occupies its side of 0
# A side is a candidate if the bound, per squared distance, falls below this margin. That ratio is 1
# for the parabola of a unit constraint, and 0 for a parameter without constraint.
_CONSTRAINED_MARGIN = 0.3
_UNCONSTRAINED_MARGIN = -0.02
_LINEAR_STEP_FRACTION = 1e-5  # the finite-difference step, as a fraction of the perturbation
_MAX_PERTURBATION_COUNT = 60  # per minimum and per round of the multistart


@dataclass(frozen=True, slots=True)
class _ProbeTable:
    interpolation_values: Array  # (term, probe)
    normsys_factors: Array  # (column, probe, sample)


@dataclass(frozen=True, slots=True)
class _Perturbations:
    """Changes of one systematic in one row, sorted by descending `deficits`."""

    rows: Indices
    columns: Indices  # the index of each systematic among the global parameters
    values: Array
    deficits: Array  # how far the bound is below the margin, per squared distance


_PROBE_TABLES: WeakKeyDictionary[RateModel, _ProbeTable] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class SecondaryMinimumGenerator:
    """A `StartGenerator` that moves single systematics to the other side of 0.

    Attributes:
        reference_variances: A typical diagonal of the inverse Hessian, or None to compute the
            diagonal at each minimum.
    """

    reference_variances: Array | None

    def generate_starts(self, minima: MinimaBatch) -> Iterator[StartPoint]:
        """Yield the perturbations that neither the bound nor the Hessian rules out."""
        evaluation = evaluate_minima(minima)
        perturbations = _find_perturbations(evaluation)
        rows = perturbations.rows
        if len(rows) == 0:
            return
        partition = evaluation.objective.likelihood.rate_model.partition
        indices = partition.global_indices[perturbations.columns]
        problem = minima.problem
        values = np.clip(
            perturbations.values, problem.lower[rows, indices], problem.upper[rows, indices]
        )
        is_candidate = values != minima.points[rows, indices]
        max_curvatures = _compute_max_curvatures(evaluation, perturbations, indices)
        if self.reference_variances is not None:
            is_candidate &= self.reference_variances[indices] * max_curvatures > 1
        elif np.isfinite(max_curvatures).any():
            is_candidate &= compute_inverse_diagonals(minima)[rows, indices] * max_curvatures > 1

        for row in np.unique(rows[is_candidate]).tolist():
            selected = np.flatnonzero(is_candidate & (rows == row))[:_MAX_PERTURBATION_COUNT]
            yield from iter_perturbed_starts(
                minima.rows[row], minima.points[row], indices[selected], values[selected]
            )


def _find_perturbations(evaluation: DevianceEvaluation) -> _Perturbations:
    likelihood = evaluation.objective.likelihood
    indices = likelihood.rate_model.systematic_indices
    current_values = evaluation.points[:, indices, None]
    residuals = compute_constraint_residuals(evaluation, indices)[..., None]
    precisions = likelihood.parameters.normal_precisions[indices, None]
    distances = _PROBES - current_values
    bounds = _compute_rate_changes(evaluation.binned, distances)
    bounds += precisions * distances * (distances + 2 * residuals)

    ratios = bounds / np.maximum(distances**2, _MIN_PROBE_DISTANCE**2)
    ratios[np.abs(distances) <= _MIN_PROBE_DISTANCE] = np.inf
    negative_side = ratios[..., : _CENTRAL_PROBE + 1].min(axis=-1)
    positive_side = ratios[..., _CENTRAL_PROBE:].min(axis=-1)
    margins = np.where(precisions > 0, _CONSTRAINED_MARGIN, _UNCONSTRAINED_MARGIN)
    deficits = margins - np.stack([negative_side, positive_side], axis=-1)
    is_current_side = current_values * _SIDE_SIGNS > _MIN_SIDE_PULL
    rows, columns, sides = ((deficits > 0) & ~is_current_side).nonzero()

    deficits = deficits[rows, columns, sides]
    magnitudes = np.maximum(np.abs(current_values[rows, columns, 0]), 1.0)
    values = _SIDE_SIGNS[sides] * magnitudes
    order = np.argsort(-deficits, kind="stable")
    return _Perturbations(rows[order], columns[order], values[order], deficits[order])


def _get_probe_table(rate_model: RateModel) -> _ProbeTable:
    if rate_model not in _PROBE_TABLES:
        points = np.repeat(_PROBES[:, None], len(rate_model.partition.global_indices), axis=1)
        histosys_values = points[:, rate_model.histosys_slice]
        interpolation = rate_model.histosys.evaluate_interpolation(histosys_values)
        factor_values = points[:, rate_model.factor_slice]
        factors = SampleFactorEvaluation(rate_model.sample_factors, factor_values)
        normsys_factors = factors.compute_factor_table()[:, : _count_normsys(rate_model)]
        _PROBE_TABLES[rate_model] = _ProbeTable(
            interpolation.values.T, normsys_factors.transpose(1, 0, 2)
        )
    return _PROBE_TABLES[rate_model]


def _count_normsys(rate_model: RateModel) -> int:
    return int(rate_model.systematic_slice.stop - rate_model.factor_slice.start)


def _compute_rate_changes(binned: BinnedEvaluation, distances: Array) -> Array:
    """Return the weighted change of the rates at each probe, (batch, column, probe)."""
    prediction = binned.prediction
    rate_model = prediction.rate_model
    probes = _get_probe_table(rate_model)
    overlap = rate_model.overlap_slice
    overlap_count = overlap.stop - overlap.start
    histosys_only = slice(0, overlap.start)
    # With the batch as the last axis, each column is one matrix product.
    factors = prediction.sample_factors.compute_factor_table()[:, : _count_normsys(rate_model)]
    inverse_factors = 1 / factors.transpose(1, 2, 0)

    changes = np.zeros(distances.shape)
    linear_changes = distances[:, rate_model.histosys_slice]
    interpolation_changes = probes.interpolation_values - prediction.interpolation.values[..., None]
    coefficient_sums = rate_model.histosys.sum_coefficients_by_sample(
        binned.weighted_sum.shift_weights
    )
    for basis_changes, sums in zip(
        (linear_changes, interpolation_changes), coefficient_sums, strict=True
    ):
        totals = sums[..., histosys_only].sum(axis=1)
        changes[:, histosys_only] += basis_changes[:, histosys_only] * totals[..., None]
        unscaled_sums = sums[..., overlap].T * inverse_factors[:overlap_count]
        scaled_totals = probes.normsys_factors[:overlap_count] @ unscaled_sums
        changes[:, overlap] += basis_changes[:, overlap] * scaled_totals.transpose(2, 0, 1)

    sample_weights = binned.weighted_sum.sample_weights
    scaled_weights = probes.normsys_factors @ (sample_weights.T * inverse_factors)
    total_weights = sample_weights.sum(axis=1)[:, None, None]
    changes[:, overlap.start :] += scaled_weights.transpose(2, 0, 1) - total_weights
    return changes


def _compute_max_curvatures(
    evaluation: DevianceEvaluation, perturbations: _Perturbations, indices: Indices
) -> Array:
    """Return the second derivative of each parameter's profile that rules out its perturbation.

    The threshold is infinite unless the rates change almost linearly.
    """
    binned = evaluation.binned
    rows = perturbations.rows
    origins = evaluation.points[rows]
    rates = binned.prediction.rates[rows]
    coordinates = (np.arange(len(rows)), indices)
    distances = perturbations.values - origins[coordinates]

    def compute_secants(fraction: float) -> Array:
        points = origins.copy()
        points[coordinates] += fraction * distances
        changes = RateEvaluation(binned.prediction.rate_model, points).rates - rates
        secants: Array = changes / (fraction * distances[:, None])
        return secants

    tangents = compute_secants(_LINEAR_STEP_FRACTION)
    nonlinear_changes = compute_secants(1.0) - tangents
    bin_weights = binned.deviance.second_derivatives[rows] / 2
    linear_norms = np.sqrt(np.vecdot(bin_weights, tangents**2))
    nonlinear_norms = np.sqrt(np.vecdot(bin_weights, nonlinear_changes**2))
    # This bound follows from the triangle inequality, with a factor of 2 for the values that were
    # not probed.
    min_linear_norms = 2 * nonlinear_norms + np.sqrt(perturbations.deficits)
    second_order = binned.second_order_diagonal[rows, perturbations.columns]
    curvatures = 2 + 2 * min_linear_norms**2 + np.maximum(second_order, 0.0)
    has_linear_bound: Mask = linear_norms > min_linear_norms
    curvature_bounds: Array = np.where(has_linear_bound, curvatures, np.inf)
    return curvature_bounds
