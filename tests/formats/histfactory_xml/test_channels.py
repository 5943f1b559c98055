"""The samples and modifiers of an XML channel."""

import json

import pyhf
import pytest
import uproot

import hepfit
from hepfit.results.warnings import WarningCode
from tests.support.histograms import write_histograms
from tests.support.xml_models import compute_background_yields

STAT_ERROR = '<StatError Activate="True"/>'


def test_staterror_fixes_bins_below_threshold(write_xml):
    parameters = hepfit.load(write_xml(STAT_ERROR)).parameters
    assert parameters.fixed[parameters.slices["staterror_SR"]].tolist() == [True, False]


def test_convert_reports_effect_of_staterror_settings(write_xml):
    conversion = hepfit.convert(write_xml(STAT_ERROR))
    pyhf_workspace = pyhf.Workspace(conversion.workspace)
    pyhf_model = pyhf_workspace.model()
    pyhf_point = pyhf.infer.mle.fit(pyhf_workspace.data(pyhf_model), pyhf_model)
    shifted_mu = hepfit.fit(conversion.model)["mu"].value + conversion.best_fit["shift"]
    assert shifted_mu == pytest.approx(pyhf_point[pyhf_model.config.poi_index], abs=1e-3)
    assert "the constraints of staterror_SR" in conversion.warnings[-1]


@pytest.mark.parametrize("source", ['HistoPath="A/"', 'InputFile="other.root"'])
def test_modifiers_inherit_source_of_sample(source, write_xml, tmp_path):
    with uproot.open(tmp_path / "h.root") as file:
        write_histograms(tmp_path / "other.root", dict(file["A"].items(cycle=False)))
    modifiers = (
        '<HistoSys Name="h" HistoNameHigh="up" HistoNameLow="down" HistoPathLow="" '
        'HistoFileLow="h.root"/><ShapeSys Name="u" HistoName="rel"/>'
        '<StatError Activate="True" HistoName="rel"/><ShapeFactor Name="f" HistoName="rel"/>'
    )
    model = hepfit.load(write_xml(modifiers, background_source=f'HistoName="bkg" {source}'))
    assert compute_background_yields(model, h=1, f=1) == pytest.approx([33, 14])
    assert compute_background_yields(model, h=-1, f=1) == pytest.approx([36, 1])
    parameters = model.parameters
    widths = parameters.constraint_widths
    assert widths[parameters.slices["u"]] == pytest.approx([0.3, 0.3])
    assert widths[parameters.slices["staterror_SR"]] == pytest.approx([0.3**-2, 0.3**-2])
    assert parameters.start[parameters.slices["f"]] == pytest.approx([0.3, 0.3])


@pytest.mark.parametrize(
    ("modifier", "name", "expected_value"),
    [
        ('<ShapeFactor Name="f"/>', "f[1]", 33 / 0.002),
        ('<ShapeFactor Name="f" HistoName="bkg"/>', "f[1]", 33 / 0.002),
        ('<NormFactor Name="f"/>', "f", 80 / 0.012),
        (STAT_ERROR, "staterror_SR[1]", (33 + 0.01) / (0.002 + 0.01)),
    ],
)
def test_fit_ignores_unstated_bounds(modifier, name, expected_value, write_xml):
    measurement = '<ParamSetting Const="True" Val="0">mu</ParamSetting>'
    path = write_xml(modifier, measurement, background_source='HistoName="tiny"')
    assert hepfit.fit(hepfit.load(path))[name].value == pytest.approx(expected_value, rel=1e-3)
    finite_json = json.dumps(hepfit.convert(path).workspace, allow_nan=False)
    pyhf.Workspace(json.loads(finite_json)).model()


def test_poisson_shapesys_is_free_without_positive_yield(write_xml):
    modifier = '<ShapeSys Name="u" HistoName="rel" ConstraintType="Poisson"/>'
    parameters = hepfit.load(write_xml(modifier, background_source='HistoName="mixed"')).parameters
    assert not parameters.fixed[parameters.slices["u"]].any()
    assert parameters.auxdata[parameters.slices["u"]] == pytest.approx([100, 25])


def test_wide_gaussian_constraint_warns_about_truncation_in_root(write_xml):
    (warning,) = hepfit.load(write_xml('<ShapeSys Name="u" HistoName="wide"/>')).warnings
    assert "ROOT truncates it at 0" in warning
    assert warning.code is WarningCode.ROOT_DIFFERENCE
    assert warning.subjects == ("u",)


def test_load_rejects_modifier_with_other_bin_count(write_xml):
    with pytest.raises(hepfit.InputError, match=r"three has 3 bins, but .* has 2"):
        hepfit.load(write_xml('<ShapeSys Name="u" HistoName="three"/>'))
