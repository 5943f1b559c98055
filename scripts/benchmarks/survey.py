"""The times of every command and of its Python function, and how they grow with the input.

A function's time is the CPU time from the file to the JSON, and the best of up to three runs.
"""

import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import hepfit
from benchmarks import inputs
from hepfit.results.tables import Table

TIMEOUT_SECONDS = 60
MAX_REPEAT_COUNT = 3
MAX_TOTAL_SECONDS = 2  # no further repetition starts after this
SIZE_FACTOR = 10
SMALL_WORKSPACE = "cms-hww-2011"

type Timer = Callable[[str, str], str]  # from a job's name and an input path to a table cell


@dataclass(frozen=True)
class WorkspaceJob:
    """In `command`, {} is the input, {poi} its POI and {nuisance} a nuisance parameter."""

    command: str
    function: Callable[[hepfit.Model], Any]


@dataclass(frozen=True)
class FileJob:
    """In `command`, {} is the input and {directory} its directory."""

    command: str
    function: Callable[[str], Any]
    write_input: Callable[[Path, int], str]
    base_size: int


def find_nuisance_name(model: hepfit.Model) -> str:
    parameters = model.parameters
    indices = [index for index in parameters.constrained_indices if not parameters.fixed[index]]
    return parameters.labels[indices[0]]


def scan_plane(model: hepfit.Model) -> hepfit.Region:
    return hepfit.region(model, [model.poi, find_nuisance_name(model)], steps=21)


def build_higgs_job(arguments: str, function: Callable[[str], Any]) -> FileJob:
    return FileJob(f"higgs {arguments}", function, inputs.write_strength_table, base_size=50)


def build_coupling_job(
    command: str, function: Callable[[hepfit.Model], Any], coupling_model: str
) -> FileJob:
    return build_higgs_job(
        f"{command} {{}} --model {coupling_model}",
        lambda path: function(hepfit.higgs.load(path, coupling_model)),
    )


WORKSPACE_JOBS = {
    "inspect": WorkspaceJob("inspect {}", hepfit.inspect),
    "check": WorkspaceJob("check {}", hepfit.check),
    "fit": WorkspaceJob("fit {}", hepfit.fit),
    "cls": WorkspaceJob("cls {}", hepfit.hypotest),
    "limit": WorkspaceJob("limit {}", hepfit.upper_limit),
    "significance": WorkspaceJob("significance {}", hepfit.significance),
    "scan": WorkspaceJob("scan {}", hepfit.scan),
    "scan-cls": WorkspaceJob("scan --cls {}", hepfit.cls_scan),
    "region": WorkspaceJob(
        "scan {} --steps 21 --parameter {poi} --parameter {nuisance}", scan_plane
    ),
    "toy-cls": WorkspaceJob("cls {} --toys 500", partial(hepfit.hypotest, toys=500)),
    "toy-limit": WorkspaceJob("limit {} --toys 500", partial(hepfit.upper_limit, toys=500)),
    "interval": WorkspaceJob("interval {} --toys 500", partial(hepfit.interval, toys=500)),
    "bayesian-limit": WorkspaceJob("limit {} --calctype bayesian", hepfit.bayesian_limit),
    "credible-interval": WorkspaceJob("interval {} --calctype bayesian", hepfit.credible_interval),
    "posterior": WorkspaceJob(
        "posterior {} --nuisances profiled", partial(hepfit.posterior, nuisances="profiled")
    ),
    "pulls": WorkspaceJob("pulls {}", hepfit.pulls),
    "correlations": WorkspaceJob("correlations {}", hepfit.correlations),
    "impacts": WorkspaceJob("impacts {}", hepfit.impacts),
    "gof": WorkspaceJob("gof {}", hepfit.goodness_of_fit),
    "yields": WorkspaceJob("yields {}", hepfit.yields),
    "report": WorkspaceJob(
        "report {} --output-file -", lambda model: hepfit.report(model).to_html()
    ),
}
FILE_JOBS = {
    "grid": FileJob(
        "grid {directory}/workspace.json --patchset {}",
        lambda path: hepfit.grid(Path(path).with_name("workspace.json"), patchset=path),
        inputs.write_patchset,
        base_size=30,
    ),
    "merge": FileJob("merge {}", lambda path: hepfit.merge([path]), inputs.write_toy_file, 10_000),
    "reconstruct": FileJob("reconstruct {}", hepfit.reconstruct, inputs.write_limit_table, 2000),
    "datacard": FileJob("convert {}", hepfit.convert, inputs.write_datacard, 100),
    "xml": FileJob("convert {}", hepfit.convert, inputs.write_xml, 2),
    "higgs-fit": build_coupling_job("fit", hepfit.fit, "kappas"),
    "higgs-scan": build_coupling_job("scan", hepfit.region, "kv-kf"),
    "higgs-posterior": build_coupling_job("posterior", hepfit.posterior, "kv-kf"),
    "higgs-compare": build_higgs_job(
        "compare {} --couplings loops", partial(hepfit.higgs.compare, couplings="loops")
    ),
    "higgs-smeft": build_higgs_job(
        "smeft {} --cross-validate", partial(hepfit.higgs.smeft, cross_validate=True)
    ),
    "higgs-budget": build_higgs_job("budget {}", hepfit.higgs.budget),
    "higgs-data": build_higgs_job("data {}", hepfit.higgs.data),
}


def run_function(name: str, path: str) -> None:
    if name in FILE_JOBS:
        result = FILE_JOBS[name].function(path)
    else:
        result = WORKSPACE_JOBS[name].function(hepfit.load(path))
    json.dumps(result if isinstance(result, str) else result.to_dict())


def measure_cpu_time(name: str, path: str) -> str:
    durations: list[float] = []
    try:
        if name in WORKSPACE_JOBS:
            run_function(name, SMALL_WORKSPACE)  # resolves the lazy imports
        while len(durations) < MAX_REPEAT_COUNT and sum(durations) < MAX_TOTAL_SECONDS:
            start = time.process_time()
            run_function(name, path)
            durations.append(time.process_time() - start)
    except hepfit.InputError:
        return "rejected"
    return f"{min(durations):.2g}"


def time_function(name: str, path: str) -> str:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(measure_cpu_time, (name, path)).get(TIMEOUT_SECONDS)
        except multiprocessing.TimeoutError:
            return f"> {TIMEOUT_SECONDS}"


def time_command(name: str, path: str) -> str:
    template = (WORKSPACE_JOBS | FILE_JOBS)[name].command
    substitutions = {"directory": str(Path(path).parent)}
    if "{poi}" in template:
        model = hepfit.load(path)
        substitutions |= {"poi": model.poi, "nuisance": find_nuisance_name(model)}
    arguments = [word.format(path, **substitutions) for word in template.split()]
    command = [sys.executable, "-m", "hepfit", *arguments]
    start = time.perf_counter()
    try:
        process = subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return f"> {TIMEOUT_SECONDS}"
    if process.returncode != 0:
        return f"exit {process.returncode}"
    return f"{time.perf_counter() - start:.2g}"


def time_file_job(name: str, timers: Sequence[Timer]) -> list[str]:
    """Return a table row with each timer's result for the base size, then for the larger size."""
    job = FILE_JOBS[name]
    row = [name, str(job.base_size)]
    for size in (job.base_size, SIZE_FACTOR * job.base_size):
        with tempfile.TemporaryDirectory() as directory:
            path = job.write_input(Path(directory), size)
            row += [timer(name, path) for timer in timers]
    return row


def measure_workspace_scaling(job_names: Sequence[str]) -> Table:
    rows = {name: [name] for name in job_names or WORKSPACE_JOBS if name not in FILE_JOBS}
    larger_sizes = [{key: SIZE_FACTOR * size} for key, size in inputs.BASE_SIZES.items()]
    for sizes in [{}, *larger_sizes]:
        with tempfile.TemporaryDirectory() as directory:
            path = inputs.write_workspace(Path(directory), **sizes)
            for name, row in rows.items():
                row.append(time_function(name, path))
    title = f"Seconds for a simulated workspace with {inputs.BASE_SIZES}, and ten times each"
    return Table(title, ["job", "base", *inputs.BASE_SIZES], list(rows.values()))


def measure_file_scaling(job_names: Sequence[str]) -> Table:
    names = [name for name in job_names or FILE_JOBS if name in FILE_JOBS]
    rows = [time_file_job(name, [time_function]) for name in names]
    return Table("Seconds for other simulated inputs", ["job", "size", "base", "tenfold"], rows)


def time_workspace_commands(sources: Sequence[str]) -> Table:
    header = ["job"]
    rows = {name: [name] for name in WORKSPACE_JOBS}
    for source in [SMALL_WORKSPACE, *sources]:
        header += [Path(source).stem, "process"]
        for name, row in rows.items():
            row += [time_function(name, source), time_command(name, source)]
    return Table("Seconds as a function, and as a process", header, list(rows.values()))


def time_file_commands() -> Table:
    rows = [time_file_job(name, [time_function, time_command]) for name in FILE_JOBS]
    header = ["job", "size", "base", "process", "tenfold", "process"]
    return Table("Seconds for other simulated inputs", header, rows)
