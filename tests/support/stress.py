"""Compare fits of difficult simulated workspaces with a multistart on pyhf's likelihood.

    python -m tests.support.stress COUNT [FIRST_SEED]

The reference minimizes the deviance of pyhf's expected data, since pyhf's own logpdf has too few
digits at 1e9 events. SciPy's least squares run from random points, and from the minima of hepfit's
standard and thorough searches. As in hepfit, a lower point counts only if it is still lower with
every sample floored at 0.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyhf
from scipy.optimize import least_squares

import hepfit
from tests.support.simulated import generate_hard_workspace

MAX_GAP = 1e-3  # in -2 ln L

_FLOOR_TOLERANCE = 0.3  # as in hepfit
_MIN_RATE = 1e-12
_NEGATIVE_RATE_WEIGHT = 1e4  # of the residuals that penalize negative rates
_MAX_NEGATIVE_RESIDUAL = 1e-2  # a rate of -1e-6, which hepfit also tolerates
_DIFFERENCE_STEP = 1e-7


class ReferenceMinimizer:
    """Minimizes the deviance of a pyhf model as a sum of squares."""

    def __init__(self, workspace):
        pyhf_workspace = pyhf.Workspace(workspace, validate=False)
        config = pyhf_workspace.model(validate=False).config
        self._start = np.array(config.suggested_init())
        self._bounds = np.array(config.suggested_bounds())
        self._is_free = np.logical_not(config.suggested_fixed())
        # One batch holds a point and its finite differences.
        self._model = pyhf_workspace.model(validate=False, batch_size=int(self._is_free.sum()) + 1)
        self._data = np.array(pyhf_workspace.data(self._model), dtype=float)
        self._sigmas = [np.nan] * config.nmaindata  # NaN for a Poisson count
        for parameter_set in map(config.param_set, config.auxdata_order):
            if parameter_set.pdf_type == "normal":
                self._sigmas += parameter_set.width()
            else:
                self._sigmas += [np.nan] * parameter_set.n_parameters

    def _compute_residuals(self, points):
        """Return the signed square roots of the deviance terms, then the negative rates."""
        expected = self._model.expected_data(points)
        counts = self._data
        is_poisson = np.isnan(self._sigmas)
        rates = np.maximum(expected, _MIN_RATE)
        excess = (rates - counts) / np.where(counts > 0, counts, 1)
        with np.errstate(all="ignore"):
            log_ratios = np.where(excess > -0.5, np.log1p(excess), np.log(rates / counts))
            deviances = 2 * np.where(counts > 0, counts * (excess - log_ratios), rates)
        poisson_residuals = np.sign(excess) * np.sqrt(np.abs(deviances))
        residuals = np.where(is_poisson, poisson_residuals, (expected - counts) / self._sigmas)
        penalties = _NEGATIVE_RATE_WEIGHT * np.minimum(expected[:, is_poisson], 0)
        return np.hstack([residuals, penalties])

    def _fill_batch(self, point):
        return np.tile(point, (self._model.batch_size, 1))

    def compute_deviance(self, point):
        all_residuals = self._compute_residuals(self._fill_batch(point))[0]
        residuals, penalties = np.split(all_residuals, [len(self._data)])
        return residuals @ residuals if penalties.min() > -_MAX_NEGATIVE_RESIDUAL else np.inf

    def compute_floored_deviance(self, point):
        """Return the deviance if no sample with a positive nominal yield could be negative."""
        main_model = self._model.main_model
        yields = main_model.expected_data(self._fill_batch(point), return_by_sample=True)[0]
        has_floor = np.reshape(main_model.nominal_rates[0, :, 0], yields.shape) >= 0
        rates = np.maximum(yields.sum(axis=0), _MIN_RATE)
        floored_yields = np.where(has_floor, np.maximum(yields, 0), yields)
        floored_rates = np.maximum(floored_yields.sum(axis=0), _MIN_RATE)
        counts = self._data[: len(rates)]
        increases = 2 * (floored_rates - rates - counts * np.log(floored_rates / rates))
        return self.compute_deviance(point) + increases.sum()

    def minimize_locally(self, start):
        lower, upper = self._bounds[self._is_free].T
        steps = _DIFFERENCE_STEP * np.eye(len(start))[self._is_free]
        point = start.copy()

        def evaluate_batch(free_values):
            point[self._is_free] = free_values
            return self._compute_residuals(np.vstack([point, point + steps]))

        def compute_jacobian(free_values):
            residuals, *shifted_residuals = evaluate_batch(free_values)
            return (shifted_residuals - residuals).T / _DIFFERENCE_STEP

        result = least_squares(
            lambda free_values: evaluate_batch(free_values)[0],
            np.clip(start[self._is_free], lower, upper),
            compute_jacobian,
            (lower, upper),
            ftol=1e-10,
            max_nfev=80,
        )
        point[self._is_free] = result.x
        return point

    def find_lowest_deviance(self, seed, start_count, best_point, thorough_point):
        deviates = np.random.default_rng(seed).normal(size=(start_count, len(self._start)))
        starts = np.where(self._start == 0, 1.5 * deviates, self._start * np.exp(0.1 * deviates))
        starts = np.where(self._is_free, starts, self._start)
        minima = map(self.minimize_locally, [self._start, *starts, best_point, thorough_point])
        cutoff = self.compute_floored_deviance(best_point) + _FLOOR_TOLERANCE
        candidates = [
            point
            for point in [*minima, thorough_point]
            if self.compute_floored_deviance(point) < cutoff
        ]
        return min(map(self.compute_deviance, [best_point, *candidates]))


def compute_minimum_gap(seed, start_count=8):
    """Return how far hepfit's minimum is above that of the reference."""
    workspace = generate_hard_workspace(seed)
    model = hepfit.load(workspace)
    best_fit = hepfit.fit(model)
    assert np.isfinite([best_fit.twice_nll, *best_fit.values]).all()
    thorough_fit = hepfit.fit(model, search="thorough")
    reference = ReferenceMinimizer(workspace)
    lowest = reference.find_lowest_deviance(seed, start_count, best_fit.values, thorough_fit.values)
    return reference.compute_deviance(best_fit.values) - lowest


def _find_failure(seed):
    """Return a description if the fit of a seed fails or misses the minimum, and else None."""
    try:
        gap = compute_minimum_gap(seed)
    except hepfit.HepfitError as error:
        return f"{type(error).__name__}: {error}"
    return None if gap <= MAX_GAP else str(gap)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    failure_count = 0
    with ProcessPoolExecutor() as pool:
        for seed, failure in zip(seeds, pool.map(_find_failure, seeds), strict=True):
            if failure is not None:
                failure_count += 1
                print(seed, failure, flush=True)
    print(f"{failure_count} of {len(seeds)} failed, or ended over {MAX_GAP} above the reference")


if __name__ == "__main__":
    main()
