"""The yields of all samples before and after the fit, with their uncertainties."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hepfit.formatting import format_name_list
from hepfit.inference.diagnostics.yield_derivatives import SampleKey, YieldAggregator
from hepfit.inference.diagnostics.yield_estimates import (
    YieldEstimates,
    estimate_postfit_yields,
    estimate_prefit_yields,
)
from hepfit.inference.diagnostics.yield_tables import Channels, ChannelYields, Yield, YieldTable
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.likelihood.model import Model
from hepfit.likelihood.poisson import RATE_TOLERANCE
from hepfit.likelihood.prediction.evaluation import RateEvaluation
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.numerics.arrays import Array, Mask
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.workspace.analysis import DisplayLabels

_PROBE_STEP = 0.01  # moves free parameters off 0, where a factor would hide the POI


def yields(
    model: Model,
    *,
    postfit: bool = True,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> YieldTable:
    """Compute each sample's yields in every bin, including masked and blinded bins.

    Args:
        model: The model returned by `load`.
        postfit: Whether to fit the model and compute the post-fit yields as well.
        theory: The treatment of theory uncertainties or its name; it must be "none" or a profile
            treatment. By default, the model's own.
        optimizer: "auto" (Newton's method, refined by MIGRAD), "newton" or "minuit".
        search: The effort spent on finding lower minima: "standard", "thorough" or "off".

    Returns:
        The yields with their 68% intervals, and the observed counts, by channel.

    Raises:
        InputError: An argument is invalid, or `postfit` is true and there are no bins to fit.
        FitError: The fit did not converge.
    """
    treatment = apply_treatment(model, theory)
    return run_yields(treatment, MinimizerOptions(optimizer, search), postfit=postfit)


def run_yields(
    treatment: AppliedTreatment, options: MinimizerOptions, *, postfit: bool = True
) -> YieldTable:
    """Compute `yields` from the profile likelihood that `treatment` holds."""
    model = treatment.require_profile_treatment("uncertainties of yields")
    all_bins_model = model.with_excluded_bins(np.zeros(model.bin_count, dtype=bool))
    signals = _find_signal_samples(all_bins_model)
    aggregator = YieldAggregator(all_bins_model, signals)
    prefit_estimates = estimate_prefit_yields(model, aggregator)
    prefit_warnings = _collect_prefit_warnings(model, prefit_estimates)
    sample_labels = model.workspace.analysis.samples
    result = YieldTable(
        prefit=_group_by_channel(model, aggregator, prefit_estimates, signals),
        postfit=None,
        labels={name: labels.label or name for name, labels in sample_labels.items()},
        warnings=(*model.warnings, *prefit_warnings),
        source=model.workspace.source,
        theory=treatment.description,
    )
    if not postfit:
        return result

    profile, poi_warnings = _resolve_profile(treatment, options)
    estimates = profile.run_at_lowest_minimum(lambda: estimate_postfit_yields(profile, aggregator))
    channels = _group_by_channel(model, aggregator, estimates, signals)
    warnings = (
        *profile.collect_warnings(),
        *prefit_warnings,
        *poi_warnings,
        *_collect_postfit_warnings(profile, estimates, channels),
    )
    return replace(result, postfit=channels, warnings=warnings)


def _resolve_profile(
    treatment: AppliedTreatment, options: MinimizerOptions
) -> tuple[ProfileLikelihood, list[ResultWarning]]:
    """Return the likelihood for the post-fit yields, and warnings about the POIs.

    POIs that affect no fitted bin are fixed, since a flat direction leaves no uncertainties.
    """
    model = treatment.model
    parameters = model.parameters
    free_pois = [name for name in model.pois if not parameters.fixed[parameters.get_index(name)]]
    if not free_pois or not model.excluded_bins.any():
        return treatment.get_profile(options), []
    if _find_poi_dependent_sample_bins(model).any():
        profile = treatment.get_profile(options)
        predicate = "is fitted without the masked or blinded bins"
    else:
        fixed_poi_model = model.with_parameters(fix=dict.fromkeys(free_pois))
        profile = ProfileLikelihood(Fitter(fixed_poi_model, options))
        predicate = "stays at its start value"
    message = f"{format_name_list(free_pois)} {predicate}; for the background alone, fix it at 0"
    return profile, [ResultWarning(WarningCode.POI_WITHOUT_EXCLUDED_BINS, message, free_pois)]


def _find_poi_dependent_sample_bins(model: Model) -> Mask:
    """Return which sample bins change with the POIs that have no constraint."""
    parameters = model.parameters
    is_unconstrained = np.isnan(parameters.constraint_sigmas)
    point = parameters.prefit + _PROBE_STEP * is_unconstrained
    poi_indices = [
        index for index in map(parameters.get_index, model.pois) if is_unconstrained[index]
    ]
    # Distinct steps keep the changes of several POIs from canceling.
    shifted_point = point.copy()
    shifted_point[poi_indices] += _PROBE_STEP * np.arange(1, len(poi_indices) + 1)
    with np.errstate(all="ignore"):
        rates = RateEvaluation(model.likelihood.rate_model, np.array([point, shifted_point]))
        sample_yields, shifted_yields = rates.sample_yields
        is_equal: Mask = np.isclose(
            sample_yields, shifted_yields, rtol=1e-12, atol=0, equal_nan=True
        )
    return ~is_equal


def _find_signal_samples(model: Model) -> set[SampleKey]:
    layout = model.likelihood.rate_model.layout
    # If a sample occurs twice, the first occurrence holds its fraction of the bin's MC uncertainty.
    # The fraction depends on the POI for backgrounds too, so only the last occurrence counts.
    indices_by_key = {
        (layout.channels[channel_index].name, layout.samples[sample_index].name): sample_index
        for sample_index, channel_index in enumerate(layout.channel_of_sample)
    }
    is_dependent = _find_poi_dependent_sample_bins(model)
    dependent_indices = set(layout.sample_of_sample_bin[is_dependent].tolist())
    return {key for key, index in indices_by_key.items() if index in dependent_indices}


def _list_gaussian_channels(model: Model) -> list[str]:
    return [channel.name for channel in model.workspace.channels if channel.is_gaussian]


def _collect_prefit_warnings(model: Model, estimates: YieldEstimates) -> list[ResultWarning]:
    warnings = []
    if names := _list_gaussian_channels(model):
        message = f"the bins of {format_name_list(names)} encode measurements, not events"
        warnings.append(ResultWarning(WarningCode.GAUSSIAN_BINS, message, names))
    if estimates.has_undefined_values:
        message = "some pre-fit yields have no uncertainty: the fit of their profile failed"
        warnings.append(ResultWarning(WarningCode.MISSING_UNCERTAINTY, message))
    return warnings


def _collect_postfit_warnings(
    profile: ProfileLikelihood, estimates: YieldEstimates, channels: Channels
) -> list[ResultWarning]:
    warnings = []
    if estimates.has_undefined_values and not profile.covariance.is_flat.any():
        message = "some post-fit yields have no uncertainty: their profile is unbounded, or failed"
        warnings.append(ResultWarning(WarningCode.MISSING_UNCERTAINTY, message))
    gaussian_names = _list_gaussian_channels(profile.model)
    negative_names = [
        name
        for name, channel in channels.items()
        if channel.total.values.min() < -RATE_TOLERANCE and name not in gaussian_names
    ]
    if negative_names:
        names_text = format_name_list(negative_names)
        message = f"the fit to the other bins predicts a negative total in {names_text}"
        warnings.append(ResultWarning(WarningCode.NEGATIVE_YIELD, message, negative_names))
    return warnings


def _group_by_channel(
    model: Model,
    aggregator: YieldAggregator,
    estimates: YieldEstimates,
    signals: Collection[SampleKey],
) -> Channels:
    analysis = model.workspace.analysis
    matrix = estimates.to_matrix()
    channels = {}
    for channel, bin_slice in model.workspace.iter_bin_slices():
        if channel.name in analysis.auxiliary_channels:
            continue
        channel_slice = aggregator.channel_slices[channel.name]
        channel_matrix = matrix[:, channel_slice.start : channel_slice.stop]
        row_matrices = np.split(channel_matrix, channel_slice.row_count, axis=1)
        *samples, background, total = map(_build_yield, row_matrices)
        sample_names = channel_slice.sample_names
        labels = analysis.channels.get(channel.name, DisplayLabels())
        channels[channel.name] = ChannelYields(
            samples=dict(zip(sample_names, samples, strict=True)),
            signals=tuple(name for name in sample_names if (channel.name, name) in signals),
            background=background,
            total=total,
            observed=model.observations[bin_slice],
            fitted=~model.excluded_bins[bin_slice],
            label=labels.label or channel.name,
            variable=labels.variable,
            edges=labels.edges[0] if len(labels.edges) == 1 else None,
        )
    return channels


def _build_yield(matrix: Array) -> Yield:
    """Convert columns of `YieldEstimates.to_matrix`: one for each bin, then one for their sum."""
    values, uncertainties, down, up = matrix[:, :-1]
    total, total_uncertainty, total_down, total_up = matrix[:, -1].tolist()
    return Yield(values, uncertainties, total, total_uncertainty, down, up, total_down, total_up)
