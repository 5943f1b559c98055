"""Parsing the expressions of a build."""

import pytest

import hepfit


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"cut": "__import__('os').getcwd()"}, "not allowed"),
        ({"cut": "open(x)"}, "no function named 'open'"),
        ({"cut": "hypot(x)"}, r"expected 2 argument\(s\) for hypot, got 1"),
        ({"cut": "x > 1 & n < 2"}, "add brackets"),
        ({"weight": "9**9**9**9"}, "not finite"),
    ],
)
def test_build_rejects_invalid_expression(overrides, message, trees):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.build(trees.build_config(**overrides))
