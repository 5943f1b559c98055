"""Twenty weight variations from a simulated tree: hepfit, plain uproot with hist, and cabinetry."""

import logging
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import hist
import numpy as np
import uproot

import hepfit
from benchmarks.peers import RawWorkspace
from benchmarks.timing import get_peak_megabytes, run_in_new_process
from hepfit.results.tables import Table

VARIATIONS = [f"sf{index}" for index in range(20)]
EDGES = np.linspace(0, 500, 26).tolist()
BASKET_EVENT_COUNT = 100_000
WARM_UP_EVENT_COUNT = 1000
# Scale factors come from tables, so they take few values and compress as real ones do.
DISTINCT_WEIGHT_COUNT = 64


def write_events(path: Path, event_count: int) -> None:
    rng = np.random.default_rng(0)
    weight_branches = ["weight", *VARIATIONS]
    with uproot.recreate(path) as file:
        tree = file.mktree("events", dict.fromkeys(["x", *weight_branches], "f4"))
        for start in range(0, event_count, BASKET_EVENT_COUNT):
            size = min(BASKET_EVENT_COUNT, event_count - start)
            columns = {}
            for branch in weight_branches:
                weights = rng.normal(1, 0.05, DISTINCT_WEIGHT_COUNT).astype("f4")
                columns[branch] = weights[rng.integers(DISTINCT_WEIGHT_COUNT, size=size)]
            columns["x"] = rng.exponential(100, size).astype("f4")
            tree.extend(columns)


def compute_varied_total(workspace: RawWorkspace) -> float:
    """Return the total yield under the last variation, by which the tools are compared."""
    (sample,) = workspace["channels"][0]["samples"]
    (factor,) = (
        modifier["data"]["hi"]
        for modifier in sample["modifiers"]
        if modifier["type"] == "normsys" and modifier["name"] == VARIATIONS[-1]
    )
    return sum(sample["data"]) * factor


def build_with_hepfit(path: Path) -> float:
    config = {
        "file": str(path),
        "tree": "events",
        "variable": "x",
        "weight": "weight",
        "flow": "drop",
        "channels": {"SR": {"edges": EDGES}},
        "samples": {"mc": {"normfactors": "mu"}},
        "systematics": {name: {"up": {"weight": name}, "symmetrize": True} for name in VARIATIONS},
    }
    return compute_varied_total(hepfit.build(config).workspace)


def build_with_uproot(path: Path) -> float:
    with uproot.open(path) as file:
        columns = file["events"].arrays(library="np")
    for name in VARIATIONS:
        histogram = hist.Hist.new.Reg(len(EDGES) - 1, EDGES[0], EDGES[-1]).Weight()
        histogram.fill(columns["x"], weight=columns["weight"] * columns[name])
    return histogram.values().sum()


def build_with_cabinetry(path: Path) -> float:
    import cabinetry

    logging.disable(logging.WARNING)
    config = {
        "General": {
            "Measurement": "m",
            "POI": "mu",
            "InputPath": str(path),
            "HistogramFolder": str(path.parent / "histograms"),
        },
        "Regions": [{"Name": "SR", "Variable": "x", "Binning": EDGES}],
        "Samples": [{"Name": "mc", "Tree": "events", "Weight": "weight"}],
        "NormFactors": [{"Name": "mu", "Samples": "mc"}],
        "Systematics": [
            {
                "Name": name,
                "Type": "NormPlusShape",
                "Up": {"Weight": f"weight * {name}"},
                "Down": {"Symmetrize": True},
            }
            for name in VARIATIONS
        ],
    }
    cabinetry.templates.build(config)
    cabinetry.templates.postprocess(config)
    channels = cabinetry.workspace.WorkspaceBuilder(config).channels()
    return compute_varied_total({"channels": channels})


BUILDERS_BY_MODULE = {
    "hepfit": build_with_hepfit,
    "uproot": build_with_uproot,
    "cabinetry": build_with_cabinetry,
}


def measure_build(module: str, path: Path, warm_up_path: Path) -> list[str]:
    build = BUILDERS_BY_MODULE[module]
    build(warm_up_path)  # so that imports are not timed
    start = time.perf_counter()
    varied_total = build(path)
    seconds = time.perf_counter() - start
    return [module, f"{seconds:.3g}", f"{get_peak_megabytes():.0f}", f"{varied_total:.7g}"]


def benchmark_build(event_count: int) -> Table:
    modules = [module for module in BUILDERS_BY_MODULE if find_spec(module)]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "events.root")
        warm_up_path = Path(directory, "small.root")
        write_events(path, event_count)
        write_events(warm_up_path, WARM_UP_EVENT_COUNT)
        rows = [run_in_new_process(measure_build, module, path, warm_up_path) for module in modules]
    header = ["tool", "seconds", "peak MB", "a varied total"]
    return Table(f"{event_count:,} simulated events", header, rows)
