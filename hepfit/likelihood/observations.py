"""The observations of all channels as one array."""

import numpy as np

from hepfit.errors import InputError
from hepfit.numerics.arrays import Array, Mask
from hepfit.workspace.schema import Workspace, format_location


def concatenate_observations(workspace: Workspace, is_blinded: Mask) -> Array:
    """Return the observation of each bin, or NaN if it is blinded or missing."""
    observations = np.full(len(is_blinded), np.nan)
    for channel, bins in workspace.iter_bin_slices():
        if channel.observed is not None:
            observations[bins] = channel.observed
    observations[is_blinded] = np.nan
    return observations


def require_observations(workspace: Workspace, observations: Array) -> None:
    """Raise if `observations` has a NaN, and name the first channel that has one."""
    is_missing = np.isnan(observations)
    if not is_missing.any():
        return
    name = next(
        channel.name for channel, bins in workspace.iter_bin_slices() if is_missing[bins].any()
    )
    raise InputError(
        f"{format_location(name)} has no observation; blind it to fit the other channels"
    )
