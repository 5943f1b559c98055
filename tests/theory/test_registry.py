"""Tests of the selection of treatments and of their parameters."""

import pytest

import hepfit
from hepfit import InputError
from hepfit.theory import TREATMENTS, Extremal, Marginal, Profile, create_treatment
from tests.support.method_values import CASES

TREATMENTS_WITH_TESTS = {"none", "profile", "profile-flat", "worst-case"}


@pytest.fixture(scope="module")
def model():
    return hepfit.load(CASES["workspace_bias"].inputs["workspace"])


def test_treatment_name_equals_treatment_object(model):
    expected = hepfit.fit(model, theory=Profile(prior="flat")).to_dict()
    assert hepfit.fit(model, theory="profile-flat").to_dict() == expected
    assert hepfit.fit(model.with_theory("profile-flat")).to_dict() == expected


@pytest.mark.parametrize(("prior", "synonym"), [("flat", "uniform"), ("gaussian", "normal")])
def test_treatment_accepts_both_prior_spellings(model, prior, synonym):
    expected = hepfit.fit(model, theory=Profile(prior=prior)).to_dict()
    assert hepfit.fit(model, theory=Profile(prior=synonym)).to_dict() == expected
    assert Profile(prior=synonym).to_stored_settings() == Profile(prior=prior).to_stored_settings()


@pytest.mark.parametrize(
    ("name", "stored_name", "stored_fields"),
    [
        ("none", "Nominal", {}),
        ("profile", "Profile", {"prior": "gaussian", "half_width": None}),
        ("marginal-flat", "Marginal", {"prior": "flat", "half_width": None}),
        ("extremal", "Extremal", {"bayesian": False, "half_width": 1.0}),
        ("envelope-bayes", "Envelope", {"bayesian": True, "half_width": 1.0}),
        ("worst-case", "WorstCase", {"half_width": 1.0}),
    ],
)
def test_stored_settings_keep_checkpoint_keys(name, stored_name, stored_fields):
    expected = [stored_name, {"parameters": "theory*"} | stored_fields]
    assert create_treatment(name).to_stored_settings() == expected


@pytest.mark.parametrize("name", sorted(TREATMENTS.keys() - TREATMENTS_WITH_TESTS))
@pytest.mark.parametrize("run_test", [hepfit.hypotest, hepfit.upper_limit, hepfit.significance])
def test_hypothesis_test_rejects_treatment_without_test(model, name, run_test):
    with pytest.raises(InputError, match="no test or limit"):
        run_test(model, theory=name)


@pytest.mark.parametrize(
    ("treatment", "message"),
    [
        (Profile("pdf*"), "no parameter matches pdf"),
        (Profile("theroy"), "did you mean 'theory'"),
        (Extremal("mu"), "mu is a POI"),
        (Extremal(half_width=-1), "`half_width` must be positive, got -1"),
        (Marginal(half_width=2), "`half_width` requires a flat prior"),
        (Profile(prior="lognormal"), "no prior named 'lognormal'"),
        ("envelop", "did you mean 'envelope'"),
    ],
)
def test_fit_rejects_invalid_treatment(model, treatment, message):
    with pytest.raises(InputError, match=message):
        hepfit.fit(model, theory=treatment)
