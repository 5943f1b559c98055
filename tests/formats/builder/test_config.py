"""Errors in a build configuration name the table, the key, and the received and expected value."""

import numpy as np
import pytest

import hepfit


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"wieght": "w"}, "config: there is no key named 'wieght'; did you mean 'weight'"),
        ({"version": 2}, "version 2"),
        ({"flow": "keep"}, "config, flow: expected one of 'drop', .*'merge-over', got 'keep'"),
        ({"samples": {}}, "has no samples"),
        ({"samples": {"s": {"scale": "2"}}}, r"samples\.s, scale: expected a finite .* got '2'"),
        ({"samples": {"s": {"edges": [0, 1]}}}, r"samples\.s: there is no key named 'edges'"),
        ({"systematics": {"a": {"up": -1}}}, r"systematics\.a, up: expected a number above 0.* -1"),
        (
            {"systematics": {"a": {"up": {"cutt": "x"}}}},
            r"systematics\.a, up: .*did you mean 'cut'",
        ),
        ({"systematics": {"a": {"up": 1.1, "samples": "t"}}}, "no sample named 't'"),
        ({"channels": {"SR": {"bins": [10**9, 0, 1]}}}, "to 1,000,000"),
        ({"channels": {"SR": {"rebin": 0}}}, r"channels\.SR, rebin: expected an integer .* got 0"),
        (
            {"parameters": {"mu": {"bounds": [0, np.inf]}}},
            r"parameters\.mu: expected finite bounds",
        ),
    ],
)
def test_build_rejects_invalid_config(overrides, message, trees):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.build(trees.build_config(**overrides))


def test_build_accepts_numpy_values_in_config():
    config = {
        "channels": {"SR": {"edges": np.array([0.0, 1.0, 3.0])}},
        "samples": {"s": {"histogram": np.array([1, 2]), "scale": np.float32(2)}},
    }
    built = hepfit.build(config)
    assert built.workspace["channels"][0]["samples"][0]["data"] == [2, 4]
    assert built.analysis["channels"]["SR"]["edges"] == [[0, 1, 3]]
