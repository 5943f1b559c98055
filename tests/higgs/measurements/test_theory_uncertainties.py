"""Tests of subtracting the published theory uncertainties, and of adding those of the budget."""

import numpy as np
import pytest

import hepfit
from hepfit import InputError, higgs
from hepfit.higgs.measurements.datasets import read_bundled_dataset
from hepfit.higgs.measurements.theory_uncertainties import (
    build_published_arrays,
    subtract_theory_uncertainties,
)
from tests.support.csv_files import STRENGTH_TABLE, write_text_file

DATASETS_WITH_THEORY = ["cms-run2", "cms-2016", "run1-categories"]


def fit_common_strength(data, **options):
    return hepfit.fit(higgs.load(data, **options))["mu"]


@pytest.mark.parametrize("name", DATASETS_WITH_THEORY)
def test_theory_uncertainties_increase_total_uncertainty(name):
    assert fit_common_strength(name).error > fit_common_strength(name, theory="none").error


# The published uncertainties of run1-categories lack their correlations, so they differ.
@pytest.mark.parametrize("name", ["cms-run2", "cms-2016"])
def test_theory_uncertainties_are_not_counted_twice(name):
    expected = fit_common_strength(name, theory="published").error
    assert fit_common_strength(name).error == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("name", DATASETS_WITH_THEORY)
@pytest.mark.parametrize("correlation", [None, "two-groups", "uncorrelated"])
def test_vanishing_inflation_equals_no_theory_uncertainties(name, correlation):
    estimate = fit_common_strength(name, correlation=correlation, inflation=1e-3)
    expected = fit_common_strength(name, theory="none")
    assert estimate.value == pytest.approx(expected.value, abs=1e-4)
    assert estimate.error == pytest.approx(expected.error, abs=1e-4)


def test_subtraction_leaves_positive_definite_covariance():
    dataset = read_bundled_dataset("cms-run2")
    published = build_published_arrays(dataset)
    covariance = subtract_theory_uncertainties(dataset).covariance
    shifts = published.mu[:, None] * higgs.gaussian_table(dataset).loadings
    assert published.covariance - covariance == pytest.approx(shifts @ shifts.T, abs=1e-12)
    assert np.linalg.eigvalsh(covariance)[0] > 0


def test_subtraction_does_not_distort_bias():
    # Only the CMS set includes theory uncertainties, but a bias must move both alike.
    atlas_range = fit_common_strength("atlas-run2", theory="envelope").best_fit_range
    cms_range = fit_common_strength("cms-run2", theory="envelope").best_fit_range
    assert np.ptp(cms_range) == pytest.approx(np.ptp(atlas_range), rel=0.2)


def test_load_rejects_treatment_for_table_without_theory_flag(tmp_path):
    with pytest.raises(InputError, match="could be counted twice"):
        higgs.load(write_text_file(tmp_path, STRENGTH_TABLE), theory="profile")


def test_load_rejects_uncertainty_below_included_theory_uncertainty(tmp_path):
    path = write_text_file(tmp_path, STRENGTH_TABLE.replace("0.2,0.2", "0.01,0.01"))
    with pytest.raises(InputError, match=r"row a: the uncertainty 0\.01 is below"):
        higgs.load(higgs.read_table(path, includes_theory=True))


def test_default_correlation_reproduces_published_atlas_strength():
    # arXiv:2207.00092 has mu = 1.05 +- 0.06, and q = 2.3 at mu = 1.15.
    likelihood = hepfit.likelihood_of(higgs.load("atlas-run2"))
    assert likelihood(mu=1.15) - likelihood.minimum == pytest.approx(2.3, abs=0.9)
    assert hepfit.fit(hepfit.load("atlas-run2"))["mu"].error == pytest.approx(0.06, abs=0.003)


@pytest.mark.parametrize(
    ("data", "treatment", "expected_parameter"),
    [
        ("atlas-run2", None, "theory_pdf_gg"),
        (["lhc-run1", "cms-run2"], "marginal", "theory_pdf_gg"),
        ("lhc-run1", None, "theory_ggF"),
        ("atlas-run2", "envelope", "theory_ggF"),
        ("atlas-run2", "marginal-flat", "theory_ggF"),
    ],
)
def test_default_correlation_follows_energy_and_treatment(data, treatment, expected_parameter):
    assert expected_parameter in higgs.load(data, theory=treatment).parameters.labels


def test_grouped_correlation_approximates_separate_sources():
    estimate = fit_common_strength("atlas-run2", correlation="two-groups")
    expected = fit_common_strength("atlas-run2", correlation="sources")
    assert estimate.value == pytest.approx(expected.value, abs=0.01)
    assert estimate.error == pytest.approx(expected.error, abs=0.01)


@pytest.mark.parametrize("data", ["atlas-run2", ["lhc-run1", "atlas-run2", "cms-run2"]])
def test_principal_components_reproduce_likelihood_of_all_sources(data):
    full_model = higgs.load(data, "kv-kf", correlation="sources")
    reduced_model = higgs.load(data, "kv-kf", correlation="principal-components")
    couplings = {"kappa_V": [1.0, 1.05, 0.97, 1.0], "kappa_F": [1.0, 1.0, 0.9, 0.87]}
    expected = np.diff(hepfit.likelihood_of(full_model)(**couplings))
    differences = np.diff(hepfit.likelihood_of(reduced_model)(**couplings))
    assert differences == pytest.approx(expected, rel=0.02, abs=0.05)
    assert len(reduced_model.parameters) < len(full_model.parameters) / 2
