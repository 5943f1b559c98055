"""Draw a block of toys, and fit the test statistic of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.hypothesis_tests.asymptotic_formulae import (
    NONNEGATIVE_POI_STATISTICS,
    ONE_SIDED_STATISTICS,
    TestStatistic,
)
from hepfit.likelihood.model import Model
from hepfit.likelihood.sampling import DataDistribution
from hepfit.minimize.lbfgs import PreconditionedLbfgs
from hepfit.minimize.options import FitLevel
from hepfit.minimize.problem import MinimizationResult
from hepfit.numerics.arrays import Array, Indices, Mask
from hepfit.numerics.grids import IntervalBounds

# The statistic of data that have zero likelihood at the tested value; JSON has no infinity.
INFEASIBLE_STATISTIC = 1e300
_MAX_ZERO_STATISTIC = 1e-6  # a smaller value is the numerical error of the fits
# A toy's free fit is repeated if its conditional fit is lower by this value, which is a tenth of
# the tolerance for tied statistics.
_REFIT_TOLERANCE = 1e-4
# Blocks are large enough to outweigh their setup. The keys are exclusive limits on the number of
# sample bins plus parameters.
_BLOCK_SIZE_BY_MODEL_SIZE = {50: 1000, 200: 500, 2000: 250}
_MIN_BLOCK_SIZE = 50


@dataclass(frozen=True, order=True, slots=True)
class EnsembleKey:
    """Identifies the toys of one tested value at one theory point."""

    theory_index: int
    poi_value: float


@dataclass(frozen=True, eq=False, slots=True)
class ToyBlockTask:
    """The toys of one task, with the same number from each hypothesis.

    Attributes:
        key: The ensemble.
        generating_points: The parameters of the null hypothesis, then of any alternative
            hypothesis.
        seed: The seed of the run.
        first_index: The index of the first toy within the ensemble.
        toy_count: The number of toys of each hypothesis.
        observed_data: If given, a third set of toys is tilted toward the deficit in these data.
    """

    key: EnsembleKey
    generating_points: Sequence[Array]
    seed: int
    first_index: int
    toy_count: int
    observed_data: Array | None = None


@dataclass(frozen=True, eq=False, slots=True)
class ToyStatistics:
    """Fitted toys, as arrays of (hypothesis, toy). Toys tilted to a deficit are a middle row.

    Attributes:
        statistics: The test statistics; NaN where a fit failed.
        log_ratios: ln(P(toy | null) / P(toy | alternative)) for each toy.
        retried_count: The number of toys whose first fit did not converge.
        deficit_log_ratios: ln(P(toy | tilted) / P(toy | alternative)); None without tilted toys.
    """

    statistics: Array
    log_ratios: Array
    retried_count: int
    deficit_log_ratios: Array | None = None

    @property
    def toy_count(self) -> int:
        """The number of toys of each hypothesis."""
        return int(self.statistics.shape[1])


def compute_block_size(model: Model) -> int:
    """Return the number of toys of each hypothesis in one task."""
    model_size = model.likelihood.rate_model.layout.sample_bin_count + len(model.parameters)
    for size_limit, block_size in _BLOCK_SIZE_BY_MODEL_SIZE.items():
        if model_size < size_limit:
            return block_size
    return _MIN_BLOCK_SIZE


def compute_test_statistic(
    q: Array, best_fits: Array, poi_value: float, statistic: TestStatistic
) -> Array:
    """Return the statistic, given -2 ln of the profile likelihood ratio and the POI's best fit."""
    is_zero = q < _MAX_ZERO_STATISTIC
    if statistic in ONE_SIDED_STATISTICS:
        is_zero = is_zero | (best_fits > poi_value)
    return np.where(is_zero, 0.0, np.minimum(q, INFEASIBLE_STATISTIC))


@dataclass(frozen=True)
class ToyFitter:
    """Computes a `ToyBlockTask`, in any process.

    Attributes:
        fitters: The fitter of each theory point.
        poi_index: The index of the POI.
        statistic: The test statistic.
    """

    fitters: Sequence[Fitter]
    poi_index: int
    statistic: TestStatistic

    def __call__(self, task: ToyBlockTask) -> ToyStatistics:
        """Draw and fit the toys of each distribution."""
        fitter = self.fitters[task.key.theory_index]
        poi_value = task.key.poi_value
        points = list(task.generating_points)
        distributions = [DataDistribution.from_point(fitter.model, point) for point in points]
        null = distributions[0]
        alternative = distributions[-1]
        tilted = None
        if task.observed_data is not None:
            tilted = alternative.tilt_away_from(null, task.observed_data)
            distributions.insert(1, tilted)
            points.insert(1, points[-1])

        statistics = []
        log_ratios = []
        deficit_log_ratios = []
        retried_count = 0
        for row, (distribution, point) in enumerate(zip(distributions, points, strict=True)):
            data = distribution.sample_data(_create_generator(task, row), task.toy_count)
            row_statistics, is_retried = self.fit_statistics(fitter, poi_value, point, data)
            statistics.append(row_statistics)
            retried_count += int(is_retried.sum())
            log_ratios.append(null.compute_log_ratio(alternative, data))
            if tilted is not None:
                deficit_log_ratios.append(tilted.compute_log_ratio(alternative, data))
        return ToyStatistics(
            statistics=np.array(statistics),
            log_ratios=np.array(log_ratios),
            retried_count=retried_count,
            deficit_log_ratios=None if tilted is None else np.array(deficit_log_ratios),
        )

    def fit_statistics(
        self, fitter: Fitter, poi_value: float, generating_point: Array, data: Array
    ) -> tuple[Array, Mask]:
        """Return the statistic of each toy in `data`, and a mask of the toys that were retried."""
        if fitter.model.likelihood.is_poisson.all():  # discrete data have duplicates
            distinct_data, toy_rows = np.unique(data, axis=0, return_inverse=True)
        else:
            distinct_data = data
            toy_rows = np.arange(len(data))
        min_poi = 0.0 if self.statistic in NONNEGATIVE_POI_STATISTICS else -np.inf
        conditional = ToyBatchFit(
            fitter, generating_point, distinct_data, {self.poi_index: (poi_value, poi_value)}
        )
        free = ToyBatchFit(
            fitter, generating_point, distinct_data, {self.poi_index: (min_poi, np.inf)}
        )
        is_lower = conditional.deviances < free.deviances - _REFIT_TOLERANCE
        rows = np.flatnonzero(conditional.minima.is_converged & is_lower)
        free.refit_rows(rows, conditional.minima.points[rows], include_default_start=False)

        with np.errstate(invalid="ignore"):
            q = np.where(
                np.isfinite(free.deviances), conditional.deviances - free.deviances, np.nan
            )
        best_fits = free.minima.points[:, self.poi_index]
        statistics = compute_test_statistic(q, best_fits, poi_value, self.statistic)
        statistics[np.isnan(q)] = np.nan
        is_retried = conditional.is_retried | free.is_retried
        return statistics[toy_rows], is_retried[toy_rows]


def _create_generator(task: ToyBlockTask, row: int) -> np.random.Generator:
    """Seed by the toys' identity alone, so that neither workers nor restarts change them."""
    poi_value_bits = int(np.float64(task.key.poi_value).view(np.uint64))
    spawn_key = (poi_value_bits, row, task.first_index)
    return np.random.default_rng(np.random.SeedSequence(task.seed, spawn_key=spawn_key))


class ToyBatchFit:
    """The fits of many toys that were drawn at one point.

    Args:
        fitter: The model and the minimizer options.
        generating_point: The parameters at which the toys were drawn.
        data: The toys, (toy, datum).
        bounds: The bounds that replace the model's bounds, by parameter index.

    Attributes:
        minima: The fit of each toy.
        is_retried: A mask of the toys whose first fit did not converge.
    """

    def __init__(
        self,
        fitter: Fitter,
        generating_point: Array,
        data: Array,
        bounds: Mapping[int, IntervalBounds],
    ) -> None:
        self._fitter = fitter
        self._data = data
        self._lower, self._upper = fitter.build_bounds(len(data))
        for index, (lower, upper) in bounds.items():
            self._lower[:, index] = lower
            self._upper[:, index] = upper
        preconditioner = self._build_preconditioner(generating_point)
        start_point = generating_point if preconditioner is None else preconditioner.reference_point
        self.minima: MinimizationResult = fitter.fit_batch(
            data,
            (self._lower, self._upper),
            np.tile(start_point, (len(data), 1)),
            FitLevel.MULTISTART,
            preconditioner=preconditioner,
        )
        self.is_retried: Mask = ~self.minima.is_converged & ~self.minima.is_infeasible
        rows = np.flatnonzero(~self.minima.is_converged)
        self.refit_rows(rows, np.tile(generating_point, (len(rows), 1)), include_default_start=True)

    @property
    def deviances(self) -> Array:
        """The minimum of each toy; infinite if it is infeasible, and NaN if its fit failed."""
        is_infeasible = self.minima.is_infeasible & ~np.isnan(self.minima.values)
        unconverged_values = np.where(is_infeasible, np.inf, np.nan)
        return np.where(self.minima.is_converged, self.minima.values, unconverged_values)

    def refit_rows(
        self, rows: Indices, start_points: Array, *, include_default_start: bool
    ) -> None:
        """Fit some toys again with exact Hessians, and keep the better fit of each."""
        if not len(rows):
            return
        minima = self._fitter.fit_batch(
            self._data[rows],
            (self._lower[rows], self._upper[rows]),
            start_points,
            FitLevel.MULTISTART,
            include_default_start=include_default_start,
        )
        # The negation also selects the toys whose previous deviance is NaN.
        improved = np.flatnonzero(minima.is_converged & ~(minima.values >= self.deviances[rows]))
        self.minima.assign_rows(rows[improved], minima.select_rows(improved))

    def _build_preconditioner(self, generating_point: Array) -> PreconditionedLbfgs | None:
        """Use the fit to the mean of the toys as the reference, if it converges."""
        bounds = (self._lower[:1], self._upper[:1])
        mean_data = DataDistribution.from_point(self._fitter.model, generating_point).mean[None]
        reference = self._fitter.fit_batch(
            mean_data, bounds, generating_point[None], FitLevel.LOCAL
        )
        if not reference.is_converged[0]:
            return None
        return self._fitter.build_preconditioner(mean_data, bounds, reference)
