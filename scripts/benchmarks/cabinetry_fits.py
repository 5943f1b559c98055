"""Fits of a workspace by cabinetry, with its default minimizer or with a tighter one."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from benchmarks.peers import RawWorkspace, configure_pyhf

MIN_DISTANCE_TO_BOUND = 1e-9  # a parameter that is closer has no Hessian uncertainty


class CabinetryFit:
    def __init__(self, workspace: RawWorkspace, backend: str) -> None:
        import cabinetry

        configure_pyhf(backend)
        self._cabinetry = cabinetry
        self.model, self.data = cabinetry.model_utils.model_and_data(workspace)
        self.prefit_uncertainties = cabinetry.model_utils.prefit_uncertainties(self.model)
        self.result = self._run_free_fit()

    def _run_free_fit(self) -> Any:
        return self._cabinetry.fit.fit(self.model, self.data, goodness_of_fit=True)

    def _find_minimum(self, start: list[float], is_fixed: list[bool]) -> Any:
        result = self._cabinetry.fit.fit(self.model, self.data, init_pars=start, fix_pars=is_fixed)
        return result.bestfit

    def compute_impacts(self, index: int) -> list[float]:
        """Run the fits of cabinetry's ranking for one parameter, which its API cannot select."""
        config = self.model.config
        best_point = self.result.bestfit
        uncertainties = [self.prefit_uncertainties[index], self.result.uncertainty[index]]
        impacts = []
        for shift in np.outer(uncertainties, [1, -1]).ravel():
            start = config.suggested_init()
            start[index] = best_point[index] + shift
            is_fixed = config.suggested_fixed()
            is_fixed[index] = True
            point = best_point if shift == 0 else self._find_minimum(start, is_fixed)
            impacts.append(point[config.poi_index] - best_point[config.poi_index])
        return impacts

    def predict_yields(self, stage: str) -> Any:
        fit_results = self.result if stage == "postfit" else None
        return self._cabinetry.model_utils.prediction(self.model, fit_results=fit_results)


class ConvergedCabinetryFit(CabinetryFit):
    """Replaces Minuit by SLSQP with a tight tolerance, and JAX's exact Hessian of pyhf's model."""

    def __init__(self, workspace: RawWorkspace) -> None:
        super().__init__(workspace, backend="jax")

    def _run_free_fit(self) -> Any:
        import jax

        def compute_twice_nll(point: Any) -> Any:
            return -2 * self.model.logpdf(point, self.data)[0]

        self._evaluate_with_gradient = jax.jit(jax.value_and_grad(compute_twice_nll))
        config = self.model.config
        point = self._find_minimum(config.suggested_init(), config.suggested_fixed())
        distances_to_bounds = np.abs(np.array(config.suggested_bounds()) - point[:, None])
        is_interior = distances_to_bounds.min(axis=1) > MIN_DISTANCE_TO_BOUND
        is_free = is_interior & np.logical_not(config.suggested_fixed())
        free_block = np.ix_(is_free, is_free)
        hessian = np.array(jax.jacfwd(jax.grad(compute_twice_nll))(point))
        covariance = np.zeros_like(hessian)
        covariance[free_block] = 2 * np.linalg.inv(hessian[free_block])
        uncertainties = np.sqrt(np.diag(covariance))
        correlation = covariance / np.maximum(np.outer(uncertainties, uncertainties), 1e-300)
        twice_nll = float(compute_twice_nll(point))
        p_value = self._cabinetry.fit._goodness_of_fit(self.model, self.data, twice_nll)
        return self._cabinetry.fit.FitResults(
            point, uncertainties, config.par_names, correlation, twice_nll, p_value
        )

    def _find_minimum(self, start: list[float], is_fixed: list[bool]) -> Any:
        bounds = self.model.config.suggested_bounds()
        for index in np.flatnonzero(is_fixed):
            bounds[index] = (start[index], start[index])
        result = minimize(
            self._evaluate_with_gradient,
            start,
            jac=True,
            bounds=bounds,
            method="SLSQP",
            tol=1e-12,
            options={"maxiter": 5000},
        )
        return result.x

    def compute_profile_uncertainty(self, bin_index: int) -> float:
        """Return half the range of one bin's total over which -2 ln L rises by less than 1."""
        import jax

        result = self.result
        is_free = result.uncertainty > 0
        cholesky = np.linalg.cholesky(result.corr_mat[np.ix_(is_free, is_free)])
        # Maps uncorrelated coordinates `z` of unit variance to parameter shifts.
        transform = np.zeros((len(is_free), is_free.sum()))
        transform[is_free] = result.uncertainty[is_free, None] * cholesky

        def compute_total(z: Any) -> Any:
            return self.model.expected_actualdata(result.bestfit + transform @ z)[bin_index]

        def compute_slack(z: Any) -> Any:
            twice_nll, _ = self._evaluate_with_gradient(result.bestfit + transform @ z)
            return result.best_twice_nll + 1 - twice_nll

        def compute_slack_gradient(z: Any) -> Any:
            _, gradient = self._evaluate_with_gradient(result.bestfit + transform @ z)
            return -gradient @ transform

        total_gradient = np.array(jax.grad(compute_total)(np.zeros(is_free.sum())))
        linear_uncertainty = np.linalg.norm(total_gradient)
        constraint = {"type": "ineq", "fun": compute_slack, "jac": compute_slack_gradient}
        totals = []
        for unit in (linear_uncertainty, -linear_uncertainty):
            objective = jax.jit(jax.value_and_grad(lambda z, unit=unit: compute_total(z) / unit))
            start = -0.7 * total_gradient / unit  # inside the feasible region
            totals.append(unit * minimize(objective, start, jac=True, constraints=constraint).fun)
        min_total, max_total = totals
        return float(max_total - min_total) / 2
