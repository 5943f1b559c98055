"""The mean and width of each parameter's constraint."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hepfit.likelihood.model import Model
from hepfit.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class PrefitConstraints:
    """The mean and sigma of each parameter's constraint. Unconstrained ones have the sigma NaN."""

    means: Array
    sigmas: Array

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Collect the model's constraints, including the gamma constraints encoded as channels."""
        parameters = model.parameters
        means = parameters.constraint_means.copy()
        sigmas = parameters.constraint_sigmas.copy()
        factors_by_channel = model.workspace.analysis.auxiliary_channels
        for channel, bin_slice in model.workspace.iter_bin_slices():
            if channel.name not in factors_by_channel or model.excluded_bins[bin_slice].any():
                continue
            index = parameters.get_index(factors_by_channel[channel.name])
            (event_count,) = model.observations[bin_slice]
            means[index] = event_count
            sigmas[index] = np.sqrt(event_count) if event_count > 0 else 1.0
        return cls(means, sigmas)
