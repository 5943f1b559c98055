"""Every reader accepts the usual variants of a file, such as other line ends or compression."""

import gzip
import re

import pytest

TABLES = ["strengths.csv", "matrix.csv", "limits.csv", "response.csv", "penalty.csv"]
JSON_FILES = ["workspace.json", "patch.json", "patchset.json"]
TOML_FILES = ["analysis.toml", "config.toml"]
XML_FILES = ["top.xml", "channel.xml"]
TEXT_FILES = [*JSON_FILES, *TOML_FILES, *XML_FILES, "card.txt", *TABLES, "cls.toys", "grid.jsonl"]
FILES_WITH_NEGATIVE_NUMBERS = ["formula.txt", *(name for name in TABLES if name != "limits.csv")]

# The files that each variant applies to, and the edit that makes it.
VARIANTS = {
    "bom": (TEXT_FILES, lambda text: "\ufeff" + text),
    "crlf": (TEXT_FILES, lambda text: text.replace("\n", "\r\n")),
    "empty lines": (TEXT_FILES, lambda text: "\n" + text.replace("\n", "\n \n")),
    "cr": (["card.txt", *TABLES], lambda text: text.replace("\n", "\r")),
    "tabs": ([*JSON_FILES, *XML_FILES, "card.txt"], lambda text: text.replace(" ", "\t")),
    "comments": ([*TOML_FILES, "card.txt"], lambda text: text.replace("\n", " # 1, 2\n")),
    "title": (["card.txt", *TABLES], lambda text: "Results of 2024,,\n\n" + text),
    "upper-case keywords": (
        ["card.txt"],
        lambda text: re.sub(r"lnN|rate|bin|imax", lambda match: match[0].upper(), text),
    ),
    "separator line": (["card.txt"], lambda text: text.replace("------", "=====", 1)),
    "upper case": (TABLES, str.upper),
    "tab separated": (TABLES, lambda text: text.replace(",", "\t")),
    "decimal comma": (TABLES, lambda text: text.replace(",", ";").replace(".", ",")),
    "minus sign": (FILES_WITH_NEGATIVE_NUMBERS, lambda text: text.replace("-", "\N{MINUS SIGN}")),
}


@pytest.mark.parametrize(
    ("file_name", "edit_text"),
    [
        pytest.param(file_name, edit_text, id=f"{file_name}-{variant}")
        for variant, (file_names, edit_text) in VARIANTS.items()
        for file_name in file_names
    ],
)
def test_reader_gives_same_result_for_variant(file_name, edit_text, reader_cases):
    case = reader_cases[file_name]
    assert case.read_edited(edit_text) == case.read_original()


@pytest.mark.parametrize("file_name", [*JSON_FILES, *TOML_FILES, "card.txt", "top.xml", *TABLES])
def test_reader_accepts_compressed_file_with_upper_case_suffix(file_name, reader_cases):
    case = reader_cases[file_name]
    compressed_path = case.path.with_name(f"{file_name.upper()}.GZ")
    compressed_path.write_bytes(gzip.compress(case.content.encode()))
    assert case.read_file(compressed_path) == case.read_original()
