"""The tutorial of the manual, from ROOT files to a limit."""

import json
import shlex
from pathlib import Path

import pyhf
import pytest

from tests.support.processes import run_python

REPOSITORY = Path(__file__).parents[2]
PAGE = (REPOSITORY / "docs/root-files.md").read_text(encoding="utf-8")


def parse_tutorial_commands():
    """Return the arguments of each command in the page's first shell block."""
    _, _, text = PAGE.partition("```sh\n")
    block, _, _ = text.partition("```")
    return [shlex.split(line)[1:] for line in block.splitlines()]


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory):
    """A directory in which the tutorial's script has simulated its input files."""
    directory = tmp_path_factory.mktemp("tutorial")
    (script, *arguments), _, _ = parse_tutorial_commands()
    run_python(REPOSITORY / script, *arguments, check=True, cwd=directory)
    return directory


@pytest.fixture(autouse=True)
def working_directory(tutorial_directory, monkeypatch):
    monkeypatch.chdir(tutorial_directory)


def test_tutorial_shows_generated_config():
    assert Path("example/config.toml").read_text() in PAGE


def test_tutorial_limit_equals_pyhf(run_cli):
    _, build_arguments, limit_arguments = parse_tutorial_commands()
    build_status, _, _ = run_cli(*build_arguments)
    assert build_status == 0
    limit_status, output, _ = run_cli(*limit_arguments)
    assert limit_status == 0
    assert Path("limit.pdf").read_bytes().startswith(b"%PDF")
    workspace = pyhf.Workspace(json.loads(Path("search.json").read_text()))
    model = workspace.model()
    cls = pyhf.infer.hypotest(json.loads(output)["limit_obs"], workspace.data(model), model)
    assert cls == pytest.approx(0.05, rel=0.01)


def test_inspect_lists_branches_of_tutorial_tree(run_cli):
    _, output, _ = run_cli("inspect", "example/data.root")
    branches = json.loads(output)["trees"]["events"]["branches"]
    assert branches == {"mass": "double", "b_jets": "int64_t"}


def test_build_does_not_overwrite_tutorial_input(run_cli):
    _, _, error = run_cli("build", "example/config.toml", "--output-file", "example/data.root")
    assert "may be an input of the model" in error
