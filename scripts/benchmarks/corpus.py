"""One job on every workspace of a corpus, against the fastest peer on each."""

import math
import statistics
from pathlib import Path

import hepfit
from benchmarks.comparison import RELATIVE_TOLERANCE, time_job
from benchmarks.peers import RawWorkspace
from hepfit.files import read_json
from hepfit.results.tables import Table


def read_corpus(index_path: Path) -> dict[str, tuple[hepfit.Model, float]]:
    """Return the model and the tested POI value of each case in the index that has such a value.

    The index maps names to objects with the keys "workspace" and "test_poi", and optionally
    "patch", or "patchset" and "patch_name". Paths are relative to the index.
    """
    corpus = {}
    for name, case in read_json(index_path).items():
        if "test_poi" not in case:
            continue
        paths = {key: index_path.parent / case[key] for key in ("patch", "patchset") if key in case}
        workspace_path = index_path.parent / case["workspace"]
        model = hepfit.load(workspace_path, patch_name=case.get("patch_name"), **paths)
        corpus[name] = (model, case["test_poi"])
    return corpus


def time_peer(
    peer: str, job: str, workspace: RawWorkspace, mu: float, expected: float
) -> tuple[float, str]:
    """Return the seconds, which are infinite if the peer fails, and the table cell."""
    try:
        timing = time_job(peer, job, workspace, mu)
    except Exception:
        return math.inf, "failed"
    cell = f"{timing.seconds:.3g}"
    if not math.isclose(timing.result[0], expected, rel_tol=RELATIVE_TOLERANCE):
        cell += " (differs)"
    return timing.seconds, cell


def benchmark_corpus(index_path: Path, job: str, peers: list[str]) -> Table:
    rows = []
    speedups = []
    for name, (model, mu) in read_corpus(index_path).items():
        workspace = model.workspace.source.to_json()
        baseline = time_job("hepfit", job, workspace, mu)
        peer_results = [time_peer(peer, job, workspace, mu, baseline.result[0]) for peer in peers]
        speedup = min(seconds for seconds, _ in peer_results) / baseline.seconds
        if math.isfinite(speedup):
            speedups.append(speedup)
        cells = [f"{baseline.seconds:.3g}", *(cell for _, cell in peer_results), f"{speedup:.2g}"]
        rows.append([name, str(len(model.parameters)), *cells])
    title = (
        f"{job} on {len(speedups)} workspaces: a median of {statistics.median(speedups):.2g} times "
        f"faster than the fastest peer ({min(speedups):.2g} to {max(speedups):.2g})"
    )
    return Table(title, ["workspace", "parameters", "hepfit", *peers, "speedup"], rows)
