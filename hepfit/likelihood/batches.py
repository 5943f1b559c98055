"""Validate the batches of points and data sets that the public methods of `Model` accept."""

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.likelihood.likelihood import CompiledLikelihood
from hepfit.numerics.arrays import Array


def validate_points(likelihood: CompiledLikelihood, points: ArrayLike) -> Array:
    """Return one point or a batch of points as (batch, parameter)."""
    return _validate_batch(points, len(likelihood.parameters), "`points`")


def validate_data(likelihood: CompiledLikelihood, data: ArrayLike) -> Array:
    """Return one data set or a batch of data sets as (batch, datum), with 0 in excluded bins."""
    observed = _validate_batch(data, likelihood.data_size, "`data`")
    excluded_bins = likelihood.rate_model.excluded_bins
    if excluded_bins.any():
        observed = observed.copy()
        observed[:, np.flatnonzero(excluded_bins)] = 0.0
    return observed


def broadcast_points(points: Array, data: Array) -> Array:
    """Repeat a single point for each data set. A single data set applies to all points."""
    if len(points) == 1:
        return np.broadcast_to(points, (len(data), points.shape[1]))
    if len(data) not in (1, len(points)):
        raise InputError(
            f"`data` must have 1 row or one for each of the {len(points)} `points`, "
            f"got {len(data)} rows"
        )
    return points


def _validate_batch(values: ArrayLike, row_length: int, location: str) -> Array:
    batch = np.atleast_2d(np.asarray(values, dtype=float))
    if batch.ndim > 2 or batch.shape[1] != row_length:
        raise InputError(
            f"{location}: expected rows of length {row_length}, got the shape {np.shape(values)}"
        )
    return batch
