"""Tests of reading tables of upper limits."""

import pytest

import hepfit
from hepfit import InputError
from tests.support.csv_files import LIMIT_SCAN_TABLE, LIMIT_TABLE, write_lines, write_text_file


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffLimits, 2011\n\n" + LIMIT_TABLE.replace(",", ";").replace(".", ","),
        LIMIT_TABLE.replace("channel,observed,expected", "Channel, OBS ,Expected Limit"),
        LIMIT_TABLE.replace("\n", ",comment\r\n,,,\r\n"),
        LIMIT_TABLE.replace("\n", ",95%\n").replace("expected,95%", "expected,CL"),
    ],
    ids=["title and decimal comma", "aliases", "comments and empty rows", "level in percent"],
)
def test_reconstruct_accepts_spreadsheet_variants(text, tmp_path):
    expected = hepfit.reconstruct(write_text_file(tmp_path, LIMIT_TABLE)).to_dict()
    assert hepfit.reconstruct(write_text_file(tmp_path, text)).to_dict() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LIMIT_TABLE.replace("3.1", ""), "line 3, observed: expected a number"),
        (LIMIT_TABLE.replace("2.0", "0"), "line 2: expected limits above 0, got 0"),
        (LIMIT_TABLE.replace("3.1", "-3.1"), "line 3: expected limits above 0, got -3.1"),
        (LIMIT_TABLE.replace("taus", "ww"), "line 3: the channel WW appears twice"),
        (
            LIMIT_TABLE.replace("expected", "other"),
            "header row with channel, observed and expected",
        ),
        (LIMIT_TABLE + "Combined,2,1.8", "count twice"),
        (LIMIT_SCAN_TABLE.replace("200", "100"), "appears twice at Mass"),
        ("channel,x,y,observed,expected\nA,1,1,2,2\nA,2,1,2,2", "x and y could be the coordinate"),
        ("channel,observed,expected\n#1,2,2\nB,5,5", "#1.* name or a comment"),
        ("channel\tobserved\texpected\nA\t1,250\t950", "1,250.*thousands"),
        ("channel,mass,observed,expected,efficiency\na,125,2,1.96,0.5\n", "efficiency"),
    ],
)
def test_reconstruct_rejects_invalid_table(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        hepfit.reconstruct(write_text_file(tmp_path, text))


def test_reconstruct_skips_band_column_with_warning(tmp_path):
    path = write_lines(tmp_path, "channel,mass,observed,expected,exp_p1", "a,125,2,1.96,2.7")
    result = hepfit.reconstruct(path)
    assert result.observed == pytest.approx(2)
    assert "exp_p1: not used" in result.warnings[0]


@pytest.mark.parametrize("title", ["Higgs mass", "m_X [GeV]"])
def test_reconstruct_keeps_channels_at_different_masses_apart(title, tmp_path):
    header = f"channel,{title},observed,expected,CL [%]"
    result = hepfit.reconstruct(write_lines(tmp_path, header, "A,125,2,2,90", "B,300,3,3,90"))
    assert result.to_dict()["limit_obs"] == pytest.approx([2, 3])
    assert result.cl == 0.9
