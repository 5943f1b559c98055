"""The reference cases of method_values.json, and the workspaces that their inputs describe."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from hepfit.formats.poisson_encoding import (
    SignalComponent,
    build_encoded_channel,
    build_encoded_workspace,
    encode_gaussian_measurements,
)
from hepfit.numerics.regression import Regression
from hepfit.theory import GaussianTable


@dataclass(frozen=True)
class ReferenceCase:
    inputs: dict[str, Any]
    expected: Any
    tolerances: dict[str, float]

    def approx(self, expected, tolerance_key="abs"):
        """Return `pytest.approx` with the tolerances of this case."""
        return pytest.approx(
            np.array(expected),
            abs=self.tolerances.get(tolerance_key, 0),
            rel=self.tolerances.get("rel", 0),
        )


_RAW_CASES = json.loads(Path(__file__).with_suffix(".json").read_text())["cases"]
CASES = {
    case["id"]: ReferenceCase(case["input"], case["expected"], case["tolerance"])
    for case in _RAW_CASES
}


def select_case_names(prefix):
    return [name for name in CASES if name.startswith(prefix)]


def get_scaled_quantity(case_name):
    """Return what the theory uncertainties of a case scale."""
    return "prediction" if "prediction" in case_name else "measurement"


def get_linear_scaling(case_name):
    """Return the scaling with which a workspace equals the closed forms of a case."""
    return "prediction-linear" if "prediction" in case_name else "measurement"


def build_covariance(inputs):
    correlations = np.eye(len(inputs["sigma"]))
    for row, column, correlation in inputs.get("correlations_i_j_rho", []):
        correlations[row, column] = correlation
        correlations[column, row] = correlation
    return correlations * np.outer(inputs["sigma"], inputs["sigma"])


def build_loadings(inputs):
    """Return the signed relative uncertainties as (channel, theory parameter)."""
    if "group" not in inputs:
        return np.ones((len(inputs["sigma"]), 1)) * inputs["Delta"]
    signed_uncertainties = np.multiply(inputs["sign"], inputs["Delta"])
    return np.eye(2)[inputs["group"]] * signed_uncertainties[:, None]


def build_gaussian_table(inputs, scaled):
    return GaussianTable(inputs["mu_ex"], build_covariance(inputs), build_loadings(inputs), scaled)


def build_measurement_workspace(inputs, scaling, components=None):
    """Return the measurements as a workspace, by default with one sample s<i> for each."""
    bins = encode_gaussian_measurements(np.array(inputs["mu_ex"]), build_covariance(inputs))
    if components is None:
        indices = range(len(inputs["mu_ex"]))
        components = [SignalComponent(f"s{index}", index, 1.0) for index in indices]
    columns = build_loadings(inputs).T
    uncertainties = {f"theory_{index}": column for index, column in enumerate(columns)}
    channel = build_encoded_channel("all", bins, components, uncertainties, scaling)
    return build_encoded_workspace("m", [channel])


def build_regression(inputs):
    """Return the linear problem with the coefficients a, b, ..., by default for data at the SM."""
    row_count, coefficient_count = np.shape(inputs["H"])
    y = np.subtract(inputs.get("mu_measured", np.ones(row_count)), 1)
    names = list("abcd")[:coefficient_count]
    return Regression.from_arrays(names, inputs["H"], y, build_covariance(inputs))
