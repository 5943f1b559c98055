"""The scripts, and the files that they generate."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pyhf
import pytest

from hepfit.higgs.examples.registry import PATCHSET_BUILDERS, WORKSPACE_BUILDERS
from tests.support.simulated import build_counting_workspace, build_normsys

PROJECT_DIRECTORY = Path(__file__).parents[2]


def run_script(name, *arguments):
    command = [sys.executable, PROJECT_DIRECTORY / "scripts" / name, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def bundled_files():
    paths = PROJECT_DIRECTORY.glob("workspaces/*.json")
    return {path.stem: json.loads(path.read_text()) for path in paths}


def test_bundled_files_are_up_to_date(bundled_files):
    builders = WORKSPACE_BUILDERS | PATCHSET_BUILDERS

    assert bundled_files == {name: build() for name, build in builders.items()}


def test_bundled_files_are_valid_for_pyhf(bundled_files):
    for name in WORKSPACE_BUILDERS:
        assert pyhf.Workspace(bundled_files[name]).model().config.poi_name == "mu"
    patchset = pyhf.PatchSet(bundled_files["simulated-diphoton-masses"])
    patchset.verify(bundled_files["simulated-diphoton"])


def test_benchmark_reports_agreement_with_pyhf(write_json):
    path = write_json(build_counting_workspace(47, 11, 40, build_normsys("a", 1.1, 0.9)))

    output = run_script(
        "benchmark.py", path, "--jobs", "cls", "--peers", "pyhf-numpy", "--scale", 50
    )

    assert re.search(r"^pyhf-numpy .* \d\.\de-\d\d$", output, re.MULTILINE)


@pytest.mark.parametrize(
    ("script", "options", "figure_numbers"),
    [
        ("mistlberger.py", ["--toys", 200], [2, 3, 4, 6, 7]),
        ("fichet_moreau.py", ["--steps", 15], [2, 6, 7, 9]),
        ("azatov.py", ["--ellipse", 0, 0, 7e-4, 7e-4, 0.9], [1, 2, 3, 4, 6, 9, 10]),
        ("murphy.py", ["--data", "cms-run2"], [2, 3, 4, 8]),
    ],
)
def test_paper_script_writes_figures(script, options, figure_numbers, tmp_path):
    run_script(script, tmp_path, *options, "--figures", *figure_numbers)

    expected_names = {f"figure-{number}.pdf" for number in figure_numbers}
    assert {path.name for path in tmp_path.iterdir()} == expected_names
