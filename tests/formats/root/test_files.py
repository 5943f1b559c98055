"""Errors from opening ROOT files and looking up their objects."""

import pytest

import hepfit


def test_load_rejects_truncated_root_file(write_xml, tmp_path):
    root_path = tmp_path / "h.root"
    content = root_path.read_bytes()
    message = r"h\.root: it is not a ROOT file, or is truncated"
    for size in (0, 50, len(content) // 2, len(content) - 100):
        root_path.write_bytes(content[:size])
        with pytest.raises(hepfit.InputError, match=message):
            hepfit.load(write_xml())


def test_missing_histogram_error_suggests_similar_name(write_xml):
    with pytest.raises(hepfit.InputError, match=r"h\.root: .*did you mean 'rel'"):
        hepfit.load(write_xml('<ShapeSys Name="u" HistoName="rell"/>'))


def test_missing_tree_error_suggests_similar_name(trees):
    message = r"all\.root: there is no tree named 'tre'; did you mean 'tree'"
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.build(trees.build_config(tree="tre"))
