"""A simulated HistFactory model with one channel."""

from tests.support.imported_models import build_point

# The values and variances of each histogram.
XML_HISTOGRAMS = {
    "sig": ([4, 9], [0, 0]),
    "bkg": ([40, 20], [1, 9]),
    "data": ([47, 33], [47, 33]),
    "rel": ([0.1, 0.2], [0, 0]),
    "up": ([44, 50], [0, 0]),
    "down": ([36, 1], [0, 0]),
    "A/bkg": ([30, 10], [0, 0]),
    "A/rel": ([0.3, 0.3], [0, 0]),
    "A/up": ([33, 14], [0, 0]),
    "A/down": ([27, 8], [0, 0]),
    "mixed": ([-2, 0], [0, 0]),
    "wide": ([0.5, 0], [0, 0]),
    "tiny": ([0.01, 0.002], [1e-4, 4e-4]),
    "three": ([1, 2, 3], [0, 0, 0]),
}
OVERALL_SYS = '<OverallSys Name="k" High="1.3" Low="0.8"/>'
FUNCTION = '<Function Name="f" Expression="TMath::Power(a,2)+a^3" Dependents="a[1,0,3]"/>'
FUNCTION_FACTOR = '<NormFactor Name="f" Val="1" Low="0" High="2"/>'


def format_constraint_term(term_type):
    return f'<ConstraintTerm Type="{term_type}" RelativeUncertainty="0.5">k</ConstraintTerm>'


def write_xml_model(
    directory,
    modifiers="",
    measurement="",
    combination="",
    input_file="h.root",
    background_source='HistoName="bkg"',
):
    """Write the model, with more XML in the background, the measurement and the Combination."""
    (directory / "SR.xml").write_text(
        f'<Channel Name="SR" InputFile="{input_file}"><Data HistoName="data"/>\n'
        '<Sample Name="sig" HistoName="sig"><NormFactor Name="mu" Val="1" Low="0" High="9"/>'
        f'</Sample>\n<Sample Name="bkg" {background_source}>{modifiers}</Sample></Channel>'
    )
    (directory / "top.xml").write_text(
        f'<!DOCTYPE Combination SYSTEM "HistFactorySchema.dtd"><Combination>{combination}'
        '<Input>SR.xml</Input><Measurement Name="m" Lumi="1" LumiRelErr="0.1"><POI>mu</POI>'
        f'<ParamSetting Const="True">Lumi</ParamSetting>{measurement}'
        "</Measurement></Combination>"
    )
    return directory / "top.xml"


def compute_background_yields(model, **values):
    return model.expected_data(build_point(model, mu=0, **values))[: model.bin_count]
