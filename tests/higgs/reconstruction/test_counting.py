"""Tests of the counting likelihood and of the conditions for its Gaussian approximation."""

import numpy as np
import pytest
from scipy import integrate, stats

import hepfit
from tests.support.csv_files import format_csv_line, write_lines
from tests.support.method_values import CASES


@pytest.mark.parametrize(("gaussian", "key"), [(False, "eq327"), (True, "eq328")])
def test_counting_likelihood_matches_reference(gaussian, key):
    case = CASES["azatov_eq328"]
    *predictions, observed = case.inputs["nb_dnb_ns_dns_nobs"]
    values = hepfit.counting_likelihood(
        case.inputs["mu"], observed, *predictions, gaussian=gaussian
    )
    assert values == case.approx(case.expected[key])


def test_reconstruct_warns_of_channels_that_violate_conditions(tmp_path):
    inputs = CASES["azatov_table1"].inputs
    rows = zip(inputs["categories"], inputs["nb_dnb_ns_dns_nobs"], strict=True)
    lines = [format_csv_line([name, 2, 2, *counts]) for name, counts in rows]
    path = write_lines(tmp_path, "channel,observed,expected,n_b,dn_b,n_s,dn_s,n_obs", *lines)
    (warning,) = hepfit.reconstruct(path).warnings
    assert [name for name in inputs["categories"] if name in warning] == ["1j_SF", "1j_OF", "2j"]
    assert "2j (n = 8, " in warning


@pytest.mark.parametrize(
    ("counts", "name"), [((-1, 5, 1, 2, 0.5), "events"), ((3, 5, 1, 0, 0), "signal")]
)
def test_counting_likelihood_rejects_invalid_count(counts, name):
    with pytest.raises(hepfit.InputError, match=f"`{name}`"):
        hepfit.counting_likelihood(1.0, *counts)


def test_counting_likelihood_matches_quadrature_at_large_count():
    count = 100_000

    def compute_integrand(pull):
        return stats.poisson.pmf(count, count * np.exp(0.3 * pull)) * stats.norm.pdf(pull)

    expected, _ = integrate.quad(compute_integrand, -0.2, 0.2, points=[0])

    actual = hepfit.counting_likelihood(0.0, count, count, 0.3 * count, 10, 0)
    assert actual == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("arguments", "gaussian", "message"),
    [
        ((-1, 10, 10, 1, 5, 1), False, "makes the rate negative"),
        ((np.nan, 10, 10, 1, 5, 1), False, "`mu` must be finite"),
        ((1, 1e9, 1e9, 3e8, 5, 1), False, "too large to integrate"),
        (([0, 1], 0, 1, 0, 1, 0), True, "positive variance"),
    ],
)
def test_counting_likelihood_rejects_undefined_result(arguments, gaussian, message):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.counting_likelihood(*arguments, gaussian=gaussian)
