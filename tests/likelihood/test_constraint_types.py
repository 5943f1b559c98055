"""The built-in constraint types, and a logistic one that is registered from outside the package."""

import pickle

import msgspec
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq

import hepfit
from hepfit.likelihood import constraint_types
from hepfit.likelihood.constraint_types import ConstraintType, register_constraint_type
from hepfit.likelihood.distributions import Distribution, SmoothDeviance
from hepfit.likelihood.sampling import DataDistribution
from hepfit.structs import FiniteFloat, PositiveFloat
from tests.support.points import build_point
from tests.support.simulated import build_counting_workspace, build_modifier

OBSERVED = 70
BACKGROUND = 50
LOCATION = 1.0
SCALE = 0.1


class LogisticSettings(msgspec.Struct, forbid_unknown_fields=True):
    location: FiniteFloat
    scale: PositiveFloat

    @property
    def auxdata(self):
        return self.location

    @property
    def width(self):
        return self.scale


class LogisticDistribution(Distribution):
    """The density 1 / (4 s cosh^2(z / 2)), with z = (observed - expected) / s."""

    def __init__(self, scales):
        self._scales = scales

    def evaluate_deviance(self, expected, observed, penalty_weights):
        half_z = (expected - observed) / (2 * self._scales)
        tanh = np.tanh(half_z)
        return SmoothDeviance(
            values=4 * (np.logaddexp(half_z, -half_z) - np.log(2)),
            first_derivatives=2 * tanh / self._scales,
            second_derivatives=(1 - tanh**2) / self._scales**2,
        )

    def compute_saturated_twice_nll(self, observed):
        return np.broadcast_to(2 * np.log(4 * self._scales), observed.shape)

    def compute_variances(self, expected):
        return np.broadcast_to((np.pi * self._scales) ** 2 / 3, expected.shape)

    def sample_observations(self, expected, rng, count):
        return rng.logistic(expected, self._scales, (count, len(expected)))


def load_logistic_model(**settings):
    constraint = {"type": "logistic", "location": LOCATION, "scale": SCALE} | settings
    workspace = build_counting_workspace(
        OBSERVED, 10, BACKGROUND, build_modifier("k", "normfactor")
    )
    return hepfit.load(workspace, analysis={"constraints": {"k": constraint}})


@pytest.fixture
def logistic_model(monkeypatch):
    registry_copy = list(constraint_types._CONSTRAINT_TYPES)
    monkeypatch.setattr(constraint_types, "_CONSTRAINT_TYPES", registry_copy)
    register_constraint_type(ConstraintType("logistic", LogisticSettings, LogisticDistribution))
    return load_logistic_model()


@pytest.mark.parametrize(
    ("modifier_type", "constraint", "compute_log_density"),
    [
        ("staterror", "poisson", lambda x: stats.poisson.logpmf(25, 25 * x)),
        ("shapesys", "gaussian", lambda x: stats.norm.logpdf(1, x, 0.2)),
        ("normfactor", {"events": 9}, lambda x: stats.poisson.logpmf(9, 9 * x)),
        ("shapesys", "none", lambda x: 0),
        ("normfactor", {"mean": 0.9, "sigma": 0.3}, lambda x: stats.norm.logpdf(0.9, x, 0.3)),
    ],
)
def test_builtin_constraint_equals_scipy(modifier_type, constraint, compute_log_density):
    data = None if modifier_type == "normfactor" else [2]
    workspace = build_counting_workspace(12, 1, 10, build_modifier("x", modifier_type, data))
    model = hepfit.load(workspace, analysis={"constraints": {"x": constraint}})
    expected = -2 * (stats.poisson.logpmf(12, 14) + compute_log_density(1.3))
    assert model.twice_nll(build_point(model, x=1.3)) == pytest.approx(expected)


def test_registered_constraint_equals_scipy(logistic_model):
    log_likelihood = stats.poisson.logpmf(OBSERVED, 5 + 1.3 * BACKGROUND)
    log_likelihood += stats.logistic.logpdf(LOCATION, 1.3, SCALE)
    point = build_point(logistic_model, mu=0.5, k=1.3)
    assert logistic_model.twice_nll(point) == pytest.approx(-2 * log_likelihood)


def test_registered_constraint_gives_closed_form_minimum_and_hessian(logistic_model):
    def compute_half_gradient(k):
        return BACKGROUND - OBSERVED / k + np.tanh((k - LOCATION) / (2 * SCALE)) / SCALE

    expected_k = brentq(compute_half_gradient, 1, 2)
    constraint_curvature = (SCALE * np.cosh((expected_k - LOCATION) / (2 * SCALE))) ** -2
    expected_curvature = 2 * OBSERVED / expected_k**2 + constraint_curvature
    model = logistic_model.with_parameters(fix={"mu": 0})
    index = model.parameters.get_index("k")
    result = hepfit.fit(model)
    assert result["k"].value == pytest.approx(expected_k, abs=1e-5)
    assert model.hessian(result.values)[index, index] == pytest.approx(expected_curvature, rel=1e-4)


def test_registered_constraint_samples_its_distribution(logistic_model):
    point = build_point(logistic_model, k=1.3)
    distribution = DataDistribution.from_point(logistic_model, point)
    counts, auxdata = distribution.sample_data(np.random.default_rng(0), 5000).T
    assert stats.kstest(auxdata, stats.logistic(1.3, SCALE).cdf).pvalue > 0.01
    assert counts.mean() == pytest.approx(10 + 1.3 * BACKGROUND, abs=0.5)


def test_registered_constraint_enters_likelihood_ratio_of_toys(logistic_model):
    points = [build_point(logistic_model, k=1.3), build_point(logistic_model, mu=0, k=0.9)]
    null, alternative = (DataDistribution.from_point(logistic_model, point) for point in points)
    toys = null.sample_data(np.random.default_rng(0), 5)
    counts, auxdata = toys.T
    expected = stats.poisson.logpmf(counts, 75) - stats.poisson.logpmf(counts, 45)
    expected += stats.logistic.logpdf(auxdata, 1.3, SCALE)
    expected -= stats.logistic.logpdf(auxdata, 0.9, SCALE)
    np.testing.assert_allclose(null.compute_log_ratio(alternative, toys), expected)


def test_registered_constraint_has_name_and_standard_deviation(logistic_model):
    parameters = logistic_model.parameters
    index = parameters.get_index("k")
    assert parameters.get_constraint_name(index) == "logistic"
    assert parameters.constraint_sigmas[index] == pytest.approx(stats.logistic.std(scale=SCALE))


def test_registered_constraint_needs_no_registry_after_pickling(logistic_model, monkeypatch):
    pickled_model = pickle.dumps(logistic_model)
    point = build_point(logistic_model, k=1.3)
    monkeypatch.undo()
    assert pickle.loads(pickled_model).twice_nll(point) == logistic_model.twice_nll(point)


@pytest.mark.usefixtures("logistic_model")
def test_registered_constraint_validates_its_table():
    with pytest.raises(hepfit.InputError, match=r"constraints\.k, scale: expected .*, got -1"):
        load_logistic_model(scale=-1)


def test_register_constraint_type_rejects_duplicate_name():
    with pytest.raises(ValueError, match="'normal' is already registered"):
        register_constraint_type(ConstraintType("normal", LogisticSettings, LogisticDistribution))
