"""`inspect` of a workspace, compared with pyhf's."""

import json
import re

import hepfit
from tests.support.processes import run_pyhf, run_python
from tests.support.simulated import build_counting_workspace, build_modifier, build_normsys

WORKSPACE = build_counting_workspace(
    47, 11, 40, build_normsys("a", 1.1, 0.9), build_modifier("s", "shapesys", [2])
)


def test_inspect_has_keys_and_values_of_pyhf(write_json, tmp_path):
    path = write_json(WORKSPACE)
    run_pyhf("inspect", path, "--output-file", tmp_path / "pyhf.json")
    expected = json.loads((tmp_path / "pyhf.json").read_text())
    result = hepfit.inspect(hepfit.load(path)).to_dict()
    assert {key: result[key] for key in expected} == expected


def test_inspect_of_json_imports_no_root_reader(write_json):
    arguments = ["-X", "importtime", "-m", "hepfit", "inspect", write_json(WORKSPACE)]
    import_log = run_python(*arguments, check=True).stderr
    assert "hepfit.likelihood" in import_log
    assert not re.search(r"uproot|formats\.root\b", import_log)
