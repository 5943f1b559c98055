"""Which of several minima a fit reports."""

import numpy as np
import pytest

import hepfit
from hepfit.files import read_json
from tests.support.oracle import PyhfOracle
from tests.support.simulated import build_histosys, build_sample, build_workspace


@pytest.fixture(scope="module")
def load_stau_model(reference):
    directory = reference / "workspaces/atlas-stau/Region-combined"
    background = read_json(directory / "BkgOnly.json")
    patchset = read_json(directory / "patchset.json.gz")
    return lambda patch_name: hepfit.load(background, patchset=patchset, patch_name=patch_name)


@pytest.mark.parametrize(("small_yield", "expected_sign"), [(1.0, 1), (60.0, -1)])
def test_secondary_minimum_counts_only_if_lower_with_floored_samples(small_yield, expected_sign):
    # Either sign of the pull explains the deficit. The better one lowers the small sample by 30.
    large_yield = 400 - small_yield
    small_histosys = build_histosys("shape", [small_yield + 4], [small_yield - 30])
    large_histosys = build_histosys("shape", [large_yield - 30], [large_yield - 1])
    samples = [
        build_sample("small", [small_yield], small_histosys),
        build_sample("large", [large_yield], large_histosys),
    ]
    channels = {"SR": ([330], samples)}
    pulls = np.linspace(-5, 5, 2001)
    centered_model = hepfit.load(build_workspace(channels, poi=""))
    assert pulls[centered_model.twice_nll(pulls[:, None]).argmin()] < 0

    # With this auxiliary datum, the first local fit ends on the positive side.
    model = hepfit.load(build_workspace(channels, [{"name": "shape", "auxdata": [0.1]}], poi=""))
    assert model.twice_nll([-1.4]) < model.twice_nll(pulls[pulls > 0, None]).min()
    for search in ("standard", "thorough"):
        assert np.sign(hepfit.fit(model, search=search)["shape"].value) == expected_sign


def test_stau_search_ignores_negative_sample_and_finds_vanishing_factor(load_stau_model):
    model = load_stau_model("DS_200_1_Staus")
    conditional_model = model.with_parameters(fix={"mu_SIG": 1})
    local_fit = hepfit.fit(conditional_model, search="off")
    standard_fit = hepfit.fit(conditional_model, search="standard")
    thorough_fit = hepfit.fit(conditional_model, search="thorough")
    oracle = PyhfOracle(model.workspace.source.to_json())
    gain = oracle.compute_twice_nll(local_fit.values) - oracle.compute_twice_nll(
        standard_fit.values
    )
    assert standard_fit["mu_QCD"].value == 0
    assert gain > 0.4
    assert thorough_fit.twice_nll == pytest.approx(standard_fit.twice_nll, abs=1e-4)


@pytest.mark.parametrize("patch_name", ["DS_160_1_Staus", "DS_220_40_Staus", "DS_360_1_Staus"])
def test_stau_cls_is_independent_of_start_values(patch_name, load_stau_model):
    model = load_stau_model(patch_name)
    expected = hepfit.hypotest(model, calctype="asymptotics").cls
    systematic_names = [
        name
        for name, types in model.parameters.types.items()
        if types[0] in ("histosys", "normsys")
    ]
    rng = np.random.default_rng(0)
    for _ in range(4):
        start = {name: rng.uniform(-1, 1) for name in systematic_names}
        result = hepfit.hypotest(model.with_parameters(start=start), calctype="asymptotics")
        assert result.cls == pytest.approx(expected, rel=1e-3)
