"""How the time and memory of one fit grow with the number of bins."""

import hepfit
from benchmarks.inputs import generate_spectrum_workspace
from benchmarks.timing import get_peak_megabytes, measure_best_time, run_in_new_process
from hepfit.results.tables import Table

BINS_PER_CHANNEL = 50
SYSTEMATIC_COUNT = 200


def measure_fit(bin_count: int) -> list[str]:
    hepfit.fit(hepfit.load("cms-hww-2011"))  # resolves the lazy imports
    idle_megabytes = get_peak_megabytes()
    workspace = generate_spectrum_workspace(
        channel_count=max(bin_count // BINS_PER_CHANNEL, 1),
        bin_count=BINS_PER_CHANNEL,
        background_count=2,
        systematic_count=SYSTEMATIC_COUNT,
    )
    timing = measure_best_time(lambda: hepfit.fit(hepfit.load(workspace))["mu"].value)
    peak_megabytes = get_peak_megabytes()
    return [
        str(bin_count),
        f"{timing.seconds:.3g}",
        f"{peak_megabytes:.0f}",
        f"{peak_megabytes - idle_megabytes:.0f}",
        f"{timing.result:.3f}",
    ]


def benchmark_bin_counts(bin_counts: list[int]) -> Table:
    rows = [run_in_new_process(measure_fit, bin_count) for bin_count in bin_counts]
    title = f"Load and fit, simulated, {SYSTEMATIC_COUNT} shared systematics"
    return Table(title, ["bins", "seconds", "peak MB", "above imports", "mu"], rows)
