"""Exclude bins from a likelihood.

An excluded bin keeps its index, but has neither yields nor data. It then adds nothing to any fit,
toy or Asimov data set, so no inference method needs to handle it.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list, format_unknown_name_error
from hepfit.numerics.arrays import Mask
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.bin_patterns import BinPattern
from hepfit.workspace.blinding import redact_blinded_counts
from hepfit.workspace.digest import SerializedWorkspace
from hepfit.workspace.schema import Channel, Modifiers, Sample, Workspace, format_location

_MAX_LISTED_PATTERN_COUNT = 8


@dataclass(frozen=True, slots=True)
class Masks:
    """The bins that an analysis excludes.

    Attributes:
        is_masked: Whether each bin is absent from every likelihood.
        is_blinded: Whether each bin is only in the likelihood of expected results.
        warnings: One warning for the masked bins and one for the blinded bins, if there are any.
    """

    is_masked: Mask
    is_blinded: Mask
    warnings: tuple[ResultWarning, ...]

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> Self:
        """Resolve the patterns of the workspace's analysis."""
        analysis = workspace.analysis
        is_masked = _mask_matching_bins(workspace, analysis.mask, "mask")
        is_blinded = _mask_matching_bins(workspace, analysis.blind, "blind")
        if is_masked.all():
            raise InputError("mask: every bin is masked, so no bin is left to fit")
        warnings = []
        if analysis.mask:
            message = f"masked: {_format_patterns(analysis.mask)}; no fit or test uses these bins"
            warnings.append(ResultWarning(WarningCode.MASKED_BINS, message, analysis.mask))
        if analysis.blind:
            message = (
                f"blinded: {_format_patterns(analysis.blind)}; fits exclude these bins, and tests "
                "give only expected results"
            )
            warnings.append(ResultWarning(WarningCode.BLINDED_BINS, message, analysis.blind))
        return cls(is_masked, is_blinded, tuple(warnings))

    @property
    def is_excluded(self) -> Mask:
        """Whether each bin is absent from fits to the observed data."""
        return self.is_masked | self.is_blinded


def _format_patterns(patterns: Sequence[str]) -> str:
    return format_name_list(dict.fromkeys(patterns), _MAX_LISTED_PATTERN_COUNT)


def _mask_matching_bins(workspace: Workspace, patterns: Sequence[str], key: str) -> Mask:
    """Return the bins that match `patterns`, which are the value of `key` in the analysis."""
    if not patterns:
        return np.zeros(sum(channel.bin_count for channel in workspace.channels), dtype=bool)
    masks = {channel.name: np.zeros(channel.bin_count, bool) for channel in workspace.channels}
    for text in patterns:
        pattern = BinPattern.from_text(text, masks)
        channel_names = pattern.select_channels(masks, workspace.analysis.auxiliary_channels)
        if not channel_names:
            raise InputError(
                f"{key}: {format_unknown_name_error('channel', pattern.channel, masks)}"
            )
        for name in channel_names:
            bin_count = len(masks[name])
            stop = bin_count if pattern.stop is None else pattern.stop
            if not pattern.start < stop <= bin_count:
                raise InputError(
                    f"{key} {text}: {format_location(name)} has the bins 0 to {bin_count - 1}, "
                    "and a range excludes its second index"
                )
            masks[name][pattern.start : stop] = True
    for channel in workspace.channels:
        mask = masks[channel.name]
        if channel.is_gaussian and mask.any() and not mask.all():
            raise InputError(
                f"{key}: the bins of {format_location(channel.name)} encode Gaussian measurements "
                "jointly, so select all of them or none"
            )
    return np.concatenate(list(masks.values()))


def replace_analysis(workspace: Workspace, analysis: Analysis) -> Workspace:
    """Return the workspace with `analysis`, and with 0 for each blinded count in its source."""
    if analysis.blind == workspace.analysis.blind:
        return replace(workspace, analysis=analysis)
    redacted = redact_blinded_counts(workspace.source.to_json(), analysis)
    return replace(workspace, analysis=analysis, source=SerializedWorkspace(redacted))


def hide_blinded_counts(workspace: Workspace) -> Workspace:
    """Return the workspace with NaN for each blinded observation."""
    if not workspace.analysis.blind:
        return workspace
    is_blinded = _mask_matching_bins(workspace, workspace.analysis.blind, "blind")
    channels = []
    for channel, bins in workspace.iter_bin_slices():
        if channel.observed is not None:
            observed = np.where(is_blinded[bins], np.nan, channel.observed)
            channel = replace(channel, observed=array("d", observed))
        channels.append(channel)
    return replace(workspace, channels=tuple(channels))


def zero_excluded_bins(workspace: Workspace, excluded_bins: Mask) -> Sequence[Channel]:
    """Return the channels without yields or variations in `excluded_bins`."""
    if not excluded_bins.any():
        return workspace.channels
    channels = []
    for channel, bins in workspace.iter_bin_slices():
        if excluded_bins[bins].any():
            samples = [_zero_sample_bins(sample, excluded_bins[bins]) for sample in channel.samples]
            channel = replace(channel, samples=tuple(samples))
        channels.append(channel)
    return channels


def _zero_sample_bins(sample: Sample, excluded_bins: Mask) -> Sample:
    def zero_column(column: array[float]) -> array[float]:
        histograms = np.reshape(column, (-1, len(excluded_bins)))
        return array("d", np.where(excluded_bins, 0.0, histograms).tobytes())

    modifiers = dict(sample.modifiers)
    for modifier_type, group in sample.modifiers.items():
        if modifier_type != "normsys":  # the data of a normsys are not histograms
            modifiers[modifier_type] = Modifiers(
                group.names, tuple(map(zero_column, group.columns))
            )
    return Sample(sample.name, zero_column(sample.nominal), modifiers)
