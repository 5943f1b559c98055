"""Resuming toys from a checkpoint."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest

import hepfit
from hepfit import InputError, Toys, Work
from hepfit.results.warnings import WarningCode
from tests.support.toys import build_toy_workspace

TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.005


class SimulatedInterruptError(Exception):
    pass


@pytest.fixture(scope="module")
def model():
    return hepfit.load(build_toy_workspace())


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(POLL_INTERVAL_SECONDS)


def count_lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def test_killed_command_resumes(model, run_cli, write_json, tmp_path):
    path = tmp_path / "run.toys"
    workspace_path = write_json(build_toy_workspace())
    arguments = ["cls", str(workspace_path), "--toys", "40000", "--checkpoint", str(path)]
    command = [sys.executable, "-m", "hepfit", *arguments, "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        wait_until(lambda: count_lines(path) > 3)
        process.kill()
        # The pipe closes only when the last worker has exited.
        killed_output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    assert killed_output == b""
    content = path.read_bytes()
    complete_lines = content[: content.rindex(b"\n") + 1]
    path.write_bytes(complete_lines + b'{"case":0,"val')

    _, output, _ = run_cli(*arguments)

    assert json.loads(output) == hepfit.hypotest(model, toys=40_000).to_dict()
    assert path.read_bytes().startswith(complete_lines)
    assert complete_lines.count(b"\n") < count_lines(path) == 41


def test_interrupted_limit_resumes_without_repeating_toys(model, tmp_path):
    def interrupt_run(completed_count, _):
        if completed_count > 9000:
            raise SimulatedInterruptError

    path = tmp_path / "limit.toys"
    toys = Toys(precision=0.03)
    with pytest.raises(SimulatedInterruptError):
        hepfit.upper_limit(model, toys=toys, work=Work(checkpoint=path, progress=interrupt_run))

    result = hepfit.upper_limit(model, toys=toys, work=Work(checkpoint=path))

    assert result.to_dict() == hepfit.upper_limit(model, toys=toys).to_dict()
    assert hepfit.merge([path]).to_dict() == result.to_dict()
    _, *records = map(json.loads, path.read_text().splitlines())
    assert sum(np.size(record["statistics"]) for record in records) == result.toys.count


def test_checkpoint_serves_fewer_and_more_toys(model, tmp_path):
    work = Work(checkpoint=tmp_path / "toys")
    for toy_count in (1500, 2700, 1200):
        result = hepfit.hypotest(model, toys=toy_count, work=work)
        assert result.to_dict() == hepfit.hypotest(model, toys=toy_count).to_dict()
    assert hepfit.merge([work.checkpoint]).toys.count == 2 * 2700


def test_checkpoint_keeps_codes_and_subjects_of_warnings(model, tmp_path):
    work = Work(checkpoint=tmp_path / "toys")
    hepfit.hypotest(model.with_parameters(bounds={"b": (0, 1)}), toys=20, work=work)
    warning = hepfit.merge(work.checkpoint).warnings[0]
    assert warning.code is WarningCode.PARAMETER_AT_BOUND
    assert warning.subjects == ("b",)


def test_checkpoint_rejects_other_seed(model, tmp_path):
    work = Work(checkpoint=tmp_path / "toys")
    hepfit.hypotest(model, toys=100, work=work)
    with pytest.raises(InputError, match=r"seeds \[0\], not 1"):
        hepfit.hypotest(model, toys=Toys(100, seed=1), work=work)
