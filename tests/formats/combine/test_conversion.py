"""Each type of datacard line, compared with its explicit likelihood."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyhf
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import norm, poisson

import hepfit
from tests.support.datacards import (
    COUNTING_CARD,
    LOG_NORMAL_LINE,
    SHAPE_CARD,
    SHAPE_CARD_TEMPLATES,
    SIGNAL_TEMPLATE,
    TWO_REGION_CARD,
    compute_log_normal_factor,
    compute_smooth_step,
)
from tests.support.imported_models import (
    assert_likelihood_shape,
    fit_datacard_poi,
    require_valid_pyhf_model,
)

GROUP_LINES = "j lnN - 1.3\nk lnN 1.2 -\nsys group = j\nsys group += k"


def get_background_template(suffix=""):
    values, _ = SHAPE_CARD_TEMPLATES[f"bkg125{suffix}"]
    return np.array(values)


def compute_morphed_background(pull, factor):
    nominal = get_background_template()
    up = get_background_template("_sUp")
    down = get_background_template("_sDown")
    up_kappa = up.sum() / nominal.sum()
    down_kappa = down.sum() / nominal.sum()
    up_shift = up / up_kappa - nominal
    down_shift = down / down_kappa - nominal
    step = compute_smooth_step(factor * pull / min(factor, 1))
    shape = nominal + factor * pull / 2 * (up_shift - down_shift + (up_shift + down_shift) * step)
    return compute_log_normal_factor(pull, up_kappa**factor, down_kappa**factor) * shape


@dataclass(frozen=True)
class LineCase:
    """The likelihood as a function of one parameter."""

    parameter: str
    compute_background: Callable
    compute_log_constraint: Callable = lambda _: 0


LINE_CASES = {
    "k lnN - 1.3 a comment": LineCase("k", lambda x: 8 * 1.3**x, norm.logpdf),
    "k LNN - 0.9/1.4": LineCase(
        "k", lambda x: 8 * compute_log_normal_factor(x, 1.4, 0.9), norm.logpdf
    ),
    "k lnU - 2": LineCase("k", lambda x: 8 * 2**x),
    "k gmN 4 - 2": LineCase("k", lambda x: 2 * x, lambda x: poisson.logpmf(4, x)),
    "k rateParam * b* 1 [0,5]": LineCase("k", lambda x: 8 * x),
    "k param 1 0.2\nk rateParam a bkg 1": LineCase(
        "k", lambda x: 8 * x, lambda x: norm.logpdf(x, 1, 0.2)
    ),
    "f rateParam a bkg (@0^2+@1) k,c\nk extArg 1 [0,3]\nc extArg 2 [const]": LineCase(
        "k", lambda x: 8 * (x**2 + 2)
    ),
    "s shape - 1": LineCase("s", lambda x: compute_morphed_background(x, 1), norm.logpdf),
    "s shape - 0.5": LineCase("s", lambda x: compute_morphed_background(x, 0.5), norm.logpdf),
    "s shape? - 2": LineCase("s", lambda x: compute_morphed_background(x, 2), norm.logpdf),
}


@pytest.mark.usefixtures("shape_card_templates")
@pytest.mark.parametrize("lines", LINE_CASES)
def test_line_has_explicit_likelihood_before_and_after_conversion(
    lines, write_card, run_cli, tmp_path
):
    case = LINE_CASES[lines]
    has_shapes = "shape" in lines
    counts = [33, 9] if has_shapes else 12
    signal = np.array([2, 6]) if has_shapes else 3

    def compute_log_likelihood(value):
        log_probabilities = poisson.logpmf(counts, signal + case.compute_background(value))
        return np.sum(log_probabilities) + case.compute_log_constraint(value)

    card_path = write_card((SHAPE_CARD if has_shapes else COUNTING_CARD) + lines)
    json_path = tmp_path / "w.json"
    analysis_path = tmp_path / "w.toml"
    output_options = ["--output-file", json_path, "--analysis-file", analysis_path]
    status, _, _ = run_cli("convert", card_path, "--mass", 125, *output_options)
    assert status == 0
    require_valid_pyhf_model(json_path)
    for model in (hepfit.load(card_path, mass=125), hepfit.load(json_path, analysis=analysis_path)):
        values = (0.1, 0.3, 0.45, 0.7, 1.0)
        assert_likelihood_shape(model, case.parameter, values, compute_log_likelihood)


def test_fixing_group_removes_its_systematics(write_card, run_cli):
    _, expected_output, _ = run_cli("limit", write_card(COUNTING_CARD))
    _, output, _ = run_cli("limit", write_card(COUNTING_CARD + GROUP_LINES), "--fix", "sys")
    assert json.loads(output)["limit_obs"] == pytest.approx(
        json.loads(expected_output)["limit_obs"]
    )


def test_grid_accepts_datacards_as_points(write_card, run_cli):
    paths = [write_card(f"{COUNTING_CARD}k lnU - {kappa}", f"m{kappa}.dat") for kappa in (2, 3)]
    _, output, _ = run_cli("grid", *paths)
    cls_values = [point["CLs_obs"] for point in json.loads(output)["points"].values()]
    expected_values = [hepfit.hypotest(hepfit.load(path)).cls for path in paths]
    assert cls_values == pytest.approx(expected_values, rel=1e-4)


def test_higgs_fit_accepts_datacard(write_card, run_cli):
    path = write_card(COUNTING_CARD + GROUP_LINES)
    _, output, _ = run_cli("higgs", "fit", path, "--model", "mu-decay")
    assert json.loads(output)["mle_parameters"]["mu_WW"] == [pytest.approx(4 / 3, abs=1e-3)]


@pytest.mark.parametrize(
    ("observations", "rates", "lines", "name", "expected_value"),
    [
        ("5050 100", "10 50 100", "", "r", 500),
        ("3e7 3e7", "10 1 1", "k rateParam * bkg 1", "k", 3e7),
        ("72 130", "10 50 -100", "k rateParam cr bkg -1", "k", -1.3),
        ("72 2000", "10 50 2", "g gmN 2 - - 1", "g", 1001),
    ],
)
def test_fit_ignores_unstated_bounds(observations, rates, lines, name, expected_value, write_card):
    text = TWO_REGION_CARD.replace("72 130", observations).replace("10 50 100", rates) + lines
    result = hepfit.fit(hepfit.load(write_card(text)))
    assert result[name].value == pytest.approx(expected_value, rel=1e-4)


def test_log_normal_pull_exceeds_seven(write_card):
    text = TWO_REGION_CARD.replace("72 130", "72 15000").replace("50 100", "50 10000")
    result = hepfit.fit(hepfit.load(write_card(text + "s lnN - - 1.03")))
    expected_pull = minimize_scalar(lambda x: x**2 / 2 - poisson.logpmf(15000, 1e4 * 1.03**x)).x
    assert expected_pull > 12
    assert result["s"].value == pytest.approx(expected_pull, abs=1e-3)


def test_shape_pull_exceeds_four(write_template_card):
    """The expected value is from Combine v10.6."""
    templates = {
        "sig": SIGNAL_TEMPLATE,
        "bkg": [1000, 500, 200],
        "data_obs": [850, 900, 230],
        "bkg_jUp": [990, 520, 200],
        "bkg_jDown": [1010, 480, 200],
    }
    path = write_template_card(templates, "j shape - 1")
    assert fit_datacard_poi(path) == pytest.approx(6.5872, abs=4e-3)


def test_converted_json_is_finite_and_fits_in_pyhf(write_card, tmp_path):
    text = TWO_REGION_CARD.replace("10 50 100", "10 0.5 1") + LOG_NORMAL_LINE
    json_path = tmp_path / "w.json"
    hepfit.convert(write_card(text + "k rateParam * bkg 100")).save(json_path)
    workspace = pyhf.Workspace(json.loads(json_path.read_text(), parse_constant=pytest.fail))
    pyhf_model = workspace.model()
    best_fit = pyhf.infer.mle.fit(workspace.data(pyhf_model), pyhf_model)
    assert best_fit[pyhf_model.config.poi_index] == pytest.approx(0.7, abs=0.02)
    model = hepfit.load(json_path, analysis=tmp_path / "w.analysis.toml")
    assert np.isinf(model.parameters.upper).all()
