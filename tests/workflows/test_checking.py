"""`check` finds the errors that `load` does not look for."""

import pytest

from tests.support.simulated import build_counting_workspace


def build_unversioned_workspace():
    workspace = build_counting_workspace(47, 11, 40)
    del workspace["version"]
    return workspace


def build_workspace_with_invalid_measurement():
    workspace = build_counting_workspace(47, 11, 40)
    config = {"poi": "mu", "parameters": [{"name": "mu", "inits": [1, 2]}]}
    workspace["measurements"].append({"name": "second", "config": config})
    return workspace


@pytest.mark.parametrize(
    ("workspace", "message"),
    [
        (build_unversioned_workspace(), "schema"),
        (build_workspace_with_invalid_measurement(), "measurement second"),
        (build_counting_workspace(3, 0, 0), "bin 0"),
    ],
)
def test_check_rejects_workspace_that_loads(workspace, message, run_cli, write_json):
    path = write_json(workspace)
    inspect_status, _, _ = run_cli("inspect", path)
    assert inspect_status == 0
    status, _, error = run_cli("check", path)
    assert status == 2
    assert message in error
