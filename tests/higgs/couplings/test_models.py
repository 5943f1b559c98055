"""Tests of the coupling models, against the published results."""

import csv

import numpy as np
import pytest

import hepfit
from hepfit import higgs
from hepfit.higgs.measurements.bundled_datasets import BUNDLED_DATASETS
from tests.support.csv_files import write_lines
from tests.support.simulated import build_modifier, build_normsys, build_sample, build_workspace

# From arXiv:2207.00043: each value, and the smaller of its two uncertainties.
CMS_EFFECTIVE_COUPLINGS = {
    "kappa_W": (1.02, 0.08),
    "kappa_Z": (1.04, 0.07),
    "kappa_gamma": (1.10, 0.08),
    "kappa_g": (0.92, 0.08),
    "kappa_t": (1.01, 0.10),
    "kappa_b": (0.99, 0.16),
    "kappa_tau": (0.92, 0.08),
    "kappa_mu": (1.12, 0.21),
    "kappa_Zgamma": (1.65, 0.34),
}


def fit_pois(model):
    fit = hepfit.fit(model)
    return [fit[name].value for name in model.pois]


@pytest.mark.parametrize(
    ("name", "theory", "expected", "tolerance"),
    [
        ("atlas-run2", None, (1.035, 0.95), 0.02),  # arXiv:2207.00092
        ("cms-run2", None, (1.014, 0.906), 0.02),  # arXiv:2207.00043
        ("run1-categories", "published", (1.048, 1.045), 0.015),  # a variable-Gaussian fit
    ],
)
def test_kv_kf_matches_published_best_fit(name, theory, expected, tolerance):
    assert fit_pois(higgs.load(name, "kv-kf", theory)) == pytest.approx(expected, abs=tolerance)


def test_effective_couplings_match_published_best_fit():
    fit = hepfit.fit(higgs.load("cms-run2", "kappas-effective"))
    for name, (value, uncertainty) in CMS_EFFECTIVE_COUPLINGS.items():
        assert fit[name].value == pytest.approx(value, abs=0.4 * uncertainty)


@pytest.mark.parametrize("name", ["atlas-run2", "cms-run2"])
def test_kv_kf_region_matches_official_area(name, pytestconfig):
    text = (pytestconfig.rootpath / "scripts/data/official-contours.csv").read_text()
    rows = [row for row in csv.DictReader(text.splitlines()) if row["data"] == name]
    vertices = [(row["kappa_V"], row["kappa_F"]) for row in rows if row["cl"] == "95"]
    x, y = np.array(vertices, dtype=float).T
    official_area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2

    region = hepfit.region(higgs.load(name, "kv-kf"))
    cell_area = (region.x[1] - region.x[0]) * (region.y[1] - region.y[0])
    area = cell_area * (region.delta_twice_nll < 5.991).sum()
    assert area**0.5 == pytest.approx(official_area**0.5, rel=0.1)


@pytest.mark.parametrize("name", BUNDLED_DATASETS)
@pytest.mark.parametrize("model_name", sorted(higgs.MODELS.keys() - {"custom"}))
def test_coupling_model_starts_at_standard_model_and_improves_on_it(name, model_name):
    standard_model = hepfit.load(name)
    standard_twice_nll = standard_model.twice_nll(standard_model.parameters.start)
    model = higgs.load(name, model_name)
    assert model.twice_nll(model.parameters.start) == pytest.approx(standard_twice_nll, abs=1e-6)
    assert hepfit.fit(model).twice_nll <= standard_twice_nll


def test_couplings_scale_binned_samples_by_name():
    modifiers = [build_modifier("mu", "normfactor"), build_normsys("theory_rate", 1.1, 0.9)]
    photon_signal = build_sample("ggF_gammagamma", [20, 40], *modifiers)
    quark_signal = build_sample("WH_bb", [8, 16], *modifiers)
    channels = {
        "photons": ([130, 150], [photon_signal, build_sample("bkg", [100, 100])]),
        "quarks": ([55, 70], [quark_signal, build_sample("bkg", [50, 50])]),
    }
    model = higgs.load(hepfit.load(build_workspace(channels)), "kv-kf", bsm_width=True)
    kappa_v = 0.9
    kappa_f = -1.2
    bsm_ratio = 0.2
    point = model.parameters.start.copy()
    point[[model.parameters.get_index(name) for name in model.pois]] = [kappa_v, kappa_f, bsm_ratio]
    signal_yields = model.expected_data(point)[[0, 2]] - [100, 50]

    # The rounded coefficients of arXiv:1606.02266, Table 4.
    total_width = (0.75 * kappa_f**2 + 0.25 * kappa_v**2) / (1 - bsm_ratio)
    photon_width = 1.59 * kappa_v**2 + 0.07 * kappa_f**2 - 0.66 * kappa_v * kappa_f
    expected = np.array([20 * photon_width, 8 * kappa_v**2]) * kappa_f**2 / total_width
    assert signal_yields == pytest.approx(expected, rel=0.01)


@pytest.fixture(scope="module")
def common_coupling():
    analysis = {
        "formulas": {"kappa_V": "k", "kappa_F": "k"},
        "parameters": {"k": {"bounds": [0, 3]}},
    }
    (coupling,) = fit_pois(higgs.load("atlas-run2", "kv-kf", analysis=analysis))
    return coupling


def test_analysis_formulas_replace_model_parameters(common_coupling):
    (mu,) = fit_pois(higgs.load("atlas-run2"))
    assert common_coupling**2 == pytest.approx(mu, abs=1e-4)


def test_custom_model_uses_only_analysis_formulas(common_coupling):
    analysis = {
        "parameters": {"xi": {"start": 0, "bounds": [-1, 1]}},
        "scale": [{"samples": "*_*", "formula": "1 - xi"}],
    }
    (xi,) = fit_pois(higgs.load("atlas-run2", "custom", analysis=analysis))
    assert xi == pytest.approx(1 - common_coupling**2, abs=1e-4)


def test_coupling_models_have_no_upper_bounds(tmp_path):
    path = write_lines(tmp_path, "production,decay,mu,err", "ggF,ZZ,49,2")
    assert fit_pois(higgs.load(path, "mu-production")) == pytest.approx([49], rel=1e-3)
    model = higgs.load(path, "kv-kf", analysis={"formulas": {"kappa_F": "kappa_V"}})
    assert fit_pois(model) == pytest.approx([7], rel=1e-3)
