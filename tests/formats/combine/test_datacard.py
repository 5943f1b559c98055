"""Errors in the text of a datacard."""

import random

import pytest

import hepfit
from tests.support.datacards import COUNTING_CARD, SHAPE_CARD

VALID_LINES = """k LNN - 0.9/1.4
n gmN 4 - 2
p param 1 0.2
p rateParam a bkg 1
* autoMCStats 0
g group = k"""
CORRUPT_TOKENS = ["", "0", "-1", "nan", "1e999", "\n", "*", "@0"]


@pytest.mark.usefixtures("shape_card_templates")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COUNTING_CARD + "k lnN 1.1", "line 13: k has 1 entries for 2 columns"),
        (COUNTING_CARD + "k lnN 1.1 - 1.2", "more entries"),
        (COUNTING_CARD + "k lnN 1,1 -", "line 13: expected a number, got '1,1'"),
        (COUNTING_CARD + "k gmN 5 - 2", "makes it 5 x 2"),
        (COUNTING_CARD + "k trG - 2", "cannot represent k, of the type trG"),
        (COUNTING_CARD + "k param 0 1", "parametric"),
        (COUNTING_CARD + "nuisance edit drop bkg a k", "edit drop"),
        (COUNTING_CARD + "k rateParam b bkg 1", "no process bkg is in a channel b"),
        (COUNTING_CARD.replace("kmax *", "kmax 2"), "kmax is 2, but the card has 0"),
        (COUNTING_CARD[: COUNTING_CARD.index("rate")], "no line of rates"),
        (SHAPE_CARD + "t shape - 1", "did you mean 'bkg125_sUp'"),
        (SHAPE_CARD.replace("-1 -1", "8 40"), "the rate is 40, but .* has the total 34"),
    ],
)
def test_load_rejects_invalid_datacard(text, message, write_card):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(write_card(text), mass=125)


def test_mass_placeholder_requires_mass_option(write_card, run_cli):
    _, _, error = run_cli("fit", write_card(SHAPE_CARD))
    assert "uses $MASS, which requires --mass" in error


def test_mass_option_is_rejected_for_json(run_cli):
    _, _, error = run_cli("fit", "cms-hww-2011", "--mass", 125)
    assert "--mass does not apply to pyhf JSON" in error


def test_load_returns_model_or_input_error_for_corrupt_datacard(write_card):
    rng = random.Random(0)
    tokens = (COUNTING_CARD + VALID_LINES).replace("\n", " \n ").split(" ")
    loaded_count = 0
    for _ in range(300):
        corrupt_tokens = list(tokens)
        corrupt_tokens[rng.randrange(len(tokens))] = rng.choice([*CORRUPT_TOKENS, *tokens])
        try:
            hepfit.load(write_card(" ".join(corrupt_tokens)))
        except hepfit.InputError:
            continue
        loaded_count += 1
    assert 30 < loaded_count < 270
