"""What earlier versions wrote stays readable, and the JSON keys that they printed remain.

The files in tests/stored stand for users' files, so they are never regenerated.
"""

import json
import shutil
from pathlib import Path

import pytest

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
CHECKPOINT_COMMANDS = json.loads((STORED_DIRECTORY / "checkpoints.json").read_text())
RELEASED_JSON_KEYS = json.loads((STORED_DIRECTORY / "json-keys-v1.json").read_text())


def list_key_paths(value, prefix=""):
    """Return the paths of all nested keys. The first item of a list stands for all its items."""
    if isinstance(value, list) and value:
        return list_key_paths(value[0], prefix)
    if not isinstance(value, dict):
        return []
    paths = []
    for key, item in value.items():
        path = f"{prefix}/{key}"
        paths += [path, *list_key_paths(item, path)]
    return paths


@pytest.mark.parametrize("file_name", CHECKPOINT_COMMANDS)
def test_stored_checkpoint_resumes_without_new_work(file_name, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(STORED_DIRECTORY)
    checkpoint_path = Path(shutil.copy(file_name, tmp_path))
    arguments = CHECKPOINT_COMMANDS[file_name].split()

    status, output, error_output = run_cli(*arguments, "--checkpoint", checkpoint_path)

    assert status == 0, error_output
    assert checkpoint_path.read_bytes() == Path(file_name).read_bytes()
    if file_name.endswith(".toys"):
        _, merged_output, _ = run_cli("merge", checkpoint_path)
        # `merge` reports the stored digest, which in version 1 included blinded counts.
        assert json.loads(merged_output) | {"digest": None} == json.loads(output) | {"digest": None}


@pytest.mark.parametrize("command", RELEASED_JSON_KEYS)
def test_command_prints_released_json_keys(command, run_cli):
    status, output, error_output = run_cli(*command.split())

    assert status == 0, error_output
    expected_paths = set(list_key_paths(RELEASED_JSON_KEYS[command]))
    assert expected_paths - set(list_key_paths(json.loads(output))) == set()
