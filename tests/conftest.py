"""Fixtures for all tests."""

import json
import os
from pathlib import Path

import pytest

from hepfit.cli import main


@pytest.fixture(scope="session")
def reference():
    """The directory of published inputs, which cannot be distributed with hepfit."""
    directory = os.environ.get("HEPFIT_REFERENCE")
    if not directory:
        pytest.skip("HEPFIT_REFERENCE is not set")
    return Path(directory)


@pytest.fixture
def run_cli(capsys):
    """A function that runs a command in this process, and returns its status, stdout and stderr."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        output, error_output = capsys.readouterr()
        return exit_info.value.code, output, error_output

    return run_command


@pytest.fixture
def write_json(tmp_path):
    """A function that writes JSON to a temporary file, and returns its path."""

    def write_file(content, name="workspace.json"):
        path = tmp_path / name
        path.write_text(json.dumps(content))
        return path

    return write_file
