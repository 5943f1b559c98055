"""The correlation matrix of a fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_decimals
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.numerics.arrays import Array
from hepfit.results.base import TabularResult
from hepfit.results.tables import Table
from hepfit.validation import validate_choice

_PRINTED_PAIR_COUNT = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class Correlations(TabularResult):
    """The result of `correlations`. Index it with two parameter names.

    Attributes:
        parameters: The names of the selected parameters that have an uncertainty.
        matrix: The correlation matrix of `parameters`.
        pois: The names of the model's parameters of interest.
    """

    parameters: tuple[str, ...]
    matrix: Array
    pois: tuple[str, ...]

    def __getitem__(self, names: tuple[str, str]) -> float:
        for name in names:
            validate_choice(name, "fitted parameter", self.parameters)
        row, column = map(self.parameters.index, names)
        return float(self.matrix[row, column])

    def find_strongest_pairs(self, max_count: int) -> list[tuple[str, str, float]]:
        """Return the pairs with the largest absolute correlations, in descending order."""
        magnitudes = np.abs(np.triu(self.matrix, 1)).ravel()
        partition_index = min(max_count, len(magnitudes) - 1)
        flat_indices = np.argpartition(-magnitudes, partition_index)[:max_count]
        flat_indices = flat_indices[magnitudes[flat_indices] > 0]
        flat_indices = flat_indices[np.argsort(-magnitudes[flat_indices], kind="stable")]
        pairs = []
        for flat_index in flat_indices.tolist():
            row, column = divmod(flat_index, len(self.parameters))
            correlation = float(self.matrix[row, column])
            pairs.append((self.parameters[row], self.parameters[column], correlation))
        return pairs

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {"parameters": self.parameters, "correlation": self.matrix.tolist()}

    @override
    def _to_csv_rows(self) -> Iterator[list[object]]:
        yield ["parameter", *self.parameters]
        for name, row in zip(self.parameters, self.matrix.tolist(), strict=True):
            yield [name, *row]

    @override
    def build_tables(self) -> list[Table]:
        pairs = self.find_strongest_pairs(_PRINTED_PAIR_COUNT)
        rows = [[first, second, format_decimals(value, 3)] for first, second, value in pairs]
        title = f"The strongest correlations among {len(self.parameters)} parameters"
        return [Table(title, ["parameter", "with", "correlation"], rows)]


def correlations(
    model: Model,
    parameters: str | Sequence[str] = (),
    *,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Correlations:
    """Fit the model, and compute the correlations of its parameters from the Hessian.

    Args:
        model: The model returned by `load`.
        parameters: Names, patterns with `*`, or groups of the analysis file. By default, all.
        theory: The treatment of theory uncertainties or its name; it must be "none" or a profile
            treatment. By default, the model's own.
        optimizer: "auto" (Newton's method, refined by MIGRAD), "newton" or "minuit".
        search: The effort spent on finding lower minima: "standard", "thorough" or "off".

    Returns:
        The matrix of the selected parameters that are neither fixed nor at an active bound.

    Raises:
        InputError: An argument is invalid, or fewer than two parameters have an uncertainty.
        FitError: The fit did not converge.
    """
    treatment = apply_treatment(model, theory)
    return run_correlations(treatment, MinimizerOptions(optimizer, search), parameters)


def run_correlations(
    treatment: AppliedTreatment, options: MinimizerOptions, parameters: str | Sequence[str] = ()
) -> Correlations:
    """Compute `correlations` from the profile likelihood that `treatment` holds."""
    model = treatment.require_profile_treatment("correlations")
    profile = treatment.get_profile(options)
    uncertainties = profile.covariance.uncertainties
    is_selected = model.select_parameters(parameters or "*")
    indices = np.flatnonzero(is_selected & (uncertainties > 0))
    if len(indices) < 2:
        raise InputError(
            f"expected at least two `parameters` with an uncertainty, got {len(indices)}"
        )
    matrix = profile.covariance.compute_submatrix(indices)
    matrix /= np.outer(uncertainties[indices], uncertainties[indices])
    np.fill_diagonal(matrix, 1.0)
    return Correlations(
        parameters=tuple(model.parameters.labels[index] for index in indices),
        matrix=matrix,
        pois=model.pois,
        warnings=tuple(profile.collect_warnings()),
        source=model.workspace.source,
        theory=treatment.description,
    )
