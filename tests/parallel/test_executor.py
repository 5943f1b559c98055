"""Results do not depend on where their tasks run."""

import json
import logging
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

import hepfit
from hepfit import Toys, Work
from hepfit.parallel.executor import TaskRunner
from tests.support.toys import build_toy_workspace


@pytest.fixture(scope="module")
def model():
    return hepfit.load(build_toy_workspace())


def get_blas_thread_counts(_):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("function", [hepfit.upper_limit, hepfit.interval])
def test_processes_and_threads_give_serial_result(model, function):
    expected = function(model, toys=Toys(300)).to_dict()
    assert function(model, toys=Toys(300), work=Work(jobs=2)).to_dict() == expected
    with ThreadPoolExecutor(2) as pool:
        assert function(model, toys=Toys(300), work=Work(executor=pool)).to_dict() == expected


def test_workers_use_one_blas_thread():
    with TaskRunner(Work(jobs=2), get_blas_thread_counts) as runner:
        assert [thread_counts for _, thread_counts in runner.run_tasks([1, 2])] == [{1}, {1}]


@pytest.mark.filterwarnings("ignore")  # Dask warns when it loses a worker
def test_dask_cluster_that_loses_worker_gives_serial_result(model, run_cli, write_json):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
    grid_arguments = ["grid", "simulated-diphoton", "--patchset", "simulated-diphoton-masses"]
    with cluster, Client(cluster) as client:
        worker_pid, _ = client.run(os.getpid).values()
        fractions_at_kill = []

        def kill_worker_once(completed_count, planned_count):
            if completed_count and not fractions_at_kill:
                os.kill(worker_pid, signal.SIGKILL)
                fractions_at_kill.append(completed_count / planned_count)

        work = Work(executor=client.get_executor(), progress=kill_worker_once)
        result = hepfit.hypotest(model, toys=30_000, work=work)
        scheduler_option = ["--scheduler", cluster.scheduler_address]
        path = write_json(build_toy_workspace())
        _, cls_output, _ = run_cli("cls", path, "--toys", 3000, *scheduler_option)
        _, grid_output, _ = run_cli(*grid_arguments, *scheduler_option)

    assert fractions_at_kill[0] < 0.5
    assert result.to_dict() == hepfit.hypotest(model, toys=30_000).to_dict()
    assert json.loads(cls_output) == hepfit.hypotest(model, toys=3000).to_dict()
    _, serial_grid_output, _ = run_cli(*grid_arguments)
    assert grid_output == serial_grid_output


def test_progress_bar_appears_only_on_terminal(run_cli, write_json, monkeypatch):
    arguments = ["cls", write_json(build_toy_workspace()), "--toys", 2000, "--jobs", 1]
    _, _, piped_error_output = run_cli(*arguments)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, _, terminal_error_output = run_cli(*arguments)
    assert piped_error_output == ""
    assert "4000/4000" in terminal_error_output
