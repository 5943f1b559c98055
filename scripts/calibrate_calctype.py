"""Compare the default and the asymptotic observed limit with a precise toy-based one.

    python scripts/calibrate_calctype.py FAMILY COUNT [FIRST_SEED]

FAMILY is one of the simulated families: small, lognormal or large.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import hepfit

sys.path.append(str(Path(__file__).parents[1]))
from tests.support import simulated

GENERATORS = {
    "small": simulated.generate_low_count_workspace,
    "lognormal": simulated.generate_large_uncertainty_workspace,
    "large": partial(simulated.generate_low_count_workspace, large=True),
}
REFERENCE_TOYS = hepfit.Toys(seed=1, precision=0.01)  # the default uses the seed 0


def compare_limits(model: hepfit.Model) -> tuple[bool, float, float]:
    """Return whether the default uses toys, and its and the formulae's relative deviations."""
    default = hepfit.upper_limit(model)
    asymptotic = default if default.asymptotic is None else default.asymptotic
    reference = hepfit.upper_limit(model, toys=REFERENCE_TOYS).observed
    return bool(default.toys), default.observed / reference - 1, asymptotic.observed / reference - 1


def main(family: str, model_count: str, first_seed: str = "1000") -> None:
    generate_workspace = GENERATORS[family]
    deviations: dict[str, list[float]] = {"default": [], "asymptotic": []}
    toy_model_count = 0
    for seed in range(int(first_seed), int(first_seed) + int(model_count)):
        try:
            uses_toys, default, asymptotic = compare_limits(hepfit.load(generate_workspace(seed)))
        except hepfit.HepfitError as error:
            print(f"seed {seed}: {error}", flush=True)
            continue
        print(
            f"seed {seed}: toys {uses_toys}, default {default:+.1%}, asymptotic {asymptotic:+.1%}"
        )
        toy_model_count += uses_toys
        deviations["default"].append(abs(default))
        deviations["asymptotic"].append(abs(asymptotic))
    print(f"{len(deviations['default'])} models, {toy_model_count} with toys by default")
    for name, values in deviations.items():
        print(f"{name}: median {np.median(values):.1%}, largest {max(values):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
