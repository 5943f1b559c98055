"""One job on one workspace, by each fitter in turn."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.peers import FITTERS, RawWorkspace, read_raw_workspace
from benchmarks.timing import Timing, measure_best_time, run_in_new_process
from hepfit.results.tables import Table

RELATIVE_TOLERANCE = 0.01  # fitters that differ by less agree


def time_library_call(
    fitter: str, job: str, workspace: RawWorkspace, mu: float
) -> Timing[list[float]]:
    run_job = FITTERS[fitter].build_jobs()[job]
    return measure_best_time(lambda: run_job(workspace, mu))


def time_cls_command(fitter: str, workspace: RawWorkspace, mu: float) -> Timing[list[float]]:
    program, _, backend = fitter.partition("-")
    executable = shutil.which(program, path=Path(sys.executable).parent) or program
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "workspace.json"
        path.write_text(json.dumps(workspace))
        command = [executable, "cls", str(path), "--test-poi", str(mu), "--calctype", "asymptotics"]
        if backend:
            command += ["--backend", backend]

        def run_command() -> list[float]:
            process = subprocess.run(command, capture_output=True, check=True)
            result = json.loads(process.stdout)
            return [result["CLs_obs"], *result["CLs_exp"]]

        return measure_best_time(run_command)


def time_job(fitter: str, job: str, workspace: RawWorkspace, mu: float) -> Timing[list[float]]:
    if job == "process":
        return time_cls_command(fitter, workspace, mu)
    return run_in_new_process(time_library_call, fitter, job, workspace, mu)


def compare_fitters(source: str, job: str, fitters: list[str], mu: float) -> tuple[Table, bool]:
    """Return the table for one job on one workspace, and whether all results agree."""
    workspace = read_raw_workspace(source)
    baseline = time_job("hepfit", job, workspace, mu)
    rows = []
    all_agree = True
    for fitter in fitters:
        if fitter == "nextstat" and job == "process":
            continue  # it has no `cls` command
        try:
            timing = baseline if fitter == "hepfit" else time_job(fitter, job, workspace, mu)
        except Exception as error:
            rows.append([fitter, "-", "-", "-", f"failed: {error!s:.60}"])
            continue
        value_pairs = zip(timing.result, baseline.result, strict=False)
        difference = max(abs(value / expected - 1) for value, expected in value_pairs)
        difference_text = f"{difference:.1e}"
        if not difference < RELATIVE_TOLERANCE:
            all_agree = False
            difference_text += " DISAGREES"
        time_ratio = timing.seconds / baseline.seconds
        observed = timing.result[0]
        rows.append(
            [
                fitter,
                f"{timing.seconds:.4g}",
                f"{time_ratio:.1f}",
                f"{observed:.6g}",
                difference_text,
            ]
        )
    header = ["fitter", "seconds", "x hepfit", "observed", "largest relative difference"]
    return Table(f"{source}: {job}", header, rows), all_agree
