"""The validators that several packages share."""

import numpy as np
import pytest

from hepfit.errors import InputError
from hepfit.validation import validate_name_patterns, validate_seed

NAMES = ["jet_a", "lumi", "jet_b", "stat[0]"]


def test_validate_seed_accepts_numpy_integer():
    assert validate_seed(np.int64(7)) == 7


@pytest.mark.parametrize("seed", [-1, 2**63, 1.0, True, None])
def test_validate_seed_names_invalid_value(seed):
    with pytest.raises(InputError, match=f"`seed`: expected an integer .*, got {seed}"):
        validate_seed(seed)


def test_validate_name_patterns_keeps_order_and_treats_brackets_literally():
    selected = validate_name_patterns(["stat[0]", "jet_*"], NAMES, "parameter")
    assert selected == ["jet_a", "jet_b", "stat[0]"]


def test_validate_name_patterns_rejects_pattern_without_match():
    with pytest.raises(InputError, match=r"groups: .* named 'Lumi'; did you mean 'lumi'"):
        validate_name_patterns(["jet_*", "Lumi"], NAMES, "parameter", "groups")
