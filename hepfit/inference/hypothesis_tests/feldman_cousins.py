"""Feldman-Cousins intervals (Phys. Rev. D 57 (1998) 3873), with nuisance parameters profiled."""

from hepfit.inference.fitting.treatment import TreatmentLike, apply_treatment
from hepfit.inference.hypothesis_tests.calculator_selection import (
    CalculatorOptions,
    create_calculator,
)
from hepfit.inference.hypothesis_tests.definitions import FeldmanCousinsTest
from hepfit.inference.hypothesis_tests.results import Interval
from hepfit.inference.hypothesis_tests.toys.options import Toys
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.parallel.executor import Work


def interval(
    model: Model,
    *,
    cl: float = 0.95,
    toys: Toys | int | None = None,
    work: Work | None = None,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Interval:
    """Run Feldman-Cousins toys to find a confidence interval of the POI.

    For a profile-likelihood interval, which needs no toys, use `fit(model, minos=...)`. The POI is
    taken to be 0 or more, whatever its bounds.

    Args:
        model: The model returned by `load`.
        cl: The confidence level, between 0 and 1. By default, 0.95.
        toys: The settings of the toys as `Toys`, or only their maximum number at one value. By
            default, `Toys()`, which reaches a precision of 1%.
        work: Where the toys run and where they are saved. By default, they run in this
            process and no checkpoint is written.
        theory: `Nominal`, `Profile` or `WorstCase` from `hepfit.theory`, or a name: "none",
            "profile", "profile-flat" or "worst-case". By default, the model's own treatment.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        Both ends of the interval with their Monte Carlo errors, and the best fit.

    Raises:
        InputError: An argument is invalid, the model has no free POI, a bin is blinded, or there
            are too few toys for `cl`.
        FitError: A fit did not converge.
    """
    test = FeldmanCousinsTest(confidence_level=cl)
    treatment = apply_treatment(model, theory)
    options = MinimizerOptions(optimizer, search)
    calculator_options = CalculatorOptions("toybased", toys, work)
    return test.compute_result(create_calculator(treatment, options, test, calculator_options))
