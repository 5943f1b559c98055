"""Exactly the export of Gaussian measurements is fitted with the normal distribution."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import hepfit
from hepfit.formats.poisson_encoding import (
    SignalComponent,
    build_encoded_channel,
    build_encoded_workspace,
    encode_gaussian_measurements,
)
from hepfit.likelihood.sampling import DataDistribution
from hepfit.workspace.gaussian_export import format_measurement_name
from tests.support.oracle import PyhfOracle, assert_exact_derivatives
from tests.support.points import build_point
from tests.support.simulated import build_modifier, build_sample, build_workspace

MEASURED = np.array([1.4, -0.3, 0.9])
COVARIANCE = np.array([[0.25, 0.05, -0.03], [0.05, 0.36, 0.02], [-0.03, 0.02, 0.09]])
THEORY_EFFECTS = np.array([0.1, 0.05, -0.08])


def build_export(scaling="prediction", measurement_name="m"):
    bins = encode_gaussian_measurements(MEASURED, COVARIANCE)
    components = [SignalComponent(f"s{index}", index, 1.0) for index in range(len(MEASURED))]
    channel = build_encoded_channel("all", bins, components, {"theory": THEORY_EFFECTS}, scaling)
    return build_encoded_workspace(measurement_name, [channel])


def test_ordinary_antisymmetric_sample_keeps_all_degrees_of_freedom():
    samples = [
        build_sample("interference", [8, 3, -8, -3], build_modifier("mu", "normfactor")),
        build_sample("bkg", [100, 90, 110, 95]),
    ]
    model = hepfit.load(build_workspace({"SR": ([100, 100, 100, 100], samples)}))
    assert hepfit.goodness_of_fit(model, calctype="asymptotics").dof == 3
    assert model.with_masks(mask="SR[0]").excluded_bins.tolist() == [True, False, False, False]


@pytest.mark.parametrize("scaling", ["prediction-linear", "measurement"])
def test_export_has_exact_gaussian_likelihood(scaling):
    model = hepfit.load(build_export(scaling))
    mu = 30.0  # far enough for the Poisson bins to deviate
    theory = 0.7
    factors = 1 + theory * THEORY_EFFECTS
    residuals = mu - MEASURED * factors if scaling == "measurement" else mu * factors - MEASURED
    whitening_term = np.linalg.slogdet(COVARIANCE).logabsdet
    expected = -2 * multivariate_normal(cov=COVARIANCE).logpdf(residuals) - whitening_term
    expected += theory**2 + np.log(2 * np.pi)
    assert model.bin_count == len(MEASURED)
    assert model.twice_nll(build_point(model, mu=mu, theory=theory)) == pytest.approx(
        expected, 1e-7
    )


def test_export_has_one_degree_of_freedom_for_each_measurement():
    model = hepfit.load(build_export())
    assert hepfit.goodness_of_fit(model, calctype="asymptotics").dof == len(MEASURED) - 1


def test_gaussian_and_poisson_channels_have_exact_derivatives():
    workspace = build_export()
    signal = build_sample("s", [5, 3], build_modifier("mu", "normfactor"))
    background = build_sample("b", [20, 9], build_modifier("stat", "shapesys", [2, 1]))
    workspace["channels"].append({"name": "counts", "samples": [signal, background]})
    workspace["observations"].append({"name": "counts", "data": [27, 10]})
    model = hepfit.load(workspace)
    assert model.likelihood.is_poisson[: model.bin_count].tolist() == [False] * 3 + [True] * 2
    assert_exact_derivatives(model, build_point(model, mu=1.3, theory=0.4, stat=0.9))


def test_gaussian_channel_samples_unit_normals():
    model = hepfit.load(build_export())
    point = model.parameters.start
    toys = DataDistribution.from_point(model, point).sample_data(np.random.default_rng(0), 20_000)
    np.testing.assert_allclose(toys.mean(axis=0), model.expected_data(point), atol=0.03)
    np.testing.assert_allclose(np.cov(toys.T), np.eye(len(model.data)), atol=0.04)


def test_empty_gaussian_channels_key_gives_likelihood_of_pyhf():
    workspace = build_export()
    model = hepfit.load(workspace, analysis={"gaussian_channels": []})
    point = build_point(model, mu=1.3, theory=0.4)
    assert model.twice_nll(point) == pytest.approx(PyhfOracle(workspace).compute_twice_nll(point))


@pytest.mark.parametrize(
    "path",
    ["/observations/0/data/0", "/channels/0/samples/0/data/0", "/channels/0/samples/3/data/1"],
    ids=["count", "signal", "offset"],
)
def test_modified_export_is_poisson(path):
    patch = [{"op": "replace", "path": path, "value": 500}]
    assert hepfit.load(build_export(), patch).bin_count == 2 * len(MEASURED)
    with pytest.raises(hepfit.InputError, match="channel all is not an export"):
        hepfit.load(build_export(), patch, analysis={"gaussian_channels": "all"})


def test_blinded_export_is_gaussian_without_observations():
    model = hepfit.load(build_export(), analysis={"blind": "all"})
    assert model.bin_count == len(MEASURED)
    assert np.isnan(model.observations).all()


def test_gaussian_channel_rejects_partial_mask():
    with pytest.raises(hepfit.InputError, match="select all of them or none"):
        hepfit.load(build_export()).with_masks(mask="all[1]")


@pytest.mark.parametrize(("mass", "sqrt_s"), [(125.5, 7.0), (None, 8.0), (None, None)])
def test_export_records_mass_and_energy(mass, sqrt_s):
    name = format_measurement_name(mass, sqrt_s)
    workspace = hepfit.load(build_export(measurement_name=name)).workspace
    assert (workspace.mass, workspace.sqrt_s) == (mass, sqrt_s)
