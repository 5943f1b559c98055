"""Closed forms for Gaussian measurements with linear theory uncertainties.

They follow Fichet and Moreau (arXiv:1509.00472, sections 7 and 8), with the misprints corrected.
"""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf, erfcx, logsumexp

from hepfit.errors import InputError
from hepfit.numerics.arrays import Array
from hepfit.numerics.chebyshev import ChebyshevGrid
from hepfit.numerics.grids import build_mesh
from hepfit.numerics.quadrature import build_legendre_rule, build_product_rule, transform_nodes
from hepfit.theory.parameters import UNIT_VARIANCE_HALF_WIDTH, PriorShape, validate_prior_shape
from hepfit.validation import validate_choice

ScaledQuantity = Literal["prediction", "measurement"]

# The cost of a grid is exponential in the number of theory parameters.
_MAX_GRID_PARAMETER_COUNT = 3
_MARGINAL_QUADRATURE_ORDER = 60
_ENVELOPE_INTERPOLATION_ORDER = 17
_ENVELOPE_QUADRATURE_ORDER = 48
# The maximum standard deviation of the quadrature's Gaussian, in half-widths of the prior. It
# applies along directions that the data do not constrain.
_MAX_PROPOSAL_WIDTH = 10
# The rounding error of eta, and the ridge that makes eta positive definite. Both are relative to
# the largest entry of eta.
_OFF_DIAGONAL_TOLERANCE = 1e-14
_RELATIVE_RIDGE = 1e-12
_MIN_CURVATURE = 1e-300  # avoids 0 / 0 for a parameter without effect
# Below this exponent, the error functions cancel and a Taylor expansion replaces them.
_MAX_TAYLOR_EXPONENT = 1e-5


@dataclass(frozen=True, slots=True, eq=False)
class QuadraticForm:
    """The function chi^2(delta) = base - 2 zeta.delta + delta.eta.delta of the theory parameters.

    Attributes:
        base: The chi^2 without theory uncertainties.
        zeta: The linear coefficients.
        eta: The matrix of quadratic coefficients.
    """

    base: float
    zeta: Array
    eta: Array

    @property
    def is_separable(self) -> bool:
        """Whether `eta` is diagonal."""
        off_diagonal = self.eta - np.diag(np.diag(self.eta))
        return bool(np.abs(off_diagonal).max() <= _OFF_DIAGONAL_TOLERANCE * self.eta.max())

    def compute_chi2(self, delta: Array) -> Array:
        """Evaluate the function.

        Args:
            delta: The theory parameters, along the last axis.

        Returns:
            The chi^2 at each point.
        """
        chi2: Array = self.base - 2 * delta @ self.zeta + np.vecdot(delta @ self.eta, delta)
        return chi2


@dataclass(frozen=True, slots=True, eq=False)
class BiasCurves:
    """The curves of one common signal strength under a bias.

    Attributes:
        delta_chi2: The frequentist curve at each strength.
        density: The posterior density at each strength, for a flat prior on the real line.
        best_fit_range: The lowest and highest best fit over the allowed biases.
    """

    delta_chi2: Array
    density: Array
    best_fit_range: tuple[float, float]


@dataclass(frozen=True, eq=False)
class GaussianTable:
    """Gaussian measurements whose predictions or values scale with `1 + loadings @ delta`.

    Attributes:
        measured: One value for each channel.
        covariance: The covariance of `measured`, without theory uncertainties.
        loadings: The signed relative uncertainties, shape (channel, theory parameter).
        scaled: "prediction" (the default), or "measurement" as in Fichet and Moreau, which biases
            the fit low (d'Agostini's bias).

    Raises:
        InputError: The shapes do not match, `covariance` is not positive definite, or `scaled` is
            unknown.
    """

    measured: ArrayLike
    covariance: ArrayLike
    loadings: ArrayLike
    scaled: ScaledQuantity = "prediction"

    def __post_init__(self) -> None:
        validate_choice(self.scaled, "scaled quantity", get_args(ScaledQuantity))
        channel_count = np.size(self.measured)
        covariance_shape = np.shape(self.covariance)
        loadings_shape = np.shape(self.loadings)
        if covariance_shape != (channel_count, channel_count):
            raise InputError(
                f"`covariance` must be a {channel_count} x {channel_count} matrix, "
                f"got the shape {covariance_shape}"
            )
        if loadings_shape[:-1] != (channel_count,):
            raise InputError(
                f"`loadings` must have {channel_count} rows, got the shape {loadings_shape}"
            )
        min_eigenvalue = np.linalg.eigvalsh(np.asarray(self.covariance, float))[0]
        if min_eigenvalue <= 0:
            raise InputError(
                f"`covariance` is not positive definite: it has the eigenvalue {min_eigenvalue:g}"
            )

    def quadratic(self, predicted: ArrayLike) -> QuadraticForm:
        """Compute chi^2 as a function of the theory parameters.

        Args:
            predicted: The prediction for each channel.

        Returns:
            The coefficients of the quadratic form.
        """
        measured_values = np.asarray(self.measured, dtype=float)
        predicted_values = np.asarray(predicted, dtype=float)
        residuals = predicted_values - measured_values
        scales = measured_values if self.scaled == "measurement" else -predicted_values
        shifts = scales[..., None] * np.asarray(self.loadings)
        columns = np.column_stack([residuals, shifts])
        products = columns.T @ np.linalg.solve(np.asarray(self.covariance, float), columns)
        return QuadraticForm(base=float(products[0, 0]), zeta=products[1:, 0], eta=products[1:, 1:])

    def best_delta(
        self,
        predicted: ArrayLike,
        prior: PriorShape = "gaussian",
        half_width: float = UNIT_VARIANCE_HALF_WIDTH,
    ) -> Array:
        """Fit the theory parameters.

        Args:
            predicted: The prediction for each channel.
            prior: "gaussian" (the default) or "flat"; also "normal" or "uniform".
            half_width: The half-width of a flat prior. The default, sqrt(3), gives variance 1.

        Returns:
            The best-fit value of each theory parameter.

        Raises:
            InputError: `prior` is unknown.
        """
        form = self.quadratic(predicted)
        identity = np.eye(len(form.zeta))
        if validate_prior_shape(prior) == "gaussian":
            return np.linalg.solve(identity + form.eta, form.zeta).astype(float)
        if form.is_separable:
            unbounded_delta: Array = form.zeta / np.maximum(np.diag(form.eta), _MIN_CURVATURE)
            return unbounded_delta.clip(-half_width, half_width)
        from scipy.optimize import lsq_linear  # slow to import

        # Clipping each parameter separately, as in eq. 111, is wrong for coupled parameters.
        cholesky_factor = np.linalg.cholesky(form.eta + _RELATIVE_RIDGE * form.eta.max() * identity)
        target = np.linalg.solve(cholesky_factor, form.zeta)
        return lsq_linear(cholesky_factor.T, target, (-half_width, half_width), method="bvls").x

    def profile(
        self,
        predicted: ArrayLike,
        prior: PriorShape = "gaussian",
        half_width: float = UNIT_VARIANCE_HALF_WIDTH,
    ) -> float:
        """Minimize chi^2 over the theory parameters.

        Args:
            predicted: The prediction for each channel.
            prior: "gaussian" (the default) or "flat"; also "normal" or "uniform".
            half_width: The half-width of a flat prior. The default, sqrt(3), gives variance 1.

        Returns:
            The minimum of chi^2, including the penalty of a Gaussian prior.

        Raises:
            InputError: `prior` is unknown.
        """
        delta = self.best_delta(predicted, prior, half_width)
        chi2 = float(self.quadratic(predicted).compute_chi2(delta))
        if validate_prior_shape(prior) == "gaussian":
            chi2 += float(delta @ delta)
        return chi2

    def marginal(
        self,
        predicted: ArrayLike,
        prior: PriorShape = "gaussian",
        half_width: float = UNIT_VARIANCE_HALF_WIDTH,
    ) -> float:
        """Integrate over the theory parameters.

        Args:
            predicted: The prediction for each channel.
            prior: "gaussian" (the default) or "flat"; also "normal" or "uniform".
            half_width: The half-width of a flat prior. The default, sqrt(3), gives variance 1.

        Returns:
            -2 ln of the mean of exp(-chi^2 / 2) over the prior.

        Raises:
            InputError: `prior` is unknown, or a flat prior has more than 3 coupled parameters.
        """
        form = self.quadratic(predicted)
        if validate_prior_shape(prior) == "gaussian":
            _, log_determinant = np.linalg.slogdet(np.eye(len(form.zeta)) + form.eta)
            return self.profile(predicted) + float(log_determinant)
        if not form.is_separable:
            return _integrate_coupled_parameters(form, half_width)
        log_factors = (
            compute_flat_log_factor(zeta, eta, half_width)
            for zeta, eta in zip(form.zeta.tolist(), np.diag(form.eta).tolist(), strict=True)
        )
        return form.base - 2 * sum(log_factors)

    def bias(self, mu: ArrayLike, *, envelope: bool) -> BiasCurves:
        """Treat the theory uncertainties as a bias on one common signal strength.

        Args:
            mu: The signal strengths at which to evaluate the curves.
            envelope: Allow each theory parameter anywhere in [-1, 1], not only at -1 and 1.

        Returns:
            The frequentist and Bayesian curves, and the range of best fits.

        Raises:
            InputError: `envelope` is true, and there are more than 3 theory parameters.
        """
        strengths = np.atleast_1d(np.asarray(mu, dtype=float))[:, None]
        if envelope:
            return self._compute_envelope_curves(strengths)
        corners = ChebyshevGrid(np.shape(self.loadings)[1], 2).nodes
        best_fits, sigmas = self._fit_common_strength(corners)
        return BiasCurves(
            delta_chi2=(((strengths - best_fits) / sigmas) ** 2).min(axis=1),
            density=_evaluate_normal_density(strengths, best_fits, sigmas).mean(axis=1),
            best_fit_range=(float(best_fits.min()), float(best_fits.max())),
        )

    def _compute_envelope_curves(self, strengths: Array) -> BiasCurves:
        parameter_count = np.shape(self.loadings)[1]
        _require_grid_parameter_count(parameter_count)
        grid = ChebyshevGrid(parameter_count, _ENVELOPE_INTERPOLATION_ORDER)
        best_fits, sigmas = self._fit_common_strength(grid.nodes)
        _, delta_chi2 = grid.find_minima(((strengths - best_fits) / sigmas) ** 2)
        _, (min_best_fit, negated_max_best_fit) = grid.find_minima(
            np.array([best_fits, -best_fits])
        )

        axis_nodes, weights = build_legendre_rule(parameter_count, _ENVELOPE_QUADRATURE_ORDER)
        best_fits, sigmas = self._fit_common_strength(build_mesh([axis_nodes] * parameter_count))
        densities = _evaluate_normal_density(strengths, best_fits, sigmas)
        return BiasCurves(
            delta_chi2=np.maximum(delta_chi2, 0.0),
            density=np.average(densities, axis=1, weights=weights),
            best_fit_range=(float(min_best_fit), float(-negated_max_best_fit)),
        )

    def _fit_common_strength(self, deltas: Array) -> tuple[Array, Array]:
        """Return the best fit and sigma of one strength for all channels, at each row of deltas."""
        factors = 1 + deltas @ np.transpose(self.loadings)
        measured = np.asarray(self.measured, dtype=float)
        if self.scaled == "prediction":
            slopes = factors
        else:
            slopes = np.ones(factors.shape)
            measured = measured * factors
        weighted_slopes = np.linalg.solve(np.asarray(self.covariance, float), slopes.T).T
        precisions = np.vecdot(weighted_slopes, slopes)
        return np.vecdot(weighted_slopes, measured) / precisions, precisions**-0.5


def _evaluate_normal_density(values: Array, means: Array, sigmas: Array) -> Array:
    pulls = (values - means) / sigmas
    densities: Array = np.exp(-(pulls**2) / 2) / (np.sqrt(2 * np.pi) * sigmas)
    return densities


def _integrate_coupled_parameters(form: QuadraticForm, half_width: float) -> float:
    """Return -2 ln of the mean of exp(-chi^2 / 2) over a flat prior, by quadrature."""
    parameter_count = len(form.zeta)
    _require_grid_parameter_count(parameter_count)
    precision = form.eta + np.eye(parameter_count) / (_MAX_PROPOSAL_WIDTH * half_width) ** 2
    covariance = np.linalg.inv(precision).astype(float)
    mean = covariance @ form.zeta
    bounds = np.outer([-1, 1], np.full(parameter_count, half_width))
    rule = build_product_rule(parameter_count, _MARGINAL_QUADRATURE_ORDER)
    nodes, log_weights = transform_nodes(rule, mean[None], covariance[None], bounds)
    log_integral = logsumexp(log_weights - form.compute_chi2(nodes) / 2)
    log_volume = parameter_count * math.log(2 * half_width)
    return float(-2 * (log_integral - log_volume))


def _require_grid_parameter_count(parameter_count: int) -> None:
    if parameter_count > _MAX_GRID_PARAMETER_COUNT:
        raise InputError(
            f"expected `loadings` with at most {_MAX_GRID_PARAMETER_COUNT} theory parameters for "
            f"an integration on a grid, got {parameter_count}"
        )


def compute_flat_log_factor(zeta: float, eta: float, half_width: float) -> float:
    """Return ln of the mean of exp(zeta d - eta d^2 / 2) over |d| < half_width.

    This is eq. 105 with its sign corrected, in forms that neither cancel nor overflow.
    """
    linear_term = half_width * abs(zeta)
    quadratic_term = half_width**2 * eta
    if max(linear_term, quadratic_term) < _MAX_TAYLOR_EXPONENT:
        return (linear_term**2 - quadratic_term) / 6
    if eta == 0:
        return linear_term + math.log(-math.expm1(-2 * linear_term) / (2 * linear_term))
    lower_argument = (abs(zeta) - half_width * eta) / math.sqrt(2 * eta)
    upper_argument = (abs(zeta) + half_width * eta) / math.sqrt(2 * eta)
    log_prefactor = math.log(math.pi / (2 * eta)) / 2 - math.log(2 * half_width)
    if lower_argument <= 0:
        erf_sum = erf(upper_argument) + erf(-lower_argument)
        return log_prefactor + zeta**2 / (2 * eta) + math.log(erf_sum)
    erfcx_difference = erfcx(lower_argument) - math.exp(-2 * linear_term) * erfcx(upper_argument)
    return log_prefactor + linear_term - quadratic_term / 2 + math.log(erfcx_difference)
