"""The content of one small simulated file for every reader."""

import pyhf

from tests.support.simulated import (
    build_counting_workspace,
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
)

LUMI = {"name": "lumi", "auxdata": [1.0], "sigmas": [0.02], "inits": [1.0], "bounds": [[0.5, 1.5]]}
WORKSPACE = build_counting_workspace(
    47,
    11.5,
    40.25,
    build_normsys("a", 1.1, 0.9),
    build_histosys("h", [42.5], [39]),
    build_modifier("lumi", "lumi"),
    build_modifier("s", "staterror", [2]),
    build_modifier("u", "shapesys", [3]),
    settings=[LUMI],
)
PATCH = [
    {"op": "add", "path": "/channels/0/samples/-", "value": build_sample("extra", [4.5])},
    {"op": "copy", "from": "/channels/0/samples/2/data", "path": "/channels/0/samples/0/data"},
    {"op": "move", "from": "/channels/0/samples/0", "path": "/channels/0/samples/1"},
    {"op": "replace", "path": "/parameters/0/sigmas", "value": [0.03]},
]
PATCHSET = {
    "metadata": {"digests": {"sha256": pyhf.utils.digest(WORKSPACE)}, "labels": ["m"]},
    "patches": [{"metadata": {"name": "light", "values": [100]}, "patch": PATCH}],
}
ANALYSIS = """version = 1
pois = ["k"]
moving_errors = ["s"]
groups.g = ["a", "h"]

[interpolation]
normsys = "code1"
clip = true
reach.h = 0.5

[parameters]
k = { start = 1.5, bounds = [-3.5, 3.5] }
mu = { fixed = true }

[constraints]
u = "gaussian"
k = { mean = 1, sigma = 0.25 }

[formulas]
f = "0.75 * k**2 + 0.25"

[channels.SR]
label = "Signal region"
edges = [100, 200]

[[scale]]
samples = "sig"
formula = "f / 2"
"""
BUILD_CONFIG = """file = "events.root"
flow = "merge"
poi = "mu"
prune = { shape = 0.001 }
data = { histogram = "data" }

[channels.SR]
bins = [2, 0, 1]

[samples.sig]
histogram = "{sample}"
normfactors = "mu"
scale = 1.5

[samples.bkg]
tree = "tree"
variable = "x"
cut = "n > 0"
weight = "w"

[systematics]
lumi_error = { up = 1.02, down = 0.98 }
shift = { samples = "bkg", up.replace.x = "1.2 * x", symmetrize = true, smooth = true }

[parameters]
mu = { start = 1, bounds = [0, 5] }
"""
FORMULA = "sqrt(abs(mu - 3)) * exp(-mu / 2) + pow(2, mu)**2"
CUT = "(n & 1) == 1 && !(0.2 < x < 0.4) || sum(pt[pt > 20]) % 7 > max(pt[0], 3) / count(pt)"
DATACARD = """A simulated search
imax 2 channels
jmax 1
kmax *
------
shapes * a events.root $PROCESS $PROCESS_$SYSTEMATIC
shapes * b FAKE
bin a b
observation -1 12
bin a a b b
process sig bkg sig bkg
process 0 1 0 1
rate -1 60 1.5 8
------
k lnN 1.1 0.9/1.2 - 1.05
s shape - 0.5 - -
flat lnU - - 1.5 -
n gmN 4 - - - 2
p rateParam a bkg 1 [0,5]
p param 1 0.2
f rateParam b sig (@0^2+@1) p,c
c extArg 2
a autoMCStats 10
g group = k s
nuisance edit freeze flat
"""
TOP_XML = """<?xml version="1.0"?>
<!DOCTYPE Combination SYSTEM "HistFactorySchema.dtd">
<Combination OutputFilePrefix="out">
  <Function Name="f" Expression="1+a^2" Dependents="a[1,0,3]"/>
  <Input>channel.xml</Input>
  <Measurement Name="m" Lumi="1.5" LumiRelErr="0.1">
    <POI>mu</POI>
    <ParamSetting Const="True" Val="0.5">alpha_s</ParamSetting>
    <ConstraintTerm Type="Gamma" RelativeUncertainty="0.5">k</ConstraintTerm>
    <ConstraintTerm Type="LogNormal" RelativeUncertainty="0.25">j</ConstraintTerm>
  </Measurement>
</Combination>
"""
CHANNEL_XML = """<Channel Name="SR" InputFile="events.root">
  <Data HistoName="data"/>
  <StatErrorConfig RelErrorThreshold="0.05" ConstraintType="Poisson"/>
  <Sample Name="sig" HistoName="sig">
    <NormFactor Name="mu" Val="1" Low="0" High="9"/>
    <NormFactor Name="f" Val="1" Low="0" High="9"/>
    <OverallSys Name="j" High="1.1" Low="0.9"/>
    <ShapeFactor Name="free"/>
  </Sample>
  <Sample Name="bkg" HistoName="bkg" NormalizeByTheory="True">
    <StatError Activate="True"/>
    <OverallSys Name="k" High="1.3" Low="0.8"/>
    <HistoSys Name="s" HistoNameHigh="bkg_sUp" HistoNameLow="bkg_sDown"/>
    <ShapeSys Name="u" HistoName="relative"/>
  </Sample>
</Channel>
"""
STRENGTHS = """id,production,decay,mu,err_down,err_up,sqrt_s_tev,includes_theory
a,ggF,WW,1.125,0.25,0.5,13,no
b,VBF,WW,-0.5,0.75,0.75,13,no
c,ggF,ZZ,0.875,0.25,0.25,13,no
"""
CORRELATIONS = "id,a,b,c\na,1,-0.25,0.125\nb,-0.25,1,0\nc,0.125,0,1\n"
LIMITS = """channel,mass,observed,expected,cl
one,900,2.5,1.75,0.95
one,1250,1.125,1.5,0.95
two,900,3.5,4.25,0.9
two,1250,2.25,3.5,0.9
"""
RESPONSE = "rate,cW,cB\nggF,1.5,-0.25\nVBF,1250.5,2\nWW,0.125,3\n"
PENALTY = "coefficient,cW,cB\ncW,1.5,-0.25\ncB,-0.25,1250.5\n"
# The values and variances of each histogram in events.root.
HISTOGRAMS = {
    "sig": ([4, 9], [1, 1]),
    "bkg": ([40, 20], [9, 49]),
    "data": ([47, 33], [47, 33]),
    "data_obs": ([47, 33], [47, 33]),
    "relative": ([0.1, 0.2], [0, 0]),
    "bkg_sUp": ([44, 25], [0, 0]),
    "bkg_sDown": ([36, 19], [0, 0]),
}
