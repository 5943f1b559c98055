"""Checkpoints of earlier versions. They stand for users' files, so they are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

import hepfit
from hepfit.parallel.stored_warnings import WarningRecord, restore_warnings
from hepfit.results.warnings import WarningCode
from tests.support.simulated import build_counting_workspace

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
STORED_COMMANDS = json.loads((STORED_DIRECTORY / "commands.json").read_text())


@pytest.fixture
def copy_stored_file(tmp_path):
    return lambda name: Path(shutil.copy(STORED_DIRECTORY / name, tmp_path))


def is_unchanged(path):
    return path.read_bytes() == (STORED_DIRECTORY / path.name).read_bytes()


@pytest.mark.parametrize("name", STORED_COMMANDS)
def test_checkpoint_of_version_1_resumes_and_merges(name, copy_stored_file, run_cli, monkeypatch):
    monkeypatch.chdir(STORED_DIRECTORY)
    path = copy_stored_file(name)
    status, output, _ = run_cli(*STORED_COMMANDS[name], "--checkpoint", path)
    assert status == 0
    assert is_unchanged(path)
    if path.suffix == ".toys":
        _, merged_output, _ = run_cli("merge", path)
        assert json.loads(merged_output) == json.loads(output)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("blinded-v1.toys", ["cls", "cms-hww-2011", "--toys", 20]),
        ("blinded-grid-v1.jsonl", ["grid", "cms-hww-2011", "cms-2011"]),
    ],
)
def test_blinded_checkpoint_of_version_1_resumes(name, arguments, copy_stored_file, run_cli):
    path = copy_stored_file(name)
    status, _, _ = run_cli(*arguments, "--blind", "*", "--checkpoint", path)
    assert status == 0
    assert is_unchanged(path)


def test_toys_of_versions_1_and_2_merge(run_cli, tmp_path):
    new_path = tmp_path / "new.toys"
    pool_path = tmp_path / "all.toys"
    options = ["--analysis", STORED_DIRECTORY / "analysis.toml", "--toys", 20, "--seed", 1]
    run_cli("cls", "simulated-diphoton", *options, "--checkpoint", new_path)
    pooled = hepfit.merge([STORED_DIRECTORY / "cls-v1.toys", new_path], pool_path)
    assert pooled.toys.count == 80
    assert pooled.toys.seeds == (0, 1)
    assert hepfit.merge(pool_path).to_dict() == pooled.to_dict()


@pytest.mark.parametrize(("uncertainty", "expected_status"), [("1.1", 0), ("1.11", 2)])
def test_datacard_toys_of_version_1_resume_only_for_same_card(
    uncertainty, expected_status, copy_stored_file, run_cli
):
    path = copy_stored_file("card-v1.toys")
    card_path = copy_stored_file("card.txt")
    card_path.write_text(card_path.read_text().replace("1.1", uncertainty))
    status, _, _ = run_cli("cls", card_path, "--toys", 20, "--checkpoint", path)
    assert status == expected_status
    assert is_unchanged(path)


def test_grid_of_version_1_recomputes_interval_that_default_bound_capped(copy_stored_file):
    path = copy_stored_file("capped-grid-v1.jsonl")
    workspaces = [build_counting_workspace(109, 1, 100), build_counting_workspace(1030, 50, 1000)]
    grid = hepfit.grid(*workspaces, quantities="best_fit", work=hepfit.Work(checkpoint=path))
    _, high = grid["0"]["best_fit_interval"]
    assert high == pytest.approx(19.78, abs=0.01)
    assert len(path.read_text().splitlines()) == 4
    assert grid["1"]["warnings"][0].code is WarningCode.INTERVAL_AT_BOUND


def test_merge_gives_code_to_warning_of_version_1():
    warning = hepfit.merge(STORED_DIRECTORY / "blinded-v1.toys").warnings[0]
    assert warning.code is WarningCode.BLINDED_BINS


@pytest.mark.parametrize("records", [None, [WarningRecord("code_of_a_later_version", ())]])
def test_restore_warnings_keeps_text_of_unknown_kind(records):
    (warning,) = restore_warnings(["an unknown message"], records, "line 2")
    assert warning == "an unknown message"
    assert warning.code is WarningCode.STORED_TEXT
