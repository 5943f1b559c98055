"""Apply Combine's autoMCStats: one parameter for a bin, or one for each process in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.combine.datacard import Datacard, DatacardLine
from hepfit.formatting import format_unknown_name_error
from hepfit.numerics.arrays import Array
from hepfit.workspace.specification import JsonObject, build_modifier

# The tokens of "CHANNEL autoMCStats THRESHOLD [INCLUDE_SIGNAL [HIST_MODE]]".
_THRESHOLD_INDEX = 2
_INCLUDE_SIGNAL_INDEX = 3
_HIST_MODE_INDEX = 4
# Combine uses a Poisson constraint only from about one effective event.
_MIN_POISSON_YIELD_IN_SIGMAS = 0.999


@dataclass(frozen=True)
class McStatisticsOptions:
    """The options of an autoMCStats line.

    Attributes:
        threshold: The effective event count above which a bin has one parameter for all processes.
            A negative threshold adds no parameters.
        includes_signal: Whether signals count toward the effective events.
    """

    threshold: float
    includes_signal: bool


def parse_mc_statistics_options(datacard: Datacard) -> dict[str, McStatisticsOptions]:
    """Return the options of each channel that an autoMCStats line matches."""
    options_by_channel: dict[str, McStatisticsOptions] = {}
    for line in datacard.select_lines("automcstats"):
        pattern = line.tokens[0]
        names = [name for name in datacard.channel_names if fnmatchcase(name, pattern)]
        if not names:
            message = format_unknown_name_error("channel", pattern, datacard.channel_names)
            raise InputError(f"{line.location}: {message}")
        options_by_channel |= dict.fromkeys(names, _parse_options(line))
    return options_by_channel


def _parse_options(line: DatacardLine) -> McStatisticsOptions:
    token_count = len(line.tokens)
    if token_count > _HIST_MODE_INDEX and line.parse_float(_HIST_MODE_INDEX) != 1:
        raise InputError(
            f"{line.location}: hepfit cannot represent autoMCStats with hist-mode "
            f"{line.tokens[_HIST_MODE_INDEX]}"
        )
    includes_signal = (
        token_count > _INCLUDE_SIGNAL_INDEX and line.parse_float(_INCLUDE_SIGNAL_INDEX) != 0
    )
    return McStatisticsOptions(line.parse_float(_THRESHOLD_INDEX, "a threshold"), includes_signal)


@dataclass
class McStatisticsBuilder:
    """Adds the modifiers of autoMCStats to samples.

    Attributes:
        staterror_names: The added staterrors, whose uncertainties scale with the yields.
        settings: The pyhf settings of the staterrors that have a bin without a yield.
    """

    staterror_names: list[str] = field(default_factory=list)
    settings: dict[str, JsonObject] = field(default_factory=dict)

    def add_channel(
        self,
        channel: str,
        samples: Sequence[JsonObject],
        uncertainties: Array,
        pooling_weights: Array,
        threshold: float,
    ) -> None:
        """Add modifiers to the samples of a channel.

        Args:
            channel: The name of the channel.
            samples: The pyhf samples, which are modified.
            uncertainties: The MC uncertainties of `samples`, with shape (sample, bin).
            pooling_weights: For each sample, the product of its factors at their start values, or
                0 for an excluded signal. The weighted sum gives the effective events of a bin.
            threshold: The effective event count above which all samples share a bin's parameter.
        """
        yields = np.array([sample["data"] for sample in samples])
        floored_yields = np.maximum(yields, 0.0)
        total_variances = pooling_weights**2 @ uncertainties**2
        total_events = _compute_effective_events(pooling_weights @ floored_yields, total_variances)
        is_pooled = (total_events > threshold) & (total_variances > 0)
        is_separate = ~is_pooled & (total_variances > 0) & (uncertainties > 0)
        sample_events = _compute_effective_events(floored_yields, uncertainties**2)
        has_poisson_yield = yields >= _MIN_POISSON_YIELD_IN_SIGMAS * uncertainties
        is_poisson = is_separate & has_poisson_yield & (sample_events <= threshold)
        gaussian_uncertainties = uncertainties * (is_separate & ~is_poisson)
        poisson_uncertainties = is_poisson * yields / np.sqrt(np.maximum(sample_events, 1.0))

        self._add_staterror(f"prop_bin{channel}", samples, uncertainties * is_pooled)
        for index, sample in enumerate(samples):
            name = f"prop_bin{channel}_{sample['name']}"
            self._add_staterror(name, [sample], gaussian_uncertainties[[index]])
            if is_poisson[index].any():
                shapesys = build_modifier(
                    f"{name}_poisson", "shapesys", poisson_uncertainties[index]
                )
                sample["modifiers"].append(shapesys)

    def _add_staterror(
        self, name: str, samples: Sequence[JsonObject], uncertainties: Array
    ) -> None:
        if not uncertainties.any():
            return
        self.staterror_names.append(name)
        for sample, sample_uncertainties in zip(samples, uncertainties, strict=True):
            sample["modifiers"].append(build_modifier(name, "staterror", sample_uncertainties))
        # Without a yield the width is arbitrary, but pyhf's rule would fix the parameter.
        totals = np.abs(np.sum([sample["data"] for sample in samples], axis=0))
        total_uncertainties = np.hypot.reduce(uncertainties, initial=0.0)
        if (total_uncertainties[totals == 0] > 0).any():
            relative_uncertainties = total_uncertainties / np.where(totals == 0, 1.0, totals)
            widths = np.where(totals * total_uncertainties > 0, relative_uncertainties, 1.0)
            self.settings[name] = {"sigmas": widths.tolist(), "fixed": False}


def _compute_effective_events(yields: Array, variances: Array) -> Array:
    """Round the squared ratio of yield to uncertainty; 0 without an uncertainty."""
    return np.floor(0.5 + yields**2 / np.where(variances > 0, variances, np.inf))
