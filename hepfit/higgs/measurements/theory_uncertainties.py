"""Replacement of the published theory uncertainties of data sets by the budget's uncertainties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.poisson_encoding import compute_variance_at_unit_strength
from hepfit.higgs.measurements.datasets import DataSet, format_row_names, get_max_energy
from hepfit.higgs.measurements.propagation import (
    CORRELATION_NAMES,
    UNSIGNED_GROUPINGS,
    ChannelUncertainties,
    compute_channel_uncertainties,
)
from hepfit.higgs.standard_model.constants import RUN2_ENERGY
from hepfit.numerics.arrays import Array
from hepfit.numerics.regression_fit import orient_vectors
from hepfit.theory.closed_forms import ScaledQuantity
from hepfit.validation import validate_choice, validate_float

THEORY_PREFIX = "theory_"

# A principal component is kept if it adds this fraction to the variance of what the data measure.
_MIN_VARIANCE_FRACTION = 0.02
# The smallest eigenvalue of a usable covariance, relative to the published variances.
_MIN_RELATIVE_EIGENVALUE = 1e-6


@dataclass(frozen=True, slots=True, kw_only=True)
class TheoryUncertaintyOptions:
    """The theory uncertainties that a workspace has; `budget` and `load` describe the fields."""

    correlation: str | None = None
    bias: bool = False  # the uncertainties add linearly, and act linearly
    inflation: float = 1.0
    scaled: ScaledQuantity = "prediction"

    def __post_init__(self) -> None:
        if self.correlation is not None:
            validate_choice(self.correlation, "correlation", CORRELATION_NAMES, "`correlation`")
        validate_choice(self.scaled, "scaled quantity", get_args(ScaledQuantity), "`scaled`")
        if validate_float(self.inflation, "`inflation`") <= 0:
            raise InputError(f"`inflation` must be positive, got {self.inflation:g}")
        if self.correlation in UNSIGNED_GROUPINGS and not self.bias:
            raise InputError(f"`correlation={self.correlation!r}` requires a bias, got a prior")
        if self.correlation == "principal-components" and self.bias:
            raise InputError(
                f"`correlation={self.correlation!r}` requires a Gaussian prior, got a bias"
            )

    def resolve_correlation(self, datasets: Sequence[DataSet]) -> str:
        """Return `correlation`, or else one default for all `datasets`, which share parameters."""
        if self.correlation is not None:
            return self.correlation
        # The groups describe Run 1. A bias uses them too, as n parameters cost it 2^n fits.
        if self.bias or get_max_energy(datasets) < RUN2_ENERGY:
            return "two-groups"
        return "sources"


@dataclass(frozen=True, slots=True, eq=False)
class MeasurementArrays:
    """The values and uncertainties of a data set; `covariance` has each variance at the SM."""

    mu: Array
    down: Array
    up: Array
    covariance: Array


def compute_row_uncertainties(
    datasets: Sequence[DataSet], options: TheoryUncertaintyOptions
) -> list[dict[str, ChannelUncertainties]]:
    """Return, for each data set, the inflated uncertainties of each row by the row's name."""
    correlation = options.resolve_correlation(datasets)
    dataset_uncertainties = []
    for dataset, names in zip(datasets, format_row_names(datasets), strict=True):
        row_uncertainties = {}
        for row, name in zip(dataset.rows, names, strict=True):
            uncertainties = compute_channel_uncertainties(
                name, row.composition, row.sqrt_s, correlation, bias=options.bias
            )
            row_uncertainties[name] = _inflate_uncertainties(uncertainties, options.inflation)
        dataset_uncertainties.append(row_uncertainties)
    return dataset_uncertainties


def _inflate_uncertainties(
    uncertainties: ChannelUncertainties, inflation: float
) -> ChannelUncertainties:
    """Scale by `inflation`, drop the zero loadings, and key the loadings by parameter name."""
    loadings = {
        THEORY_PREFIX + name: inflation * loading
        for name, loading in uncertainties.loadings.items()
        if loading
    }
    return ChannelUncertainties(
        inflation * uncertainties.production, inflation * uncertainties.decay, loadings
    )


def compute_loadings(
    datasets: Sequence[DataSet], options: TheoryUncertaintyOptions
) -> tuple[list[str], list[Array]]:
    """Return the theory parameters' names, and each set's relative shifts as (row, parameter)."""
    dataset_rows = [rows.values() for rows in compute_row_uncertainties(datasets, options)]
    names = sorted({name for rows in dataset_rows for row in rows for name in row.loadings})
    matrices = [
        np.array([[row.loadings.get(name, 0.0) for name in names] for row in rows])
        for rows in dataset_rows
    ]
    if options.correlation != "principal-components" or not names:
        return names, matrices
    components = _find_principal_components(datasets, matrices)
    names = [f"{THEORY_PREFIX}component_{index + 1}" for index in range(len(components))]
    return names, [matrix @ components.T for matrix in matrices]


def _find_principal_components(datasets: Sequence[DataSet], matrices: Sequence[Array]) -> Array:
    """Return as rows the combinations of sources that add the most variance, in descending order.

    Independent Gaussian parameters can be rotated without changing the likelihood.
    """
    parameter_count = matrices[0].shape[1]
    information = np.zeros((parameter_count, parameter_count))
    for dataset, matrix in zip(datasets, matrices, strict=True):
        measurements = subtract_theory_uncertainties(dataset)
        shifts = matrix * np.maximum(np.abs(measurements.mu), 1.0)[:, None]
        information += shifts.T @ np.linalg.solve(measurements.covariance, shifts)
    variance_fractions, eigenvectors = np.linalg.eigh(information)
    component_count = max(1, int(np.count_nonzero(variance_fractions > _MIN_VARIANCE_FRACTION)))
    return orient_vectors(eigenvectors.T[::-1][:component_count])


def build_published_arrays(dataset: DataSet) -> MeasurementArrays:
    """Return the measurements with their uncertainties as published."""
    mu = np.array([row.mu for row in dataset.rows])
    down = np.array([row.down for row in dataset.rows])
    up = np.array([row.up for row in dataset.rows])
    variances = compute_variance_at_unit_strength(mu, down, up)
    if dataset.correlations is None:
        return MeasurementArrays(mu, down, up, np.diag(variances))
    sigmas = np.sqrt(variances)
    return MeasurementArrays(mu, down, up, dataset.correlations * np.outer(sigmas, sigmas))


def subtract_theory_uncertainties(dataset: DataSet) -> MeasurementArrays:
    """Return the measurements without the theory uncertainties that their rows include."""
    if not dataset.has_theory_flags:
        raise InputError(
            f"{dataset.name} does not state whether its uncertainties include those of the SM "
            "prediction, so they could be counted twice; pass `includes_theory`, add a column of "
            "that name, or pass `theory='published'`"
        )
    published = build_published_arrays(dataset)
    # An experiment includes separate sources at their nominal size, whatever is added later.
    _, (loadings,) = compute_loadings([dataset], TheoryUncertaintyOptions(correlation="sources"))
    includes_theory = np.array([bool(row.includes_theory) for row in dataset.rows])
    shifts = loadings * np.where(includes_theory, published.mu, 0.0)[:, None]
    if dataset.correlations is None:
        return _subtract_in_quadrature(dataset, published, (shifts**2).sum(axis=1))

    covariance = published.covariance - shifts @ shifts.T
    sigmas = np.sqrt(np.diag(published.covariance))
    if np.linalg.eigvalsh(covariance / np.outer(sigmas, sigmas))[0] <= _MIN_RELATIVE_EIGENVALUE:
        raise InputError(
            f"{dataset.name}: the covariance without the theory uncertainties is not positive "
            "definite; pass `theory='published'`"
        )
    return MeasurementArrays(published.mu, published.down, published.up, covariance)


def _subtract_in_quadrature(
    dataset: DataSet, published: MeasurementArrays, theory_variances: Array
) -> MeasurementArrays:
    min_uncertainties = np.minimum(published.down, published.up)
    invalid_indices = np.flatnonzero(min_uncertainties**2 <= theory_variances)
    if invalid_indices.size:
        index = invalid_indices[0]
        raise InputError(
            f"{dataset.name}, row {dataset.rows[index].name}: the uncertainty "
            f"{min_uncertainties[index]:g} is below the theory uncertainty "
            f"{np.sqrt(theory_variances[index]):.2g} that it includes; pass `theory='published'`"
        )
    down = np.sqrt(published.down**2 - theory_variances)
    up = np.sqrt(published.up**2 - theory_variances)
    variances = compute_variance_at_unit_strength(published.mu, down, up)
    return MeasurementArrays(published.mu, down, up, np.diag(variances))
