"""The statistic of the saturated model (Baker and Cousins, NIM 221 (1984) 437), and its toys."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.hypothesis_tests.toys.fitting import ToyBatchFit, compute_block_size
from hepfit.likelihood.model import Model
from hepfit.likelihood.sampling import DataDistribution
from hepfit.numerics.arrays import Array, Mask
from hepfit.parallel.executor import TaskRunner, Work

MIN_ASYMPTOTIC_RATE = 3.0  # below this, a bin's mean deviance differs from 1 by 10% or more
# Replaces fitted values of 0, to find the bins whose rate is 0 only because of such a value.
_PROBE_VALUE = 0.1


@dataclass(frozen=True, kw_only=True)
class SaturatedModelTest:
    """The observed statistic, and what determines its distribution.

    Attributes:
        statistic: -2 ln L at the best fit, relative to the saturated model.
        channel_statistics: The contribution of each channel that has fitted bins.
        dof: The number of degrees of freedom.
        bin_count: The number of fitted bins that can contain events.
        low_rate_bin_count: The number of such bins with a rate below `MIN_ASYMPTOTIC_RATE`.
        has_active_bound: Whether a free parameter is at a bound.
    """

    statistic: float
    channel_statistics: dict[str, float]
    dof: int
    bin_count: int
    low_rate_bin_count: int
    has_active_bound: bool

    @classmethod
    def from_profile(cls, profile: ProfileLikelihood) -> Self:
        """Evaluate the statistic at the free fit."""
        model = profile.model
        point = profile.best_point
        data = _satisfy_fixed_constraints(model, model.data[None], point)
        (saturated_twice_nll,) = model.likelihood.compute_saturated_twice_nll(data)
        statistic = float(model.twice_nll(point, data[0]) - saturated_twice_nll)

        expected = model.compute_asimov_data(point)
        (deviances,) = model.likelihood.compute_datum_deviances(expected[None], data)
        channel_statistics = {
            channel.name: float(deviances[bin_slice].sum())
            for channel, bin_slice in model.workspace.iter_bin_slices()
            if not model.excluded_bins[bin_slice].all()
        }
        rates = expected[: model.bin_count]
        is_poisson = model.likelihood.is_poisson[: model.bin_count]
        is_tested = _find_tested_bins(model, point, rates)
        is_unconstrained = np.isnan(model.parameters.constraint_sigmas)
        free_count = np.count_nonzero(is_unconstrained & ~model.parameters.fixed)
        determined_count = free_count - profile.covariance.count_flat_directions()
        return cls(
            statistic=max(statistic, 0.0),
            channel_statistics=channel_statistics,
            dof=int(is_tested.sum() - determined_count),
            bin_count=int(is_tested.sum()),
            low_rate_bin_count=int((is_tested & is_poisson & (rates < MIN_ASYMPTOTIC_RATE)).sum()),
            has_active_bound=bool(profile.fitter.is_at_bound(point).any()),
        )


def _find_tested_bins(model: Model, point: Array, rates: Array) -> Mask:
    """Return a mask of the fitted bins, excluding the bins that can contain no events."""
    parameters = model.parameters
    is_probed = ~parameters.fixed & (point == 0)
    probe_point = np.where(is_probed, np.minimum(_PROBE_VALUE, parameters.upper), point)
    probe_rates = model.expected_data(probe_point)[: model.bin_count]
    counts = model.data[: model.bin_count]
    can_have_events = (counts > 0) | (rates > 0) | (probe_rates != 0)
    is_gaussian = ~model.likelihood.is_poisson[: model.bin_count]
    is_tested: Mask = (can_have_events | is_gaussian) & ~model.excluded_bins
    return is_tested


def _satisfy_fixed_constraints(model: Model, data: Array, point: Array) -> Array:
    """Return `data` with the auxiliary data of fixed parameters set to their expected values."""
    parameters = model.parameters
    is_fixed = parameters.fixed[parameters.constrained_indices]
    columns = model.bin_count + np.flatnonzero(is_fixed)
    matched_data = data.copy()
    matched_data[:, columns] = model.expected_data(point)[columns]
    return matched_data


def sample_toy_statistics(
    profile: ProfileLikelihood, toy_count: int, seed: int, work: Work
) -> Array:
    """Return the statistics of toys sampled from the best fit; NaN where a fit failed."""
    block_size = compute_block_size(profile.model)
    toy_indices = range(toy_count)
    blocks = [toy_indices[start : start + block_size] for start in toy_indices[::block_size]]
    fit_block = _ToyBlockFitter(profile.fitter, profile.best_point, seed)
    statistics = np.empty(toy_count)
    completed_count = 0
    work.report_progress(completed_count, toy_count)
    with TaskRunner(work, fit_block) as runner:
        for block, block_statistics in runner.run_tasks(blocks):
            statistics[block.start : block.stop] = block_statistics
            completed_count += len(block)
            work.report_progress(completed_count, toy_count)
    return statistics


@dataclass(frozen=True)
class _ToyBlockFitter:
    fitter: Fitter
    best_point: Array
    seed: int

    def __call__(self, block: range) -> Array:
        model = self.fitter.model
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(block.start,)))
        data = DataDistribution.from_point(model, self.best_point).sample_data(rng, len(block))
        data = _satisfy_fixed_constraints(model, data, self.best_point)
        return ToyBatchFit(self.fitter, self.best_point, data, {}).deviances
