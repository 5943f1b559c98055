"""Errors in the syntax of an XML file."""

import pytest

import hepfit


@pytest.mark.parametrize(
    ("fragments", "message"),
    [
        (
            {"modifiers": '<OverallSys Name="u" High="x" Low="1"/>'},
            "line 3, High: expected a number",
        ),
        ({"modifiers": '<OverallSys Name="u" Hi="1"/>'}, "did you mean 'High'"),
        ({"modifiers": "<Shape/>"}, "no element named 'Shape'"),
        ({"modifiers": "<"}, "not valid XML"),
        ({"combination": "&outside;"}, "entity outside"),
    ],
)
def test_load_rejects_invalid_xml(fragments, message, write_xml):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(write_xml(**fragments))


@pytest.mark.parametrize("declaration", ['"aaaaaaaaaa"', 'SYSTEM "SR.xml"'])
def test_load_rejects_entity_declaration(declaration, tmp_path):
    text = f"<!DOCTYPE Combination [<!ENTITY e {declaration}>]><Combination>&e;</Combination>"
    (tmp_path / "top.xml").write_text(text)
    with pytest.raises(hepfit.InputError, match="entities are not expanded"):
        hepfit.load(tmp_path / "top.xml")
