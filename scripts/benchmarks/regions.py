"""A plane of Higgs couplings under each treatment, against pyhf's time for one point."""

import hepfit
from benchmarks.timing import measure_best_time
from hepfit.results.tables import Table

STEP_COUNT = 100


def time_pyhf_point(dataset: str) -> float:
    import pyhf

    workspace = pyhf.Workspace(hepfit.higgs.workspace(dataset))
    model = workspace.model()
    data = workspace.data(model)
    return measure_best_time(lambda: pyhf.infer.mle.fixed_poi_fit(1.0, data, model)).seconds


def time_region(dataset: str, treatment: str) -> float:
    def compute_region() -> hepfit.Region:
        return hepfit.region(hepfit.higgs.load(dataset, "kv-kf", treatment), steps=STEP_COUNT)

    return measure_best_time(compute_region).seconds


def benchmark_regions(dataset: str) -> Table:
    pyhf_point_seconds = time_pyhf_point(dataset)
    durations = {name: time_region(dataset, name) for name in hepfit.theory.TREATMENTS}
    rows = []
    for treatment, seconds in durations.items():
        profile_ratio = seconds / durations["profile"]
        speedup = pyhf_point_seconds * STEP_COUNT**2 / seconds
        rows.append([treatment, f"{seconds:.3g}", f"{profile_ratio:.1f}", f"{speedup:.0f}"])
    title = (
        f"{dataset}: {STEP_COUNT} x {STEP_COUNT} points; "
        f"pyhf takes {pyhf_point_seconds:.3g} s for a fit with mu fixed"
    )
    return Table(title, ["treatment", "seconds", "x profile", "times faster than pyhf"], rows)
