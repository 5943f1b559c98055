"""Compare the default search's CLs with the thorough search's, and with that from random starts.

    python scripts/compare_searches.py WORKSPACE PATCHSET

Each systematic starts within one sigma of its center, and each free factor between 0.5 and 1.5.
"""

import sys

import numpy as np

import hepfit
from hepfit.files import read_json

TOLERANCE = 0.01
START_COUNT = 3


def sample_start_values(model: hepfit.Model, rng: np.random.Generator) -> dict[str, float]:
    parameters = model.parameters
    is_systematic = parameters.mask_by_type(["histosys", "normsys"])
    is_selected = (is_systematic | parameters.mask_by_type(["normfactor"])) & ~parameters.fixed
    draws = rng.uniform(-1, 1, len(parameters))
    values = np.where(is_systematic, draws, 1 + draws / 2)
    return {parameters.labels[index]: values[index] for index in np.flatnonzero(is_selected)}


def compute_cls(model: hepfit.Model, search: str = "standard") -> np.ndarray:
    """Return the observed and the median CLs."""
    result = hepfit.hypotest(model, calctype="asymptotics", search=search)
    return np.array([result.cls, result.expected.median])


def main(workspace_path: str, patchset_path: str) -> None:
    background = read_json(workspace_path)
    patches = read_json(patchset_path)["patches"]
    rng = np.random.default_rng(0)
    difference_counts = {"thorough search": 0, "random starts": 0}
    for patch in patches:
        model = hepfit.load(background, patch=patch["patch"])
        default = compute_cls(model)
        starts = [sample_start_values(model, rng) for _ in range(START_COUNT)]
        alternatives = {
            "thorough search": [compute_cls(model, "thorough")],
            "random starts": [compute_cls(model.with_parameters(start=start)) for start in starts],
        }
        for name, values in alternatives.items():
            difference = np.abs(np.array(values) / default - 1).max()
            if difference > TOLERANCE:
                difference_counts[name] += 1
                print(f"{patch['metadata']['name']}, {name}: {difference:.1%}", flush=True)
    for name, count in difference_counts.items():
        print(f"{name}: {count} of {len(patches)} points differ by more than {TOLERANCE:.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
