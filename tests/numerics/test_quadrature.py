"""Tests of the quadrature rules, against the normal distribution function."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from hepfit.numerics.quadrature import build_product_rule, transform_nodes


@pytest.mark.parametrize(("lower", "upper"), [(-1.0, 2.0), (30.0, 31.0)])
def test_transform_nodes_integrates_truncated_gaussian(lower, upper):
    rule = build_product_rule(1, 10)
    bounds = np.array([[lower], [upper]])
    nodes, log_weights = transform_nodes(rule, np.zeros((1, 1)), np.ones((1, 1, 1)), bounds)
    log_integral = logsumexp(log_weights + norm.logpdf(nodes[..., 0]))
    assert log_integral == pytest.approx(np.log(norm.sf(lower) - norm.sf(upper)))
