"""Every reader names what is wrong with a file, and raises nothing but InputError."""

import json
import random
import re

import pytest

import hepfit
from tests.support.corruption import corrupt_content

CHECKPOINTS = ["cls.toys", "grid.jsonl"]
FILE_NAMES = [
    *["workspace.json", "patch.json", "patchset.json", "analysis.toml", "config.toml"],
    *["top.xml", "channel.xml", "card.txt", "formula.txt", "cut.txt", "copy.root"],
    *["strengths.csv", "matrix.csv", "limits.csv", "response.csv", "penalty.csv"],
    *CHECKPOINTS,
]
CORRUPTION_COUNT = 60


def replace_first(old, new):
    return lambda text: text.replace(old, new, 1)


def replace_content(content):
    return lambda _: content


def encode_utf16(text):
    return text.encode("utf-16")


@pytest.mark.parametrize(
    ("file_name", "edit_text", "message"),
    [
        ("analysis.toml", replace_content(""), "is empty"),
        ("analysis.toml", replace_first("1.5", "9" * 5000), "not valid TOML"),
        ("analysis.toml", encode_utf16, "line 1 is not UTF-8"),
        (
            "workspace.json",
            replace_first("40.25", "1e300"),
            r"sample bkg, data, bin 0: .* below 1e\+50",
        ),
        ("workspace.json", replace_first("0.02", "1e-300"), "lumi: .* too small"),
        ("workspace.json", replace_first(" 2\n", " 1e-300\n"), r"s\[0\]: .* too small"),
        ("formula.txt", replace_content("mu + 1 / 0"), "not finite"),
        ("cut.txt", replace_content("x > 0.5 == n > 1"), "add brackets"),
        ("cut.txt", replace_content("count(pt > 20) > 1"), r"write sum\("),
        ("cut.txt", replace_content("n & 1.5"), "& takes integers"),
        ("cut.txt", replace_content("pt[n] > 1"), "an index is a number"),
        ("config.toml", replace_first("smooth", 'up.replace.ww = "2", smooth'), "did you mean 'w'"),
        ("config.toml", replace_first("0.98", '0.98, part = "shape"'), "a factor has no shape"),
        ("card.txt", encode_utf16, "neither a datacard in UTF-8"),
        ("card.txt", replace_first("shapes", "shape"), "line 6: .* did you mean 'shapes'"),
        (
            "card.txt",
            replace_first("rate -1", "j lnN 2 - - -\nrate -1"),
            "line 13: above the rates",
        ),
        (
            "card.txt",
            replace_first("* a events", "* A events"),
            "no shapes line covers sig in channel a",
        ),
        ("card.txt", replace_first("0 1 0 1", "0 1 O 1"), "line 12: expected a number, got 'O'"),
        ("card.txt", replace_first("1.05", "1_05"), "line 15: expected a number"),
        (
            "card.txt",
            replace_first("c extArg", "f rateParam a sig 1\nc extArg"),
            "a formula and a number",
        ),
        (
            "card.txt",
            replace_first("c extArg", "p param 1 2\nc extArg"),
            "an earlier line defines the param p",
        ),
        ("card.txt", replace_first("freeze flat", "freeze (k|s) ifexists"), "takes only"),
        (
            "channel.xml",
            replace_first("<OverallSys", "OverallSys"),
            "line 4: Sample has the unexpected text",
        ),
        (
            "channel.xml",
            replace_first("<Sample", "<StatErrorConfig/><Sample"),
            "one StatErrorConfig",
        ),
        ("channel.xml", replace_first('"0.8"', '"-0.8"'), "OverallSys k of bkg is negative"),
        ("top.xml", replace_first(">j<", ">k<"), "ConstraintTerm of k appears 2 times"),
        (
            "top.xml",
            replace_first("<Input", '<Function Name="f"/><Input'),
            "Function f appears 2 times",
        ),
        ("strengths.csv", replace_first("13,no", '13,"no'), "line 2 opens a quote"),
        ("strengths.csv", replace_first("1.125", "1e12"), "line 2: .*above 1e-6"),
        ("response.csv", lambda text: text.removesuffix(",3\n"), "line 4 .* truncated"),
        ("limits.csv", replace_first("one,1250", "one.,1250"), r"line 3: .*'one\.'.*'one'"),
        (
            "limits.csv",
            lambda text: text.replace(",", ";").replace("1250", "1,250"),
            "decimals or thousands",
        ),
        ("cls.toys", replace_first('"value":1.0', '"value":1.5'), "line 2 is corrupt"),
        ("grid.jsonl", replace_first('"CLs_obs":0.', '"CLs_obs":0.0'), "line 2 is corrupt"),
    ],
)
def test_reader_names_error(file_name, edit_text, message, reader_cases):
    error = reader_cases[file_name].read_edited(edit_text)
    assert isinstance(error, hepfit.InputError)
    assert re.search(message, str(error))


def test_merge_warns_about_truncated_last_line(reader_cases):
    result, _ = reader_cases["cls.toys"].read_edited(lambda text: text + '{"case":0')
    assert "cls.toys is truncated" in result["warnings"][-1]


@pytest.mark.parametrize("file_name", FILE_NAMES)
def test_reader_returns_result_or_input_error_for_corrupt_file(file_name, reader_cases):
    case = reader_cases[file_name]
    rng = random.Random(0)
    outcomes = [
        case.read_content(corrupt_content(file_name, case.content, rng))
        for _ in range(CORRUPTION_COUNT)
    ]
    results = [outcome for outcome in outcomes if not isinstance(outcome, hepfit.InputError)]
    assert len(results) < CORRUPTION_COUNT
    assert "NaN" not in json.dumps(results)
    if file_name in CHECKPOINTS:
        assert results == [case.read_original()] * len(results)
