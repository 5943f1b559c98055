"""The modifiers of a systematic."""

import numpy as np
import pytest

import hepfit
from tests.support.histograms import fill_histogram, get_validated_samples

NOMINAL = [10, 20, 30]
UP = np.array([10, 26, 30])
SMOOTHED_UP = np.array([11.5, 23, 32.25])


def test_model_equals_varied_histogram_at_unit_pull(trees):
    systematic = {"up": {"replace": {"x": "1.1 * x"}}, "down": {"weight": "1 - n / 20"}}
    config = trees.build_config(systematics={"a": systematic}, cut="x > 30")
    model = hepfit.load(hepfit.build(config))
    values = trees.events["x"].astype(float)
    weights = trees.events["w"]
    variations = {1: (1.1 * values, weights), -1: (values, weights * (1 - trees.events["n"] / 20))}
    for pull, (varied_values, varied_weights) in variations.items():
        point = model.with_parameters(start={"a": pull}).parameters.start
        expected = fill_histogram(varied_values, varied_weights * (varied_values > 30))
        assert model.expected_data(point)[: model.bin_count] == pytest.approx(expected.values())


@pytest.mark.parametrize(
    ("options", "prune", "expected_modifiers"),
    [
        ({}, {}, {"normsys": (1.1, 1), "histosys": (UP / 1.1, NOMINAL)}),
        ({"symmetrize": True, "part": "normalization"}, {}, {"normsys": (1.1, 0.9)}),
        ({"smooth": True, "part": "shape"}, {}, {"histosys": (SMOOTHED_UP * 60 / 66.75, NOMINAL)}),
        ({}, {"shape": 0.2}, {"normsys": (1.1, 1)}),
        ({}, {"shape": 0.2, "normalization": 0.2}, {}),
    ],
)
def test_build_applies_options_of_systematic(options, prune, expected_modifiers):
    config = {
        "prune": prune,
        "channels": {"SR": {}},
        "samples": {"b": {"histogram": np.array(NOMINAL)}},
        "systematics": {"a": {"up": {"histogram": {"SR": UP.tolist()}}} | options},
    }
    sample = get_validated_samples(hepfit.build(config))["b"]
    assert sample.keys() - {"yields"} == expected_modifiers.keys()
    for modifier_type, expected_data in expected_modifiers.items():
        data = list(sample[modifier_type].values())
        assert np.array(data) == pytest.approx(np.array(expected_data))
