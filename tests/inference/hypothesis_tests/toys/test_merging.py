"""Pooling the toys of separate runs."""

import json

import numpy as np
import pytest
from scipy.stats import poisson

import hepfit
from hepfit import InputError, Toys, Work
from tests.support.simulated import build_counting_workspace
from tests.support.toys import build_toy_workspace


def load_model(observed_count=18, **options):
    return hepfit.load(build_toy_workspace(observed_count), **options)


@pytest.fixture(scope="module")
def checkpoint_paths(tmp_path_factory):
    """Three runs with 700, 800 and 900 toys of each hypothesis."""
    directory = tmp_path_factory.mktemp("runs")
    model = hepfit.load(build_counting_workspace(12, 6, 10))
    paths = [directory / f"{seed}.toys" for seed in range(3)]
    for seed, path in enumerate(paths):
        hepfit.hypotest(model, toys=Toys(700 + 100 * seed, seed), work=Work(checkpoint=path))
    return paths


def test_merge_command_saves_pool_that_merges_again(checkpoint_paths, run_cli, tmp_path):
    first_path, second_path, third_path = checkpoint_paths
    pool_path = tmp_path / "pool.toys"
    _, output, _ = run_cli("merge", first_path, second_path, "--save", pool_path)
    toys = json.loads(output)["toys"]
    assert toys["count"] == 3000
    assert toys["seeds"] == [0, 1]
    expected = hepfit.merge([third_path, second_path, first_path])
    assert hepfit.merge([pool_path, third_path]).to_dict() == expected.to_dict()


def test_merge_equals_weighted_sum_of_stored_toys(checkpoint_paths):
    records = []
    for path in checkpoint_paths:
        _, *file_records = map(json.loads, path.read_text().splitlines())
        records += file_records
    statistics = np.concatenate([record["statistics"] for record in records], axis=1)
    log_ratios = np.concatenate([record["log_ratios"] for record in records], axis=1)
    is_in_tail = statistics > records[0]["observed"] - 1e-3
    weights = 1 / (1 + np.exp(-log_ratios))

    result = hepfit.merge(checkpoint_paths)

    assert result.clsb == pytest.approx(weights[is_in_tail].sum() / weights.sum(), rel=1e-12)
    assert result.clsb == pytest.approx(poisson.cdf(12, 16), abs=4 * result.toys.errors["CLsb_obs"])


@pytest.mark.parametrize(
    ("load_other_model", "arguments", "message"),
    [
        (lambda: load_model(19), {}, "another workspace digest"),
        (lambda: load_model().with_parameters(fix={"b": 0}), {}, "parameters = "),
        (lambda: load_model(analysis={"interpolation": {"normsys": "code1"}}), {}, "analysis = "),
        (load_model, {"mu": 2}, "mu = "),
        (load_model, {"test_stat": "q"}, "test_stat = "),
        (load_model, {"theory": hepfit.theory.Profile("b", "flat")}, "theory = "),
    ],
)
def test_resume_and_merge_reject_other_settings(load_other_model, arguments, message, tmp_path):
    path = tmp_path / "first"
    other_path = tmp_path / "second"
    other_model = load_other_model()
    hepfit.hypotest(load_model(), toys=100, work=Work(checkpoint=path))
    original_content = path.read_bytes()
    hepfit.hypotest(other_model, toys=Toys(100, 1), work=Work(checkpoint=other_path), **arguments)

    with pytest.raises(InputError, match=message):
        hepfit.hypotest(other_model, toys=100, work=Work(checkpoint=path), **arguments)
    with pytest.raises(InputError, match=message):
        hepfit.merge([path, other_path])
    assert path.read_bytes() == original_content


@pytest.mark.parametrize("second_name", ["first", "second"])
def test_merge_rejects_repeated_seed(second_name, tmp_path):
    paths = [tmp_path / "first", tmp_path / second_name]
    for path in paths:
        hepfit.hypotest(load_model(), toys=100, work=Work(checkpoint=path))
    with pytest.raises(InputError, match="both have the seed 0"):
        hepfit.merge(paths)
