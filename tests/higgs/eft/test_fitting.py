"""Tests of fits of effective operators."""

import math

import numpy as np
import pytest

import hepfit
from hepfit import InputError, higgs
from hepfit.higgs.standard_model.processes import DECAYS
from hepfit.results.warnings import WarningCode
from hepfit.theory import Envelope, Nominal, Profile
from tests.support.csv_files import write_lines

CROSS_VALIDATED_COEFFICIENTS = ["uG_33", "phiG"]


@pytest.mark.parametrize(
    ("sliced", "profiled_shifts"), [(True, [0.0]), (False, np.linspace(-0.03, 0.03, 3001))]
)
def test_region_matches_direct_minimization(sliced, profiled_shifts):
    names = ["phiG", "phiB", "dphi_33"]
    result = higgs.smeft("cms-run2", 0, coefficients=names)
    region = result.region("phiG", "phiB", sliced=sliced)
    problem = result.fit.problem
    x_column, y_column, profiled_column = (problem.names.index(name) for name in names)
    x_index = 130
    y_index = 90

    points = np.tile(result.fit.values, (len(profiled_shifts), 1))
    points[:, x_column] = region.x[x_index]
    points[:, y_column] = region.y[y_index]
    points[:, profiled_column] += profiled_shifts
    residuals = problem.y - points @ problem.response.T
    chi2 = np.vecdot(residuals, np.linalg.solve(problem.covariance, residuals.T).T)
    expected = chi2.min() - result.fit.chi2
    assert region.delta_twice_nll[x_index, y_index] == pytest.approx(expected, abs=1e-3)


def test_yukawa_operator_reproduces_coupling_fit():
    analysis = {"formulas": {f"kappa_{name}": "1" for name in ("W", "Z", "t", "b", "mu")}}
    model = higgs.load("atlas-run2", "kappas", "published", analysis=analysis)
    kappa = hepfit.fit(model)["kappa_tau"]
    coefficient = higgs.smeft("atlas-run2", 0, coefficients="ephi_33", theory="published")[
        "ephi_33"
    ]
    # To first order, kappa_tau^2 - 1 is the shift of the tau width, -11.88 C / TeV^2.
    slope = 11.88 / 0.246**2
    assert slope * coefficient.value == pytest.approx(1 - kappa.value**2, abs=0.003)
    assert slope * coefficient.uncertainty == pytest.approx(
        2 * kappa.value * kappa.error, abs=0.003
    )


def test_cross_validation_prefers_standard_model_for_data():
    result = higgs.smeft(
        "atlas-run2", coefficients=CROSS_VALIDATED_COEFFICIENTS, cross_validate=True
    )
    assert math.isinf(result.cross_validation.best_strength)


def test_cross_validation_prefers_finite_penalty_for_injected_signal():
    result = higgs.smeft(
        "atlas-run2",
        coefficients=CROSS_VALIDATED_COEFFICIENTS,
        inject={"ttH": 3},
        cross_validate=True,
    )
    assert result.cross_validation.best_strength <= 1000
    assert "simulated: ttH = 3" in result.warnings[0]


@pytest.mark.parametrize(("name", "treatment"), [("profile", Profile()), ("none", Nominal())])
def test_smeft_accepts_treatment_object_for_its_name(name, treatment):
    expected = higgs.smeft("lhc-run1", theory=name).to_dict()
    assert higgs.smeft("lhc-run1", theory=treatment).to_dict() == expected


def test_smeft_rejects_bias():
    with pytest.raises(InputError, match="in a linear fit"):
        higgs.smeft("lhc-run1", theory=Envelope())


@pytest.fixture
def custom_response_fit(tmp_path):
    data_path = write_lines(tmp_path, "id,production,decay,mu,err", "a,ggF,ZZ,2,1", "b,ggF,WW,4,1")
    response_path = write_lines(tmp_path, "id,cT,ct", "a,1,0", "b,0,1", "stray,5,5", name="r.csv")
    return higgs.smeft(data_path, 0, response=response_path)


def test_response_keeps_coefficients_that_differ_only_in_case(custom_response_fit):
    assert custom_response_fit.fit.values == pytest.approx([1, 3])


def test_smeft_warns_of_unused_response_row(custom_response_fit):
    warnings_by_code = {warning.code: warning for warning in custom_response_fit.warnings}
    assert "stray" in warnings_by_code[WarningCode.UNUSED_ROW]


def test_smeft_rejects_misspelled_response_row(tmp_path):
    data_path = write_lines(tmp_path, "id,production,decay,mu,err", "boosted,ggF,ZZ,1,0.2")
    rate_lines = [f"{rate},0" for rate in ("ggF", *DECAYS)]
    response_path = write_lines(tmp_path, "rate,c", "bosted,1", *rate_lines, name="response.csv")
    with pytest.raises(InputError, match="bosted"):
        higgs.smeft(data_path, response=response_path)
