"""The sparse and the dense form of index sums."""

import numpy as np

import hepfit
from hepfit.numerics import linear_maps
from tests.support.oracle import sample_valid_points
from tests.support.simulated import generate_random_workspace


def test_sparse_sums_give_same_hessian_as_dense_sums(monkeypatch):
    workspace = generate_random_workspace(3)
    dense_model = hepfit.load(workspace)
    points = sample_valid_points(dense_model, 3)
    expected = dense_model.hessian(points)
    monkeypatch.setattr(linear_maps, "_MAX_DENSE_ELEMENT_COUNT", 0)
    np.testing.assert_allclose(hepfit.load(workspace).hessian(points), expected, atol=1e-9)
