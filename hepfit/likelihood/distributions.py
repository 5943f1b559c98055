"""The interface of a family of distributions, the normal family, and combinations of families."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, override

import numpy as np

from hepfit.numerics.arrays import Array, Indices, Mask, select_columns

EXACT_PENALTY_WEIGHT = 1e60  # a penalty with this weight changes no feasible value


class DevianceDerivatives(Protocol):
    """The deviance of each observation as a function of its expected value.

    All arrays are (batch, observation).
    """

    @property
    def values(self) -> Array:
        """The deviance."""

    @property
    def first_derivatives(self) -> Array:
        """The first derivative of the deviance by the expected value."""

    @property
    def second_derivatives(self) -> Array:
        """The second derivative of the deviance by the expected value."""

    @property
    def penalty_errors(self) -> Array:
        """How much the finite penalty weight may lower the minimum."""


@dataclass(frozen=True, slots=True)
class SmoothDeviance:
    """The `DevianceDerivatives` of a family in which every expected value is valid.

    Attributes:
        values: The deviance.
        first_derivatives: The first derivative of the deviance by the expected value.
        second_derivatives: The second derivative of the deviance by the expected value.
    """

    values: Array
    first_derivatives: Array
    second_derivatives: Array

    @property
    def penalty_errors(self) -> Array:
        """Zero, since there is no penalty."""
        return np.zeros(self.values.shape)


class Distribution(ABC):
    """Independent observations of one family.

    The deviance of an observation is -2 ln L minus its value at `expected == observed`. Arrays
    are (batch, observation), and a batch of one broadcasts.
    """

    @abstractmethod
    def evaluate_deviance(
        self, expected: Array, observed: Array, penalty_weights: Array
    ) -> DevianceDerivatives:
        """Return the deviance with its derivatives by `expected`.

        The deviance must be finite everywhere. At invalid expected values it is a penalty, which
        becomes exact in the limit of infinite `penalty_weights`, (batch,).
        """

    @abstractmethod
    def compute_saturated_twice_nll(self, observed: Array) -> Array:
        """Return -2 ln L of each observation at `expected == observed`."""

    @abstractmethod
    def compute_variances(self, expected: Array) -> Array:
        """Return the variance of each observation."""

    @abstractmethod
    def sample_observations(self, expected: Array, rng: np.random.Generator, count: int) -> Array:
        """Map (observation,) to (count, observation). A smaller `count` must give a prefix."""

    def compute_deviance(self, expected: Array, observed: Array) -> Array:
        """Return the exact deviance, which may be arbitrary where `find_infeasible` is true."""
        penalty_weights = np.full(len(expected), EXACT_PENALTY_WEIGHT)
        return self.evaluate_deviance(expected, observed, penalty_weights).values

    def find_infeasible(self, expected: Array, observed: Array) -> Mask:
        """Return which observations have a likelihood of zero."""
        return np.zeros(np.broadcast_shapes(expected.shape, observed.shape), dtype=bool)


class NormalDistribution(Distribution):
    """Normal observations with known standard deviations."""

    def __init__(self, sigmas: Array) -> None:
        self._sigmas = sigmas
        self._precisions = sigmas**-2

    @override
    def evaluate_deviance(
        self, expected: Array, observed: Array, penalty_weights: Array
    ) -> SmoothDeviance:
        residuals = expected - observed
        weighted_residuals = residuals * self._precisions
        second_derivatives = np.empty(residuals.shape)
        second_derivatives[:] = 2 * self._precisions
        return SmoothDeviance(
            weighted_residuals * residuals, 2 * weighted_residuals, second_derivatives
        )

    @override
    def compute_deviance(self, expected: Array, observed: Array) -> Array:
        deviances: Array = (expected - observed) ** 2 * self._precisions
        return deviances

    @override
    def compute_saturated_twice_nll(self, observed: Array) -> Array:
        return np.broadcast_to(np.log(2 * np.pi) + 2 * np.log(self._sigmas), observed.shape)

    @override
    def compute_variances(self, expected: Array) -> Array:
        return np.broadcast_to(self._sigmas**2, expected.shape)

    @override
    def sample_observations(self, expected: Array, rng: np.random.Generator, count: int) -> Array:
        return expected + self._sigmas * rng.standard_normal((count, len(expected)))


@dataclass(frozen=True, slots=True)
class ObservationGroup:
    """The observations of one family within a longer vector.

    Attributes:
        columns: The indices of the observations in the vector.
        distribution: The distribution of the observations.
    """

    columns: Indices | slice
    distribution: Distribution


@dataclass(frozen=True, slots=True)
class _CompositeDeviance:
    values: Array
    first_derivatives: Array
    second_derivatives: Array
    penalty_errors: Array


class CompositeDistribution(Distribution):
    """Observations of several families.

    Attributes:
        groups: A partition of the observations. Each group samples from its own random stream.
    """

    def __init__(self, groups: Sequence[ObservationGroup], observation_count: int) -> None:
        self.groups = groups
        self._observation_count = observation_count

    def _merge_groups(self, arrays: Sequence[Array]) -> Array:
        merged = np.empty((len(arrays[0]), self._observation_count), dtype=arrays[0].dtype)
        for group, values in zip(self.groups, arrays, strict=True):
            merged[:, group.columns] = values
        return merged

    def _map_groups[T](self, function: Callable[..., T], *arrays: Array) -> list[T]:
        """Call `function` with each group's distribution and its columns of `arrays`."""
        return [
            function(
                group.distribution, *(select_columns(array, group.columns) for array in arrays)
            )
            for group in self.groups
        ]

    @override
    def evaluate_deviance(
        self, expected: Array, observed: Array, penalty_weights: Array
    ) -> DevianceDerivatives:
        results = self._map_groups(
            lambda family, *columns: family.evaluate_deviance(*columns, penalty_weights),
            expected,
            observed,
        )
        return _CompositeDeviance(
            self._merge_groups([result.values for result in results]),
            self._merge_groups([result.first_derivatives for result in results]),
            self._merge_groups([result.second_derivatives for result in results]),
            self._merge_groups([result.penalty_errors for result in results]),
        )

    @override
    def compute_deviance(self, expected: Array, observed: Array) -> Array:
        deviances = self._map_groups(
            lambda family, *columns: family.compute_deviance(*columns), expected, observed
        )
        return self._merge_groups(deviances)

    def compute_total_deviance(self, expected: Array, observed: Array) -> Array:
        """Return the exact deviance of each row, which is infinite if its likelihood is zero."""

        def sum_deviances(family: Distribution, *columns: Array) -> Array:
            sums = family.compute_deviance(*columns).sum(axis=1)
            is_infeasible = family.find_infeasible(*columns).any(axis=1) | np.isnan(sums)
            return np.where(is_infeasible, np.inf, sums)

        totals: Array = np.sum(self._map_groups(sum_deviances, expected, observed), axis=0)
        return totals

    @override
    def find_infeasible(self, expected: Array, observed: Array) -> Mask:
        masks = self._map_groups(
            lambda family, *columns: family.find_infeasible(*columns), expected, observed
        )
        return self._merge_groups(masks).astype(bool)

    @override
    def compute_saturated_twice_nll(self, observed: Array) -> Array:
        values = self._map_groups(
            lambda family, columns: family.compute_saturated_twice_nll(columns), observed
        )
        return self._merge_groups(values)

    @override
    def compute_variances(self, expected: Array) -> Array:
        variances = self._map_groups(
            lambda family, columns: family.compute_variances(columns), expected
        )
        return self._merge_groups(variances)

    @override
    def sample_observations(self, expected: Array, rng: np.random.Generator, count: int) -> Array:
        samples = [
            group.distribution.sample_observations(expected[group.columns], stream, count)
            for group, stream in zip(self.groups, rng.spawn(len(self.groups)), strict=True)
        ]
        return self._merge_groups(samples)
