"""Compute the requested quantities for one point of a grid."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from hepfit.errors import FitError, InputError
from hepfit.inference.fitting.maximum_likelihood import run_fit
from hepfit.inference.fitting.poi_profiles import AsimovType
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.inference.hypothesis_tests.asymptotic_formulae import TestStatistic
from hepfit.inference.hypothesis_tests.asymptotic_validity import diagnose_asymptotics
from hepfit.inference.hypothesis_tests.calculator_selection import (
    CalculatorOptions,
    CalculatorType,
    create_calculator,
)
from hepfit.inference.hypothesis_tests.definitions import (
    ClsTest,
    DiscoveryTest,
    HypothesisTest,
    UpperLimitTest,
)
from hepfit.inference.hypothesis_tests.toys.options import Toys
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions
from hepfit.results.warnings import deduplicate_warnings
from hepfit.validation import require_unique_names, validate_choice, validate_confidence_level

Quantity = Literal["cls", "limit", "significance", "best_fit"]
NuisanceMode = Literal["fitted", "nominal"]

# The JSON of all quantities at one point. Its "warnings" are a list of `ResultWarning`.
type PointResult = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class GridTask:
    """What is computed at each point; `hepfit.grid` describes the settings."""

    quantities: tuple[Quantity, ...]
    poi_value: float
    confidence_level: float
    test_statistic: TestStatistic
    asimov_type: AsimovType
    nuisance_mode: NuisanceMode
    calculator_type: CalculatorType
    toys: Toys | None
    theory: TreatmentLike | None
    options: MinimizerOptions

    def __post_init__(self) -> None:
        if not self.quantities:
            raise InputError("expected at least one of `quantities`, got none")
        for quantity in self.quantities:
            validate_choice(quantity, "quantity", get_args(Quantity), "`quantities`")
        require_unique_names(self.quantities, "`quantities`", "quantity")
        validate_confidence_level(self.confidence_level)
        validate_choice(self.nuisance_mode, "choice", get_args(NuisanceMode), "`nuisances`")
        if "best_fit" in self.quantities and self.asimov_type == "prefit":
            raise InputError(
                "a best fit reads the observations, so it cannot be blind; got `asimov='prefit'`"
            )
        if self.toys is not None:
            if not self._has_tests:
                raise InputError(
                    "`toys` requires a test or a limit in `quantities`, got only best_fit"
                )
            if self.toys.precision is not None and "limit" not in self.quantities:
                raise InputError(
                    "`precision` applies only to limits, but `quantities` has no limit; pass a "
                    "number of `toys`"
                )
        if self.nuisance_mode == "nominal" and self.theory is not None:
            raise InputError(
                "`theory` cannot be used with `nuisances='nominal'`, which fixes its parameters"
            )

    def compute_point_result(self, model: Model) -> PointResult:
        """Return all quantities for one model. They share its free fit."""
        treatment = self._apply_treatment(model)
        task = self
        if self.calculator_type == "auto" and not self._needs_toys(treatment):
            task = replace(self, calculator_type="asymptotics", toys=None)
        first, *others = [task._compute_quantity(treatment, name) for name in self.quantities]
        for result in others:
            first = _merge_results(first, result)
        return first

    def is_asymptotic(self, model: Model) -> bool:
        """Return whether this task uses the asymptotic formulae for `model`."""
        if self.calculator_type == "auto":
            return not self._needs_toys(self._apply_treatment(model))
        return self.calculator_type == "asymptotics"

    @property
    def _has_tests(self) -> bool:
        return self.quantities != ("best_fit",)

    def _needs_toys(self, treatment: AppliedTreatment) -> bool:
        if not self._has_tests:
            return False
        return diagnose_asymptotics(treatment.model, self.asimov_type) is not None

    def _apply_treatment(self, model: Model) -> AppliedTreatment:
        if self.nuisance_mode == "fitted":
            return apply_treatment(model, self.theory)
        parameters = model.parameters
        prefit_point = parameters.prefit
        indices = np.setdiff1d(parameters.constrained_indices, model.poi_index)
        nominal_values = {parameters.labels[index]: prefit_point[index] for index in indices}
        return AppliedTreatment(model.with_parameters(fix=nominal_values).with_theory(None))

    def _compute_quantity(self, treatment: AppliedTreatment, quantity: Quantity) -> PointResult:
        if self.options.optimizer == "auto" and self.calculator_type == "asymptotics":
            # MIGRAD runs only if Newton's method fails.
            newton_task = replace(self, options=replace(self.options, optimizer="newton"))
            with suppress(FitError):
                return newton_task._compute_quantity(treatment, quantity)
        if quantity == "best_fit":
            return self._compute_best_fit(treatment)
        test = self._build_test(quantity)
        toys = self.toys
        if toys is not None and not test.crossing_count:
            toys = replace(toys, precision=None)
        calculator_options = CalculatorOptions(self.calculator_type, toys)
        calculator = create_calculator(treatment, self.options, test, calculator_options)
        result = test.compute_result(calculator)
        return result.to_json_values() | {"warnings": list(result.warnings)}

    def _compute_best_fit(self, treatment: AppliedTreatment) -> PointResult:
        poi_name = treatment.model.parameters.labels[treatment.model.poi_index]
        result = run_fit(treatment, self.options, minos=poi_name)
        estimate = result[poi_name]
        fields = {
            "poi": poi_name,
            "best_fit": estimate.value,
            "best_fit_interval": estimate.interval,
        }
        return result.to_json_values(fields) | {"warnings": list(result.warnings)}

    def _build_test(self, quantity: Quantity) -> HypothesisTest:
        if quantity == "significance":
            return DiscoveryTest(asimov_type=self.asimov_type, poi_value=self.poi_value)
        if quantity == "cls":
            return ClsTest(
                test_statistic=self.test_statistic,
                asimov_type=self.asimov_type,
                poi_value=self.poi_value,
            )
        return UpperLimitTest(
            test_statistic=self.test_statistic,
            asimov_type=self.asimov_type,
            confidence_level=self.confidence_level,
        )


def _merge_results(first: PointResult, second: PointResult) -> PointResult:
    """Combine two quantities. A shared key, such as "theory_at", keeps its value in `first`."""
    merged = first | {key: value for key, value in second.items() if key not in first}
    merged["warnings"] = list(deduplicate_warnings([*first["warnings"], *second["warnings"]]))
    if "asymptotic" in first and "asymptotic" in second:
        merged["asymptotic"] = first["asymptotic"] | second["asymptotic"]
    if "toys" in first and "toys" in second:
        merged["toys"] = dict(first["toys"])
        for key in ("count", "retried", "failed"):
            merged["toys"][key] = first["toys"][key] + second["toys"][key]
        for key in ("errors", "below"):
            merged["toys"][key] = first["toys"][key] | second["toys"][key]
    return merged
