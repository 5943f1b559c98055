"""Write simulated events as ROOT trees, and the configuration that builds a workspace from them.

    python scripts/make_root_files.py OUTPUT_DIRECTORY

The search is simulated: a peak at 300 GeV on a falling background, with a control region.
"""

import sys
from pathlib import Path

import numpy as np
import uproot

SIGNAL_YIELD = 30
BACKGROUND_YIELD = 4000
CONFIG = """\
file = "{sample}.root"
tree = "events"
variable = "mass"
weight = "weight"
flow = "merge-over"
data = {}

[channels]
SR = { cut = "b_jets >= 2", edges = [100, 200, 250, 280, 320, 350, 400, 600] }
CR = { cut = "b_jets == 1", bins = [5, 100, 600], label = "One b-jet" }

[samples]
signal = { normfactors = "mu", channels = "SR" }
background = {}

[systematics]
luminosity = { up = 1.02, down = 0.98 }
b_tagging = { up.weight = "b_tag_up", symmetrize = true }
jet_scale = { up.replace.mass = "1.02 * mass", down.replace.mass = "0.98 * mass", smooth = true }
"""


def generate_events(
    rng: np.random.Generator, event_count: int, *, is_signal: bool
) -> dict[str, np.ndarray]:
    if is_signal:
        masses = rng.normal(300, 15, event_count)
        b_tag_probability = 0.7
    else:
        masses = 100 + rng.exponential(110, event_count)
        b_tag_probability = 0.2
    return {"mass": masses, "b_jets": rng.binomial(3, b_tag_probability, event_count)}


def generate_weighted_events(
    rng: np.random.Generator, event_count: int, total_weight: float, *, is_signal: bool
) -> dict[str, np.ndarray]:
    events = generate_events(rng, event_count, is_signal=is_signal)
    events["weight"] = rng.normal(1, 0.1, event_count) * total_weight / event_count
    events["b_tag_up"] = 1.03 ** events["b_jets"]
    return events


def main(output_directory: Path) -> None:
    rng = np.random.default_rng(1)
    events_by_sample = {
        "data": generate_events(rng, rng.poisson(BACKGROUND_YIELD), is_signal=False),
        "signal": generate_weighted_events(rng, 5000, SIGNAL_YIELD, is_signal=True),
        "background": generate_weighted_events(rng, 100_000, BACKGROUND_YIELD, is_signal=False),
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    for sample, events in events_by_sample.items():
        branch_types = {branch: values.dtype for branch, values in events.items()}
        with uproot.recreate(output_directory / f"{sample}.root") as file:
            file.mktree("events", branch_types).extend(events)
    (output_directory / "config.toml").write_text(CONFIG)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
