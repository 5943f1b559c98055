"""The behavior that all results share."""

import dataclasses
import json
import pickle

import pytest

import hepfit
from tests.support.simulated import build_counting_workspace, build_normsys


@pytest.fixture(scope="module")
def fit_at_bound():
    return hepfit.fit(hepfit.load(build_counting_workspace(36, 9, 45)))


def test_result_prints_table_and_warnings():
    model = hepfit.load(build_counting_workspace(36, 9, 45, build_normsys("norm", 1.14, 0.88)))

    assert str(hepfit.fit(model, minos="norm")).splitlines() == [
        "Best fit, -2 ln L = 8.4248",
        "parameter  value  error  68% interval",
        "---------  -----  -----  -------------  --------",
        "mu         0      -                     at bound",
        "norm       -0.67  0.78   [-1.45, 0.09]",
        "",
        "warning: at a bound: mu = 0; the result depends on that bound",
    ]


def test_estimate_prints_two_digits_of_uncertainty():
    fit = hepfit.fit(hepfit.load(build_counting_workspace(400, 100, 300)))

    assert str(fit["mu"]) == "1.00 ± 0.20"


def test_result_is_immutable(fit_at_bound):
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit_at_bound.twice_nll = 0


def test_to_dict_replaces_nan_by_none(fit_at_bound):
    text = json.dumps(fit_at_bound.to_dict(), allow_nan=False)

    assert json.loads(text)["uncertainties"] == {"mu": [None]}


def test_result_keeps_values_and_warning_codes_when_pickled(fit_at_bound):
    restored = pickle.loads(pickle.dumps(fit_at_bound))

    assert restored.to_dict() == fit_at_bound.to_dict()
    (warning,) = restored.warnings
    assert warning.code == hepfit.WarningCode.PARAMETER_AT_BOUND
    assert warning.subjects == ("mu",)
