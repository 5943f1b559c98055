"""The results that a report contains."""

import pytest

import hepfit
from hepfit.higgs.examples.registry import WORKSPACE_BUILDERS
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from tests.support.simulated import build_counting_workspace, build_normsys


def test_report_omits_undefined_parts_with_reason():
    workspace = build_counting_workspace(50, 5, 50, build_normsys("a", 1.1, 0.9))
    del workspace["channels"][0]["samples"][0]

    report = hepfit.report(hepfit.load(workspace))

    assert report.left_out.keys() == {"limit", "significance", "correlations", "impacts"}
    assert "Omitted: no sample " in report.to_html()


@pytest.mark.parametrize("name", WORKSPACE_BUILDERS)
def test_report_of_bundled_workspace_is_complete(name):
    model = hepfit.load(name)
    expected_omissions = ["correlations"] if len(model.parameters) == 1 else []

    assert list(hepfit.report(model).left_out) == expected_omissions


def test_report_fits_observed_data_once(monkeypatch):
    model = hepfit.load(build_counting_workspace(400, 100, 300, build_normsys("a", 1.02, 0.98)))
    fit_freely = ProfileLikelihood._fit_freely
    fitted_data = []

    def record_free_fit(likelihood, *arguments, **options):
        fitted_data.append(likelihood.data.tolist())
        return fit_freely(likelihood, *arguments, **options)

    monkeypatch.setattr(ProfileLikelihood, "_fit_freely", record_free_fit)

    assert hepfit.report(model).left_out == {}
    assert fitted_data.count(model.data.tolist()) == 1
