"""The parameters that autoMCStats adds."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import poisson

import hepfit
from tests.support.datacards import SHAPE_CARD
from tests.support.imported_models import get_free_labels


@pytest.mark.usefixtures("shape_card_templates")
def test_threshold_selects_pooled_bins(write_card):
    """The background has 100 and 4 effective events, so only the first bin is pooled."""
    model = hepfit.load(write_card(SHAPE_CARD + "* autoMCStats 10"), mass=125)
    parameters = model.parameters
    sigma = parameters.constraint_widths[parameters.get_index("prop_bina[0]")]
    tau = parameters.constraint_widths[parameters.get_index("prop_bina_ggH_hww_poisson[1]")]
    values = {
        "r": 2,
        "prop_bina[0]": 1 + sigma,
        "prop_bina_ggH_hww_poisson[1]": 1 + tau**-0.5,
        "prop_bina_bkg_poisson[1]": 1.5,
    }
    assert get_free_labels(model) == values.keys()
    point = parameters.start.copy()
    for label, value in values.items():
        point[parameters.get_index(label)] = value
    expected_yields = [4 + 30 + np.sqrt(4 * 0.5 + 9), 2 * 8 + 6]
    assert model.expected_data(point)[: model.bin_count] == pytest.approx(expected_yields)


def test_pooled_pull_exceeds_seven(write_template_card):
    templates = {"sig": [5, 0], "bkg": ([100, 100], [1, 100]), "data_obs": [105, 400]}
    result = hepfit.fit(hepfit.load(write_template_card(templates, "a autoMCStats 0")))
    expected_pull = minimize_scalar(
        lambda x: x**2 / 2 - poisson.logpmf(400, 100 + 10 * x), bounds=(0, 50), method="bounded"
    ).x
    assert expected_pull > 9
    assert result["prop_bina[1]"].value == pytest.approx(1 + expected_pull / 10, abs=1e-3)


@pytest.mark.parametrize(
    ("lines", "expected_labels"),
    [
        ("", {"prop_bina[0]"}),
        ("k rateParam a qcd 100", {"k", "prop_bina_bkg[0]", "prop_bina_qcd_poisson[0]"}),
        (
            "k extArg 10\nf rateParam a qcd @0^2 k",
            {"k", "prop_bina_bkg[0]", "prop_bina_qcd_poisson[0]"},
        ),
    ],
)
def test_pooling_uses_start_values(lines, expected_labels, write_template_card):
    """The bin has 51**2 / 2 effective events, or 150**2 / 10001 with the factor 100."""
    templates = {"sig": [5], "bkg": ([50], [1]), "qcd": ([1], [1]), "data_obs": [60]}
    model = hepfit.load(write_template_card(templates, f"{lines}\na autoMCStats 10"))
    assert get_free_labels(model) == {"r"} | expected_labels
    assert get_free_labels(model.with_parameters(fix={"autoMCStats": None})) <= {"r", "k"}


def test_pooling_uses_floored_templates(write_template_card):
    """With the floor the second bin has 20**2 / 25 = 16 effective events, and 6 without it."""
    templates = {
        "sig": [2, 5],
        "bkg": ([100, 20], [1, 9]),
        "fake": ([20, -8], [1, 16]),
        "fake_jUp": [21, -8],
        "fake_jDown": [19, -8],
        "data_obs": [120, 25],
    }
    pooled_model = hepfit.load(write_template_card(templates, "j shape - - 1\na autoMCStats 10"))
    assert get_free_labels(pooled_model) == {"r", "j", "prop_bina[0]", "prop_bina[1]"}
    separate_model = hepfit.load(write_template_card(templates, "j shape - - 1\na autoMCStats 20"))
    assert {"prop_bina_fake[1]", "prop_bina_bkg[1]"} <= get_free_labels(separate_model)
