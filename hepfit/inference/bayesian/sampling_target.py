"""A model and its priors as a target of importance sampling."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from hepfit.errors import InputError
from hepfit.inference.bayesian.flat_priors import find_integration_bounds, select_unbounded_indices
from hepfit.inference.bayesian.importance_sampling import ImportanceSamples, run_importance_sampling
from hepfit.inference.bayesian.priors import Normal, Prior, Uniform
from hepfit.inference.bayesian.proposal_mixture import MAX_MIRRORED_COUNT, ModeApproximation
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.likelihood.model import Model
from hepfit.minimize.options import FitLevel, MinimizerOptions
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.blas import limit_blas_threads
from hepfit.numerics.factorization import Factorization
from hepfit.validation import validate_choice, validate_probability

NuisanceMethod = Literal["integrated", "profiled"]

# The efficiency of importance sampling falls exponentially with the dimension.
MAX_SAMPLED_PARAMETER_COUNT = 40
_FINITE_DIFFERENCE_STEP = 1e-6
_RELATIVE_DAMPING = 1e-9


class PosteriorTarget:
    """The posterior of some parameters, in coordinates in which their priors are Gaussian.

    The sampled parameters are the keys of `priors`, followed by all other free parameters unless
    `nuisances` is "profiled".

    Attributes:
        improper_prior_names: The parameters that have a flat prior without finite bounds.
    """

    def __init__(
        self, model: Model, priors: Mapping[str, Prior | None], nuisances: NuisanceMethod
    ) -> None:
        requested_priors = _index_priors(model, priors)
        self._indices = _select_sampled_indices(model, list(requested_priors), nuisances)
        model = model.with_parameters(bounds=_get_prior_bounds(priors))
        self._prior_ranges = np.column_stack([model.parameters.lower, model.parameters.upper])

        integration_bounds = _find_improper_prior_bounds(model, self._indices, requested_priors)
        self.improper_prior_names = tuple(integration_bounds)
        # An improper prior has the density 1, whatever range is integrated.
        self._log_volume = sum(math.log(high - low) for low, high in integration_bounds.values())
        self._model = model.with_parameters(bounds=integration_bounds)
        self._priors = [
            requested_priors.get(index) or _build_default_prior(self._model, index)
            for index in self._indices.tolist()
        ]
        self._is_constrained = np.isin(self._indices, model.parameters.constrained_indices)
        (self._saturated_twice_nll,) = model.likelihood.compute_saturated_twice_nll(
            model.data[None]
        )
        self._profile = None
        if nuisances == "profiled":
            self._profile = ProfileLikelihood(
                Fitter(self._model, MinimizerOptions()), self._indices
            )

    @property
    def dimension_count(self) -> int:
        """The number of sampled parameters."""
        return len(self._indices)

    @cached_property
    def mirrored_columns(self) -> Indices:
        """The coordinates in which a mode can have a mirror image at the opposite sign."""
        is_signed = np.isin(self._indices, self._model.likelihood.formula_input_indices)
        is_signed &= self._model.parameters.lower[self._indices] < 0
        # Only for these priors does the opposite coordinate give the opposite value.
        is_signed &= [
            isinstance(prior, Normal) or prior.low == -prior.high for prior in self._priors
        ]
        return np.flatnonzero(is_signed)[:MAX_MIRRORED_COUNT]

    def get_prior_range(self, name: str) -> tuple[float, float]:
        """Return the range on which the prior of `name` is nonzero."""
        lower, upper = self._prior_ranges[self._model.parameters.get_index(name)].tolist()
        return lower, upper

    def sample_posterior(
        self, precision: float, seed: Sequence[int], *, for_intervals: bool = False
    ) -> ImportanceSamples:
        """Return weighted values of the sampled parameters, and the evidence.

        A good proposal gives the evidence from few samples. With `for_intervals`, sampling
        continues to 1/precision^2 effective samples.
        """
        validate_probability(precision, "`precision`", 0.01)
        with limit_blas_threads():
            if not self.dimension_count:
                return ImportanceSamples(
                    points=np.empty((1, 0)),
                    weights=np.ones(1),
                    log_evidence=-self._compute_twice_nll_without_sampling() / 2,
                    log_evidence_error=0.0,
                )
            min_effective_count = 1 / precision**2 if for_intervals else 0.0
            rng = np.random.default_rng(seed)
            samples = run_importance_sampling(self, precision, min_effective_count, rng)
            values = self._to_points(samples.points)[:, self._indices]
        return replace(samples, points=values, log_evidence=samples.log_evidence + self._log_volume)

    def sample_prior(self, rng: np.random.Generator, count: int) -> Array:
        """Return `count` rows of coordinates from the priors."""
        coordinates = rng.standard_normal((count, self.dimension_count))
        points = np.tile(self._model.parameters.start, (count, 1))
        values_by_name = self._get_columns_by_name(points)
        # The mean of a prior can depend on the parameters before it.
        for column, (index, prior) in enumerate(zip(self._indices, self._priors, strict=True)):
            mean, sigma = prior.get_gaussian_moments(values_by_name)
            coordinates[:, column] = mean + sigma * coordinates[:, column]
            points[:, index] = prior.to_values(coordinates[:, column])
        return coordinates

    def evaluate_log_densities(self, coordinates: Array, /) -> tuple[Array, Array]:
        """Return ln of the prior density and ln of the likelihood, at each row."""
        parameters = self._model.parameters
        points = np.tile(parameters.start, (len(coordinates), 1))
        values_by_name = self._get_columns_by_name(points)
        log_priors: Array = np.empty(coordinates.shape)
        for column, (index, prior) in enumerate(zip(self._indices, self._priors, strict=True)):
            mean, sigma = prior.get_gaussian_moments(values_by_name)
            pulls = (coordinates[:, column] - mean) / sigma
            log_priors[:, column] = -(pulls**2) / 2 - math.log(sigma * math.sqrt(2 * math.pi))
            points[:, index] = prior.to_values(coordinates[:, column])

        is_within_bounds = (points >= parameters.lower) & (points <= parameters.upper)
        is_allowed = is_within_bounds[:, self._indices].all(axis=1)
        twice_nll = np.full(len(points), np.inf)
        twice_nll[is_allowed] = self._compute_twice_nll(points[is_allowed])
        # The likelihood already has the constraints, so their Gaussian approximations divide out.
        log_likelihoods = -twice_nll / 2 - log_priors[:, self._is_constrained].sum(axis=1)
        total_log_priors: Array = log_priors.sum(axis=1)
        return total_log_priors, log_likelihoods

    def approximate_mode(self) -> ModeApproximation:
        """Return a Gaussian at a local fit. It only seeds the proposal, so the fit may fail."""
        model = self._model
        start = model.parameters.start
        data = model.data[None]
        fitter = Fitter(model, MinimizerOptions(optimizer="newton"))
        minimum = fitter.fit_batch(data, fitter.build_bounds(), start[None], FitLevel.LOCAL)
        point = minimum.points[0].copy() if minimum.is_converged[0] else start.copy()

        priors_and_values = zip(self._priors, point[self._indices], strict=True)
        center = np.array([prior.to_coordinate(value) for prior, value in priors_and_values])
        center_point, shifted_point = self._to_points(
            np.array([center, center + _FINITE_DIFFERENCE_STEP])
        )
        jacobian = (shifted_point - center_point)[self._indices] / _FINITE_DIFFERENCE_STEP
        values_by_name = self._get_columns_by_name(center_point)
        moments = [prior.get_gaussian_moments(values_by_name) for prior in self._priors]
        prior_means, prior_sigmas = np.array(moments).T

        prior_curvatures = np.zeros((1, len(point)))
        prior_curvatures[0, self._indices] = np.where(
            self._is_constrained, 0.0, 2 / (jacobian * prior_sigmas) ** 2
        )
        point[self._indices] = center_point[self._indices]
        objective = model.likelihood.build_objective(data)
        evaluation = objective.evaluate_points(point[None], minimum.penalty_weights)
        hessian = evaluation.hessian.to_gauss_newton()
        hessian = hessian.with_damping(
            prior_curvatures + _RELATIVE_DAMPING * hessian.compute_scales()
        )
        factorization = Factorization.from_hessian(hessian, model.parameters.fixed[None])
        inverse_hessian = factorization.compute_inverse(0).compute_submatrix(self._indices)
        covariance = 2 * inverse_hessian / np.outer(jacobian, jacobian)
        return ModeApproximation(center, covariance, prior_means, prior_sigmas)

    def _to_points(self, coordinates: Array) -> Array:
        points = np.tile(self._model.parameters.start, (len(coordinates), 1))
        for column, (index, prior) in enumerate(zip(self._indices, self._priors, strict=True)):
            points[:, index] = prior.to_values(coordinates[:, column])
        return points

    def _get_columns_by_name(self, points: Array) -> dict[str, Array]:
        """Return each parameter's column as a view, which reflects later writes to `points`."""
        return dict(zip(self._model.parameters.labels, points.T, strict=True))

    def _compute_twice_nll(self, points: Array) -> Array:
        if self._profile is not None:
            return self._profile(points[:, self._indices])
        twice_nll: Array = self._model.compute_deviances(points) + self._saturated_twice_nll
        return twice_nll

    def _compute_twice_nll_without_sampling(self) -> float:
        """Return -2 ln L of a model in which no parameter is sampled."""
        if self._profile is not None:
            return self._profile.minimum
        return float(self._model.twice_nll(self._model.parameters.start))


def _index_priors(model: Model, priors: Mapping[str, Prior | None]) -> dict[int, Prior | None]:
    parameters = model.parameters
    priors_by_index = {}
    for name, prior in priors.items():
        index = parameters.get_index(name)
        if parameters.fixed[index]:
            raise InputError(
                f"{name} is fixed, so it cannot be sampled; free it with "
                f"model.with_parameters(free=[{name!r}]) or in the analysis file"
            )
        if prior is not None and parameters.get_constraint_name(index) is not None:
            raise InputError(f"{name} has a constraint as its prior, so it cannot take {prior}")
        priors_by_index[index] = prior
    return priors_by_index


def _select_sampled_indices(
    model: Model, requested_indices: list[int], nuisances: NuisanceMethod
) -> Indices:
    validate_choice(nuisances, "method", get_args(NuisanceMethod), "`nuisances`")
    indices = np.array(requested_indices, dtype=np.intp)
    if nuisances == "integrated":
        parameters = model.parameters
        free_indices = np.flatnonzero(~parameters.fixed & (parameters.lower < parameters.upper))
        indices = np.append(indices, np.setdiff1d(free_indices, indices))
    if len(indices) > MAX_SAMPLED_PARAMETER_COUNT:
        raise InputError(
            f"{len(indices)} parameters exceed the sampler's maximum of "
            f"{MAX_SAMPLED_PARAMETER_COUNT}; pass "
            "`nuisances='profiled'`, or use a Bayesian limit or interval for a single POI"
        )
    return indices


def _get_prior_bounds(priors: Mapping[str, Prior | None]) -> dict[str, tuple[float, float]]:
    bounds = {}
    for name, prior in priors.items():
        if isinstance(prior, Normal):
            bounds[name] = (-math.inf, math.inf)
        elif prior is not None:
            bounds[name] = (prior.low, prior.high)
    return bounds


def _find_improper_prior_bounds(
    model: Model, indices: Indices, priors: Mapping[int, Prior | None]
) -> dict[str, list[float]]:
    """Return integration bounds for each of `indices` without a prior or a finite range."""
    unbounded_indices = np.intersect1d(select_unbounded_indices(model), indices)
    indices_with_prior = [index for index, prior in priors.items() if prior is not None]
    improper_indices = np.setdiff1d(unbounded_indices, indices_with_prior)
    if not len(improper_indices):
        return {}
    # A Gaussian prior can move the other parameters away from the maximum of the likelihood.
    parameters = model.parameters
    for index, prior in priors.items():
        if isinstance(prior, Normal) and not callable(prior.mean):
            parameters = parameters.with_normal_constraints(
                np.array([index]), np.array([prior.mean]), np.array([prior.sigma])
            )
    return find_integration_bounds(model.with_parameter_table(parameters), improper_indices)


def _build_default_prior(model: Model, index: int) -> Prior:
    """Return a flat prior within the bounds, or a Gaussian that approximates the constraint."""
    parameters = model.parameters
    constraint_name = parameters.get_constraint_name(index)
    if constraint_name is None:
        return Uniform(float(parameters.lower[index]), float(parameters.upper[index]))
    if constraint_name == "poisson":
        # As a function of the parameter, a Poisson constraint is a gamma distribution.
        shape = float(parameters.auxdata[index]) + 1
        tau = float(parameters.constraint_widths[index])
        return Normal(shape / tau, math.sqrt(shape) / tau)
    mean = float(parameters.constraint_means[index])
    return Normal(mean, float(parameters.constraint_sigmas[index]))
