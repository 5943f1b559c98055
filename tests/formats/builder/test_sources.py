"""Resolving the files and objects of a build."""

import pytest

import hepfit


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"file": "nowhere.root"}, "there is no file nowhere.root"),
        ({"samples": {"s": {"histogram": "h"}}}, "weight needs a tree"),
        ({"systematics": {"a": {"up": {"replace": {"y": "x"}}}}}, "changes no sample"),
    ],
)
def test_build_rejects_invalid_source(overrides, message, trees):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.build(trees.build_config(**overrides))


def test_build_reads_repeated_file_once(reader_cases, reader_directory):
    case = reader_cases["config.toml"]
    paths = f'["events.root", "../{reader_directory.name}/events.root"]'
    result = case.read_edited(lambda text: text.replace('"events.root"', paths))
    assert result == case.read_original()
