"""Treatments by name, and the free fit that the results of one treatment share."""

import pytest

import hepfit
from hepfit.inference.fitting.maximum_likelihood import run_fit
from hepfit.inference.fitting.treatment import apply_treatment
from hepfit.inference.hypothesis_tests.calculator_selection import CalculatorOptions
from hepfit.inference.hypothesis_tests.definitions import UpperLimitTest
from hepfit.inference.hypothesis_tests.upper_limits import run_upper_limit
from hepfit.inference.scans.profile_scan import run_scan
from hepfit.minimize.options import MinimizerOptions
from tests.support.simulated import build_counting_workspace, build_normsys

WORKSPACE = build_counting_workspace(
    1100, 80, 1000, build_normsys("theory_scale", 1.02, 0.98), build_normsys("jes", 1.01, 0.99)
)


@pytest.fixture(scope="module")
def model():
    return hepfit.load(WORKSPACE)


@pytest.mark.parametrize(
    "compute_result",
    [
        hepfit.fit,
        hepfit.hypotest,
        hepfit.significance,
        hepfit.upper_limit,
        hepfit.pulls,
        hepfit.impacts,
        lambda model, theory: hepfit.scan(model, steps=3, theory=theory),
        lambda model, theory: hepfit.cls_scan(model, steps=3, theory=theory),
        lambda model, theory: hepfit.region(model, ["mu", "jes"], steps=3, theory=theory),
        lambda model, theory: hepfit.interval(model, cl=0.5, toys=20, theory=theory),
        lambda model, theory: hepfit.grid(WORKSPACE, WORKSPACE, theory=theory),
    ],
)
def test_treatment_name_equals_treatment_object(model, compute_result):
    result = compute_result(model, theory="none")
    assert result.to_dict() == compute_result(model, theory=hepfit.theory.Nominal()).to_dict()
    assert "theory_scale" in result.theory


def test_model_accepts_treatment_name(model):
    result = hepfit.fit(model.with_theory("profile"))
    assert result.to_dict() == hepfit.fit(model, theory=hepfit.theory.Profile()).to_dict()


def test_treatment_name_uses_theory_parameters_of_analysis():
    model = hepfit.load(WORKSPACE, analysis={"theory": {"parameters": ["jes"]}})
    result = hepfit.fit(model, theory="none")
    assert result["jes"].fixed
    assert not result["theory_scale"].fixed


@pytest.mark.parametrize(
    ("theory", "message"),
    [("profil", "did you mean 'profile'"), (3, "got 3"), (hepfit.theory.Profile, "got <class")],
)
def test_fit_rejects_invalid_treatment(model, theory, message):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.fit(model, theory=theory)


def test_results_of_one_treatment_share_free_fit(model):
    treatment = apply_treatment(model, None)
    options = MinimizerOptions()
    test = UpperLimitTest(confidence_level=0.95)
    limit = run_upper_limit(treatment, options, test, CalculatorOptions("asymptotics"))
    # A shift that no fit would produce shows that the other results reuse the limit's free fit.
    treatment.get_profile(options).free_fit.values[0] -= 0.5

    expected_twice_nll = pytest.approx(hepfit.fit(model).twice_nll - 0.5, abs=1e-6)
    assert run_fit(treatment, options).twice_nll == expected_twice_nll
    assert run_scan(treatment, options, values=[1.0]).twice_nll == expected_twice_nll
    assert limit.observed == hepfit.upper_limit(model).observed
