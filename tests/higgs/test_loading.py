"""Tests of `higgs.load`."""

import numpy as np
import pytest

import hepfit
from hepfit import InputError, higgs
from hepfit.results.warnings import WarningCode
from hepfit.theory import Envelope, Marginal, Nominal, Profile
from tests.support.simulated import (
    build_counting_workspace,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)


@pytest.fixture(scope="module")
def binned_model():
    signal = build_sample("ggF_WW", [20, 40], build_modifier("mu", "normfactor"))
    modifiers = [build_normsys("a", 1.2, 0.8), build_modifier("k", "normfactor")]
    background = build_sample("bkg", [100, 50], *modifiers)
    channels = {"SR": ([190, 170], [signal, background]), "CR": ([130, 45], [background])}
    return hepfit.load(build_workspace(channels))


@pytest.mark.parametrize("masks", [{}, {"blind": "SR"}, {"mask": "SR[0]"}])
@pytest.mark.parametrize(("model_name", "poi"), [("mu", "mu"), ("mu-production", "mu_ggF")])
def test_load_keeps_asimov_data(binned_model, masks, model_name, poi):
    masked_model = binned_model.with_parameters(fix={"k": 1.1}).with_masks(**masks)
    asimov_model = hepfit.with_asimov_data(masked_model, 0.5)
    model = higgs.load(asimov_model, model_name)
    fit = hepfit.fit(model)
    assert model.data == pytest.approx(asimov_model.data)
    assert (fit[poi].value, fit["k"].value) == pytest.approx((0.5, 1.1), abs=1e-3)
    assert WarningCode.ASIMOV_DATA in [warning.code for warning in fit.warnings]


def test_load_keeps_parameter_overrides(binned_model):
    source = binned_model.with_parameters(start={"a": 0.5}, bounds={"k": (0.5, 2)}, pois=["k"])
    model = higgs.load(source)
    parameters = model.parameters
    assert parameters.start[parameters.get_index("a")] == 0.5
    assert parameters.upper[parameters.get_index("k")] == 2
    assert model.pois == ("k",)


@pytest.mark.parametrize(
    ("name", "treatment"),
    [
        ("none", Nominal()),
        ("profile", Profile()),
        ("marginal-flat", Marginal(prior="flat")),
        ("envelope", Envelope()),
    ],
)
def test_load_accepts_treatment_object_for_its_name(name, treatment):
    expected = higgs.load("atlas-run2", theory=name)
    model = higgs.load("atlas-run2", theory=treatment)
    assert model.theory == expected.theory
    assert model.workspace.source.digest == expected.workspace.source.digest


def test_load_attaches_treatment_object_to_workspace(binned_model):
    assert higgs.load(binned_model, theory=Envelope("a")).theory == Envelope("a")


def test_load_warns_of_dagostini_bias():
    model = higgs.load("run1-categories", scaled="measurement")
    biased_mu = hepfit.fit(model)["mu"].value
    unbiased_mu = hepfit.fit(higgs.load("run1-categories"))["mu"].value
    assert biased_mu < unbiased_mu
    (warning,) = [
        warning for warning in model.warnings if warning.code == WarningCode.DAGOSTINI_BIAS
    ]
    assert f"from {unbiased_mu:.3f} to {biased_mu:.3f} (d'Agostini's bias)" in warning


def test_likelihood_minimum_of_bayesian_bias_is_its_mode():
    likelihood = hepfit.likelihood_of(higgs.load("run1-categories", theory="extremal-bayes"))
    expected = likelihood(mu=np.linspace(0.7, 1.6, 181)).min()
    assert likelihood.minimum == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        ("atlas_run2", {}, "did you mean 'atlas-run2'"),
        ("atlas-run2", {"model": "kvkf"}, "did you mean 'kv-kf'"),
        ("atlas-run2", {"bsm_width": True}, "no total width"),
        ("atlas-run2", {"model": "custom"}, "requires `analysis`"),
        ("atlas-run2", {"theory": "published", "inflation": 2}, "adds no theory uncertainties"),
        ("atlas-run2", {"correlation": "one-group-unsigned"}, "requires a bias"),
        ("atlas-run2", {"theory": Envelope(), "half_width": 2}, "require a name as `theory`"),
    ],
)
def test_load_rejects_invalid_argument(data, arguments, message):
    with pytest.raises(InputError, match=message):
        higgs.load(data, **arguments)


def test_load_rejects_signal_sample_without_process_name():
    with pytest.raises(InputError, match="<production>_<decay>"):
        higgs.load(hepfit.load(build_counting_workspace(5, 2, 3)), "kv-kf")
