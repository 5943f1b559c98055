"""The fit of the two-region workspace on pyhf's likelihood."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

import hepfit
from tests.support.oracle import PyhfOracle
from tests.support.two_regions import build_two_region_workspace

CONSTRAINT_SIGMAS = {"stat[0]": 4 / 100, "stat[1]": 3 / 80, "jes": 1, "theory_bkg": 1}


def compute_numerical_covariance(oracle, point, step_sizes):
    """Invert the second differences of pyhf's likelihood."""
    steps = np.diag(step_sizes)
    hessian = np.zeros(steps.shape)
    for row, column in np.ndindex(hessian.shape):
        for row_sign, column_sign in product((1, -1), repeat=2):
            shifted_point = point + row_sign * steps[row] + column_sign * steps[column]
            hessian[row, column] += row_sign * column_sign * oracle.compute_twice_nll(shifted_point)
    hessian /= 4 * np.outer(step_sizes, step_sizes)
    return 2 * np.linalg.inv(hessian)


@pytest.fixture(scope="package")
def pyhf_fit():
    workspace = build_two_region_workspace()
    model = hepfit.load(workspace)
    oracle = PyhfOracle(workspace)
    minimum = oracle.find_minimum(model.parameters.start)
    names = oracle.model.config.par_names
    step_sizes = 0.01 * np.array([CONSTRAINT_SIGMAS.get(name, 0.1) for name in names])
    return SimpleNamespace(
        model=model,
        oracle=oracle,
        names=names,
        point=minimum.x,
        twice_nll=minimum.fun,
        constraint_sigmas=CONSTRAINT_SIGMAS,
        covariance=compute_numerical_covariance(oracle, minimum.x, step_sizes),
    )
