"""Drawing toys, and fitting them in batches."""

import numpy as np
import pytest

import hepfit
from hepfit.inference.fitting.fitter import Fitter
from hepfit.likelihood.sampling import DataDistribution
from hepfit.results.warnings import WarningCode
from tests.support.oracle import PyhfOracle, sample_valid_points
from tests.support.simulated import generate_random_workspace
from tests.support.toys import build_toy_workspace, compute_toy_statistics

TOY_COUNT = 500


@pytest.fixture(scope="module")
def model():
    return hepfit.load(build_toy_workspace())


@pytest.fixture(scope="module")
def expected_cls(model):
    return hepfit.hypotest(model, toys=TOY_COUNT).cls


@pytest.fixture
def inject_fit_failures(monkeypatch):
    """Return a function that fails the first fit of every nth toy, and optionally its retry."""
    fit_batch = Fitter.fit_batch
    failing_toys = set()

    def inject_fit_failures(stride, *, fails_retry):
        def fit_batch_with_failures(self, data, *arguments, **options):
            minima = fit_batch(self, data, *arguments, **options)
            is_first_attempt = "preconditioner" in options
            if is_first_attempt:
                failing_toys.update(map(bytes, data[::stride]))
            if is_first_attempt or fails_retry:
                minima.is_converged[[bytes(row) in failing_toys for row in data]] = False
            return minima

        monkeypatch.setattr(Fitter, "fit_batch", fit_batch_with_failures)

    return inject_fit_failures


def test_toys_follow_pyhf_distribution():
    sample_count = 4000
    workspace = generate_random_workspace(1)
    model = hepfit.load(workspace)
    oracle = PyhfOracle(workspace)
    null_point, alternative_point = sample_valid_points(model, 2)
    null = DataDistribution.from_point(model, null_point)
    alternative = DataDistribution.from_point(model, alternative_point)

    data = null.sample_data(np.random.default_rng(0), sample_count)
    pyhf_data = np.array(oracle.model.make_pdf(null_point).sample((sample_count,)))
    assert data.std(axis=0) == pytest.approx(pyhf_data.std(axis=0), rel=0.1)
    mean_errors = data.std(axis=0) / np.sqrt(sample_count)
    expected_means = oracle.model.expected_data(null_point)
    assert (np.abs(data.mean(axis=0) - expected_means) < 5 * mean_errors).all()
    for toy in data[:3]:
        null_twice_nll = oracle.compute_twice_nll(null_point, toy)
        expected = (oracle.compute_twice_nll(alternative_point, toy) - null_twice_nll) / 2
        assert null.compute_log_ratio(alternative, toy[None]) == pytest.approx([expected], rel=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_batched_fits_equal_separate_fits(seed):
    batched, separate = compute_toy_statistics(
        hepfit.load(generate_random_workspace(seed)), 2.0, 10
    )
    assert batched == pytest.approx(separate, abs=1e-3)


def test_failed_toy_fit_is_retried(model, expected_cls, inject_fit_failures):
    inject_fit_failures(100, fails_retry=False)
    result = hepfit.hypotest(model, toys=TOY_COUNT)
    assert result.toys.retried == 10
    assert result.toys.failed == 0
    assert WarningCode.TOY_FITS_FAILED not in [warning.code for warning in result.warnings]
    assert result.cls == pytest.approx(expected_cls, rel=1e-9)


def test_toy_that_fails_twice_is_excluded_and_reported(model, expected_cls, inject_fit_failures):
    inject_fit_failures(100, fails_retry=True)
    result = hepfit.hypotest(model, toys=TOY_COUNT)
    assert result.toys.retried == 10
    assert result.toys.failed == 10
    assert "10 of 1,000 toys failed" in result.warnings[-1]
    assert result.cls == pytest.approx(expected_cls, rel=0.05)


def test_too_many_failed_toys_raise(model, inject_fit_failures):
    inject_fit_failures(5, fails_retry=True)
    with pytest.raises(hepfit.FitError, match="20% of the toys"):
        hepfit.hypotest(model, toys=TOY_COUNT)
