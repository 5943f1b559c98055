"""CLs at every point of a patchset. The peers are timed on a sample of the points."""

import math
import time

import numpy as np

import hepfit
from benchmarks.comparison import RELATIVE_TOLERANCE
from benchmarks.peers import FITTERS
from benchmarks.timing import Timing, measure_best_time, run_in_new_process
from hepfit.files import read_json
from hepfit.results.tables import Table

PEER_POINT_COUNT = 10


def time_hepfit_grid(workspace_path: str, patchset_path: str) -> Timing[list[float]]:
    from hepfit import grid  # resolves the lazy import before timing

    def compute_cls_values() -> list[float]:
        result = grid(workspace_path, patchset=patchset_path, calctype="asymptotics")
        return [point["CLs_obs"] for point in result.points.values()]

    return measure_best_time(compute_cls_values)


def time_peer_point(
    fitter: str, workspace_path: str, patchset_path: str, stride: int
) -> Timing[list[float]]:
    """Return the mean time of a point. Reading and patching are not counted against a peer."""
    compute_cls = FITTERS[fitter].build_jobs()["cls"]
    background = read_json(workspace_path)
    patches = read_json(patchset_path)["patches"][::stride]
    workspaces = [hepfit.load(background, patch).workspace.source.to_json() for patch in patches]
    start = time.perf_counter()
    cls_values = [compute_cls(workspace, 1.0)[0] for workspace in workspaces]
    return Timing((time.perf_counter() - start) / len(workspaces), cls_values)


def benchmark_grid(
    workspace_path: str, patchset_path: str, fitters: list[str]
) -> tuple[Table, bool]:
    baseline = run_in_new_process(time_hepfit_grid, workspace_path, patchset_path)
    point_count = len(baseline.result)
    stride = math.ceil(point_count / PEER_POINT_COUNT)
    rows = [["hepfit", f"{baseline.seconds:.3g}", "1.0", "-"]]
    all_agree = True
    for peer in fitters[1:]:
        timing = run_in_new_process(time_peer_point, peer, workspace_path, patchset_path, stride)
        expected = baseline.result[::stride]
        is_close = np.isclose(timing.result, expected, rtol=RELATIVE_TOLERANCE, atol=0)
        all_agree &= bool(is_close.all())
        seconds = timing.seconds * point_count
        agreement = f"{is_close.sum()} of {len(is_close)}"
        rows.append([peer, f"{seconds:.3g}", f"{seconds / baseline.seconds:.1f}", agreement])
    title = f"{patchset_path}: CLs at {point_count} points, reading included"
    return Table(title, ["fitter", "seconds", "x hepfit", "points that agree"], rows), all_agree
