"""Negative template bins, compared with Combine v10.6 and with closed forms."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

import hepfit
from tests.support.datacards import NEGATIVE_TEMPLATES
from tests.support.imported_models import build_point, fit_datacard_poi


def compute_background_yields(model):
    return model.expected_data(build_point(model, r=0))[: model.bin_count]


def test_negative_bin_lowers_other_bins(write_template_card):
    path = write_template_card(NEGATIVE_TEMPLATES, "s lnN - 1.02 -")
    assert fit_datacard_poi(path) == pytest.approx(1.8612, abs=4e-3)
    expected_yields = np.add([100, 50, 20], np.multiply([20, 6, 0], 18 / 26))
    assert compute_background_yields(hepfit.load(path)) == pytest.approx(expected_yields)


@pytest.mark.parametrize("threshold", [-1, 10])
def test_mc_statistics_line_floors_without_rescaling(threshold, write_template_card):
    path = write_template_card(NEGATIVE_TEMPLATES, f"a autoMCStats {threshold}", "-1 170.2 -1")
    assert compute_background_yields(hepfit.load(path)) == pytest.approx([120, 56, 20])


@pytest.mark.parametrize(("lines", "expected_poi"), [("a autoMCStats 0", 1.6), ("", 2.1)])
def test_single_bin_is_floored_only_with_mc_statistics(lines, expected_poi, write_template_card):
    templates = {"sig": [10], "bkg": [50], "fake": [-5], "data_obs": [66]}
    path = write_template_card(templates, lines)
    assert fit_datacard_poi(path) == pytest.approx(expected_poi, abs=1e-4)


@pytest.mark.parametrize(
    ("template", "message"), [([2, 1, -8], "total of .* is -5"), ([2, 1, -3], "cancel")]
)
def test_load_rejects_template_without_positive_total(template, message, write_template_card):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(write_template_card(NEGATIVE_TEMPLATES | {"fake": template}))


def test_likelihood_with_negative_bin_equals_closed_form(write_template_card):
    """The background becomes [30, 0, 30], which is one bin with 60 events and a signal of 10."""
    templates = {"sig": [5, 0, 5], "bkg": [36, -12, 36], "data_obs": [30, 0, 30]}
    model = hepfit.load(write_template_card(templates))

    def compute_cls(poi_value):
        test_statistic = 2 * (10 * poi_value - 60 * np.log1p(poi_value / 6))
        return 2 * norm.sf(np.sqrt(test_statistic))

    limit = brentq(lambda poi_value: compute_cls(poi_value) - 0.05, 0.1, 10)
    delta_twice_nll = model.twice_nll(build_point(model, r=limit)) - hepfit.fit(model).twice_nll
    assert limit == pytest.approx(1.649, abs=1e-3)
    assert delta_twice_nll == pytest.approx(norm.isf(0.025) ** 2, abs=1e-5)
