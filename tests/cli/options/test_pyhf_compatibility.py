"""Commands written for pyhf give the same numbers."""

import json

import pytest

from tests.support.processes import run_pyhf
from tests.support.simulated import build_counting_workspace, build_normsys


@pytest.mark.parametrize(("command", "tolerance"), [("cls", 1e-4), ("fit --value", 2e-3)])
def test_command_equals_pyhf(command, tolerance, run_cli, write_json):
    workspace = build_counting_workspace(47, 11, 40, build_normsys("a", 1.1, 0.9))
    patch = [{"op": "replace", "path": "/channels/0/samples/0/data", "value": [7.0]}]
    arguments = [*command.split(), write_json(workspace)]
    arguments += ["-p", write_json(patch, "patch.json"), "--measurement", "m"]
    arguments += ["--backend", "numpy", "--optimizer", "scipy", "--optconf", "maxiter=1000"]
    _, output, error = run_cli(*arguments)
    result = json.loads(output)
    expected = json.loads(run_pyhf(*arguments).stdout)
    assert expected.keys() < result.keys()
    for name, values in expected.pop("mle_parameters", {}).items():
        assert result["mle_parameters"][name] == pytest.approx(values, abs=tolerance)
    for key, value in expected.items():
        assert result[key] == pytest.approx(value, abs=tolerance)
    assert "--backend, --optconf and --optimizer scipy" in result["warnings"][-1]
    assert "no effect" in error
