"""Tests of the command `higgs smeft`."""

import numpy as np
import pytest

from tests.support.cli_output import parse_json_output
from tests.support.csv_files import format_csv_line, write_lines
from tests.support.method_values import CASES, build_covariance

RUN1_COMMAND = ["higgs", "smeft", "lhc-run1", "run1-rare"]


def test_smeft_command_reports_blind_directions(run_cli, tmp_path):
    result = parse_json_output(run_cli(*RUN1_COMMAND, "--plot", tmp_path / "spectrum.png"))
    sigmas = [eigenvector["sigma"] for eigenvector in result["eigenvectors"]]
    assert len(result["blind_directions"]) == 15
    assert sigmas[:15] == pytest.approx([1] * 15)
    assert result["predictions"]["hh"]["blind"]


def test_smeft_command_applies_constraints(run_cli):
    constraints = ["--constraint", "phiW = -2*phiB", "--constraint", "phi"]
    coefficients = parse_json_output(run_cli(*RUN1_COMMAND, *constraints))["coefficients"]
    assert "phi" not in coefficients
    assert coefficients["phiW"]["value"] == pytest.approx(-2 * coefficients["phiB"]["value"])


def test_smeft_command_with_lasso_gives_sparse_solution(run_cli):
    coefficients = parse_json_output(run_cli(*RUN1_COMMAND, "--lasso", 300))["coefficients"]
    values = [coefficient["value"] for coefficient in coefficients.values()]
    assert 0 < np.count_nonzero(values) < 8


def test_smeft_command_computes_plane_of_eigenvectors(run_cli):
    result = parse_json_output(run_cli(*RUN1_COMMAND, "--plane", "W25", "W26"))
    assert result["parameters"] == ["W25", "W26"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--penalty", 0], "15 blind directions"),
        (["--constraint", "phiW * phiB"], "a sum of names times numbers"),
        (["--coefficient", "phig"], "did you mean 'phiG'"),
        (["--lasso", 1, "--plane", "phiG", "phiB"], "no uncertainties"),
    ],
)
def test_smeft_command_rejects_invalid_option(arguments, message, run_cli):
    status, _, error_output = run_cli(*RUN1_COMMAND, *arguments)
    assert status == 2
    assert message in error_output


def test_smeft_command_reads_response_and_penalty_files(run_cli, tmp_path):
    case = CASES["ridge"]
    inputs = case.inputs
    row_ids = [f"m{index}" for index in range(6)]
    correlations = build_covariance(inputs) / np.outer(inputs["sigma"], inputs["sigma"])
    data_lines = ["id,production,decay,mu,err"]
    matrix_lines = [format_csv_line(["id", *row_ids])]
    response_lines = ["Response", "", "ID;a;b;c;d"]
    for index, row_id in enumerate(row_ids):
        data_lines.append(
            f"{row_id},ggF,ZZ,{inputs['mu_measured'][index]},{inputs['sigma'][index]}"
        )
        matrix_lines.append(format_csv_line([row_id, *correlations[index].round(9)]))
        response_lines.append(format_csv_line([row_id, *inputs["H"][index]], ";").replace(".", ","))
    penalty_lines = [",d,c,b,a", "a,,,,1", "b,,,1,", "c,,1,,", "d,1,,,"]

    arguments = [write_lines(tmp_path, *data_lines)]
    arguments += ["--correlation-matrix", write_lines(tmp_path, *matrix_lines, name="matrix")]
    arguments += ["--response", write_lines(tmp_path, *response_lines, name="response")]
    arguments += ["--penalty-matrix", write_lines(tmp_path, *penalty_lines, name="penalty")]
    result = parse_json_output(run_cli("higgs", "smeft", *arguments))
    values = [coefficient["value"] for coefficient in result["coefficients"].values()]
    assert np.array(values) == case.approx(case.expected[0]["c_hat"])
    assert result["predictions"] == {}
