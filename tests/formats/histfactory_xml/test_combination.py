"""Whole XML models, compared with ROOT's fits and with explicit likelihoods."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyhf
import pytest
from scipy.stats import norm, poisson

import hepfit
from tests.support.imported_models import (
    assert_likelihood_shape,
    read_reference_cases,
    require_valid_pyhf_model,
)
from tests.support.simulated import build_normsys, build_sample
from tests.support.xml_models import (
    FUNCTION,
    FUNCTION_FACTOR,
    OVERALL_SYS,
    compute_background_yields,
    format_constraint_term,
)

ROOT_FITS = read_reference_cases("xml/expected.json")
# ROOT stops in the higher of this model's two minima.
TWO_MINIMA_MODEL = "pyhf-multichan_coupledhistosys_histfactory/config/example.xml"
EDGE_CASES = {
    name: case
    for name, case in read_reference_cases("edge_cases/expected.json").items()
    if name.startswith("xml_")
}
FITTED_EDGE_CASES = [name for name, case in EDGE_CASES.items() if "mu" in case["right"]]
BLIND_EDGE_CASES = [name for name in EDGE_CASES if name not in FITTED_EDGE_CASES]


@pytest.mark.parametrize("name", ROOT_FITS)
def test_fit_equals_root(name, reference):
    expected = ROOT_FITS[name]
    model = hepfit.load(reference / "xml" / name)
    result = hepfit.fit(model)
    if name == TWO_MINIMA_MODEL:
        global_minimum = result.twice_nll
        result = hepfit.fit(model.with_parameters(start={"coupled_histosys": -1}), search="off")
        assert global_minimum < result.twice_nll - 1
    estimate = result[expected["poi"]]
    assert estimate.value == pytest.approx(expected["poi_hat"], abs=0.005)
    assert estimate.error == pytest.approx(expected["error"], rel=0.02)


@pytest.mark.parametrize("name", FITTED_EDGE_CASES)
def test_fit_of_edge_case_equals_reference(name, reference):
    case = EDGE_CASES[name]
    result = hepfit.fit(hepfit.load(reference / "edge_cases" / case["input"]))
    assert result["mu"].value == pytest.approx(case["right"]["mu"], abs=case["tolerance"]["mu_abs"])


@pytest.mark.parametrize("name", BLIND_EDGE_CASES)
def test_channel_without_data_is_blind(name, reference):
    case = EDGE_CASES[name]
    model = hepfit.load(reference / "edge_cases" / case["input"])
    (channel,) = model.workspace.channels
    yields = {sample.name: list(sample.nominal) for sample in channel.samples}
    assert yields == case["right"]["nominal_yields"]
    with pytest.raises(hepfit.InputError, match="channel SR"):
        hepfit.fit(model)
    assert hepfit.upper_limit(model, asimov="prefit").expected[2] > 0


def compute_pyhf_normsys_factor(pull):
    sample = build_sample("s", [1.0], build_normsys("k", 1.3, 0.8))
    model = pyhf.Model({"channels": [{"name": "c", "samples": [sample]}]}, poi_name=None)
    (factor,) = model.expected_actualdata([pull])
    return factor


@dataclass(frozen=True)
class ElementCase:
    """Arguments of `write_xml`, and the likelihood as a function of one parameter."""

    xml_fragments: list[str]
    parameter: str
    compute_background_factors: Callable
    compute_log_constraint: Callable

    def compute_log_likelihood(self, value):
        rates = np.add([4, 9], np.multiply(self.compute_background_factors(value), [40, 20]))
        return poisson.logpmf([47, 33], rates).sum() + self.compute_log_constraint(value)


ELEMENT_CASES = {
    "staterror": ElementCase(
        ['<StatError Activate="True"/>'],
        "staterror_SR[1]",
        lambda x: [1, x],
        lambda x: 400 / 9 * (np.log(x) - x),
    ),
    "gaussian shapesys": ElementCase(
        ['<ShapeSys Name="u" HistoName="rel"/>'],
        "u[0]",
        lambda x: [x, 1],
        lambda x: norm.logpdf(x, 1, 0.1),
    ),
    "poisson shapesys": ElementCase(
        ['<ShapeSys Name="u" HistoName="rel" ConstraintType="Poisson"/>'],
        "u[1]",
        lambda x: [1, x],
        lambda x: poisson.logpmf(25, 25 * x),
    ),
    "uniform term": ElementCase(
        [OVERALL_SYS, format_constraint_term("Uniform")],
        "k",
        compute_pyhf_normsys_factor,
        lambda _: 0,
    ),
    "gamma term": ElementCase(
        [OVERALL_SYS, format_constraint_term("Gamma")],
        "beta_k",
        lambda x: compute_pyhf_normsys_factor(2 * (x - 1)),
        lambda x: poisson.logpmf(4, 4 * x),
    ),
    "log-normal term": ElementCase(
        [OVERALL_SYS, format_constraint_term("LogNormal")],
        "alpha_k",
        lambda x: compute_pyhf_normsys_factor(2 * (1.5**x - 1)),
        norm.logpdf,
    ),
    "function": ElementCase(
        [FUNCTION_FACTOR, "", FUNCTION], "a", lambda x: x**2 + x**3, lambda _: 0
    ),
}


@pytest.mark.parametrize("name", ELEMENT_CASES)
def test_element_has_explicit_likelihood_before_and_after_conversion(
    name, write_xml, run_cli, tmp_path
):
    case = ELEMENT_CASES[name]
    xml_path = write_xml(*case.xml_fragments)
    json_path = tmp_path / "w.json"
    status, _, _ = run_cli("convert", xml_path, "--output-file", json_path)
    assert status == 0
    require_valid_pyhf_model(json_path)
    converted_model = hepfit.load(json_path, analysis=tmp_path / "w.analysis.toml")
    for model in (hepfit.load(xml_path), converted_model):
        values = (0.3, 0.8, 1.0, 1.4, 1.7)
        assert_likelihood_shape(model, case.parameter, values, case.compute_log_likelihood)


def test_histosys_is_clipped_at_zero(write_xml):
    model = hepfit.load(write_xml('<HistoSys Name="h" HistoNameHigh="up" HistoNameLow="down"/>'))
    assert model.expected_data([-2, 1, 1])[: model.bin_count] == pytest.approx([4 + 32, 9])


def test_one_sided_histosys_does_not_undershoot_zero(write_xml):
    modifier = '<HistoSys Name="h" HistoNameHigh="up" HistoNameLow="wide"/>'
    model = hepfit.load(write_xml(modifier, background_source='HistoName="wide"'))
    assert compute_background_yields(model, h=-0.3).tolist() == [0, 0]


def test_load_rejects_integer_division_in_function(write_xml):
    path = write_xml(FUNCTION_FACTOR, combination=FUNCTION.replace("a^3", "a*(1/2)"))
    with pytest.raises(hepfit.InputError, match="1/2 is 0 in ROOT"):
        hepfit.load(path)
