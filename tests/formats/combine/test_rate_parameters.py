"""rateParam, extArg and param lines. The expected fits are those of Combine v10.6."""

import pytest

import hepfit
from tests.support.datacards import FORMULA_LINE, LOG_NORMAL_LINE, TWO_REGION_CARD
from tests.support.imported_models import build_point, fit_datacard_poi


@pytest.mark.parametrize(
    ("lines", "expected_poi"),
    [
        ("c extArg 1\n" + FORMULA_LINE, 0.7),
        ("c extArg 1.1 [const]\n" + FORMULA_LINE, 1.7),
        ("c extArg 1.1 [const]\nc param 1 0.1\n" + FORMULA_LINE, 1.4992),
        ("c rateParam * bkg 2 [2,3]\nc extArg 1.1 [const]", 1.7),
        ("k rateParam sr bkg 1.2 [1.2,3]\nk rateParam cr bkg 1 [0,1.1]", 0.7),
        ("c rateParam cr bkg 1\nf rateParam sr bkg (@0*(1/2.+4/2-1.5)) c", 0.7),
    ],
)
def test_fit_follows_precedence_of_combine(lines, expected_poi, write_card):
    path = write_card(TWO_REGION_CARD + lines)
    assert fit_datacard_poi(path) == pytest.approx(expected_poi, abs=2e-3)


@pytest.mark.parametrize(
    ("param_line", "expected_bounds"),
    [("k param 1 0.05", (0.8, 1.2)), ("k param 1 0.05 [0.5,3]", (0.5, 3))],
)
def test_param_range_replaces_rate_param_range(param_line, expected_bounds, write_card):
    model = hepfit.load(write_card(f"{TWO_REGION_CARD}k rateParam * bkg 2 [0,5]\n{param_line}"))
    parameters = model.parameters
    index = parameters.get_index("k")
    assert (parameters.lower[index], parameters.upper[index]) == pytest.approx(expected_bounds)
    assert parameters.start[index] == 1
    assert "range on a rateParam" in model.warnings[0]


def test_rate_param_multiplies_once_for_each_line(write_card):
    lines = "k rateParam * bkg 1\nk rateParam sr * 1\nr rateParam sr sig 1"
    model = hepfit.load(write_card(TWO_REGION_CARD + lines))
    rates = model.expected_data(build_point(model, k=3, r=2))
    assert rates == pytest.approx([100 * 3, 10 * 2**2 * 3 + 50 * 3**2])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("c extArg 1\nf rateParam * bkg (@0*(1+1/2)) c", r"line 8: 1/2 is 0 in ROOT.* 0\.5"),
        ("c extArg 1\nf rateParam * bkg @0*(-abs(3)/(1+1)) c", r"is -1 in ROOT.* -1\.5"),
        ("c extArg 1\nf rateParam * bkg @0^(4/2/4) c", "4/2/4 is 0 in ROOT"),
        (LOG_NORMAL_LINE + "s param 0 1", "both a lnN and a param"),
        (
            "j rateParam sr bkg 1\nk rateParam cr bkg 1 [0,5]\nk rateParam sr bkg 2 [0,3]",
            "line 9: Combine takes the start and range of k from this line",
        ),
    ],
)
def test_load_rejects_ambiguous_lines(lines, message, write_card):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(write_card(TWO_REGION_CARD + lines))
