"""Scans of one parameter."""

import numpy as np
import pytest

import hepfit
from tests.support.oracle import PyhfOracle
from tests.support.simulated import build_counting_workspace, generate_random_workspace


@pytest.fixture(scope="module")
def signal_only_model():
    return hepfit.load(build_counting_workspace(3, 2, 0))


def test_scan_equals_scipy_on_pyhf_likelihood():
    model = hepfit.load("cms-hww-2011")
    oracle = PyhfOracle(model.workspace.source.to_json())
    index = model.parameters.get_index("background_2jet")
    result = hepfit.scan(model, "background_2jet", steps=5)
    expected = [
        oracle.find_minimum(model.parameters.start, {index: value}).fun - result.twice_nll
        for value in result.values
    ]
    np.testing.assert_allclose(result.delta_twice_nll, expected, atol=1e-5)
    assert result.delta_twice_nll[0] == pytest.approx(9, abs=1e-4)
    assert result.delta_twice_nll[-1] == pytest.approx(9, abs=1e-4)


def test_scan_has_no_number_at_infeasible_value(signal_only_model):
    result = hepfit.scan(signal_only_model, values=[0, 1.5])
    assert result.to_dict()["delta_twice_nll"] == [None, pytest.approx(0)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"values": [-1]}, "outside its bounds"), ({"parameter": [0, 1]}, "name of a parameter")],
)
def test_scan_rejects_invalid_argument(signal_only_model, arguments, message):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.scan(signal_only_model, **arguments)


def test_scan_keeps_lower_conditional_minimum_despite_penalty_of_huge_bins():
    model = hepfit.load(generate_random_workspace(18, harsh=True))
    conditional_fit = hepfit.fit(model.with_parameters(fix={"mu": 2}))
    assert hepfit.scan(model, "mu", [0.5, 2]).twice_nll <= conditional_fit.twice_nll
