"""Evaluate and convert models that were read from XML or datacards."""

import json
import os
from pathlib import Path

import numpy as np
import pyhf

import hepfit

# Test parameters are needed at collection, before the `reference` fixture exists.
REFERENCE_DIRECTORY = Path(os.environ.get("HEPFIT_REFERENCE", "absent"))


def read_reference_cases(name):
    """Return the cases of a reference file; none if there is no reference directory."""
    if not REFERENCE_DIRECTORY.is_dir():
        return {}
    return json.loads((REFERENCE_DIRECTORY / name).read_text())


def build_point(model, **values):
    """Return the start point, with these values for all bins of each named parameter."""
    point = model.parameters.start.copy()
    for name, value in values.items():
        point[model.parameters.slices[name]] = value
    return point


def get_free_labels(model):
    parameters = model.parameters
    return {parameters.labels[index] for index in np.flatnonzero(~parameters.fixed)}


def require_valid_pyhf_model(path):
    pyhf.Workspace(json.loads(path.read_text())).model()


def assert_likelihood_shape(model, parameter, values, compute_log_likelihood):
    """Assert that -2 ln L along one parameter equals the expected one up to a constant."""
    differences = []
    for value in values:
        point = model.parameters.start.copy()
        point[model.parameters.get_index(parameter)] = value
        differences.append(model.twice_nll(point) + 2 * compute_log_likelihood(value))
    assert np.ptp(differences) < 1e-8


def fit_datacard_poi(path):
    return hepfit.fit(hepfit.load(path))["r"].value
