"""A masked bin is equivalent to an absent one, and a blinded bin gives expected results."""

import json

import numpy as np
import pyhf
import pytest

import hepfit
from hepfit.results.warnings import WarningCode
from tests.support.oracle import PyhfOracle
from tests.support.simulated import generate_random_workspace
from tests.support.two_regions import build_two_region_workspace


def select_warnings(result, code):
    return [warning for warning in result.warnings if warning.code == code]


@pytest.mark.parametrize("seed", [2, 5, 8, 11])
def test_masked_channel_equals_channel_pruned_by_pyhf(seed):
    workspace = generate_random_workspace(seed)
    if workspace["channels"][-1]["name"] == "CR":  # which shares its per-bin parameters
        workspace = generate_random_workspace(seed + 12)
    name = workspace["channels"][-1]["name"]
    pruned_model = hepfit.load(pyhf.Workspace(workspace).prune(channels=[name]))
    masked_model = hepfit.load(workspace).with_masks(mask=name)

    limit = hepfit.upper_limit(masked_model)
    pruned_limit = hepfit.upper_limit(pruned_model)
    assert limit.observed == pytest.approx(pruned_limit.observed, rel=1e-4)
    assert tuple(limit.expected) == pytest.approx(tuple(pruned_limit.expected), rel=1e-4)
    goodness = hepfit.goodness_of_fit(masked_model)
    pruned_goodness = hepfit.goodness_of_fit(pruned_model)
    assert goodness.statistic == pytest.approx(pruned_goodness.statistic, abs=1e-4)
    assert goodness.dof == pruned_goodness.dof


def test_masked_bin_equals_deleted_bin():
    workspace = build_two_region_workspace()
    signal, background = workspace["channels"][0]["samples"]
    staterror = background["modifiers"][-1]
    for histogram in (workspace["observations"][0], signal, background, staterror):
        del histogram["data"][1]
    reduced_model = hepfit.load(workspace)
    masked_model = hepfit.load(build_two_region_workspace(), analysis={"mask": ["SR[1]"]})
    expected_cls = hepfit.hypotest(reduced_model, 2).cls
    assert hepfit.hypotest(masked_model, 2).cls == pytest.approx(expected_cls, rel=1e-5)
    expected_limit = hepfit.bayesian_limit(reduced_model).observed
    assert hepfit.bayesian_limit(masked_model).observed == pytest.approx(expected_limit, rel=0.02)


@pytest.mark.parametrize(
    ("key", "expected_observations"), [("mask", [135, 92]), ("blind", [np.nan, np.nan])]
)
def test_excluded_bins_are_predicted_from_other_bins(key, expected_observations):
    model = hepfit.load(build_two_region_workspace((135, 92, 1210)))
    model = model.with_parameters(fix={"mu": 0, "jes": 0})
    pyhf_model = PyhfOracle(build_two_region_workspace()).model
    step = 1e-5 * (np.array(pyhf_model.config.par_names) == "theory_bkg")
    start = model.parameters.start
    differences = pyhf_model.expected_data(start + step) - pyhf_model.expected_data(start - step)
    theory_uncertainty = differences[1] / 2e-5 / 100  # relative to the first bin of SR
    expected_uncertainty = 121 * np.sqrt(1 / 1210 + theory_uncertainty**2 + 0.04**2)

    region = hepfit.yields(model.with_masks(**{key: "SR"})).postfit["SR"]
    assert region.total.values == pytest.approx([121, 96.8], rel=1e-5)
    assert region.total.errors[0] == pytest.approx(expected_uncertainty, rel=1e-4)
    np.testing.assert_array_equal(region.observed, expected_observations)


def test_blind_limit_equals_limit_expected_from_control_region():
    blind_model = hepfit.load(build_two_region_workspace((0, 0, 1200))).with_masks(blind="SR")
    predicted_model = hepfit.load(build_two_region_workspace((120, 96, 1200)))
    limit = hepfit.upper_limit(blind_model)
    assert limit.observed is None
    assert limit.expected == pytest.approx(hepfit.upper_limit(predicted_model).expected, rel=1e-4)


def test_channel_without_observation_can_be_blinded():
    workspace = build_two_region_workspace()
    expected = hepfit.hypotest(hepfit.load(workspace, analysis={"blind": "SR"})).expected
    del workspace["observations"][0]
    assert hepfit.hypotest(hepfit.load(workspace, analysis={"blind": "SR"})).expected == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit --mask Sr", "did you mean 'SR'"),
        ("fit --mask SR[2]", "has the bins 0 to 1"),
        ("fit --mask *", "every bin is masked"),
        ("fit --blind *", "nothing to fit"),
        ("interval --blind SR", "blinded"),
        ("interval --blind SR --calctype bayesian", "blinded"),
    ],
)
def test_command_rejects_invalid_mask(command, message, run_cli, write_json):
    status, _, error = run_cli(*command.split(), write_json(build_two_region_workspace()))
    assert status == 2
    assert message in error


def test_fit_to_blind_asimov_data_recovers_signal(run_cli, write_json):
    path = write_json(build_two_region_workspace())
    _, output, _ = run_cli("fit", path, "--blind", "SR", "--expected-poi", 1.5)
    result = json.loads(output)
    assert result["mle_parameters"]["mu"] == pytest.approx([1.5], abs=1e-4)
    assert "simulated" in " ".join(result["warnings"])


def test_blind_result_warns_of_parameter_that_only_blinded_bins_constrain():
    model = hepfit.load(build_two_region_workspace()).with_parameters(start={"k": 3})
    code = WarningCode.BLINDED_PARAMETER_ASSUMED
    [warning] = select_warnings(hepfit.hypotest(model.with_masks(blind="*")), code)
    assert "k = 3" in warning
    assert not select_warnings(hepfit.hypotest(model.with_masks(blind="SR")), code)
