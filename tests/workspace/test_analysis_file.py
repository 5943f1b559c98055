"""The schema of the analysis file."""

import numpy as np
import pytest

import hepfit
from hepfit.workspace.analysis_file import read_analysis
from tests.support.patchsets import build_base_workspace


def test_analysis_file_may_have_byte_order_mark(tmp_path):
    path = tmp_path / "analysis.toml"
    path.write_text('version = 1\n[interpolation]\nnormsys = "code1"\n', encoding="utf-8-sig")
    model = hepfit.load(build_base_workspace(), analysis=path)
    assert model.expected_data([0, 0, 0.5, 1])[0] == pytest.approx(40 * 1.1**0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "reads version 1"),
        ("[interpolation", "not valid TOML"),
        ("[interpolations]", "did you mean 'interpolation'"),
        ('interpolation.normsys = "code0"', "normsys: expected one of 'code4', .*, got 'code0'"),
        ('interpolation.by_name.normsys.h = "code1"', "no normsys named 'h'"),
        ("interpolation.reach.h = 0", r"reach\.h: expected a number above 0.*, got 0"),
        ("interpolation.clip = 1", "clip: expected true or false, got 1"),
        ('parameters.a.start = "x"', r"toml, parameters\.a, start: expected a finite .*, got 'x'"),
        ("parameters.a.start = nan", "start: expected a finite number .*, got nan"),
        ("parameters.a.fixd = true", r"parameters\.a: .* did you mean 'fixed'"),
        ("parameters.a.bounds = [2, 1]", r"parameters\.a, bounds: expected \[low, high\]"),
        ('mask = ["SR", 3]', "mask 1: expected a string, got 3"),
        ("groups = 3", "groups: expected an object, got 3"),
        ('[[scale]]\nsamples = "sig"', "scale 0: missing 'formula'"),
        ("constraints.mu = { mean = 1 }", r"toml, constraints\.mu: missing 'sigma'"),
        ("constraints.mu = { events = -2 }", "events: expected a number above 0.*, got -2"),
        ('constraints.mu.type = "cauchy"', "no constraint type named 'cauchy'"),
    ],
)
def test_analysis_file_error_names_key_and_value(text, message, tmp_path):
    path = tmp_path / "analysis.toml"
    path.write_text(text)
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(build_base_workspace(), analysis=path)


def test_read_analysis_accepts_numpy_values_and_tuples():
    settings = {"start": np.float32(0.5), "bounds": np.array([0, np.inf])}
    analysis = read_analysis({"parameters": {"k": settings}, "mask": ("SR",)})
    expected = {"parameters": {"k": {"start": 0.5, "bounds": [0, np.inf]}}, "mask": "SR"}
    assert analysis == read_analysis(expected)


def test_analysis_gives_mass_and_energy_to_workspace():
    model = hepfit.load(build_base_workspace(), analysis={"mass": 120, "sqrt_s": 8})
    assert model.workspace.mass == 120
    assert model.workspace.sqrt_s == 8
