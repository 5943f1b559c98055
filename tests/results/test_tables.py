"""Users' names stay text in CSV, LaTeX, HTML and on the terminal."""

import csv
import io
import shutil
import subprocess

import pytest

import hepfit
from tests.support.markup_names import FORMULA_NAME, get_markup_report
from tests.support.simulated import build_counting_workspace, build_normsys

ESCAPE_CHARACTER = "\x1b"


@pytest.fixture(params=["pulls", "correlations", "impacts", "yields"])
def tabular_result(request):
    return get_markup_report().parts[request.param]


def test_csv_quotes_spreadsheet_formulas(tabular_result):
    cells = [cell for row in csv.reader(io.StringIO(tabular_result.to_csv())) for cell in row]

    assert any(cell.startswith(f"'{FORMULA_NAME}") for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)


def test_all_formats_escape_control_characters(tabular_result):
    assert ESCAPE_CHARACTER not in str(tabular_result)
    assert ESCAPE_CHARACTER not in tabular_result.to_csv()
    assert ESCAPE_CHARACTER not in tabular_result.to_latex()


def test_latex_escapes_special_characters(tabular_result):
    assert r"\_50\% \& \#1" in tabular_result.to_latex()


@pytest.mark.skipif(shutil.which("latex") is None, reason="LaTeX is not installed")
def test_latex_compiles_without_packages(tabular_result, tmp_path):
    body = tabular_result.to_latex()
    path = tmp_path / "table.tex"
    path.write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}")

    process = subprocess.run(["latex", "-halt-on-error", path.name], cwd=tmp_path)

    assert process.returncode == 0


@pytest.mark.parametrize("compute_result", [hepfit.fit, hepfit.inspect, hepfit.check])
def test_notebook_html_escapes_names(compute_result):
    systematic = build_normsys(f"<script>{ESCAPE_CHARACTER}[2J", 1.1, 1.1)

    result = compute_result(hepfit.load(build_counting_workspace(47, 11, 40, systematic)))

    assert "<script>" not in result._repr_html_()
    assert "&lt;script&gt;" in result._repr_html_()
    assert ESCAPE_CHARACTER not in str(result)
