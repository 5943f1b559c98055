"""Profile likelihoods at fixed values of the theory parameters, and their two combinations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp

from hepfit.errors import FitError, InputError
from hepfit.formatting import format_name_list
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.minimize.options import FitLevel
from hepfit.numerics.arrays import MEMORY_ELEMENT_COUNT, Array, split_by_memory
from hepfit.numerics.chebyshev import ChebyshevGrid
from hepfit.numerics.grids import build_mesh, compute_trapezoid_weights
from hepfit.numerics.quadrature import build_legendre_rule
from hepfit.theory.parameters import TheoryParameters

# The interpolation orders to try, and the quadrature order for the mean over the biases. The key is
# the number of theory parameters.
_INTERPOLATION_ORDERS = {1: (9, 17, 33), 2: (5, 7, 11, 17), 3: (5, 7, 9), 4: (5, 7)}
_QUADRATURE_ORDERS = {1: 96, 2: 24, 3: 14, 4: 9}
_CORNER_ORDER = 2
# The interpolation error of -2 ln L that ends the refinement, and the largest accepted error.
_TARGET_INTERPOLATION_ERROR = 0.02
_MAX_INTERPOLATION_ERROR = 0.1
# From this number of fits on, a multistart for each fit is too slow.
_MAX_MULTISTART_FIT_COUNT = 2000
# A fit needs at least this much memory, in array elements, regardless of its parameter count.
_MIN_ELEMENTS_PER_FIT = 50


@dataclass(frozen=True, eq=False)
class FixedBiasProfiles:
    """The profile likelihoods with the theory parameters fixed at each node of a grid.

    Attributes:
        nominal_profile: The profile at the nominal values of the theory parameters.
        selection: The theory parameters.
        grid: The nodes, in coordinates that map each parameter's range to [-1, 1].
        minima: The minimum of -2 ln L at each node.
        includes_interior: Whether values between the nodes are allowed, or only the corners.
    """

    nominal_profile: ProfileLikelihood
    selection: TheoryParameters
    grid: ChebyshevGrid
    minima: Array
    includes_interior: bool

    @classmethod
    def from_nominal_profile(
        cls, profile: ProfileLikelihood, selection: TheoryParameters, *, includes_interior: bool
    ) -> Self:
        """Fit the corners or, for the interior, the coarsest grid that interpolates accurately."""
        if not includes_interior:
            return cls._from_order(profile, selection, _CORNER_ORDER, includes_interior=False)
        parameter_count = len(selection.indices)
        if parameter_count not in _INTERPOLATION_ORDERS:
            raise InputError(
                f"a scan of an envelope takes at most {max(_INTERPOLATION_ORDERS)} theory "
                f"parameters, got {parameter_count}; combine them, or pass `theory='extremal'`"
            )
        for order in _INTERPOLATION_ORDERS[parameter_count]:
            profiles = cls._from_order(profile, selection, order, includes_interior=True)
            best_values = profile.best_point[None, profile.indices]
            delta_twice_nll = next(profiles.iter_delta_twice_nll(best_values))
            error = profiles.grid.estimate_interpolation_error(delta_twice_nll)
            if error < _TARGET_INTERPOLATION_ERROR:
                break
        if not error < _MAX_INTERPOLATION_ERROR:
            raise FitError(
                f"-2 ln L is not smooth enough in {format_name_list(selection.names)} for an "
                f"envelope: expected an interpolation error below {_MAX_INTERPOLATION_ERROR:g}, "
                f"got {error:.2g}"
            )
        return profiles

    @classmethod
    def _from_order(
        cls,
        profile: ProfileLikelihood,
        selection: TheoryParameters,
        order: int,
        *,
        includes_interior: bool,
    ) -> Self:
        grid = ChebyshevGrid(len(selection.indices), order)
        bias_profile = profile.with_scanned_parameters(selection.indices, share_local_minima=True)
        starts = np.tile(profile.best_point, (len(grid.nodes), 1))
        minima, _ = bias_profile.fit_from_starts(
            selection.indices, selection.compute_values(grid.nodes), starts, FitLevel.MULTISTART
        )
        if not np.isfinite(minima).all():
            raise InputError(
                "the likelihood is zero in part of the range of "
                f"{format_name_list(selection.names)}; reduce `half_width` or the bounds"
            )
        return cls(profile, selection, grid, minima, includes_interior)

    def iter_delta_twice_nll(self, values: Array) -> Iterator[Array]:
        """Yield, in batches of (value, node), each profile's -2 ln L above its own minimum."""
        node_values = self.selection.compute_values(self.grid.nodes)
        node_count = len(node_values)
        fixed_indices = np.concatenate([self.nominal_profile.indices, self.selection.indices])
        _, nominal_points = self.nominal_profile.fit_points(values)
        uses_multistart = len(values) * node_count < _MAX_MULTISTART_FIT_COUNT
        level = FitLevel.MULTISTART if uses_multistart else FitLevel.LOCAL
        row_size = node_count * max(nominal_points.shape[1], _MIN_ELEMENTS_PER_FIT)
        for rows in split_by_memory(len(values), row_size, max_element_count=MEMORY_ELEMENT_COUNT):
            starts = np.repeat(nominal_points[rows], node_count, axis=0)
            starts[:, self.selection.indices] = np.tile(node_values, (len(rows), 1))
            twice_nll, _ = self.nominal_profile.fit_from_starts(
                fixed_indices, starts[:, fixed_indices], starts, level
            )
            yield twice_nll.reshape(-1, node_count) - self.minima


@dataclass(frozen=True, eq=False)
class EnvelopeLikelihood:
    """The frequentist bias: at each point, the lowest of the fixed-bias likelihood ratios."""

    profiles: FixedBiasProfiles

    @property
    def minimum(self) -> float:
        """The function value at `best_point`."""
        return self.profiles.nominal_profile.minimum

    @property
    def best_point(self) -> Array:
        """The best fit at the nominal values of the theory parameters."""
        return self.profiles.nominal_profile.best_point

    def __call__(self, values: Array) -> Array:
        """Return -2 ln L at each row of `values`."""
        batches = [
            self._minimize_over_bias(delta_twice_nll)
            for delta_twice_nll in self.profiles.iter_delta_twice_nll(values)
        ]
        twice_nll: Array = self.minimum + np.maximum(np.concatenate(batches), 0.0)
        return twice_nll

    def _minimize_over_bias(self, delta_twice_nll: Array) -> Array:
        minima: Array = delta_twice_nll.min(axis=1)
        is_feasible = np.isfinite(delta_twice_nll).all(axis=1)
        if self.profiles.includes_interior and is_feasible.any():
            _, minima[is_feasible] = self.profiles.grid.find_minima(delta_twice_nll[is_feasible])
        return minima


class AveragedPosterior:
    """The Bayesian bias: -2 ln of the mean of the fixed-bias posteriors, each normalized."""

    def __init__(self, profiles: FixedBiasProfiles, normalization_axes: Sequence[Array]) -> None:
        self._profiles = profiles
        self._quadrature_axes: Array | None = None
        bias_weights = np.ones(len(profiles.minima))
        if profiles.includes_interior:
            parameter_count = profiles.grid.dimension_count
            order = _QUADRATURE_ORDERS[parameter_count]
            axis_nodes, bias_weights = build_legendre_rule(parameter_count, order)
            self._quadrature_axes = np.array([axis_nodes] * parameter_count)

        norms = np.zeros(len(bias_weights))
        cell_volumes = compute_trapezoid_weights(normalization_axes)
        first_row = 0
        for delta_twice_nll in self._iter_delta_twice_nll(build_mesh(normalization_axes)):
            end_row = first_row + len(delta_twice_nll)
            norms += cell_volumes[first_row:end_row] @ np.exp(-delta_twice_nll / 2)
            first_row = end_row
        self._log_weights = np.log(bias_weights / bias_weights.sum() / norms)

    @property
    def best_point(self) -> Array:
        """The best fit at the nominal values of the theory parameters."""
        return self._profiles.nominal_profile.best_point

    @cached_property
    def minimum(self) -> float:
        """The function value at `best_point`."""
        best_values = self.best_point[self._profiles.nominal_profile.indices]
        return float(self(best_values[None])[0])

    def __call__(self, values: Array) -> Array:
        """Return -2 ln of the density at each row of `values`."""
        log_densities = [
            logsumexp(self._log_weights - delta_twice_nll / 2, axis=1)
            for delta_twice_nll in self._iter_delta_twice_nll(values)
        ]
        twice_nll: Array = -2 * np.concatenate(log_densities)
        return twice_nll

    def _iter_delta_twice_nll(self, values: Array) -> Iterator[Array]:
        """Yield batches of (value, bias), at the biases over which the mean is taken."""
        for node_values in self._profiles.iter_delta_twice_nll(values):
            if self._quadrature_axes is None:
                yield node_values
                continue
            is_feasible = np.isfinite(node_values).all(axis=1, keepdims=True)
            interpolated_values = self._profiles.grid.interpolate_values(
                np.where(is_feasible, node_values, 0.0), self._quadrature_axes
            )
            yield np.where(is_feasible, interpolated_values, np.inf)
