"""Simulated files with the names that the manual's examples use."""

import gzip
import json
from pathlib import Path

from pyhf.writexml import writexml

from hepfit.workspace.digest import compute_digest
from tests.support.simulated import build_counting_workspace, build_normsys

DATACARD = """imax 2
bin ww zz
observation 60 12
bin ww ww zz zz
process ggH_hww other qqH_hzz other
process 0 1 -1 1
rate 20 40 6 5
lumi lnN 1.02 1.02 1.02 1.02
"""
SIGNAL_MASSES = ((300, 0), (300, 200), (700, 0), (700, 400))
HIGGS_CHANNELS = ("ggF_ZZ", "VBF_WW", "ttH_bb", "ZH_tautau", "ggF_gammagamma")


def write_manual_files():
    """Write all files to the working directory."""
    background = build_counting_workspace(50, 9, 50, build_normsys("a", 1.1, 0.9))
    _write_json("BkgOnly.json", background)
    _write_signals(background)
    _write_higgs_tables()
    Path("datacard.txt").write_text(DATACARD)
    Path("config").mkdir()
    background["measurements"][0]["name"] = "GaussExample"
    Path("config/example.xml").write_bytes(writexml(background, "config", "config", "export"))


def _write_json(name, content):
    Path(name).write_text(json.dumps(content))


def _write_signals(background):
    patches = []
    for heavy_mass, light_mass in SIGNAL_MASSES:
        signal_yield = 9e3 / heavy_mass
        patch = [{"op": "replace", "path": "/channels/0/samples/0/data", "value": [signal_yield]}]
        name = f"C1N2_Wh_hbb_{heavy_mass}_{light_mass}"
        metadata = {"name": name, "values": [heavy_mass, light_mass]}
        patches.append({"metadata": metadata, "patch": patch})
        _write_json(f"patch.{heavy_mass}_{light_mass}.json", patch)
        _write_json(f"mass_{heavy_mass}.json", build_counting_workspace(50, signal_yield, 50))
    metadata = {"digests": {"sha256": compute_digest(background)}, "labels": ["m1", "m2"]}
    _write_json("patchset.json", {"metadata": metadata, "patches": patches})
    Path("patchset.json.gz").write_bytes(gzip.compress(Path("patchset.json").read_bytes()))


def _write_higgs_tables():
    strength_lines = ["production,decay,mu,err"]
    matrix_lines = [",".join(["id", *HIGGS_CHANNELS])]
    for channel in HIGGS_CHANNELS:
        production, decay = channel.split("_")
        strength_lines.append(f"{production},{decay},1.1,0.2")
        correlations = ["1" if column == channel else "0.1" for column in HIGGS_CHANNELS]
        matrix_lines.append(",".join([channel, *correlations]))
    Path("mine.csv").write_text("\n".join(strength_lines))
    Path("matrix.csv").write_text("\n".join(matrix_lines))
