"""Both spellings of a prior select the same one."""

import json

import pytest

from tests.support.simulated import build_counting_workspace


@pytest.mark.parametrize(
    ("command", "prior", "synonym"),
    [
        ("limit WORKSPACE --calctype bayesian", "flat", "uniform"),
        ("interval WORKSPACE --calctype bayesian", "flat", "uniform"),
        ("posterior WORKSPACE --precision 0.1", "mu=uniform:0,3", "mu=flat:0,3"),
        ("posterior WORKSPACE --precision 0.1", "mu=normal:1,2", "mu=gaussian:1,2"),
        ("higgs compare cms-run2 --couplings loops --theory none --jobs 1", "gaussian", "normal"),
        ("higgs compare cms-run2 --couplings loops --theory none --jobs 1", "uniform", "flat"),
    ],
)
def test_prior_synonym_gives_same_result(command, prior, synonym, run_cli, write_json):
    path = write_json(build_counting_workspace(47, 11, 40))
    arguments = [path if token == "WORKSPACE" else token for token in command.split()]
    _, expected_output, _ = run_cli(*arguments, "--prior", prior)
    _, output, _ = run_cli(*arguments, "--prior", synonym)
    assert json.loads(output) == json.loads(expected_output)
