"""Yields and their linear uncertainties, against pyhf's rates and closed forms."""

import numpy as np
import pytest

import hepfit
from hepfit.inference.diagnostics import yield_estimates
from hepfit.inference.fitting.linearity import Uncertainties
from tests.support.oracle import PyhfOracle
from tests.support.simulated import (
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
    generate_random_workspace,
)
from tests.support.two_regions import allow_negative_poi, build_two_region_workspace


def keep_linear_uncertainties(likelihood, aggregator, linear_uncertainties, global_uncertainties):
    return Uncertainties(linear_uncertainties, linear_uncertainties, linear_uncertainties)


def compute_pyhf_rates(oracle, point):
    return oracle.model.main_model.expected_data(point, return_by_sample=True)


def compute_pyhf_jacobian(oracle, parameters, point, step_sizes):
    """Return central differences of pyhf's rates, as (parameter, sample, bin)."""
    rows = []
    for step in np.diag(step_sizes):
        lower, upper = np.clip([point - step, point + step], parameters.lower, parameters.upper)
        difference = compute_pyhf_rates(oracle, upper) - compute_pyhf_rates(oracle, lower)
        length = (upper - lower).sum()
        rows.append(difference / length if length > 0 else difference)
    return np.array(rows)


@pytest.mark.parametrize("seed", range(6))
def test_linear_uncertainties_match_propagated_pyhf_rates(seed, monkeypatch):
    monkeypatch.setattr(yield_estimates, "compute_yield_uncertainties", keep_linear_uncertainties)
    workspace = allow_negative_poi(generate_random_workspace(seed))
    oracle = PyhfOracle(workspace)
    config = oracle.model.config
    model = hepfit.load(workspace)
    fit = hepfit.fit(model)
    covariance = np.nan_to_num(fit.covariance)
    step_sizes = 1e-3 * np.sqrt(np.diag(covariance))
    jacobian = compute_pyhf_jacobian(oracle, model.parameters, fit.values, step_sizes)
    total_rates = compute_pyhf_rates(oracle, fit.values).sum(axis=0)

    def assert_propagated(uncertainties, derivatives):
        variances = np.einsum("i...,ij,j...->...", derivatives, covariance, derivatives)
        assert uncertainties == pytest.approx(np.sqrt(variances), rel=1e-6)

    for name, channel in hepfit.yields(model).postfit.items():
        bin_slice = config.channel_slices[name]
        channel_jacobian = jacobian[:, :, bin_slice]
        assert channel.total.values == pytest.approx(total_rates[bin_slice])
        assert_propagated(channel.total.errors, channel_jacobian.sum(axis=1))
        assert_propagated(channel.total.sum_error, channel_jacobian.sum(axis=(1, 2)))
        for sample_name, sample in channel.samples.items():
            assert_propagated(sample.errors, channel_jacobian[:, config.samples.index(sample_name)])


def test_prefit_uncertainties_are_input_variations():
    model = hepfit.load(build_two_region_workspace())

    channel = hepfit.yields(model, postfit=False).prefit["SR"]

    assert channel.signals == ("sig",)
    assert channel.background.errors == pytest.approx(np.hypot([7.5, 6], [4, 3]))
    assert channel.total.sum_error == pytest.approx(np.sqrt(13.5**2 + 4**2 + 5**2))


def test_flat_direction_leaves_only_total_with_uncertainty():
    samples = [build_sample(name, [50], build_modifier(name, "normfactor")) for name in ("mu", "k")]
    model = hepfit.load(build_workspace({"SR": ([100], samples)}))

    channel = hepfit.yields(model).postfit["SR"]

    assert np.isnan(channel.samples["k"].sum_error)
    assert channel.total.sum_error == pytest.approx(10, rel=1e-3)


def test_total_with_free_factor_has_poisson_uncertainty():
    modifiers = [build_modifier("mu", "normfactor"), build_normsys("a", 1.3, 1 / 1.3)]
    model = hepfit.load(build_workspace({"SR": ([1e6], [build_sample("bkg", [1e6], *modifiers)])}))

    assert hepfit.yields(model).postfit["SR"].total.sum_error == pytest.approx(1000, rel=1e-4)


def test_sample_is_signal_only_in_channels_with_poi():
    workspace = build_two_region_workspace()
    workspace["channels"][1]["samples"].append(build_sample("sig", [20]))

    channels = hepfit.yields(hepfit.load(workspace), postfit=False).prefit

    assert channels["SR"].background.sum == 180
    assert channels["CR"].background.sum == 1020


def test_asimov_data_keep_prefit_yields_and_fixed_poi():
    model = hepfit.load(build_two_region_workspace((160, 70, 1040))).with_parameters(fix={"mu": 0})

    asimov_model = hepfit.with_asimov_data(model, 2.0)

    assert hepfit.yields(asimov_model).prefit["SR"].total.sum == 180
    assert hepfit.fit(asimov_model)["mu"].fixed


def test_select_channels_keeps_order_of_patterns():
    result = hepfit.yields(hepfit.load(build_two_region_workspace()), postfit=False)

    assert list(result.select_channels(["S*", "CR"]).prefit) == ["SR", "CR"]
    with pytest.raises(hepfit.InputError, match="no channel named 'VR'"):
        result.select_channels("VR")
