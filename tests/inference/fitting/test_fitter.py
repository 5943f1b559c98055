"""Which minimizer runs for which fit, and the staged fit of unbounded factors."""

import numpy as np
import pytest

import hepfit
from hepfit.minimize import driver, newton
from hepfit.minimize.minuit import minimize_migrad
from tests.support.simulated import generate_hard_workspace, generate_random_workspace


@pytest.mark.parametrize("seed", range(6))
def test_optimizers_find_same_minimum(seed):
    model = hepfit.load(generate_random_workspace(seed))
    minima = [hepfit.fit(model, optimizer=name).twice_nll for name in ("auto", "newton", "minuit")]
    assert np.ptp(minima) < 1e-5


def test_migrad_continues_failed_newton_fit(monkeypatch):
    model = hepfit.load(generate_random_workspace(0))
    expected = hepfit.fit(model).twice_nll
    monkeypatch.setattr(newton, "MAX_ITERATION_COUNT", 1)
    assert hepfit.fit(model).twice_nll == pytest.approx(expected, abs=1e-5)


def test_unconverged_fit_raises(monkeypatch):
    monkeypatch.setattr(newton, "MAX_ITERATION_COUNT", 1)
    with pytest.raises(hepfit.FitError, match="did not converge"):
        hepfit.fit(hepfit.load(generate_random_workspace(0)), optimizer="newton")


@pytest.mark.parametrize(("function", "expected_count"), [(hepfit.hypotest, 4), (hepfit.scan, 1)])
def test_migrad_refines_only_reported_fits(function, expected_count, monkeypatch):
    row_counts = []

    def count_rows(problem, *arguments):
        row_counts.append(len(problem))
        return minimize_migrad(problem, *arguments)

    monkeypatch.setattr(driver, "minimize_migrad", count_rows)
    function(hepfit.load("cms-hww-2011"))
    assert sum(row_counts) == expected_count


@pytest.mark.parametrize("seed", [7165, 7220, pytest.param(7335, marks=pytest.mark.slow)])
def test_fit_without_upper_bounds_is_no_worse_than_with_them(seed):
    model = hepfit.load(generate_hard_workspace(seed))
    names = [name for name, types in model.parameters.types.items() if "factor" in types[0]]
    bounded_model = model.with_parameters(bounds=dict.fromkeys(names, (0, 10)))
    assert hepfit.fit(model).twice_nll < hepfit.fit(bounded_model).twice_nll + 1e-3
