"""Reconstructed likelihoods as a pyhf workspace."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.poisson_encoding import (
    SignalComponent,
    build_encoded_channel,
    build_encoded_workspace,
    encode_gaussian_measurements,
)
from hepfit.formatting import format_name_list
from hepfit.higgs.reconstruction.gaussian import Gaussian
from hepfit.higgs.reconstruction.limit_tables import LimitChannel
from hepfit.higgs.standard_model.processes import format_process
from hepfit.higgs.standard_model.reference import get_reference

# Outside this range, the yields of the workspace overflow or lose their digits.
_MIN_SIGMA = 1e-15
_MAX_SIGMA = 1e15
# Other fitters need an upper bound on mu that includes the limits, but leaves all rates positive.
_MIN_BOUND_IN_SIGMAS = 20
_MAX_BOUND_IN_CHANNEL_SIGMAS = 100
_USUAL_UPPER_BOUND = 10.0


def compute_signal_fractions(channel: LimitChannel, mass: float | None) -> dict[str, float]:
    """Return the fraction of each signal sample, named as the coupling models expect."""
    composition = channel.composition
    if not composition:
        return {"signal": 1.0}
    if len(composition) == 1 or None not in composition.values():
        fractions = {
            process: 1.0 if fraction is None else fraction
            for process, fraction in composition.items()
        }
    elif channel.sqrt_s is None:
        modes = format_name_list(dict.fromkeys(mode for mode, _ in composition))
        raise InputError(
            f"channel {channel.name}: the fractions of {modes} need a sqrt_s_tev column"
        )
    else:
        reference = get_reference(channel.sqrt_s, mass)
        fractions = reference.complete_composition(composition, f"channel {channel.name}")
    return {format_process(process): fraction for process, fraction in fractions.items()}


def build_reconstructed_workspace(
    measurement_name: str,
    signal_fractions: Mapping[str, Mapping[str, float]],
    likelihoods: Gaussian,
) -> dict[str, Any]:
    """Encode one likelihood for each channel of `signal_fractions`."""
    min_sigma = likelihoods.sigma.min()
    if not _MIN_SIGMA < min_sigma < _MAX_SIGMA:
        raise InputError(
            f"a workspace holds limits from {_MIN_SIGMA:g} to {_MAX_SIGMA:g}, got {min_sigma:.0e}; "
            "use other units"
        )
    channels = []
    for (name, fractions), mean, sigma in zip(
        signal_fractions.items(), likelihoods.mean, likelihoods.sigma, strict=True
    ):
        bins = encode_gaussian_measurements(np.array([mean]), np.array([[sigma**2]]))
        components = [
            SignalComponent(sample, 0, fraction) for sample, fraction in fractions.items()
        ]
        channels.append(build_encoded_channel(name, bins, components))
    workspace = build_encoded_workspace(measurement_name, channels)
    upper_bound = _compute_upper_bound(likelihoods)
    poi_settings = {
        "name": "mu",
        "bounds": [[0, upper_bound]],
        "inits": [min(1.0, upper_bound / 2)],
    }
    workspace["measurements"][0]["config"]["parameters"] = [poi_settings]
    return workspace


def _compute_upper_bound(likelihoods: Gaussian) -> float:
    combination = likelihoods.combine_channels()
    min_bound = max(float(combination.mean), 0) + _MIN_BOUND_IN_SIGMAS * float(combination.sigma)
    max_bound = (likelihoods.mean + _MAX_BOUND_IN_CHANNEL_SIGMAS * likelihoods.sigma).min()
    upper_bound = max(min_bound, min(_USUAL_UPPER_BOUND, max_bound))
    return float(f"{upper_bound:.2g}")
