"""Remove blinded counts from pyhf JSON, before any validation or digest can read them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hepfit.errors import InputError
from hepfit.validation import validate_list, validate_named_objects
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.bin_patterns import BinPattern


def redact_blinded_counts(raw_workspace: Any, analysis: Analysis) -> Any:
    """Return a shallow copy of the workspace with 0 for each blinded count.

    Malformed content is left for the parser to report.
    """
    if not analysis.blind or not isinstance(raw_workspace, Mapping):
        return raw_workspace
    try:
        raw_observations = raw_workspace["observations"]
        observations = validate_named_objects(raw_observations, "workspace", "observation")
    except InputError, KeyError:
        return raw_workspace
    bin_counts = _count_bins(raw_workspace)
    channel_names = [*observations, *bin_counts]
    for text in analysis.blind:
        pattern = BinPattern.from_text(text, channel_names)
        selected_names = pattern.select_channels(channel_names, analysis.auxiliary_channels)
        for name in observations.keys() & selected_names:
            observation = observations[name]
            counts = _redact_counts(observation.get("data"), pattern, bin_counts.get(name, 1))
            observations[name] = {**observation, "data": counts}
    return {**raw_workspace, "observations": list(observations.values())}


def _count_bins(raw_workspace: Mapping[str, Any]) -> dict[str, int]:
    bin_counts = {}
    with suppress(LookupError, TypeError):
        for channel in raw_workspace["channels"]:
            with suppress(LookupError):  # a patch may add the first sample
                bin_counts[channel["name"]] = len(channel["samples"][0]["data"])
    return bin_counts


def _redact_counts(raw_counts: Any, pattern: BinPattern, bin_count: int) -> list[Any] | None:
    if pattern.start == 0 and pattern.stop is None:
        return [0] * bin_count
    try:
        counts = list(validate_list(raw_counts, "data"))
    except InputError:
        return None
    for index in range(len(counts))[pattern.start : pattern.stop]:
        counts[index] = 0
    return counts
