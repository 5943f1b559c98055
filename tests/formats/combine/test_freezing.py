"""Freeze lines. The expected fits are those of Combine v10.6."""

import pytest

import hepfit
from tests.support.datacards import FORMULA_LINE, LOG_NORMAL_LINE, TWO_REGION_CARD
from tests.support.imported_models import fit_datacard_poi


@pytest.mark.parametrize(
    ("lines", "expected_poi"),
    [
        (LOG_NORMAL_LINE + "nuisance edit freeze .*", 2.2),
        ("g gmN 4 - 12.5 -\nnuisance edit freeze g", 0.95),
        ("a1 lnN - 1.1 -\nnuisance edit freeze a.*\na2 lnN - 1.1 1.1", 1.4596),
        (LOG_NORMAL_LINE + "k rateParam * bkg 1\nnuisance edit freeze .*", 1.4596),
    ],
)
def test_freeze_fixes_same_parameters_as_combine(lines, expected_poi, write_card):
    path = write_card(TWO_REGION_CARD + lines)
    assert fit_datacard_poi(path) == pytest.approx(expected_poi, abs=2e-3)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("nuisance edit freeze s\n" + LOG_NORMAL_LINE, "line 7: above this line"),
        (LOG_NORMAL_LINE + "nuisance edit freeze s*", r"takes only \., \.\*"),
        (LOG_NORMAL_LINE + "nuisance edit freeze r", "no parameter named 'r'"),
        ("c extArg 1\n" + FORMULA_LINE + "nuisance edit freeze f", "freeze its inputs c"),
    ],
)
def test_load_rejects_invalid_freeze_line(lines, message, write_card):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(write_card(TWO_REGION_CARD + lines))
