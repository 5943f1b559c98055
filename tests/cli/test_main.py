"""The entry point: exit statuses, standard input and imports."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import hepfit
from hepfit.minimize import newton
from tests.support.processes import run_python
from tests.support.simulated import build_counting_workspace

FULL_DEVICE = Path("/dev/full")


def test_cls_reads_standard_input_without_heavy_imports():
    workspace = build_counting_workspace(47, 11, 40)
    process = run_python("-X", "importtime", "-m", "hepfit", "cls", input=json.dumps(workspace))
    assert json.loads(process.stdout)["CLs_obs"] == hepfit.hypotest(hepfit.load(workspace)).cls
    assert " numpy\n" in process.stderr
    for module in ("pyhf", "matplotlib", "scipy.stats", "scipy.optimize"):
        assert f" {module}\n" not in process.stderr


def test_help_does_not_import_numpy():
    assert " numpy\n" not in run_python("-X", "importtime", "-m", "hepfit", "--help").stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit missing.json", "cannot read missing.json"),
        ("fit cms-hww", "nor a bundled data set"),
        ("fit cms-hww-2011 --fix nu=1", "no parameter named 'nu'"),
        ("fit cms-hww-2011 --start mu", "NAME=VALUE"),
        ("fit cms-hww-2011 --bounds mu=1", "bounds of mu"),
        ("fit cms-hww-2011 --patch-name x", "--patch-name requires --patchset"),
        ("fit cms-hww-2011 --output-file missing/out.json", "directory missing does not exist"),
        ("fit cms-hww-2011 --output-file out.csv", "implies csv"),
        ("limit cms-hww-2011 --plot out.docx", "out.docx"),
        ("scan cms-hww-2011 --cl 0.9", "--cl requires --cls"),
        ("scan cms-hww-2011 --values 1,2 --steps 9", "--steps cannot be used with --values"),
        ("scan cms-hww-2011 --values 1,x", "expected numbers"),
        ("pulls cms-hww-2011 --max-plotted 3", "--max-plotted requires --plot"),
        ("fit - -p -", "only one input"),
    ],
)
def test_invalid_input_exits_with_status_2(command, message, run_cli):
    status, output, error = run_cli(*command.split())
    assert status == 2
    assert output == ""
    assert message in error


def test_failed_fit_exits_with_status_3_and_keeps_output_file(run_cli, write_json, monkeypatch):
    output_path = write_json("old", "result.json")
    status, output, _ = run_cli("fit", "cms-hww-2011", "--output-file", output_path)
    assert status == 0
    assert output == ""
    previous_text = output_path.read_text()
    assert "twice_nll" in json.loads(previous_text)

    monkeypatch.setattr(newton, "MAX_ITERATION_COUNT", 1)
    options = ["--optimizer", "newton", "--output-file", output_path]
    status, _, error = run_cli("fit", "cms-hww-2011", *options)
    assert status == 3
    assert error.count("\n") == 1
    assert output_path.read_text() == previous_text
    assert list(output_path.parent.iterdir()) == [output_path]


@pytest.mark.skipif(not FULL_DEVICE.exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("options", [[], ["--output-file", FULL_DEVICE]])
def test_full_disk_gives_one_message(options):
    command = [sys.executable, "-m", "hepfit", "fit", "cms-hww-2011", *options]
    with FULL_DEVICE.open("w") as stream:
        process = subprocess.run(command, stdout=stream, stderr=subprocess.PIPE, text=True)
    (message,) = process.stderr.splitlines()
    assert process.returncode == 2
    assert "No space left on device" in message
