"""CLs for the exclusion of a signal, and the significance of an excess."""

from hepfit.inference.fitting.poi_profiles import AsimovType
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.inference.hypothesis_tests.asymptotic_formulae import TestStatistic
from hepfit.inference.hypothesis_tests.calculator_selection import (
    CalculatorOptions,
    CalculatorType,
    create_calculator,
)
from hepfit.inference.hypothesis_tests.definitions import ClsTest, DiscoveryTest
from hepfit.inference.hypothesis_tests.results import HypoTest, Significance
from hepfit.inference.hypothesis_tests.toys.options import Toys
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.parallel.executor import Work


def hypotest(
    model: Model,
    mu: float = 1.0,
    *,
    test_stat: TestStatistic = "qtilde",
    asimov: AsimovType = "postfit",
    calctype: CalculatorType | None = None,
    toys: Toys | int | None = None,
    work: Work | None = None,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> HypoTest:
    """Compute CLs, CLs+b and CLb for one value of the POI, observed and expected.

    Args:
        model: The model returned by `load`.
        mu: The value to test, by default 1. It can be negative only with the statistic "t".
        test_stat: The one-sided "qtilde" (the default) or "q", or the two-sided "ttilde" or "t".
            With a tilde, the best fit is bounded at 0. For q0, use `significance`.
        asimov: "postfit" (the default) takes the expected data from the background-only fit.
            "prefit" takes them from the nominal model, and never reads the observations.
        calctype: "auto" uses the asymptotic formulae where they hold, and toys elsewhere.
            "asymptotics" or "toybased" forces one. The default is "auto", or "toybased" if
            `toys` is given.
        toys: The settings of the toys as `Toys`, or only their number. By default, `Toys()`.
        work: Where the toys run and where they are saved. By default, they run in this
            process and no checkpoint is written.
        theory: `Nominal`, `Profile` or `WorstCase` from `hepfit.theory`, or a name: "none",
            "profile", "profile-flat" or "worst-case". By default, the model's own treatment.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        The observed probabilities (None in a blind test) and their expected bands.

    Raises:
        InputError: An argument is invalid, the model has no free POI, the likelihood is zero at
            `mu` or at 0, or forced toys do not reach the observed statistic.
        FitError: A fit did not converge.
    """
    test = ClsTest(test_statistic=test_stat, asimov_type=asimov, poi_value=mu)
    treatment = apply_treatment(model, theory)
    options = MinimizerOptions(optimizer, search)
    calculator_options = CalculatorOptions(calctype, toys, work)
    return test.compute_result(create_calculator(treatment, options, test, calculator_options))


def significance(
    model: Model,
    *,
    mu: float = 1.0,
    asimov: AsimovType = "postfit",
    calctype: CalculatorType | None = None,
    toys: Toys | int | None = None,
    work: Work | None = None,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Significance:
    """Compute the significance of an excess with q0, and its median for an expected signal.

    Args:
        model: The model returned by `load`.
        mu: The expected value of the POI, above 0. By default, 1.
        asimov: "postfit" (the default) takes the expected data from the fit with the POI at `mu`.
            "prefit" takes them from the nominal model, and never reads the observations.
        calctype: "auto" uses the asymptotic formulae where they hold, and toys elsewhere.
            "asymptotics" or "toybased" forces one. The default is "auto", or "toybased" if
            `toys` is given.
        toys: The settings of the toys as `Toys`, or only their number. By default, `Toys()`.
        work: Where the toys run and where they are saved. By default, they run in this
            process and no checkpoint is written.
        theory: `Nominal`, `Profile` or `WorstCase` from `hepfit.theory`, or a name: "none",
            "profile", "profile-flat" or "worst-case". By default, the model's own treatment.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        The observed p-value and significance (None in a blind test) and their medians.

    Raises:
        InputError: An argument is invalid, the model has no free POI, or the likelihood is zero
            without signal.
        FitError: A fit did not converge.
    """
    test = DiscoveryTest(asimov_type=asimov, poi_value=mu)
    treatment = apply_treatment(model, theory)
    options = MinimizerOptions(optimizer, search)
    return run_significance(treatment, options, test, CalculatorOptions(calctype, toys, work))


def run_significance(
    treatment: AppliedTreatment,
    options: MinimizerOptions,
    test: DiscoveryTest,
    calculator_options: CalculatorOptions,
) -> Significance:
    """Compute the result of `significance` from the treatment's shared profile likelihood."""
    return test.compute_result(create_calculator(treatment, options, test, calculator_options))
