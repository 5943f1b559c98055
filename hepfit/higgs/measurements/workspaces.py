"""Signal strengths and their theory uncertainties as a pyhf workspace or a Gaussian table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from hepfit.errors import InputError
from hepfit.formats.poisson_encoding import (
    PoissonBins,
    SignalComponent,
    UncertaintyScaling,
    build_encoded_channel,
    build_encoded_workspace,
    encode_asymmetric_measurement,
    encode_gaussian_measurements,
)
from hepfit.higgs.measurements.datasets import (
    DataSet,
    DatasetSources,
    SignalStrength,
    format_row_names,
    read_datasets,
)
from hepfit.higgs.measurements.theory_uncertainties import (
    MeasurementArrays,
    TheoryUncertaintyOptions,
    build_published_arrays,
    compute_loadings,
    subtract_theory_uncertainties,
)
from hepfit.higgs.standard_model.processes import format_process
from hepfit.theory.closed_forms import GaussianTable, ScaledQuantity


@dataclass(frozen=True, slots=True)
class EncodedDatasets:
    """A pyhf workspace, and the collision energy of each of its channels by name."""

    raw_workspace: dict[str, Any]
    channel_energies: dict[str, float]


def workspace(
    data: DatasetSources,
    *,
    published: bool = False,
    correlation: str | None = None,
    bias: bool = False,
    inflation: float = 1.0,
    scaled: ScaledQuantity = "prediction",
) -> dict[str, Any]:
    """Export signal strengths as a pyhf workspace.

    Each process is a sample with the normfactor `mu` and with modifiers for its theory
    uncertainties.

    Args:
        data: The name of a bundled set, the path of a CSV table, a `read_table` result, or a list
            of these to combine.
        published: Keep the uncertainties as published, and add no theory uncertainties. The
            default is False.
        correlation: The theory parameters: "sources", "principal-components", "two-groups",
            "one-group" or "uncorrelated"; for a bias also "two-groups-unsigned" or
            "one-group-unsigned". The default is "sources" from 13 TeV, and "two-groups" below that
            energy or for a bias.
        bias: Add the theory uncertainties linearly, and let them act linearly. The default is
            False.
        inflation: A factor on the theory uncertainties. The default is 1.
        scaled: What the theory uncertainties scale: "prediction" (the default) or "measurement".

    Returns:
        The workspace as JSON data.

    Raises:
        InputError: The data or an option is invalid, `published` is combined with another option,
            or the included theory uncertainties cannot be subtracted.
    """
    options = TheoryUncertaintyOptions(
        correlation=correlation, bias=bias, inflation=inflation, scaled=scaled
    )
    if published and options != TheoryUncertaintyOptions():
        raise InputError(
            "`published` cannot be used with `correlation`, `bias`, `inflation` or `scaled`"
        )
    return encode_datasets(read_datasets(data), None if published else options).raw_workspace


def gaussian_table(
    data: DatasetSources,
    *,
    correlation: str | None = None,
    bias: bool = False,
    inflation: float = 1.0,
    scaled: ScaledQuantity = "prediction",
) -> GaussianTable:
    """Convert signal strengths to a table for the closed forms.

    Args:
        data: The name of a bundled set, the path of a CSV table, a `read_table` result, or a list
            of these to combine.
        correlation: The theory parameters: "sources", "principal-components", "two-groups",
            "one-group" or "uncorrelated"; for a bias also "two-groups-unsigned" or
            "one-group-unsigned". The default is "sources" from 13 TeV, and "two-groups" below that
            energy or for a bias.
        bias: Add the theory uncertainties linearly. The default is False.
        inflation: A factor on the theory uncertainties. The default is 1.
        scaled: What the theory uncertainties scale: "prediction" (the default) or "measurement".

    Returns:
        The table. Each measurement has its variance at the SM, and the theory parameters are in
        alphabetical order.

    Raises:
        InputError: The data or an option is invalid, or the included theory uncertainties cannot
            be subtracted.
    """
    datasets = read_datasets(data)
    options = TheoryUncertaintyOptions(
        correlation=correlation, bias=bias, inflation=inflation, scaled=scaled
    )
    measurements = [subtract_theory_uncertainties(dataset) for dataset in datasets]
    parameter_names, loadings = compute_loadings(datasets, options)
    alphabetical_order = np.argsort(parameter_names)
    return GaussianTable(
        measured=np.concatenate([arrays.mu for arrays in measurements]),
        covariance=block_diag(*(arrays.covariance for arrays in measurements)),
        loadings=np.concatenate(loadings)[:, alphabetical_order],
        scaled=scaled,
    )


def encode_datasets(
    datasets: Sequence[DataSet], options: TheoryUncertaintyOptions | None
) -> EncodedDatasets:
    """Build the pyhf workspace. Without `options`, the uncertainties stay as published."""
    if options is None:
        measurements = [build_published_arrays(dataset) for dataset in datasets]
        parameter_names: list[str] = []
        loadings = [np.empty((len(dataset.rows), 0)) for dataset in datasets]
    else:
        measurements = [subtract_theory_uncertainties(dataset) for dataset in datasets]
        parameter_names, loadings = compute_loadings(datasets, options)
    scaling = _resolve_scaling(options)

    channels = []
    channel_energies = {}
    for dataset, row_names, arrays, matrix in zip(
        datasets, format_row_names(datasets), measurements, loadings, strict=True
    ):
        for name, row_slice, bins in _iter_channels(dataset, row_names, arrays):
            rows = dataset.rows[row_slice]
            uncertainties = dict(zip(parameter_names, matrix[row_slice].T, strict=True))
            components = _build_signal_components(rows)
            channels.append(build_encoded_channel(name, bins, components, uncertainties, scaling))
            channel_energies[name] = rows[0].sqrt_s
    measurement_name = "+".join(dataset.name for dataset in datasets)
    return EncodedDatasets(build_encoded_workspace(measurement_name, channels), channel_energies)


def _resolve_scaling(options: TheoryUncertaintyOptions | None) -> UncertaintyScaling:
    if options is None:
        return "prediction"
    if options.bias and options.scaled == "prediction":
        return "prediction-linear"
    return options.scaled


def _iter_channels(
    dataset: DataSet, row_names: Sequence[str], arrays: MeasurementArrays
) -> Iterator[tuple[str, slice, PoissonBins]]:
    """Yield each channel's name, rows and bins. Only correlated rows share a channel."""
    if dataset.correlations is not None:
        yield dataset.name, slice(None), encode_gaussian_measurements(arrays.mu, arrays.covariance)
        return
    for index, name in enumerate(row_names):
        bins = encode_asymmetric_measurement(arrays.mu[index], arrays.down[index], arrays.up[index])
        yield name, slice(index, index + 1), bins


def _build_signal_components(rows: Sequence[SignalStrength]) -> list[SignalComponent]:
    """Name each sample after its process, and after its row if several rows have that process."""
    row_counts = Counter(process for row in rows for process in row.composition)
    components = []
    for index, row in enumerate(rows):
        for process, fraction in row.composition.items():
            name = format_process(process)
            if row_counts[process] > 1:
                name += f"_{row.name}"
            components.append(SignalComponent(name, index, fraction))
    return components
