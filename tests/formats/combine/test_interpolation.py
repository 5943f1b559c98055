"""Template morphing with clipping, compared with Combine v10.6 and its formulas."""

import numpy as np
import pytest

import hepfit
from hepfit.likelihood.prediction.evaluation import RateEvaluation
from hepfit.likelihood.prediction.rates import RateModel
from tests.support.datacards import SIGNAL_TEMPLATE, compute_log_normal_factor, compute_smooth_step
from tests.support.imported_models import build_point, fit_datacard_poi
from tests.support.oracle import assert_exact_derivatives

TEMPLATES = {
    "sig": [2, 5, 10, 1],
    "data_obs": [150, 45, 22, 30],
    "top": [100, 50, 3, 20],
    "top_jUp": [125, 37, 0.5, 21],
    "top_jDown": [85, 62, 5.5, 12],
    "top_kUp": [104, 46, 1, 26],
    "top_kDown": [99, 50, 4, 19],
    "fake": [20, 6, -2, 0],
    "fake_jUp": [21, 2, -3, 1],
    "fake_jDown": [15, 7, 2, -1],
}
SHAPE_FACTORS = {"top": {"j": 1, "k": 0.25}, "fake": {"j": 2}}
LINES = "j shape - 1 2\nk shape - 0.25 -\nl lnN 1.1 1.2 0.9/1.3\nn rateParam a fake 1"
NONZERO_PULLS = [(0.1, -0.6), (0.4, 0.3), (-0.35, 2), (1.7, 0.5), (-2.5, -9)]


def compute_morphed_yields(process, pulls):
    """Morph at unit area, floor, divide by the sum and scale the total, as Combine does."""
    nominal = np.array(TEMPLATES[process], dtype=float)
    total = nominal.sum()
    unit_nominal = nominal / total
    template = unit_nominal.copy()
    smoothing_limit = min(1, *SHAPE_FACTORS[process].values())
    for name, factor in SHAPE_FACTORS[process].items():
        up = np.array(TEMPLATES[f"{process}_{name}Up"])
        down = np.array(TEMPLATES[f"{process}_{name}Down"])
        up_shift = up / up.sum() - unit_nominal
        down_shift = down / down.sum() - unit_nominal
        scaled_pull = factor * pulls[name]
        step = compute_smooth_step(scaled_pull / smoothing_limit)
        template += scaled_pull / 2 * (up_shift - down_shift + (up_shift + down_shift) * step)
        kappas = (np.array([up.sum(), down.sum()]) / nominal.sum()) ** factor
        total *= compute_log_normal_factor(pulls[name], *kappas)
    floored_template = np.maximum(template, 0)
    return total * floored_template / floored_template.sum()


def compute_expected_background(**pulls):
    return sum(compute_morphed_yields(process, pulls) for process in SHAPE_FACTORS)


@pytest.fixture
def card_path(write_template_card):
    return write_template_card(TEMPLATES, LINES)


@pytest.mark.parametrize(("j", "k"), [(0, 0), *NONZERO_PULLS])
def test_morphing_rescales_after_clipping(j, k, card_path, tmp_path):
    hepfit.convert(card_path).save(tmp_path / "w.json")
    converted_model = hepfit.load(tmp_path / "w.json", analysis=tmp_path / "w.analysis.toml")
    for model in (hepfit.load(card_path), converted_model):
        yields = model.expected_data(build_point(model, r=0, j=j, k=k))[: model.bin_count]
        assert yields == pytest.approx(compute_expected_background(j=j, k=k))


@pytest.mark.parametrize(("j", "k"), [*NONZERO_PULLS, (1e-4, 0.2)])
def test_rescaled_model_has_exact_derivatives(j, k, card_path):
    model = hepfit.load(card_path)
    assert_exact_derivatives(model, build_point(model, r=1.3, j=j, k=k, l=0.3, n=0.8))


def test_rescaling_includes_masked_bins(card_path):
    model = hepfit.load(card_path)
    is_masked = np.array([False, False, True, False])
    rate_model = RateModel(model.workspace, model.parameters, is_masked)
    points = build_point(model, r=0, j=1.7, k=0.5)[None]
    (rates,) = RateEvaluation(rate_model, points).rates
    assert rates == pytest.approx(compute_expected_background(j=1.7, k=0.5) * ~is_masked)


@pytest.mark.parametrize(("lines", "expected_poi"), [("", 1.1874), ("* autoMCStats -1", 1.1795)])
def test_fit_of_clipped_shape_equals_combine(lines, expected_poi, write_template_card):
    templates = {
        "sig": SIGNAL_TEMPLATE,
        "bkg": [100, 50, 3],
        "data_obs": [150, 25, 12],
        "bkg_jUp": [115, 37.5, 0.5],
        "bkg_jDown": [85, 62.5, 5.5],
    }
    path = write_template_card(templates, f"j shape - 1\n{lines}")
    assert fit_datacard_poi(path) == pytest.approx(expected_poi, abs=1e-3)
