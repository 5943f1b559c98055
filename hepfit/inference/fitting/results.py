"""The result of a maximum-likelihood fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_to_uncertainty
from hepfit.inference.fitting.covariance import Covariance
from hepfit.likelihood.constraint_types import Constraint
from hepfit.likelihood.parameters import Parameters
from hepfit.numerics.arrays import Array
from hepfit.results.base import Result
from hepfit.results.tables import Table


@dataclass(frozen=True, slots=True)
class Estimate:
    """The fitted value of one parameter.

    Attributes:
        value: The best fit.
        error: The symmetric uncertainty. It is 0 for a fixed parameter, and None at an active
            bound and along a flat direction.
        interval: The 68% profile-likelihood interval if `minos` requested it, and otherwise None.
        fixed: Whether the parameter was fixed.
        at_bound: Whether the best fit is at a bound.
        best_fit_range: Under a frequentist bias, the range of the best fit, and otherwise None.
    """

    value: float
    error: float | None
    interval: tuple[float, float] | None
    fixed: bool
    at_bound: bool
    best_fit_range: tuple[float, float] | None = None

    def __str__(self) -> str:
        if self.fixed or self.error is None:
            return f"{self.value:.6g} ({self.note or 'no uncertainty'})"
        value = format_to_uncertainty(self.value, self.error)
        return f"{value} ± {format_to_uncertainty(self.error, self.error)}"

    @property
    def note(self) -> str:
        """The remark that a table prints beside the value, or an empty string."""
        if self.fixed:
            return "fixed"
        if self.at_bound:
            return "at bound"
        if self.best_fit_range is None:
            return ""
        low, high = (format_to_uncertainty(value, self.error) for value in self.best_fit_range)
        return f"best fit from {low} to {high}"


@dataclass(frozen=True, kw_only=True, repr=False)
class Fit(Result):
    """A maximum-likelihood fit. Index it by `name`, or by `name[i]` for a per-bin parameter.

    Attributes:
        parameters: The estimate of each parameter by name, in the model's order.
        twice_nll: -2 ln L at the best fit, with pyhf's constants.
        pois: The names of the parameters of interest.
    """

    parameters: Mapping[str, Estimate]
    twice_nll: float
    pois: tuple[str, ...]
    _model_parameters: Parameters
    _covariance: Covariance | None

    def __getitem__(self, name: str) -> Estimate:
        index = self._model_parameters.get_index(name)
        return self.parameters[self._model_parameters.labels[index]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    @property
    def values(self) -> Array:
        """The best-fit point, in the model's order."""
        return np.array([estimate.value for estimate in self.parameters.values()])

    @property
    def at_bound(self) -> tuple[str, ...]:
        """The names of the parameters that are at a bound."""
        return tuple(name for name, estimate in self.parameters.items() if estimate.at_bound)

    @property
    def covariance(self) -> Array:
        """The covariance matrix; 0 for a fixed parameter, NaN for an undefined uncertainty."""
        if self._covariance is None:
            raise InputError(
                "this treatment of theory uncertainties has no covariance; compute a region instead"
            )
        return self._covariance.matrix

    @cached_property
    def correlation(self) -> Array:
        """The correlation matrix, with the conventions of `covariance`."""
        sigmas = np.where(self._model_parameters.fixed, np.inf, np.sqrt(np.diag(self.covariance)))
        return self.covariance / sigmas / sigmas[:, None]

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        estimates = self.parameters
        values = [estimate.value for estimate in estimates.values()]
        uncertainties = [estimate.error for estimate in estimates.values()]
        slices = self._model_parameters.slices
        fields = {
            "mle_parameters": {name: values[slices[name]] for name in slices},
            "uncertainties": {name: uncertainties[slices[name]] for name in slices},
            "intervals": {
                name: estimate.interval for name, estimate in estimates.items() if estimate.interval
            },
            "twice_nll": self.twice_nll,
            "at_bound": self.at_bound,
            "fixed": [name for name, estimate in estimates.items() if estimate.fixed],
            "pois": self.pois,
        }
        best_fit_ranges = {
            name: estimate.best_fit_range
            for name, estimate in estimates.items()
            if estimate.best_fit_range
        }
        if best_fit_ranges:
            fields["best_fit_ranges"] = best_fit_ranges
        return fields

    @override
    def build_tables(self) -> list[Table]:
        has_intervals = any(estimate.interval for estimate in self.parameters.values())
        header = ["parameter", "value", "error"]
        if has_intervals:
            header.append("68% interval")
        rows = []
        for name in self._sort_names():
            estimate = self.parameters[name]
            error = estimate.error
            row = [name, format_to_uncertainty(estimate.value, error)]
            row.append(format_to_uncertainty(error, error) if error else "-")
            if has_intervals:
                row.append(_format_interval(estimate.interval))
            rows.append([*row, estimate.note])
        return [Table(f"Best fit, -2 ln L = {self.twice_nll:.4f}", [*header, ""], rows)]

    def _sort_names(self) -> list[str]:
        """Return the POIs, then the unconstrained parameters, then the constrained ones."""
        parameters = self._model_parameters
        is_constrained = dict(
            zip(parameters.labels, parameters.constraint != Constraint.NONE, strict=True)
        )
        return sorted(
            self.parameters, key=lambda name: (name not in self.pois, is_constrained[name])
        )


def _format_interval(interval: tuple[float, float] | None) -> str:
    if interval is None:
        return ""
    low, high = interval
    half_width = (high - low) / 2
    return f"[{format_to_uncertainty(low, half_width)}, {format_to_uncertainty(high, half_width)}]"
