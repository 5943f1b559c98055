"""The errors and warnings of a workspace that depend on its parameters."""

import math

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.likelihood.likelihood import CompiledLikelihood
from hepfit.likelihood.parameters import Parameters
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_choice, validate_name_patterns
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.schema import PER_BIN_TYPES, Channel, Workspace, format_location

# The Hessian of the global parameters is dense, and takes 0.8 GB at this size.
MAX_GLOBAL_PARAMETER_COUNT = 10_000


def require_computable_parameters(parameters: Parameters) -> None:
    """Raise if the Hessian would be too large, or a constraint would overflow."""
    global_count = np.count_nonzero(~parameters.mask_by_type(PER_BIN_TYPES))
    if global_count > MAX_GLOBAL_PARAMETER_COUNT:
        raise InputError(
            f"{global_count:,} parameters besides the per-bin ones are over the limit of "
            f"{MAX_GLOBAL_PARAMETER_COUNT:,}; prune the systematics that have no effect"
        )
    overflows = ~np.isfinite(parameters.normal_precisions * parameters.auxdata_scales)
    if overflows.any():
        index = overflows.argmax()
        raise InputError(
            f"parameter {parameters.labels[index]}: its uncertainty is too small, as 1 / sigma^2 "
            f"overflows for the constraint width {parameters.constraint_widths[index]:g}; fix the "
            "parameter instead"
        )


def require_consistent_analysis(workspace: Workspace, parameters: Parameters) -> None:
    """Raise if the analysis refers to a name or a binning that the workspace does not have."""
    analysis = workspace.analysis
    _require_interpolated_names(analysis, parameters)
    for group, patterns in analysis.groups.items():
        validate_name_patterns(patterns, parameters.slices, "parameter", f"analysis, group {group}")
    for channel in workspace.channels:
        _require_consistent_channel(channel, analysis)
    if analysis.gaussian_channels is not None:
        decoded_names = {channel.name for channel in workspace.channels if channel.is_gaussian}
        if decoded_names != set(analysis.gaussian_channels):
            raise InputError(
                "analysis: gaussian_channels cannot change after a model is loaded; expected "
                f"{sorted(decoded_names)}, got {sorted(analysis.gaussian_channels)}"
            )


def _require_interpolated_names(analysis: Analysis, parameters: Parameters) -> None:
    for modifier_type, interpolation in analysis.interpolation.items():
        names = list(interpolation.by_name)
        if modifier_type == "histosys":
            names += analysis.interpolation_ranges
        for name in names:
            if modifier_type not in parameters.types.get(name, ()):
                valid_names = [
                    other for other, types in parameters.types.items() if modifier_type in types
                ]
                validate_choice(name, modifier_type, valid_names, "analysis, interpolation")


def _require_consistent_channel(channel: Channel, analysis: Analysis) -> None:
    location = format_location(channel.name)
    normfactor = analysis.auxiliary_channels.get(channel.name)
    if normfactor is not None and not _is_gamma_constraint(channel, normfactor):
        raise InputError(
            f"analysis, auxiliary_channels: {location} must have one bin and one sample, with the "
            f"yield 1 and only the normfactor {normfactor}"
        )
    labels = analysis.channels.get(channel.name)
    if labels is not None and labels.edges:
        bin_count = math.prod(len(edges) - 1 for edges in labels.edges)
        if bin_count != channel.bin_count:
            raise InputError(
                f"analysis: {location} has {channel.bin_count} bins, but edges for {bin_count}"
            )


def _is_gamma_constraint(channel: Channel, normfactor: str) -> bool:
    if len(channel.samples) != 1:
        return False
    [sample] = channel.samples
    names_by_type = {
        modifier_type: modifiers.names for modifier_type, modifiers in sample.modifiers.items()
    }
    return list(sample.nominal) == [1] and names_by_type == {"normfactor": (normfactor,)}


def count_same_sign_variations(likelihood: CompiledLikelihood) -> dict[str, int]:
    """Return the nonzero `same_sign_counts` by label, in descending order."""
    counts = likelihood.same_sign_counts
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return {likelihood.parameters.labels[index]: int(counts[index]) for index in order}


def collect_model_warnings(
    workspace: Workspace, likelihood: CompiledLikelihood
) -> list[ResultWarning]:
    """Return the warnings about a missing POI, unused settings and same-sign variations."""
    measurement = workspace.measurement
    warnings = []
    if measurement.poi and not likelihood.pois:
        message = f"no sample has the POI {measurement.poi}, so this is a model without signal"
        warnings.append(ResultWarning(WarningCode.MISSING_POI, message, [measurement.poi]))
    used_names = {*likelihood.parameters.slices, measurement.poi}
    if unused_names := sorted(measurement.settings.keys() - used_names):
        message = (
            f"measurement {measurement.name} has settings for {format_name_list(unused_names)}, "
            "which no sample uses"
        )
        warnings.append(ResultWarning(WarningCode.UNUSED_SETTINGS, message, unused_names))
    if labels := list(count_same_sign_variations(likelihood)):
        message = (
            f"both variations of {format_name_list(labels)} go the same way from the nominal yield "
            "in some bin, which can give the likelihood several minima"
        )
        warnings.append(ResultWarning(WarningCode.SAME_SIGN_VARIATION, message, labels))
    return warnings
