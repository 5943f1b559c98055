"""The speed and the results of the diagnostics, against cabinetry."""

import time
from collections.abc import Mapping

import numpy as np

import hepfit
from benchmarks.cabinetry_fits import CabinetryFit, ConvergedCabinetryFit
from benchmarks.peers import read_raw_workspace
from benchmarks.timing import measure_best_time
from hepfit.inference.diagnostics.yield_tables import ChannelYields
from hepfit.results.tables import Table

TIMED_PARAMETER_COUNT = 4
COMPARED_PARAMETER_COUNT = 3
COMPARED_BIN_COUNT = 6


def benchmark_impacts(source: str) -> Table:
    workspace = read_raw_workspace(source)
    timing = measure_best_time(lambda: hepfit.impacts(hepfit.load(workspace)))
    peer = CabinetryFit(workspace, "jax")
    ranked_indices = np.flatnonzero(peer.prefit_uncertainties > 0)
    rng = np.random.default_rng(0)
    timed_indices = rng.choice(ranked_indices, TIMED_PARAMETER_COUNT, replace=False)
    start = time.perf_counter()
    for index in timed_indices:
        peer.compute_impacts(index)
    peer_seconds = (time.perf_counter() - start) * len(ranked_indices) / TIMED_PARAMETER_COUNT
    peer_label = f"cabinetry, scaled up from {TIMED_PARAMETER_COUNT}"
    rows = [
        ["hepfit", f"{timing.seconds:.3g}", "1"],
        [peer_label, f"{peer_seconds:.3g}", f"{peer_seconds / timing.seconds:.0f}"],
    ]
    title = f"{source}: impacts of {len(timing.result.ranking)} parameters"
    return Table(title, ["", "seconds", "x hepfit"], rows)


def compare_diagnostics(source: str) -> Table:
    """Compare with cabinetry's defaults, then with its formulae at a converged fit."""
    workspace = read_raw_workspace(source)
    model = hepfit.load(workspace)
    default_differences = _compute_max_differences(model, CabinetryFit(workspace, "numpy"))
    converged_differences = _compute_max_differences(model, ConvergedCabinetryFit(workspace))
    rows = [
        [quantity, f"{difference:.2%}", f"{converged_differences[quantity]:.2%}"]
        for quantity, difference in default_differences.items()
    ]
    header = ["largest difference, in uncertainties", "its defaults", "converged"]
    return Table(f"{source}: cabinetry", header, rows)


def compare_postfit_uncertainties(source: str) -> Table:
    """Compare both fitters with the profile likelihood, in the bins where they differ most."""
    peer = ConvergedCabinetryFit(read_raw_workspace(source))
    channels = hepfit.yields(hepfit.load(source)).stages["postfit"].values()
    uncertainties = np.concatenate([channel.total.errors for channel in channels])
    peer_channels = peer.predict_yields("postfit").total_stdev_model_bins
    peer_uncertainties = np.concatenate([samples[-1] for samples in peer_channels])
    differences = np.abs(peer_uncertainties / uncertainties - 1)
    rows = []
    for index in np.argsort(-differences)[:COMPARED_BIN_COUNT]:
        profile_uncertainty = peer.compute_profile_uncertainty(index)
        values = (profile_uncertainty, uncertainties[index], peer_uncertainties[index])
        rows.append([str(index), *(f"{value:.4g}" for value in values)])
    header = ["bin", "profile", "hepfit", "cabinetry"]
    return Table(f"{source}: post-fit uncertainties", header, rows)


def _compute_max_differences(model: hepfit.Model, peer: CabinetryFit) -> dict[str, float]:
    fit = hepfit.fit(model)
    is_free = ~model.parameters.fixed
    uncertainties = np.sqrt(np.diag(fit.covariance))[is_free]
    p_value = hepfit.goodness_of_fit(model).p_value
    differences = {
        "pulls": (peer.result.bestfit - fit.values)[is_free] / uncertainties,
        "constraints": peer.result.uncertainty[is_free] / uncertainties - 1,
        "correlations (absolute)": (peer.result.corr_mat - fit.correlation)[is_free][:, is_free],
        "p-value (relative)": peer.result.goodness_of_fit / p_value - 1,
    }
    if not fit[model.poi].at_bound:  # at a bound, cabinetry's impacts are 0
        differences["impacts, in the POI's uncertainty"] = _compute_impact_differences(model, peer)
    for stage, channels in hepfit.yields(model).stages.items():
        yield_differences, uncertainty_differences = _compute_yield_differences(
            channels, peer, stage
        )
        differences[f"{stage} yields"] = yield_differences
        differences[f"{stage} yield uncertainties"] = uncertainty_differences
    return {quantity: float(np.nanmax(np.abs(values))) for quantity, values in differences.items()}


def _compute_impact_differences(model: hepfit.Model, peer: CabinetryFit) -> np.ndarray:
    impacts = hepfit.impacts(model)
    names = list(impacts.ranking)[:COMPARED_PARAMETER_COUNT]
    changes = np.array([impacts[name].changes for name in names], dtype=float)
    peer_changes = [peer.compute_impacts(model.parameters.get_index(name)) for name in names]
    return (changes - peer_changes) / impacts.breakdown["total"].error


def _compute_yield_differences(
    channels: Mapping[str, ChannelYields], peer: CabinetryFit, stage: str
) -> np.ndarray:
    """Return the differences of the yields and of their uncertainties, in uncertainties."""
    prediction = peer.predict_yields(stage)
    differences = []
    for channel_index, channel in enumerate(channels.values()):
        sample_yields = np.array(prediction.model_yields[channel_index])
        peer_yields = [*sample_yields, sample_yields.sum(axis=0)]
        peer_bin_uncertainties = prediction.total_stdev_model_bins[channel_index]
        peer_sum_uncertainties = prediction.total_stdev_model_channels[channel_index]
        samples = [*map(channel.samples.get, peer.model.config.samples), channel.total]
        for index, sample in enumerate(samples):
            if sample is None:
                continue
            values = np.append(sample.values, sample.sum)
            uncertainties = np.append(sample.errors, sample.sum_error)
            peer_values = np.append(peer_yields[index], peer_yields[index].sum())
            peer_uncertainties = [*peer_bin_uncertainties[index], peer_sum_uncertainties[index]]
            # A signal that is fixed at 0 has no uncertainty.
            scales = np.where(uncertainties > 0, uncertainties, np.nan)
            differences.append([values - peer_values, uncertainties - peer_uncertainties] / scales)
    return np.hstack(differences)
