"""How far a fit moves each parameter from its constraint, and how much it reduces its variance."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from hepfit.formatting import format_decimals
from hepfit.inference.diagnostics.formatting import convert_nan_to_none, format_with_interval
from hepfit.inference.diagnostics.parameter_uncertainties import (
    collect_interval_warnings,
    get_parameter_uncertainties,
)
from hepfit.inference.diagnostics.prefit_constraints import PrefitConstraints
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.results.base import TabularResult
from hepfit.results.tables import Table
from hepfit.validation import validate_choice

# Below this relative reduction of the variance, the significance is a ratio of rounding errors.
_MIN_VARIANCE_REDUCTION = 1e-3
_MIN_CONSTRAINT = 1e-3  # replaces a missing constraint when parameters are sorted

PULL_VALUE_KEYS = ("value", "error", "pull", "constraint", "significance")
PULL_INTERVAL_KEYS = ("error_down", "error_up", "constraint_down", "constraint_up")


@dataclass(frozen=True, slots=True)
class Pull:
    """A fitted parameter, compared with its constraint of mean `m` and width `sigma`.

    An undefined number is None. A free parameter has no `sigma`, so every field that involves
    `sigma` is None.

    Attributes:
        value: The best fit.
        error: Half the width of the 68% interval.
        pull: `(value - m) / sigma`.
        constraint: `error / sigma`.
        significance: `(value - m) / sqrt(sigma**2 - error**2)`.
        error_down: The distance from `value` to the lower end of the interval.
        error_up: The distance from `value` to the upper end of the interval.
        constraint_down: `error_down / sigma`.
        constraint_up: `error_up / sigma`.
    """

    value: float
    error: float | None
    pull: float | None
    constraint: float | None
    significance: float | None
    error_down: float | None
    error_up: float | None
    constraint_down: float | None
    constraint_up: float | None

    def __str__(self) -> str:
        if self.pull is None:
            return format_with_interval(self.value, self.error, self.error_down, self.error_up)
        return format_with_interval(
            self.pull, self.constraint, self.constraint_down, self.constraint_up
        )

    @property
    def kl_divergence(self) -> float:
        """The Kullback-Leibler divergence of the post-fit Gaussian from the constraint."""
        pull = 0.0 if self.pull is None else self.pull
        constraint = self.constraint
        if constraint is None or constraint == 0:
            constraint = _MIN_CONSTRAINT
        return (pull**2 + constraint**2 - 1) / 2 - math.log(constraint)

    def to_json_fields(self) -> dict[str, float | None]:
        """Return the fields under the keys of the JSON and CSV output."""
        return {
            "value": self.value,
            "error": self.error,
            "pull": self.pull,
            "constraint": self.constraint,
            "significance": self.significance,
            "error_down": self.error_down,
            "error_up": self.error_up,
            "constraint_down": self.constraint_down,
            "constraint_up": self.constraint_up,
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class Pulls(TabularResult):
    """The result of `pulls`. Index it with a parameter's name, or iterate over the names.

    Attributes:
        parameters: Every parameter that is not fixed. A per-bin parameter is named `name[i]`.
    """

    parameters: Mapping[str, Pull]

    def __getitem__(self, name: str) -> Pull:
        return self.parameters[validate_choice(name, "fitted parameter", self.parameters)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {"pulls": {name: pull.to_json_fields() for name, pull in self.parameters.items()}}

    @override
    def _to_csv_rows(self) -> Iterator[list[object]]:
        keys = PULL_VALUE_KEYS + PULL_INTERVAL_KEYS
        yield ["parameter", *keys]
        for name, pull in self.parameters.items():
            fields = pull.to_json_fields()
            yield [name, *(fields[key] for key in keys)]

    @override
    def build_tables(self) -> list[Table]:
        free_rows = [
            [name, str(pull)] for name, pull in self.parameters.items() if pull.pull is None
        ]
        free_table = Table("Free parameters", ["parameter", "value"], free_rows)
        tables = [table for table in (free_table, self._build_constrained_table()) if table.rows]
        return tables or [free_table]

    def _build_constrained_table(self) -> Table:
        pulls = [(name, pull) for name, pull in self.parameters.items() if pull.pull is not None]
        pulls.sort(key=lambda named_pull: -named_pull[1].kl_divergence)
        rows = []
        for name, pull in pulls:
            constraints = [pull.constraint, pull.constraint_down, pull.constraint_up]
            values = [pull.pull, *constraints, pull.significance]
            rows.append([name, *(format_decimals(value, 2) for value in values)])
        title = "Constrained parameters, in units of their widths; the most changed first"
        return Table(title, ["parameter", "pull", "constraint", "down", "up", "significance"], rows)


def pulls(
    model: Model,
    *,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Pulls:
    """Fit the model, and compare each parameter with its constraint.

    Args:
        model: The model returned by `load`.
        theory: The treatment of theory uncertainties or its name; it must be "none" or a profile
            treatment. By default, the model's own.
        optimizer: "auto" (Newton's method, refined by MIGRAD), "newton" or "minuit".
        search: The effort spent on finding lower minima: "standard", "thorough" or "off".

    Returns:
        The value, uncertainty, pull and constraint of every parameter that is not fixed.

    Raises:
        InputError: An argument is invalid, or the model has no bins to fit.
        FitError: The fit did not converge.
    """
    return run_pulls(apply_treatment(model, theory), MinimizerOptions(optimizer, search))


def run_pulls(treatment: AppliedTreatment, options: MinimizerOptions) -> Pulls:
    """Compute `pulls` from the profile likelihood that `treatment` holds."""
    model = treatment.require_profile_treatment("pulls")
    profile = treatment.get_profile(options)
    parameters = profile.run_at_lowest_minimum(lambda: compute_pulls(profile))
    return Pulls(
        parameters=parameters,
        warnings=(*profile.collect_warnings(), *collect_interval_warnings(profile)),
        source=model.workspace.source,
        theory=treatment.description,
    )


def compute_pulls(profile: ProfileLikelihood) -> dict[str, Pull]:
    """Return the pull of every parameter that is not fixed, by name."""
    parameters = profile.model.parameters
    prefit = PrefitConstraints.from_model(profile.model)
    uncertainties = get_parameter_uncertainties(profile)
    pull_values = (profile.best_point - prefit.means) / prefit.sigmas
    constraints = uncertainties.symmetric / prefit.sigmas
    variance_reductions = 1 - constraints**2
    variance_reductions[variance_reductions <= _MIN_VARIANCE_REDUCTION] = np.nan
    columns = [  # in the order of the fields of `Pull`
        profile.best_point,
        uncertainties.symmetric,
        pull_values,
        constraints,
        pull_values / np.sqrt(variance_reductions),
        uncertainties.down,
        uncertainties.up,
        uncertainties.down / prefit.sigmas,
        uncertainties.up / prefit.sigmas,
    ]
    rows = convert_nan_to_none(np.column_stack(columns))
    free_indices = np.flatnonzero(~parameters.fixed)
    return {parameters.labels[index]: Pull(*rows[index]) for index in free_indices}
