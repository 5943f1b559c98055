"""Derive the interpolation settings that reproduce Combine's template morphing."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from hepfit.formats.combine.datacard import DatacardColumn
from hepfit.formats.combine.processes import DatacardProcess
from hepfit.workspace.specification import JsonObject, drop_empty_values


@dataclass(frozen=True)
class _ShapeUse:
    """One shape variation of one process. Without asymmetry, its range has no effect."""

    column: DatacardColumn
    asymmetry: float
    interpolation_range: float


def build_interpolation_settings(
    processes: Mapping[DatacardColumn, DatacardProcess], self_normalized_channels: Collection[str]
) -> JsonObject:
    """Return the `interpolation` table of the analysis file."""
    default_ranges = {}
    sample_ranges: JsonObject = {}
    for name, uses in _collect_shape_uses(processes).items():
        # The default range is taken from the most asymmetric variation, where it matters most.
        main_use = max(uses, key=lambda use: (use.asymmetry, use.interpolation_range))
        if main_use.interpolation_range != 1:
            default_ranges[name] = main_use.interpolation_range
        for use in uses:
            if use.asymmetry != 0 and use.interpolation_range != main_use.interpolation_range:
                channel_ranges = sample_ranges.setdefault(name, {})
                process_ranges = channel_ranges.setdefault(use.column.channel, {})
                process_ranges[use.column.process] = use.interpolation_range
    morphed_channels = {
        column.channel for column, process in processes.items() if process.shape_variations
    }
    has_log_normals = any(process.kappas for process in processes.values())
    settings = {
        "normsys": "combine" if has_log_normals else None,
        "reach": default_ranges,
        "sample_reach": sample_ranges,
        "clip": bool(morphed_channels),
        "rescale": sorted(morphed_channels.difference(self_normalized_channels)),
    }
    return drop_empty_values(settings)


def _collect_shape_uses(
    processes: Mapping[DatacardColumn, DatacardProcess],
) -> dict[str, list[_ShapeUse]]:
    uses_by_name = defaultdict(list)
    for column, process in processes.items():
        # Combine smooths all shapes of a process while |factor * pull| is below this value.
        factors = [variation.factor for variation in process.shape_variations.values()]
        smoothing_limit = min([1.0, *factors])
        for name, variation in process.shape_variations.items():
            asymmetry = variation.factor * np.abs(variation.shifts.sum(axis=0)).sum()
            interpolation_range = smoothing_limit / variation.factor
            uses_by_name[name].append(_ShapeUse(column, asymmetry, interpolation_range))
    return uses_by_name
