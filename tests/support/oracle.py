"""Independent references for the likelihood: pyhf, SciPy and finite differences."""

import numpy as np
import pyhf
from scipy.optimize import minimize


class PyhfOracle:
    """The pyhf model of a workspace, with its data."""

    def __init__(self, workspace, **model_options):
        pyhf_workspace = pyhf.Workspace(workspace, validate=False)
        self.model = pyhf_workspace.model(validate=False, **model_options)
        self.data = np.array(pyhf_workspace.data(self.model), dtype=float)

    def compute_twice_nll(self, point, data=None):
        with np.errstate(all="ignore"):
            return -2 * self.model.logpdf(point, self.data if data is None else data)[0]

    def find_minimum(self, start, fixed_values=None):
        """Minimize with SciPy. `fixed_values` fixes further parameters, by index."""
        config = self.model.config
        start = np.array(start)
        bounds = list(config.suggested_bounds())
        fixed_values = fixed_values or {}
        for index, value in fixed_values.items():
            start[index] = value
        for index in [*fixed_values, *np.flatnonzero(config.suggested_fixed())]:
            bounds[index] = (start[index], start[index])
        return minimize(self.compute_twice_nll, start, method="SLSQP", bounds=bounds, tol=1e-11)


def sample_valid_points(model, count, seed=0):
    """Return points within the bounds and without negative rates, some beyond one sigma."""
    rng = np.random.default_rng(seed)
    parameters = model.parameters
    points = []
    systematic_sigma = 1.2
    while len(points) < count:
        sigmas = np.where(parameters.start == 0, systematic_sigma, 0.05)
        offsets = rng.normal(size=len(parameters)) * sigmas
        point = np.clip(parameters.start + offsets, parameters.lower, parameters.upper)
        if (model.expected_data(point)[: model.bin_count] >= 0).all():
            points.append(point)
        else:
            systematic_sigma *= 0.95
    return np.array(points)


def assert_matches_pyhf(model, oracle, points):
    assert list(model.parameters.labels) == oracle.model.config.par_names
    np.testing.assert_allclose(model.data, oracle.data, rtol=1e-12)
    expected_data = [oracle.model.expected_data(point) for point in points]
    np.testing.assert_allclose(model.expected_data(points), expected_data, rtol=1e-9)
    expected_values = [oracle.compute_twice_nll(point) for point in points]
    np.testing.assert_allclose(model.twice_nll(points), expected_values, rtol=1e-9)


def assert_exact_derivatives(model, point):
    """Compare the gradient and Hessian with central differences, on each parameter's scale."""
    gradient = model.gradient(point)
    hessian = model.hessian(point)
    scales = np.sqrt(np.abs(np.diag(hessian))) + 1
    magnitude = max(model.twice_nll(point), 1.0)
    step_lengths = np.minimum(1e-6 * np.sqrt(magnitude) / scales, 1e-5)
    steps = np.diag(step_lengths)

    value_differences = model.twice_nll(point + steps) - model.twice_nll(point - steps)
    numerical_gradient = value_differences / (2 * step_lengths)
    rounding_errors = 1e-13 * magnitude / step_lengths
    tolerances = 1e-6 * np.abs(numerical_gradient) + rounding_errors
    assert (np.abs(gradient - numerical_gradient) <= tolerances).all()

    gradient_differences = model.gradient(point + steps) - model.gradient(point - steps)
    numerical_hessian = gradient_differences / (2 * step_lengths[:, None])
    # A very tight constraint has a huge gradient, whose rounding error dominates its differences.
    rounding_errors = 1e-15 * np.abs(gradient) / step_lengths[:, None]
    tolerances = 1e-6 * np.outer(scales, scales) + rounding_errors
    assert (np.abs(hessian - numerical_hessian) <= tolerances).all()


def assert_within_uncertainties(result, expected, max_relative_uncertainty=0.2):
    """Require a toy result within four of its own uncertainties, which must be small enough."""
    for key, expected_values in expected.items():
        values = np.array(result.to_dict()[key])
        uncertainties = np.array(result.toys.errors[key])
        deviations = np.abs(values - expected_values)
        assert (deviations <= 4 * uncertainties).all(), (
            key,
            values,
            uncertainties,
            expected_values,
        )
        max_uncertainty = max_relative_uncertainty * np.max(expected_values)
        assert (uncertainties <= max_uncertainty).all(), (key, uncertainties)
