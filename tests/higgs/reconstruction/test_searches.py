"""Tests of reconstructed likelihoods, their combination and their workspaces."""

import csv

import numpy as np
import pytest

import hepfit
from hepfit import InputError
from tests.support.csv_files import LIMIT_SCAN_TABLE, write_lines, write_text_file


@pytest.fixture
def scan_path(tmp_path):
    return write_text_file(tmp_path, LIMIT_SCAN_TABLE)


@pytest.mark.parametrize("seed", range(25))
def test_workspace_reproduces_input_limits(seed, tmp_path):
    rng = np.random.default_rng(seed)
    median = 10 ** rng.uniform(-4, 4)
    level = rng.choice([0.9, 0.95, 0.99])
    max_exponent = 2.5 if seed % 2 else 0.5
    observed = median * 10 ** rng.uniform(-max_exponent, max_exponent)
    path = write_lines(tmp_path, "channel,observed,expected,cl", f"A,{observed},{median},{level}")
    result = hepfit.reconstruct(path)
    assert (result.observed, result.median) == pytest.approx((observed, median), rel=1e-6)
    limit = hepfit.upper_limit(hepfit.load(result.workspace()), cl=level)
    assert (limit.observed, limit.expected.median) == pytest.approx((observed, median), rel=0.005)


def test_scan_interpolates_within_each_channel_range(scan_path):
    scan = hepfit.reconstruct(scan_path)
    assert scan.coordinate == "Mass (GeV)"
    assert scan.values.tolist() == [100, 150, 200, 300]
    assert scan.channels["A"].compute_limit() == pytest.approx([1, 2, 4, np.nan], nan_ok=True)
    assert scan.observed[[0, 3]] == pytest.approx([1, 5])
    assert scan.median[1] == pytest.approx((4**-2 + 3**-2) ** -0.5)


def test_reconstruct_does_not_extrapolate(scan_path):
    with pytest.raises(InputError, match="no channel covers"):
        hepfit.reconstruct(scan_path, 301)


def test_workspace_rejects_scan(scan_path):
    with pytest.raises(InputError, match="select it with `at`"):
        hepfit.reconstruct(scan_path).workspace()


def test_workspace_rejects_limits_of_extreme_scale(tmp_path):
    path = write_lines(tmp_path, "channel,observed,expected", "A,1e-45,1e-45")
    with pytest.raises(InputError, match="use other units"):
        hepfit.reconstruct(path).workspace()


def test_workspace_omits_modes_without_cross_section():
    workspace = hepfit.reconstruct("cms-2011", 450).workspace()
    sample_names = [sample["name"] for sample in workspace["channels"][0]["samples"]]
    assert {name.split("_")[0] for name in sample_names} == {"ggF", "VBF", "offset"}


def test_reconstruct_rejects_tables_with_different_coordinates(tmp_path):
    mass_path = write_lines(tmp_path, "channel,mass,observed,expected", "A,1,2,2")
    lifetime_path = write_lines(
        tmp_path, "channel,ctau,observed,expected", "B,1,2,2", "B,2,2,2", name="lifetime.csv"
    )
    with pytest.raises(InputError, match="got mass and ctau"):
        hepfit.reconstruct([mass_path, lifetime_path])


@pytest.mark.parametrize("name", ["cms-2011", "atlas-2011"])
def test_combination_is_slightly_above_official_limit(name, pytestconfig):
    text = (pytestconfig.rootpath / "scripts/data/official-limits.csv").read_text()
    rows = [row for row in csv.DictReader(text.splitlines()) if row["data"] == name]
    masses = [float(row["mass_GeV"]) for row in rows]
    official_limits = [float(row["observed"]) for row in rows]
    result = hepfit.reconstruct(name, masses)
    assert 1.10 < np.median(result.observed / official_limits) < 1.15
    assert not any("combined" in channel for channel in result.names)
