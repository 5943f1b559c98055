"""Scans of a plane, and the vectorized likelihood function."""

import numpy as np
import pytest
from scipy import ndimage

import hepfit
from hepfit import InputError, higgs
from hepfit.inference.fitting.treatment import apply_treatment
from tests.support.simulated import (
    build_modifier,
    build_sample,
    build_workspace,
    generate_random_workspace,
)


def build_two_measurement_model(formula="y"):
    """Return two nearly Gaussian measurements, x = 2 ± 0.1 and `formula` = 4 ± 0.1."""
    x_signal = build_sample("s", [1e4], build_modifier("x", "normfactor"))
    channels = {
        "first": ([1e6 + 2e4], [x_signal, build_sample("b", [1e6])]),
        "second": ([1e6 + 4e4], [build_sample("s", [1e4]), build_sample("b", [1e6])]),
    }
    analysis = {
        "pois": ["x", "y"],
        "parameters": {"y": {"bounds": [-9, 9]}},
        "scale": [{"channels": "second", "samples": "s", "formula": formula}],
    }
    return hepfit.load(build_workspace(channels, poi="x"), analysis=analysis)


@pytest.fixture(scope="module")
def likelihood():
    return hepfit.likelihood_of(build_two_measurement_model())


def test_region_of_gaussian_has_equal_credible_and_confidence_levels():
    model = build_two_measurement_model()
    frequentist = hepfit.region(model)
    bayesian = hepfit.region(model, bayesian=True)
    assert frequentist.levels == pytest.approx([2.2957, 6.1801, 11.8292], abs=1e-4)
    assert bayesian.levels == pytest.approx(frequentist.levels, abs=0.06)
    assert frequentist.best_fit == pytest.approx((2, 4), abs=1e-4)


@pytest.mark.parametrize("bayesian", [False, True])
def test_region_default_range_covers_disconnected_parts(bayesian):
    region = hepfit.region(build_two_measurement_model("y**2"), steps=201, bayesian=bayesian)
    is_inside = region.delta_twice_nll < region.levels[-1]
    _, part_count = ndimage.label(is_inside)
    assert part_count == 2
    assert is_inside.sum() == is_inside[1:-1, 1:-1].sum()


@pytest.mark.parametrize(
    "load_model",
    [
        lambda: higgs.load("run1-categories", "kv-kf"),
        lambda: higgs.load("run1-categories", "kv-kf", "profile-flat"),
        lambda: higgs.load("cms-run2", "kappas").with_parameters(pois=["kappa_W", "kappa_b"]),
        lambda: hepfit.load(generate_random_workspace(2)).with_parameters(pois=["mu", "jes"]),
    ],
)
def test_region_with_predicted_minima_equals_separate_fits(load_model):
    model = load_model()
    region = hepfit.region(model, steps=40)
    minimum = hepfit.fit(model).twice_nll
    treated_model = apply_treatment(model, None).model
    rng = np.random.default_rng(0)
    for x_index, y_index in rng.choice(np.argwhere(region.delta_twice_nll < 20), 6):
        values = dict(zip(model.pois, (region.x[x_index], region.y[y_index]), strict=True))
        expected = hepfit.fit(treated_model.with_parameters(fix=values)).twice_nll - minimum
        assert region.delta_twice_nll[x_index, y_index] == pytest.approx(expected, abs=1e-3)


def test_likelihood_broadcasts_arguments(likelihood):
    delta_twice_nll = likelihood(x=[[2.0], [2.1]], y=[4.0, 4.2, 3.9]) - likelihood.minimum
    assert delta_twice_nll == pytest.approx(np.array([[0, 4, 1], [1, 5, 2]]), rel=0.05, abs=1e-6)
    assert likelihood(x=2, y=4).shape == ()


@pytest.mark.parametrize(
    ("values", "message"), [({"x": 2, "y": 40}, "outside its bounds"), ({"x": 2}, "'y'")]
)
def test_likelihood_rejects_invalid_arguments(likelihood, values, message):
    with pytest.raises(InputError, match=message):
        likelihood(**values)
