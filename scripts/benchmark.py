"""Time hepfit beside each peer that is installed, on one thread, and check that they agree.

    benchmark.py WORKSPACE...                  CLs, the limit, and `cls` as a whole process
    benchmark.py WORKSPACE... --jobs toy       the fit of one toy
    benchmark.py WORKSPACE... --jobs accuracy  batched toy fits against individual ones
    benchmark.py WORKSPACE --jobs cores        toys on two cores, and the memory of more toys
    benchmark.py WORKSPACE... --jobs ranking   impacts by refits, against cabinetry with JAX
    benchmark.py WORKSPACE... --jobs diagnostics   the differences from cabinetry's diagnostics
    benchmark.py --corpus INDEX.json           CLs on every workspace that the index lists
    benchmark.py --grid WORKSPACE PATCHSET     CLs at every point of a patchset
    benchmark.py --scale 500 5000              one fit of simulated workspaces with these bin counts
    benchmark.py --regions DATA                a plane of Higgs couplings, under each treatment
    benchmark.py --evidence DATA               256 evidences, against dynesty (pip install dynesty)
    benchmark.py --scatter DATA                how those scatter between seeds
    benchmark.py --growth [JOB...]             each job, with ten times each size of its input
    benchmark.py --everything [WORKSPACE...]   each job as a function and as a process
    benchmark.py --build 1000000 10000000      trees with these event counts, against cabinetry

The peers are pyhf with NumPy, pyhf with JAX (pip install jax) and nextstat (pip install nextstat).
For toys, --root names the directory of a ROOT installation, such as conda-forge's root_base.
Library times run from the parsed document to the answer, with imports done. Each is the best of
up to five runs, in a process of its own. Every run builds its model anew, so JAX compiles it again.
"""

import argparse
import os
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

os.environ.update(
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    RAYON_NUM_THREADS="1",
    XLA_FLAGS="--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
)

from benchmarks import diagnostics, evidence, survey, toys
from benchmarks.building import benchmark_build
from benchmarks.comparison import compare_fitters
from benchmarks.corpus import benchmark_corpus
from benchmarks.grids import benchmark_grid
from benchmarks.peers import FITTERS
from benchmarks.regions import benchmark_regions
from benchmarks.scale import benchmark_bin_counts
from benchmarks.timing import restrict_to_one_core

from hepfit.results.tables import Table

COMPARISON_JOBS = ["cls", "limit", "process"]
WORKSPACE_JOBS = [*COMPARISON_JOBS, "toy", "accuracy", "cores", "ranking", "diagnostics"]
STANDALONE_OPTIONS = [
    "corpus",
    "grid",
    "scale",
    "regions",
    "evidence",
    "scatter",
    "build",
    "growth",
    "everything",
]
PEERS = [name for name in FITTERS if name != "hepfit"]
DEFAULT_WORKSPACE = "cms-hww-2011"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workspaces", nargs="*", metavar="WORKSPACE")
    parser.add_argument("--jobs", nargs="+", choices=WORKSPACE_JOBS, default=COMPARISON_JOBS)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--test-poi", type=float, default=1.0)
    parser.add_argument("--root", metavar="DIRECTORY")
    parser.add_argument("--corpus", type=Path, metavar="INDEX")
    parser.add_argument("--grid", nargs=2, metavar=("WORKSPACE", "PATCHSET"))
    parser.add_argument("--scale", nargs="+", type=int, metavar="BINS")
    parser.add_argument("--regions", metavar="DATA")
    parser.add_argument("--evidence", metavar="DATA")
    parser.add_argument("--scatter", metavar="DATA")
    parser.add_argument("--build", nargs="+", type=int, metavar="EVENTS")
    parser.add_argument("--growth", nargs="*", metavar="JOB")
    parser.add_argument("--everything", nargs="*", metavar="WORKSPACE")
    options = parser.parse_args()
    has_standalone_job = any(getattr(options, name) is not None for name in STANDALONE_OPTIONS)
    if not options.workspaces and not has_standalone_job:
        options.workspaces = [DEFAULT_WORKSPACE]
    return options


def print_table(table: Table) -> None:
    print(table.to_text(), end="\n\n", flush=True)


def run_workspace_jobs(source: str, fitters: list[str], options: argparse.Namespace) -> bool:
    """Run the jobs on one workspace, and return whether all fitters agree."""
    mu = options.test_poi
    all_agree = True
    if "cores" in options.jobs:
        print_table(toys.benchmark_cores_and_memory(source, mu))
    with restrict_to_one_core():
        for job in options.jobs:
            if job in COMPARISON_JOBS:
                table, fitters_agree = compare_fitters(source, job, fitters, mu)
                print_table(table)
                all_agree &= fitters_agree
        if "toy" in options.jobs:
            print_table(toys.benchmark_toy_fit(source, "nextstat" in fitters, options.root))
        if "accuracy" in options.jobs:
            print_table(toys.measure_batch_accuracy(source, mu))
        if "ranking" in options.jobs:
            print_table(diagnostics.benchmark_impacts(source))
        if "diagnostics" in options.jobs:
            print_table(diagnostics.compare_diagnostics(source))
            print_table(diagnostics.compare_postfit_uncertainties(source))
    return all_agree


def run_standalone_jobs(fitters: list[str], options: argparse.Namespace) -> bool:
    """Run the jobs that have their own inputs, and return whether all fitters agree."""
    all_agree = True
    with restrict_to_one_core():
        if options.corpus:
            print_table(benchmark_corpus(options.corpus, "cls", fitters[1:]))
        if options.grid:
            table, all_agree = benchmark_grid(*options.grid, fitters)
            print_table(table)
        if options.scale:
            print_table(benchmark_bin_counts(options.scale))
        if options.regions:
            print_table(benchmark_regions(options.regions))
        if options.evidence:
            print_table(evidence.benchmark_evidences(options.evidence))
        for event_count in options.build or ():
            print_table(benchmark_build(event_count))
        if options.growth is not None:
            print_table(survey.measure_workspace_scaling(options.growth))
            print_table(survey.measure_file_scaling(options.growth))
        if options.everything is not None:
            print_table(survey.time_workspace_commands(options.everything))
            print_table(survey.time_file_commands())
    if options.scatter:
        print_table(evidence.measure_seed_scatter(options.scatter))
    return all_agree


def main() -> int:
    options = parse_arguments()
    fitters = [name for name in ["hepfit", *options.peers] if find_spec(FITTERS[name].module)]
    modules = dict.fromkeys([*(FITTERS[name].module for name in fitters), "numpy"])
    print(", ".join(f"{module} {version(module)}" for module in modules), end="\n\n")
    agreements = [run_workspace_jobs(source, fitters, options) for source in options.workspaces]
    agreements.append(run_standalone_jobs(fitters, options))
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
