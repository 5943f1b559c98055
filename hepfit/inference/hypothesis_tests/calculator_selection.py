"""Choose between the asymptotic formulae and toys."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from hepfit.errors import InputError
from hepfit.inference.fitting.treatment import AppliedTreatment
from hepfit.inference.hypothesis_tests.asymptotic_validity import Diagnosis, diagnose_asymptotics
from hepfit.inference.hypothesis_tests.automatic_calculator import AutomaticCalculator
from hepfit.inference.hypothesis_tests.calculator import Calculator
from hepfit.inference.hypothesis_tests.definitions import HypothesisTest
from hepfit.inference.hypothesis_tests.theory_point_calculator import TheoryPointCalculator
from hepfit.inference.hypothesis_tests.toys.calculator import ToyCalculator
from hepfit.inference.hypothesis_tests.toys.options import (
    DEFAULT_TOY_COUNT,
    ToyPlan,
    Toys,
    normalize_toy_options,
)
from hepfit.minimize.options import MinimizerOptions
from hepfit.parallel.executor import Work
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_choice

CalculatorType = Literal["auto", "asymptotics", "toybased"]

# Automatic toys have Monte Carlo errors of a fifth of the target accuracy, which is 5% for small
# models and 15% for large models.
_SMALL_MODEL_TOY_COUNT = 10_000
_SMALL_MODEL_MAX_BAND_TOY_COUNT = 8000
_LARGE_MODEL_PRECISION = 0.03
_LARGE_MODEL_MAX_TOY_COUNT = 4000
_LARGE_MODEL_MAX_BAND_TOY_COUNT = 500  # fits at the far edge of a band are the slowest


@dataclass(frozen=True)
class CalculatorOptions:
    """The arguments `calctype`, `toys` and `work` of a test."""

    calculator_type: CalculatorType | None = None
    toys: Toys | int | None = None
    work: Work | None = None


def resolve_calculator_type(
    calculator_type: CalculatorType | None, toys: Toys | int | None
) -> CalculatorType:
    """Validate the argument `calctype`, and replace None by its default."""
    if calculator_type is None:
        return "auto" if toys is None else "toybased"
    validate_choice(calculator_type, "calculator type", get_args(CalculatorType), "`calctype`")
    if calculator_type == "asymptotics" and toys is not None:
        raise InputError("`toys` requires `calctype` toybased or auto, got asymptotics")
    return calculator_type


def create_calculator(
    treatment: AppliedTreatment,
    options: MinimizerOptions,
    test: HypothesisTest,
    calculator_options: CalculatorOptions,
) -> Calculator:
    """Return the calculator for `test` that `calculator_options` select for this model.

    For the type "auto" this runs fits: `diagnose_asymptotics` estimates the 95% limits to decide
    whether the formulae hold. The other types run no fit until a result is requested.

    Raises:
        InputError: `calculator_options` are invalid or contradict each other.
    """
    work = calculator_options.work
    calculator_type = resolve_calculator_type(
        calculator_options.calculator_type, calculator_options.toys
    )
    theory_calculator = TheoryPointCalculator(treatment, options, test)
    if calculator_type == "asymptotics":
        if work is not None:
            raise InputError("`work` requires `calctype` toybased or auto, got asymptotics")
        return theory_calculator

    toys = normalize_toy_options(calculator_options.toys) or Toys()
    if calculator_type == "toybased":
        return ToyCalculator(theory_calculator, ToyPlan(toys), work or Work())

    diagnosis = diagnose_asymptotics(treatment.model, test.asimov_type)
    if diagnosis is not None:
        plan = _plan_automatic_toys(test, toys, diagnosis)
        toy_calculator = ToyCalculator(theory_calculator, plan, work or Work())
        return AutomaticCalculator(theory_calculator, toy_calculator, diagnosis.reason)
    if work is None or work.checkpoint is None:
        return theory_calculator
    message = "the checkpoint is not used, since the asymptotic formulae hold for this model"
    warning = ResultWarning(WarningCode.CHECKPOINT_UNUSED, message)
    return TheoryPointCalculator(treatment, options, test, [warning])


def _plan_automatic_toys(test: HypothesisTest, toys: Toys, diagnosis: Diagnosis) -> ToyPlan:
    """Choose the number of toys by the size of the model, unless `toys` specifies it."""
    is_small_model = diagnosis.is_small_model
    max_band_toy_count = None
    if not test.crossing_count:
        if toys.count is None:
            toy_count = _SMALL_MODEL_TOY_COUNT if is_small_model else DEFAULT_TOY_COUNT
            toys = replace(toys, count=toy_count)
    elif toys.count is None and toys.precision is None:
        if is_small_model:
            max_band_toy_count = _SMALL_MODEL_MAX_BAND_TOY_COUNT
        else:
            max_band_toy_count = _LARGE_MODEL_MAX_BAND_TOY_COUNT
            toys = replace(toys, count=_LARGE_MODEL_MAX_TOY_COUNT, precision=_LARGE_MODEL_PRECISION)
    return ToyPlan(
        toys,
        max_band_toy_count=max_band_toy_count,
        has_deficit=diagnosis.has_deficit,
        discovery_signal=diagnosis.signal_scale,
        reuses_search_values=False,
        has_cheap_toys=is_small_model,
    )
