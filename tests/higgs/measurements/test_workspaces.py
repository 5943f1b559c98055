"""Tests of signal strengths as workspaces, against pyhf and the closed forms."""

import json

import numpy as np
import pyhf
import pytest

import hepfit
from hepfit import InputError, higgs
from hepfit.higgs.measurements.bundled_datasets import BUNDLED_DATASETS
from tests.support.csv_files import write_lines

ASYMMETRIC_HEADER = "production,decay,mu,err_down,err_up"


@pytest.mark.parametrize("name", BUNDLED_DATASETS)
def test_exported_workspace_gives_same_strength_in_pyhf(name, pytestconfig):
    path = pytestconfig.rootpath / "workspaces" / f"{name}.json"
    workspace = pyhf.Workspace(json.loads(path.read_text()))
    pyhf_model = workspace.model()
    expected = pyhf.infer.mle.fit(workspace.data(pyhf_model), pyhf_model)[
        pyhf_model.config.poi_index
    ]
    assert hepfit.fit(hepfit.load(name))["mu"].value == pytest.approx(expected, abs=0.005)
    parameter = "theory_scale_ggF" if BUNDLED_DATASETS[name].sqrt_s >= 13 else "theory_ggF"
    assert (parameter, "normsys") in workspace.modifiers


@pytest.mark.parametrize("correlation", ["two-groups", "one-group", "uncorrelated", "sources"])
def test_gaussian_table_agrees_with_workspace(correlation):
    strengths = np.array([0.85, 1.0, 1.2])
    table = higgs.gaussian_table("atlas-run2", correlation=correlation, scaled="measurement")
    expected = [table.profile(np.full(len(table.measured), mu)) for mu in strengths]
    model = higgs.load("atlas-run2", correlation=correlation, scaled="measurement")
    twice_nll = hepfit.likelihood_of(model)(mu=strengths)
    assert np.diff(twice_nll) == pytest.approx(np.diff(expected), abs=2e-3)


def test_asymmetric_uncertainties_are_ends_of_interval(tmp_path):
    path = write_lines(tmp_path, ASYMMETRIC_HEADER, "ggF,ZZ,0.6,0.3,0.36")
    interval = hepfit.fit(higgs.load(path), minos="mu")["mu"].interval
    assert interval == pytest.approx((0.3, 0.96), abs=1e-4)


def test_measurement_far_from_sm_keeps_three_quarters_of_uncertainty(tmp_path):
    path = write_lines(tmp_path, ASYMMETRIC_HEADER, "ggF,ZZ,0.2,0.3,0.2")
    assert hepfit.fit(higgs.load(path))["mu"].error == pytest.approx(0.15)


def test_workspace_rejects_options_for_published_uncertainties():
    with pytest.raises(InputError, match="`published` cannot be used"):
        higgs.workspace("lhc-run1", published=True, inflation=2)
