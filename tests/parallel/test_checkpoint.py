"""A checkpoint never returns the records of another run, and never overwrites another file."""

import json
import zlib

import pytest

import hepfit
from hepfit import InputError, Work
from hepfit.results.warnings import WarningCode
from tests.support.simulated import build_counting_workspace
from tests.support.toys import build_toy_workspace

WORKSPACES = [build_counting_workspace(1030, signal, 1000) for signal in (40, 50, 60)]


def compute_limits(path, cl, progress=None):
    work = Work(checkpoint=path, progress=progress)
    return hepfit.grid(*WORKSPACES, quantities="limit", cl=cl, work=work)


def run_toys(work):
    return hepfit.hypotest(hepfit.load(build_toy_workspace()), toys=100, work=work)


@pytest.mark.parametrize("replacement", ["delete", "truncate", "copy"])
def test_suspended_run_cannot_write_into_replaced_checkpoint(replacement, tmp_path):
    path = tmp_path / "grid.jsonl"
    other_path = tmp_path / "other.jsonl"
    other_grid = compute_limits(other_path, 0.95)

    def replace_checkpoint(completed_count, _):
        if completed_count != 1:
            return
        if replacement == "copy":
            path.write_bytes(other_path.read_bytes())
            return
        if replacement == "delete":
            path.unlink()
        else:
            path.write_bytes(b"")
        compute_limits(path, 0.95)

    grid = compute_limits(path, 0.9, replace_checkpoint)

    assert grid.points == compute_limits(None, 0.9).points
    assert grid.warnings[-1].code is WarningCode.CHECKPOINT_REPLACED
    assert "deleted or replaced during the run" in grid.warnings[-1]
    assert path.read_bytes() == other_path.read_bytes()
    assert compute_limits(path, 0.95).to_dict() == other_grid.to_dict()


@pytest.mark.parametrize("run_job", [lambda work: hepfit.grid(*WORKSPACES, work=work), run_toys])
def test_checkpoint_is_locked_during_run_and_released_after(run_job, tmp_path):
    path = tmp_path / "checkpoint"
    errors = []

    def start_second_run(*_):
        with pytest.raises(InputError) as error:
            run_job(Work(checkpoint=path))
        errors.append(str(error.value))

    result = run_job(Work(checkpoint=path, progress=start_second_run))
    assert "in use by another run" in errors[0]
    assert run_job(Work(checkpoint=path)).to_dict() == result.to_dict()


def test_checkpoint_rejects_record_of_another_header(tmp_path):
    path = tmp_path / "grid.jsonl"
    other_path = tmp_path / "other.jsonl"
    compute_limits(path, 0.95)
    compute_limits(other_path, 0.9)
    _, other_record, *_ = other_path.read_text().splitlines(keepends=True)
    path.write_text(path.read_text() + other_record)
    with pytest.raises(InputError, match="line 5 belongs to a run with other settings"):
        compute_limits(path, 0.95)


@pytest.mark.parametrize(
    ("change_text", "message"),
    [
        (lambda _: "my notes\n", "is not a checkpoint"),
        (lambda _: json.dumps(build_toy_workspace()), "is not a checkpoint"),
        (lambda text: text.replace('"version":2', '"version":9'), "has version 9"),
        (lambda text: text + "junk\n", "line 3 is corrupt"),
        (lambda text: text.replace('"statistics":[[', '"statistics":[[1,'), "line 2 is corrupt"),
    ],
)
def test_checkpoint_rejects_other_file_and_keeps_it(change_text, message, tmp_path):
    path = tmp_path / "file"
    run_toys(Work(checkpoint=path))
    text = change_text(path.read_text())
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        run_toys(Work(checkpoint=path))
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": "one"}, "line 2, seed: expected an integer"),
        ({"case": 1}, "there is no case 1"),
        ({"observed": None}, "no observed statistic"),
        ({"statistics": [[1.0], [1.0, 2.0]]}, "expected 2 rows of equal length"),
    ],
)
def test_checkpoint_rejects_invalid_record_with_valid_checksum(changes, message, tmp_path):
    path = tmp_path / "toys"
    run_toys(Work(checkpoint=path))
    header_line, record_line = path.read_text().splitlines()
    record = json.loads(record_line) | changes
    del record["crc"]
    content = json.dumps(record).removesuffix("}")
    path.write_text(f'{header_line}\n{content},"crc":{zlib.crc32(content.encode())}}}\n')
    with pytest.raises(InputError, match=message):
        hepfit.merge(path)
