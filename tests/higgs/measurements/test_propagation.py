"""Tests of the propagation of theory uncertainties to channels, against reference values."""

import numpy as np
import pytest

from hepfit.higgs.measurements.propagation import compute_branching_shifts, compute_group_loadings
from tests.support.method_values import CASES


def compute_reference_loadings(grouping):
    """Return the loadings of the reference channels as (channel, group)."""
    inputs = CASES["production_errors"].inputs
    rows = []
    for shifts in np.multiply(inputs["fractions"], inputs["Delta_mode_percent"]):
        mode_shifts = dict(zip(inputs["modes"], shifts, strict=True))
        rows.append(list(compute_group_loadings(mode_shifts, grouping).values()))
    return np.array(rows)


def test_two_group_loadings_match_reference():
    case = CASES["production_errors"]
    loadings = compute_reference_loadings("two-groups")
    assert loadings == case.approx(case.expected["loadings_eq95"])
    assert np.linalg.norm(loadings, axis=1) == case.approx(case.expected["quadrature_eq95"])
    assert np.abs(loadings).sum(axis=1) == case.approx(case.expected["eq116"])


def test_one_group_loadings_match_reference():
    case = CASES["production_errors"]
    (loadings,) = compute_reference_loadings("one-group").T
    assert loadings == case.approx(case.expected["loadings_eq96"])
    assert np.abs(loadings) == case.approx(case.expected["eq117"])


@pytest.mark.parametrize("decay", ["bb", "gammagamma"])
@pytest.mark.parametrize("signs", ["signed", "all_positive"])
def test_branching_shifts_match_reference(decay, signs):
    case = CASES["branching_ratio_errors"]
    expected = case.expected[decay]

    def index_by_decay(values):
        if signs == "all_positive":
            values = np.abs(values)
        return dict(zip(case.inputs["decays"], values, strict=True))

    parametric_shifts = case.inputs["parametric_percent"]
    width_shifts = {name: index_by_decay(shifts) for name, shifts in parametric_shifts.items()}
    for name, shift in index_by_decay(case.inputs["thu_percent"]).items():
        width_shifts[name] = {name: shift}
    shifts = compute_branching_shifts({decay: 1.0}, index_by_decay(case.inputs["BR"]), width_shifts)
    values = np.array(list(shifts.values()))
    assert np.linalg.norm(values) == case.approx(expected[f"quadrature_{signs}"])
    assert np.abs(values).sum() == case.approx(expected[f"linear_{signs}"])
    if signs == "signed":
        assert shifts["alpha_s"] == case.approx(expected["shift_per_unit_alpha_s"])
