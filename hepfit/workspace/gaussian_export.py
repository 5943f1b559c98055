"""Recognize and decode the export of Gaussian measurements to pyhf JSON.

pyhf has only Poisson bins. The export gives each whitened measurement z a positive and a negative
bin, which both observe N events and expect N +- sqrt(N / 2) * (prediction - z). The first half of a
channel holds the positive bins. The signal samples are the terms with the prediction, and the
sample "offset" is the remainder.
"""

import math
import re
from array import array
from collections.abc import Sequence

from hepfit.errors import InputError
from hepfit.validation import validate_choice
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.schema import (
    SAMPLE_FACTOR_TYPES,
    Channel,
    Modifiers,
    Sample,
    format_location,
)

OFFSET_SAMPLE_NAME = "offset"
# In the export a pull z adds z^2 + z^4 / 4N to -2 ln L: an error of 0.06% at z = 5 for this N.
MIN_EXPORT_COUNT = 10_000
# Further digits differ between platforms, and would change the digest.
EXPORT_DIGIT_COUNT = 10

_ROUNDING_TOLERANCE = 10.0 ** (1 - EXPORT_DIGIT_COUNT)
_MEASUREMENT_NAME = re.compile(
    r"reconstructed(?:, (?P<mass>\d+(?:\.\d+)?) GeV)?(?:, (?P<sqrt_s>\d+(?:\.\d+)?) TeV)?"
)


def format_measurement_name(mass: float | None, sqrt_s: float | None) -> str:
    """Return the name of an exported measurement. pyhf JSON has no other field for these values."""
    name = "reconstructed"
    if mass is not None:
        name += f", {mass:g} GeV"
    if sqrt_s is not None:
        name += f", {sqrt_s:g} TeV"
    return name


def parse_measurement_name(name: str) -> tuple[float | None, float | None]:
    """Invert `format_measurement_name`. Any other name has neither mass nor energy."""
    match = _MEASUREMENT_NAME.fullmatch(name)
    if match is None:
        return None, None
    mass = float(match["mass"]) if match["mass"] else None
    sqrt_s = float(match["sqrt_s"]) if match["sqrt_s"] else None
    return mass, sqrt_s


def decode_gaussian_channels(
    channels: Sequence[Channel], analysis: Analysis
) -> tuple[Channel, ...]:
    """Decode `analysis.gaussian_channels` or, by default, every channel that is an exact export."""
    requested_names = analysis.gaussian_channels
    location = "analysis, gaussian_channels"
    for name in requested_names or ():
        validate_choice(name, "channel", (channel.name for channel in channels), location)

    decoded_channels = []
    for channel in channels:
        count = None
        if requested_names is None or channel.name in requested_names:
            count = _find_export_count(channel, may_be_redacted=bool(analysis.blind))
        if count is not None:
            decoded_channels.append(_decode_channel(channel, count))
        elif requested_names and channel.name in requested_names:
            raise InputError(
                f"{location}: {format_location(channel.name)} is not an export of Gaussian "
                "measurements"
            )
        else:
            decoded_channels.append(channel)
    return tuple(decoded_channels)


def _find_export_count(channel: Channel, *, may_be_redacted: bool) -> int | None:
    """Return the N of an exported channel, or None for any other channel."""
    offset = _find_offset_sample(channel)
    if offset is None or channel.bin_count % 2 or offset.modifiers.keys() - {"histosys"}:
        return None
    count = round((offset.nominal[0] + offset.nominal[channel.bin_count // 2]) / 2)
    valid_observations = {count, 0} if may_be_redacted else {count}
    if count < MIN_EXPORT_COUNT or not valid_observations.issuperset(channel.observed or ()):
        return None
    for sample in channel.samples:
        if not _is_symmetric_about(sample, count if sample is offset else 0):
            return None
    return count


def _find_offset_sample(channel: Channel) -> Sample | None:
    return next((sample for sample in channel.samples if sample.name == OFFSET_SAMPLE_NAME), None)


def _is_symmetric_about(sample: Sample, center: float) -> bool:
    """Return whether each pair of bins has the mean `center`, for all values of the parameters."""
    if sample.modifiers.keys() - {"histosys", *SAMPLE_FACTOR_TYPES}:
        return False
    columns = [sample.nominal]
    if "histosys" in sample.modifiers:
        columns.extend(sample.modifiers["histosys"].columns)
    return all(
        abs(positive + negative - 2 * center)
        <= _ROUNDING_TOLERANCE * (abs(positive) + abs(negative))
        for column in columns
        for positive, negative in _list_bin_pairs(column, len(sample.nominal))
    )


def _list_bin_pairs(column: array[float], bin_count: int) -> list[tuple[float, float]]:
    """Return the positive and negative bins of a concatenation of histograms."""
    pair_count = bin_count // 2
    pairs: list[tuple[float, float]] = []
    for start in range(0, len(column), bin_count):
        middle = start + pair_count
        pairs.extend(zip(column[start:middle], column[middle : middle + pair_count], strict=True))
    return pairs


def _decode_channel(channel: Channel, count: int) -> Channel:
    response = math.sqrt(count / 2)
    measurement_count = channel.bin_count // 2

    def decode_column(column: array[float], baseline: Sequence[float]) -> array[float]:
        values = [
            (positive - negative) / (2 * response) + baseline[index % measurement_count]
            for index, (positive, negative) in enumerate(_list_bin_pairs(column, channel.bin_count))
        ]
        return array("d", values)

    offset = _find_offset_sample(channel)
    assert offset is not None
    zeros = [0.0] * measurement_count
    measured = array("d", [-value for value in decode_column(offset.nominal, zeros)])
    samples = []
    for sample in channel.samples:
        # The measurements move from the offset to the observations, so the offset has a yield of 0.
        if sample is offset and not sample.modifiers and len(channel.samples) > 1:
            continue
        baseline = measured if sample is offset else zeros
        modifiers = dict(sample.modifiers)
        if histosys := modifiers.get("histosys"):
            columns = tuple(decode_column(column, baseline) for column in histosys.columns)
            modifiers["histosys"] = Modifiers(histosys.names, columns)
        samples.append(Sample(sample.name, decode_column(sample.nominal, baseline), modifiers))
    observed = None if channel.observed is None else measured
    return Channel(channel.name, tuple(samples), observed, is_gaussian=True)
