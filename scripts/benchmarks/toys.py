"""Toys: the time and the accuracy of one fit, and how a run scales."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hepfit
from benchmarks.peers import build_nextstat_model, read_raw_workspace
from benchmarks.timing import get_peak_megabytes, measure_best_time, run_in_new_process
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.poi_profiles import PoiProfiles
from hepfit.inference.fitting.profile_likelihood import FREE_FIT, ProfileLikelihood, fit_profiles
from hepfit.inference.hypothesis_tests.toys.fitting import (
    ToyBatchFit,
    ToyFitter,
    ToyStatistics,
    compute_block_size,
    compute_test_statistic,
)
from hepfit.inference.hypothesis_tests.toys.tail_estimator import TailEstimator
from hepfit.likelihood.sampling import DataDistribution
from hepfit.minimize.options import FitLevel, MinimizerOptions
from hepfit.numerics.blas import limit_blas_threads
from hepfit.results.tables import Table

TIMED_TOY_COUNT = 2000
PEER_TOY_COUNT = 20
COMPARED_TOY_COUNT = 200
LONG_RUN_TOY_COUNT = 20_000
STATISTIC_TOLERANCE = 0.01
POI_BOUNDS = (0.0, np.inf)  # those of qtilde


def time_hepfit_toy(source: str) -> float:
    """Unlike the peers' toys, these also vary the auxiliary data, and use the multistart."""
    model = hepfit.load(source)
    fitter = Fitter(model, MinimizerOptions())
    best_point = hepfit.fit(model).values
    block_size = compute_block_size(model)
    block_count = TIMED_TOY_COUNT // block_size

    def fit_toys() -> None:
        rng = np.random.default_rng(0)
        with limit_blas_threads():
            for _ in range(block_count):
                data = DataDistribution.from_point(model, best_point).sample_data(rng, block_size)
                ToyBatchFit(fitter, best_point, data, {model.poi_index: POI_BOUNDS})

    return measure_best_time(fit_toys).seconds / (block_count * block_size)


def time_nextstat_toy(source: str) -> float:
    import nextstat

    model = build_nextstat_model(read_raw_workspace(source))
    best_point = nextstat.fit(model).parameters
    timing = measure_best_time(lambda: nextstat.fit_toys(model, best_point, n_toys=PEER_TOY_COUNT))
    return timing.seconds / PEER_TOY_COUNT


def time_roofit_toy(source: str, root_directory: str) -> float:
    bin_directory = Path(root_directory).resolve() / "bin"
    search_path = f"{bin_directory}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": search_path, "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as directory:

        def run_command(*command: object) -> str:
            arguments = list(map(str, command))
            return subprocess.check_output(
                arguments, cwd=directory, env=environment, stderr=subprocess.DEVNULL, text=True
            )

        Path(directory, "workspace.json").write_text(json.dumps(read_raw_workspace(source)))
        run_command(Path(sys.executable).with_name("pyhf"), "json2xml", "workspace.json")
        run_command(bin_directory / "hist2workspace", "FitConfig.xml")
        workspace_path = next(Path(directory).rglob("*combined*.root"))
        script_path = Path(__file__).with_name("roofit.py")
        python_path = bin_directory / "python"
        output = run_command(python_path, "-P", script_path, workspace_path, PEER_TOY_COUNT)
    return float(output.split()[-1])


def benchmark_toy_fit(source: str, has_nextstat: bool, root_directory: str | None) -> Table:
    durations = {"hepfit": run_in_new_process(time_hepfit_toy, source)}
    if has_nextstat:
        durations["nextstat"] = run_in_new_process(time_nextstat_toy, source)
    if root_directory is not None:
        durations["RooFit, generated gradients"] = time_roofit_toy(source, root_directory)
    rows = [
        [fitter, f"{1e3 * seconds:.3g}", f"{seconds / durations['hepfit']:.0f}"]
        for fitter, seconds in durations.items()
    ]
    return Table(f"{source}: the free fit of one toy", ["fitter", "ms", "x hepfit"], rows)


def compute_individual_statistics(fitter: Fitter, mu: float, toys: np.ndarray) -> np.ndarray:
    """Fit each toy alone, as `hypotest` fits the observed data."""
    q_values = []
    best_fits = []
    for data in toys:
        profile = ProfileLikelihood(fitter, [fitter.model.poi_index], data=data, bounds=POI_BOUNDS)
        fit_profiles([(profile, FREE_FIT), (profile, mu)], FitLevel.MIGRAD_REFINED)
        q_values.append(profile.compute_q(mu))
        best_fits.append(profile.best_value)
    return compute_test_statistic(np.array(q_values), np.array(best_fits), mu, "qtilde")


def measure_batch_accuracy(source: str, mu: float) -> Table:
    model = hepfit.load(source)
    fitter = Fitter(model, MinimizerOptions())
    observed = PoiProfiles(fitter, "postfit", initial_values=[mu]).observed
    points = [observed.get_feasible_point(value) for value in (mu, 0.0)]
    signal, background = (DataDistribution.from_point(model, point) for point in points)
    toy_fitter = ToyFitter([fitter], model.poi_index, "qtilde")
    batched = []
    individual = []
    log_ratios = []
    for seed, (point, distribution) in enumerate(zip(points, (signal, background), strict=True)):
        toys = distribution.sample_data(np.random.default_rng(seed), COMPARED_TOY_COUNT)
        with limit_blas_threads():
            statistics, _ = toy_fitter.fit_statistics(fitter, mu, point, toys)
        batched.append(statistics)
        individual.append(compute_individual_statistics(fitter, mu, toys))
        log_ratios.append(signal.compute_log_ratio(background, toys))

    observed_statistic = observed.compute_q(mu) if observed.best_value < mu else 0.0
    batched_cls, individual_cls = (
        TailEstimator([ToyStatistics(np.array(statistics), np.array(log_ratios), 0)])
        .estimate_tails(observed_statistic)
        .ratio
        for statistics in (batched, individual)
    )
    is_close = np.abs(np.subtract(batched, individual)) < STATISTIC_TOLERANCE
    row = [
        *(f"{fraction:.1%}" for fraction in is_close.mean(axis=1)),
        str(np.isnan(batched).sum()),
        f"{batched_cls.value:.4g} ± {batched_cls.error:.2g}",
        f"{batched_cls.value - individual_cls.value:+.1e}",
    ]
    header = ["signal toys within 0.01", "background toys", "failed", "CLs", "CLs difference"]
    title = f"{source}: batched against individual fits, {COMPARED_TOY_COUNT} toys, mu = {mu:g}"
    return Table(title, header, [row])


def measure_toy_run(source: str, mu: float, toy_count: int, job_count: int) -> list[str]:
    from hepfit import hypotest  # resolves the lazy import before timing

    model = hepfit.load(source)
    start = time.perf_counter()
    hypotest(model, mu, toys=toy_count, work=hepfit.Work(jobs=job_count))
    seconds = time.perf_counter() - start
    memory_text = f"{get_peak_megabytes():.0f}" if job_count == 1 else "-"
    return [f"{toy_count:,}", str(job_count), f"{seconds:.3g}", memory_text]


def benchmark_cores_and_memory(source: str, mu: float) -> Table:
    cases = [(LONG_RUN_TOY_COUNT, 1), (LONG_RUN_TOY_COUNT, 2), (10 * LONG_RUN_TOY_COUNT, 1)]
    rows = [run_in_new_process(measure_toy_run, source, mu, *case) for case in cases]
    return Table(f"{source}: CLs from toys", ["toys each", "cores", "seconds", "peak MB"], rows)
