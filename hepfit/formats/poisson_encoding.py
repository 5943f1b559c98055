"""Export measured signal strengths as the Poisson bins of a pyhf workspace.

`hepfit.workspace.gaussian_export` decodes the Gaussian measurements among them again.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hepfit.numerics.arrays import Array, Mask
from hepfit.numerics.root_finding import bisect
from hepfit.workspace.gaussian_export import (
    EXPORT_DIGIT_COUNT,
    MIN_EXPORT_COUNT,
    OFFSET_SAMPLE_NAME,
)
from hepfit.workspace.schema import PYHF_SCHEMA_VERSION
from hepfit.workspace.specification import (
    JsonObject,
    build_histosys,
    build_measurement,
    build_modifier,
    build_normsys,
    build_sample,
)

# What a relative theory uncertainty u scales: the prediction by exp(u x), the prediction by
# 1 + u x, or the measurement by 1 + u x.
UncertaintyScaling = Literal["prediction", "prediction-linear", "measurement"]

_POI_NAME = "mu"
_MIN_ASYMMETRY_RATIO = 1.01  # upper over lower uncertainty; a smaller ratio counts as Gaussian
# The extrapolated uncertainty is clipped to [ratio * min(down, up), max(down, up) / ratio].
_MIN_EXTRAPOLATION_RATIO = 0.75
# The rate of an asymmetric bin may reach 0 only at this unphysical strength or below.
_MAX_ZERO_RATE_STRENGTH = -0.5
# The count for each unit of z^2 at a strength of 0, which keeps the export exact to 0.025% there.
_COUNT_PER_SQUARED_PULL = 1000
_BISECTION_COUNT = 50  # reaches the precision of a float


@dataclass(frozen=True, slots=True)
class PoissonBins:
    """Bins whose rates are `counts + response @ (prediction - measured)`.

    Attributes:
        measured: The measured strengths.
        counts: The observed count of each bin.
        response: The derivative of the rates, (bin, measurement).
    """

    measured: Array
    counts: Array
    response: Array


@dataclass(frozen=True, slots=True)
class SignalComponent:
    """The contribution of one signal sample to the prediction for one measurement.

    Attributes:
        name: The name of the sample.
        measurement_index: The index of the measurement.
        fraction: The sample's fraction of the prediction for that measurement.
    """

    name: str
    measurement_index: int
    fraction: float


def encode_gaussian_measurements(measured: Array, covariance: Array) -> PoissonBins:
    """Return a positive and a negative bin for each measurement, whose skews cancel.

    With the count N, a pull z costs z^2 + z^4 / 4N. N grows with the distance of the measurement
    from 0, but no more than necessary: other fitting programs lose precision with huge counts.
    """
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    max_squared_pull = ((whitening @ measured) ** 2).max()
    count = math.ceil(max(MIN_EXPORT_COUNT, _COUNT_PER_SQUARED_PULL * max_squared_pull))
    positive_response = np.sqrt(count / 2) * np.tril(whitening)
    response = np.concatenate([positive_response, -positive_response])
    return PoissonBins(measured, np.full(len(response), float(count)), response)


def compute_variance_at_unit_strength(measured: Array, down: Array, up: Array) -> Array:
    """Return the variance at a strength of 1, for the uncertainties `down` and `up`.

    The variance is linear in the strength, and equals the square of each uncertainty at its end of
    the interval. The extrapolation is limited.
    """
    min_sigma = _MIN_EXTRAPOLATION_RATIO * np.minimum(down, up)
    max_sigma = np.maximum(down, up) / _MIN_EXTRAPOLATION_RATIO
    return np.clip(down * up + (up - down) * (1 - measured), min_sigma**2, max_sigma**2)


def encode_asymmetric_measurement(measured: float, down: float, up: float) -> PoissonBins:
    """Return one bin if `up` exceeds `down`, as for a Poisson count, and else a Gaussian pair."""
    measured_values = np.array([measured])
    if up < _MIN_ASYMMETRY_RATIO * down:
        variance = compute_variance_at_unit_strength(
            measured_values, np.array([down]), np.array([up])
        )
        return encode_gaussian_measurements(measured_values, np.diag(variance))

    # Solve for the relative response at which -2 ln L is equal at both ends of the interval.
    def is_too_steep(responses: Array) -> Mask:
        return _compute_half_deviance(-responses * down) > _compute_half_deviance(responses * up)

    [relative_response], _ = bisect(
        is_too_steep, np.zeros(1), np.array([1 / down]), _BISECTION_COUNT
    )
    if measured > _MAX_ZERO_RATE_STRENGTH:
        relative_response = min(relative_response, 1 / (measured - _MAX_ZERO_RATE_STRENGTH))
    counts = 1 / (2 * _compute_half_deviance(np.array([relative_response * up])))
    return PoissonBins(measured_values, counts, counts[:, None] * relative_response)


def _compute_half_deviance(relative_excess: Array) -> Array:
    """Return half of the Poisson deviance for each event."""
    return relative_excess - np.log1p(relative_excess)


def build_encoded_channel(
    name: str,
    bins: PoissonBins,
    components: Sequence[SignalComponent],
    uncertainties: Mapping[str, Array] | None = None,
    scaling: UncertaintyScaling = "prediction",
) -> tuple[JsonObject, JsonObject]:
    """Return a channel and its observation.

    `uncertainties` has, for each parameter, its signed relative effect on each measurement.
    """
    uncertainties = uncertainties or {}
    signal_uncertainties = {} if scaling == "measurement" else uncertainties
    samples = [
        _build_signal_sample(component, bins, signal_uncertainties, scaling)
        for component in components
    ]
    samples.append(_build_offset_sample(bins, uncertainties if scaling == "measurement" else {}))
    observation = {"name": name, "data": _round_values(bins.counts).tolist()}
    return {"name": name, "samples": samples}, observation


def build_encoded_workspace(
    name: str, channels: Sequence[tuple[JsonObject, JsonObject]]
) -> JsonObject:
    """Return the workspace of some channels with their observations, and one measurement."""
    return {
        "channels": [channel for channel, _ in channels],
        "observations": [observation for _, observation in channels],
        "measurements": [build_measurement(name, _POI_NAME, {})],
        "version": PYHF_SCHEMA_VERSION,
    }


def _build_signal_sample(
    component: SignalComponent,
    bins: PoissonBins,
    uncertainties: Mapping[str, Array],
    scaling: UncertaintyScaling,
) -> JsonObject:
    yields = component.fraction * bins.response[:, component.measurement_index]
    modifiers = [build_modifier(_POI_NAME, "normfactor")]
    for parameter, effects in uncertainties.items():
        effect = effects[component.measurement_index]
        if effect == 0:
            continue
        if scaling == "prediction":
            hi, lo = _round_values(np.exp([effect, -effect]))
            modifiers.append(build_normsys(parameter, hi, lo))
        else:
            modifiers.append(_build_symmetric_histosys(parameter, yields, effect * yields))
    return build_sample(component.name, _round_values(yields), modifiers)


def _build_offset_sample(bins: PoissonBins, uncertainties: Mapping[str, Array]) -> JsonObject:
    yields = bins.counts - bins.response @ bins.measured
    modifiers = [
        _build_symmetric_histosys(parameter, yields, -bins.response @ (effects * bins.measured))
        for parameter, effects in uncertainties.items()
        if effects.any()
    ]
    return build_sample(OFFSET_SAMPLE_NAME, _round_values(yields), modifiers)


def _build_symmetric_histosys(name: str, nominal: Array, shifts: Array) -> JsonObject:
    return build_histosys(name, _round_values(nominal + shifts), _round_values(nominal - shifts))


def _round_values(values: Array) -> Array:
    rounded = [float(f"{value:.{EXPORT_DIGIT_COUNT}g}") for value in values.tolist()]
    return np.array(rounded) + 0.0  # turns -0.0 into 0.0
