"""Tests of reading tables of signal strengths and their correlation matrices."""

import numpy as np
import pytest

import hepfit
from hepfit import InputError, higgs
from tests.support.csv_files import CORRELATION_MATRIX, STRENGTH_TABLE, write_lines, write_text_file


@pytest.mark.parametrize(
    "text",
    [
        STRENGTH_TABLE.replace(",", ";").replace(".", ","),
        STRENGTH_TABLE.replace(",", "\t").replace("\n", "\r\n"),
        "\ufeffMy results\n\n" + STRENGTH_TABLE.replace("\n", "\n,,,,,\n"),
        STRENGTH_TABLE.replace("err_down,err_up", "Err Down, ERR-UP").replace("ggF", "ggH"),
        STRENGTH_TABLE.replace("1.2,0.2", "1.2,-0.2"),
    ],
    ids=["decimal comma", "tabs", "title and empty rows", "aliases", "signed uncertainty"],
)
def test_read_table_accepts_spreadsheet_variants(text, tmp_path):
    expected_rows = higgs.read_table(write_text_file(tmp_path, STRENGTH_TABLE)).rows
    assert higgs.read_table(write_text_file(tmp_path, text)).rows == expected_rows


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "message"),
    [
        ("1.2", "high", "line 2, mu: expected a number"),
        ("0.3,0.3", "0,0.3", "line 3: expected uncertainties above 0, got 0"),
        ("gammagamma", "gammagama", "did you mean 'gammagamma'"),
        ("b,", "a,", "row a appears 2 times"),
        ("mu,", "strength,", "no header row with mu"),
        ("0.8", "0,8", "line 3 has more cells than the header"),
    ],
)
def test_read_table_rejects_invalid_cell(valid_text, invalid_text, message, tmp_path):
    path = write_text_file(tmp_path, STRENGTH_TABLE.replace(valid_text, invalid_text))
    with pytest.raises(InputError, match=message):
        higgs.read_table(path)


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("err_syst", "0.3"),
        ("f_VH", "0.1"),
        ("weight", "2"),
        ("cms_energy", "8 TeV"),
        ("theory_included", "yes"),
        ("compositon", "ggF_ZZ:1"),
        ("mass", "300"),
    ],
)
def test_read_table_rejects_unused_data_column(title, cell, tmp_path):
    path = write_lines(tmp_path, f"production,decay,mu,err,{title}", f"ggF,ZZ,1,0.2,{cell}")
    with pytest.raises(InputError, match=title):
        higgs.read_table(path)


def test_read_table_accepts_descriptive_columns(tmp_path):
    header = ",production,decay,mu,err,year,arxiv,#weight,contact,mh_gev"
    path = write_lines(tmp_path, header, "0,ggF,ZZ,1.5,0.2,2022,2207.00092,3,Ada,125.09")
    (row,) = higgs.read_table(path).rows
    assert row.mu == 1.5


def test_read_table_rejects_numbers_without_title(tmp_path):
    path = write_lines(tmp_path, "production,decay,mu,err,", "ggF,ZZ,1,0.2,0.3")
    with pytest.raises(InputError, match="line 2: column 5"):
        higgs.read_table(path)


def test_read_table_rejects_energy_of_zero(tmp_path):
    path = write_lines(tmp_path, "production,decay,mu,err,sqrt_s_tev", "ggF,ZZ,1,0.2,0")
    with pytest.raises(InputError, match="TeV, got 0"):
        higgs.read_table(path)


def test_fraction_columns_accept_combine_names(tmp_path):
    path = write_lines(
        tmp_path, "id,decay,mu,err,f_ggH,f_qqH", "a,ZZ,0.96,0.14,0.9,0.1", "b,WW,1.6,0.2,0.4,0.6"
    )
    fit = hepfit.fit(higgs.load(path, "mu-production"))
    expected = np.linalg.solve([[0.9, 0.1], [0.4, 0.6]], [0.96, 1.6])
    assert [fit["mu_ggF"].value, fit["mu_VBF"].value] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("matrix_text", "message"),
    [
        (CORRELATION_MATRIX.replace("0.4", "40"), "between -1 and 1"),
        (CORRELATION_MATRIX.replace("0.4", "1"), "not positive definite"),
        (CORRELATION_MATRIX.replace("b,0.4,1\n", ""), "no line for b"),
        ("id,a,b,c\na,1,0,0.5\nb,0,1,0.5\n", r"column c\b"),
    ],
)
def test_read_table_rejects_invalid_correlation_matrix(matrix_text, message, tmp_path):
    matrix_path = write_text_file(tmp_path, matrix_text, "matrix.csv")
    with pytest.raises(InputError, match=message):
        higgs.read_table(write_text_file(tmp_path, STRENGTH_TABLE), matrix_path)
