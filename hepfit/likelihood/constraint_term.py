"""The term of the auxiliary measurements of one constraint type."""

from dataclasses import dataclass

import numpy as np

from hepfit.likelihood.distributions import DevianceDerivatives, Distribution
from hepfit.likelihood.parameters import Parameters
from hepfit.likelihood.terms import HessianSum
from hepfit.numerics.arrays import Array, Indices, compress_indices, select_columns


@dataclass(frozen=True, slots=True)
class ConstraintTerm:
    """A `LikelihoodTerm` in which each observation measures one parameter.

    Attributes:
        parameter_indices: The parameter of each observation.
        data_columns: The indices of the observations in the data.
        distribution: The distribution of the observations.
        scales: The expected observation for each unit of the parameter, or None for 1.
    """

    parameter_indices: Indices | slice
    data_columns: Indices | slice
    distribution: Distribution
    scales: Array | None

    def compute_expected_data(self, points: Array) -> Array:
        """Map (batch, parameter) to (batch, observation)."""
        values = select_columns(points, self.parameter_indices)
        return values if self.scales is None else values * self.scales

    def evaluate_deviance(
        self, points: Array, observed: Array, penalty_weights: Array
    ) -> ConstraintEvaluation:
        """Evaluate the term for its observations."""
        expected = self.compute_expected_data(points)
        deviance = self.distribution.evaluate_deviance(expected, observed, penalty_weights)
        return ConstraintEvaluation(self, deviance)


class ConstraintEvaluation:
    """The `TermEvaluation` of a `ConstraintTerm`.

    Attributes:
        value: The deviance of the term, (batch,).
    """

    def __init__(self, term: ConstraintTerm, deviance: DevianceDerivatives) -> None:
        self._term = term
        self._deviance = deviance
        self.value: Array = deviance.values.sum(axis=1)

    @property
    def penalty_errors(self) -> Array:
        """How much the finite penalty weight may lower the minimum, (batch, observation)."""
        return self._deviance.penalty_errors

    def add_gradient(self, gradient: Array) -> None:
        """Add the gradient of the term to `gradient`."""
        derivatives = self._deviance.first_derivatives
        if self._term.scales is not None:
            derivatives = derivatives * self._term.scales
        gradient[:, self._term.parameter_indices] += derivatives

    def add_hessian(self, hessian: HessianSum) -> None:
        """Add the Hessian of the term, which is diagonal, to `hessian`."""
        derivatives = self._deviance.second_derivatives
        if self._term.scales is not None:
            derivatives = derivatives * self._term.scales**2
        hessian.add_diagonal(self._term.parameter_indices, derivatives)


def build_constraint_terms(parameters: Parameters, bin_count: int) -> list[ConstraintTerm]:
    """Return one term for each constraint type in use. The auxiliary data follow the bins."""
    codes = parameters.constraint[parameters.constrained_indices]
    terms = []
    for code, constraint_type in parameters.constraint_types.items():
        positions = np.flatnonzero(codes == code)
        if len(positions) == 0:
            continue
        indices = parameters.constrained_indices[positions]
        widths = parameters.constraint_widths[indices]
        term = ConstraintTerm(
            parameter_indices=compress_indices(indices),
            data_columns=compress_indices(bin_count + positions),
            distribution=constraint_type.create_distribution(widths),
            scales=widths if constraint_type.is_scaled_by_width else None,
        )
        terms.append(term)
    return terms
