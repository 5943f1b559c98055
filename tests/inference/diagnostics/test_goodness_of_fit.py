"""The goodness of fit, against pyhf's likelihood and exact distributions."""

import numpy as np
import pytest
from scipy import stats

import hepfit
from hepfit import WarningCode
from tests.support.simulated import build_normsys, build_sample, build_workspace
from tests.support.two_regions import build_two_region_workspace

LOW_RATE = 1.5
LOW_COUNT = 5


@pytest.fixture
def low_count_model():
    sample = build_sample("bkg", [LOW_RATE], build_normsys("a", 1.0, 1.0))
    workspace = build_workspace({"SR": ([LOW_COUNT], [sample])}, poi="")
    return hepfit.load(workspace).with_parameters(fix={"a": 0})


@pytest.fixture
def gaussian_model(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("production,decay,mu,err\nggF,ZZ,1.3,0.1\nVBF,WW,0.9,0.2\nttH,bb,0.6,0.4")
    return hepfit.higgs.load(path, theory="published")


def test_statistic_is_deviance_of_pyhf_likelihood(pyhf_fit):
    counts = pyhf_fit.oracle.data[:3]
    sigmas = list(pyhf_fit.constraint_sigmas.values())
    saturated_log_likelihood = stats.poisson.logpmf(counts, counts).sum()
    saturated_log_likelihood += stats.norm.logpdf(0, scale=sigmas).sum()
    expected = pyhf_fit.twice_nll + 2 * saturated_log_likelihood

    result = hepfit.goodness_of_fit(pyhf_fit.model)

    assert result.statistic == pytest.approx(expected, abs=1e-5)
    assert result.dof == 1
    assert result.p_value == pytest.approx(stats.chi2.sf(expected, 1), rel=1e-3)


def test_toy_p_value_matches_poisson_sum_at_low_counts(low_count_model):
    counts = np.arange(40)
    deviances = 2 * (stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, LOW_RATE))
    expected = stats.poisson.pmf(counts, LOW_RATE)[deviances >= deviances[LOW_COUNT]].sum()

    result = hepfit.goodness_of_fit(low_count_model, toys=20_000)

    assert abs(result.p_value - expected) < 3 * result.p_error < 0.2 * expected


def test_asymptotic_p_value_warns_at_low_counts(low_count_model):
    (warning,) = hepfit.goodness_of_fit(low_count_model, calctype="asymptotics").warnings

    assert warning.code == WarningCode.LOW_EVENT_COUNT
    assert "use toys" in warning


def test_toy_p_value_matches_chi_square_for_any_job_count():
    model = hepfit.load(build_two_region_workspace((135, 108, 1040)))

    serial = hepfit.goodness_of_fit(model, toys=4000, work=hepfit.Work(jobs=1))
    parallel = hepfit.goodness_of_fit(model, toys=4000, work=hepfit.Work(jobs=2))

    np.testing.assert_array_equal(serial.toy_statistics, parallel.toy_statistics)
    assert abs(serial.p_value - serial.p_asymptotic) < 4 * serial.p_error


def test_statistic_of_gaussian_measurements_is_chi_square(gaussian_model):
    values = np.array([1.3, 0.9, 0.6])
    weights = np.array([0.1, 0.2, 0.4]) ** -2
    chi2 = weights @ (values - np.average(values, weights=weights)) ** 2

    result = hepfit.goodness_of_fit(gaussian_model, toys=4000)

    assert result.statistic == pytest.approx(chi2, rel=1e-3)
    assert result.dof == 2
    assert abs(result.p_value - stats.chi2.sf(chi2, 2)) < 3 * result.p_error


def test_correlated_gaussian_measurements_cannot_be_masked_individually():
    model = hepfit.higgs.load("cms-run2")
    (channel,) = model.workspace.channels

    with pytest.raises(hepfit.InputError, match="all of them or none"):
        model.with_masks(mask=f"{channel.name}[0]")
