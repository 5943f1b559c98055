"""Transfer the overrides of a parameter table to a recompilation of its workspace."""

import numpy as np

from hepfit.likelihood.parameters import Parameters
from hepfit.numerics.arrays import Array


def transfer_overrides(
    current: Parameters, baseline: Parameters, recompiled: Parameters
) -> Parameters:
    """Apply the differences between `current` and `baseline` to `recompiled`, by label."""
    labels = current.labels
    has_new_start = current.start != baseline.start
    has_new_bounds = (current.lower != baseline.lower) | (current.upper != baseline.upper)
    is_newly_fixed = current.fixed & (~baseline.fixed | has_new_start)
    is_newly_free = baseline.fixed & ~current.fixed
    parameters = recompiled.with_overrides(
        fix={labels[index]: current.start[index] for index in np.flatnonzero(is_newly_fixed)},
        free=[labels[index] for index in np.flatnonzero(is_newly_free)],
        bounds={
            labels[index]: (current.lower[index], current.upper[index])
            for index in np.flatnonzero(has_new_bounds)
        },
        start={},
    )
    # The start value of a parameter that the new analysis fixes has no meaning.
    start = {
        labels[index]: current.start[index]
        for index in np.flatnonzero(has_new_start)
        if not parameters.fixed[parameters.get_index(labels[index])]
    }
    return parameters.with_overrides(fix={}, free=(), bounds={}, start=start)


def transfer_auxdata(current: Parameters, recompiled: Parameters) -> Array:
    """Return the auxiliary data of `recompiled`, with the values that `current` has, by label."""
    auxdata = recompiled.auxdata.copy()
    for index in current.constrained_indices:
        auxdata[recompiled.get_index(current.labels[index])] = current.auxdata[index]
    return auxdata[recompiled.constrained_indices]
