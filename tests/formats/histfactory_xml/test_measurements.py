"""The settings of a Measurement follow the file, with a warning where ROOT does not."""

import numpy as np
import pytest

import hepfit
from tests.support.xml_models import OVERALL_SYS, format_constraint_term


@pytest.mark.parametrize(
    ("measurement", "fixed_names", "warning_texts"),
    [
        ('<ParamSetting Const="True">alpha_k\\ alpha_j</ParamSetting>', {"k", "j"}, []),
        ('<ParamSetting Const="true">alpha_k</ParamSetting>', {"k"}, ["ROOT leaves them free"]),
        ('<ParamSetting Const="True">alpha_k\nalpha_j</ParamSetting>', {"k", "j"}, ["line ends"]),
        ('<ConstraintTerm Type="NoSyst">k</ConstraintTerm>', {"k"}, ["its Type is not"]),
        ('<ConstraintTerm Type="Uniform">k</ConstraintTerm>', set(), ["no RelativeUncertainty"]),
        (format_constraint_term("NoConstraint"), {"k"}, ["it has a RelativeUncertainty"]),
        (
            format_constraint_term("Gamma") + '<ParamSetting Const="True">beta_k</ParamSetting>',
            {"k", "beta_k"},
            ["Gamma"],
        ),
    ],
)
def test_measurement_fixes_listed_parameters(measurement, fixed_names, warning_texts, write_xml):
    modifiers = OVERALL_SYS + OVERALL_SYS.replace('"k"', '"j"')
    model = hepfit.load(write_xml(modifiers, measurement))
    parameters = model.parameters
    assert set(np.array(parameters.labels)[parameters.fixed]) == {"lumi"} | fixed_names
    for text, warning in zip(warning_texts, model.warnings, strict=True):
        assert text in warning


def test_const_attribute_fixes_every_factor_except_poi(write_xml, tmp_path):
    expected_mu = hepfit.fit(hepfit.load(write_xml()))["mu"].value
    path = write_xml('<NormFactor Name="k" Val="1" Low="0" High="9"/>')
    channel_path = tmp_path / "SR.xml"
    channel_path.write_text(channel_path.read_text().replace('High="9"', 'High="9" Const="True"'))
    model = hepfit.load(path)
    assert hepfit.fit(model)["mu"].value == pytest.approx(expected_mu)
    assert ["Const" in warning for warning in model.warnings] == [True, True]
