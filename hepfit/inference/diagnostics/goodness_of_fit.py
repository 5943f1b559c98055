"""The p-value of the goodness of fit, from the chi-square distribution or from toys."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from scipy.special import chdtrc

from hepfit.errors import FitError, InputError
from hepfit.formatting import format_decimals, format_number, format_with_uncertainty
from hepfit.inference.diagnostics.saturated_model import (
    MIN_ASYMPTOTIC_RATE,
    SaturatedModelTest,
    sample_toy_statistics,
)
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.inference.hypothesis_tests.calculator_selection import (
    CalculatorOptions,
    CalculatorType,
    resolve_calculator_type,
)
from hepfit.inference.hypothesis_tests.toys.options import (
    DEFAULT_TOY_COUNT,
    Toys,
    normalize_toy_options,
)
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.numerics.arrays import Array
from hepfit.parallel.executor import Work
from hepfit.results.base import Result
from hepfit.results.tables import Table
from hepfit.results.warnings import ResultWarning, WarningCode

_TIE_TOLERANCE = 1e-4  # a toy's statistic this close to the observed statistic is tied with it
_MAX_FAILED_TOY_FRACTION = 0.01
# Fits of large models are slow, and a large p-value needs less precision.
_REDUCED_TOY_COUNT = 400
_MAX_SMALL_PARAMETER_COUNT = 25
_MIN_LARGE_P_VALUE = 0.1


@dataclass(frozen=True, kw_only=True, repr=False)
class GoodnessOfFit(Result):
    """The result of `goodness_of_fit`.

    Attributes:
        statistic: -2 ln L relative to the saturated model, which reproduces all data exactly.
        dof: The number of degrees of freedom.
        p_asymptotic: The p-value of the chi-square distribution; None if `dof` is not positive.
        channels: Each channel's contribution to `statistic`. The constraint terms contribute the
            remainder.
        toy_statistics: The statistic of each toy, or None if there are no toys.
    """

    statistic: float
    dof: int
    p_asymptotic: float | None
    channels: Mapping[str, float]
    toy_statistics: Array | None

    @property
    def p_value(self) -> float | None:
        """The p-value from toys if there are any. The data count as a toy, so it is never 0."""
        if self.toy_statistics is None:
            return self.p_asymptotic
        tail_count = _count_tail_toys(self.toy_statistics, self.statistic)
        return (tail_count + 1) / (len(self.toy_statistics) + 1)

    @property
    def p_error(self) -> float | None:
        """The Monte Carlo error of `p_value`, or None if there are no toys."""
        p_value = self.p_value
        if self.toy_statistics is None or p_value is None:
            return None
        return math.sqrt(p_value * (1 - p_value) / len(self.toy_statistics))

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "statistic": self.statistic,
            "dof": self.dof,
            "p_value": self.p_value,
            "p_asymptotic": self.p_asymptotic,
        }
        if self.toy_statistics is not None:
            toy_count = len(self.toy_statistics)
            fields["toys"] = {"count": toy_count, "errors": {"p_value": self.p_error}}
        fields["channels"] = dict(self.channels)
        return fields

    @override
    def build_tables(self) -> list[Table]:
        summary_rows = [
            ["statistic", format_decimals(self.statistic, 2)],
            ["degrees of freedom", str(self.dof)],
            ["asymptotic p-value", format_number(self.p_asymptotic)],
        ]
        if self.toy_statistics is not None:
            label = f"p-value from {len(self.toy_statistics):,} toys"
            summary_rows.append([label, format_with_uncertainty(self.p_value, self.p_error)])
        channel_rows = [[name, format_decimals(value, 2)] for name, value in self.channels.items()]
        constraint_statistic = self.statistic - sum(self.channels.values())
        channel_rows.append(["(constraints)", format_decimals(constraint_statistic, 2)])
        return [
            Table("Goodness of fit, against the saturated model", ["", "value"], summary_rows),
            Table("Contributions to the statistic", ["channel", "contribution"], channel_rows),
        ]


def goodness_of_fit(
    model: Model,
    *,
    toys: Toys | int | None = None,
    calctype: CalculatorType | None = None,
    work: Work | None = None,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> GoodnessOfFit:
    """Compute the probability of a fit that is worse than the fit to the data.

    Args:
        model: The model returned by `load`.
        toys: The number of toys, or `Toys` with a count and a seed. They are sampled from the best
            fit, including the auxiliary data.
        calctype: "asymptotics", "toybased" or "auto". The default is "toybased" if `toys` is given
            and otherwise "auto", which uses toys if a bin expects fewer than 3 events or a free
            parameter is at a bound.
        work: Where the toys run. By default, in this process.
        theory: The treatment of theory uncertainties or its name; it must be "none" or a profile
            treatment. By default, the model's own.
        optimizer: "auto" (Newton's method, refined by MIGRAD), "newton" or "minuit".
        search: The effort spent on finding lower minima: "standard", "thorough" or "off".

    Returns:
        The statistic of the saturated model, its degrees of freedom and its p-value.

    Raises:
        InputError: An argument is invalid, `toys` has a precision, or `work` has a checkpoint.
        FitError: The fit to the data, or the fits of more than 1% of the toys, did not converge.
    """
    treatment = apply_treatment(model, theory)
    options = MinimizerOptions(optimizer, search)
    return run_goodness_of_fit(treatment, options, CalculatorOptions(calctype, toys, work))


def run_goodness_of_fit(
    treatment: AppliedTreatment, options: MinimizerOptions, calculator_options: CalculatorOptions
) -> GoodnessOfFit:
    """Compute `goodness_of_fit` from the profile likelihood that `treatment` holds."""
    calctype = resolve_calculator_type(calculator_options.calculator_type, calculator_options.toys)
    toys = normalize_toy_options(calculator_options.toys) or Toys()
    work = calculator_options.work or Work()
    if toys.precision is not None:
        raise InputError(
            f"a goodness of fit takes no `precision`, got {toys.precision:g}; pass a number of "
            "`toys`"
        )
    if work.checkpoint is not None:
        raise InputError(f"a goodness of fit takes no `checkpoint`, got {work.checkpoint}")
    model = treatment.require_profile_treatment("tests of the goodness of fit")
    profile = treatment.get_profile(options)
    test = SaturatedModelTest.from_profile(profile)
    warnings = profile.collect_warnings()

    toy_statistics = None
    if calctype == "toybased":
        toy_statistics = _sample_toys(profile, toys, work)
    elif calctype == "auto" and _needs_toys(test):
        toy_statistics, warning = _sample_automatic_toys(profile, test, toys, work)
        warnings.append(warning)
    warnings += _collect_validity_warnings(test, calctype)
    if toy_statistics is not None:
        toy_statistics, toy_warnings = _remove_failed_toys(toy_statistics, test.statistic)
        warnings += toy_warnings

    return GoodnessOfFit(
        statistic=test.statistic,
        dof=test.dof,
        p_asymptotic=float(chdtrc(test.dof, test.statistic)) if test.dof > 0 else None,
        channels=test.channel_statistics,
        toy_statistics=toy_statistics,
        warnings=tuple(warnings),
        source=model.workspace.source,
        theory=treatment.description,
    )


def _count_tail_toys(toy_statistics: Array, statistic: float) -> int:
    return int(np.count_nonzero(toy_statistics >= statistic - _TIE_TOLERANCE))


def _needs_toys(test: SaturatedModelTest) -> bool:
    return test.dof > 0 and (test.low_rate_bin_count > 0 or test.has_active_bound)


def _format_low_rates(test: SaturatedModelTest) -> str:
    return (
        f"{test.low_rate_bin_count} of {test.bin_count} bins expect fewer than "
        f"{MIN_ASYMPTOTIC_RATE:g} events"
    )


def _sample_toys(profile: ProfileLikelihood, toys: Toys, work: Work) -> Array:
    toy_count = DEFAULT_TOY_COUNT if toys.count is None else toys.count
    return sample_toy_statistics(profile, toy_count, int(toys.seed), work)


def _sample_automatic_toys(
    profile: ProfileLikelihood, test: SaturatedModelTest, toys: Toys, work: Work
) -> tuple[Array | None, ResultWarning]:
    """Return the toys' statistics, or None for an unresolved p-value, and the warning for it."""
    statistics = None
    free_count = np.count_nonzero(~profile.model.parameters.fixed)
    if toys.count is None and free_count > _MAX_SMALL_PARAMETER_COUNT:
        statistics = _sample_toys(profile, Toys(_REDUCED_TOY_COUNT, toys.seed), work)
        if _count_tail_toys(statistics, test.statistic) < _MIN_LARGE_P_VALUE * len(statistics):
            statistics = None
    if statistics is None:
        statistics = _sample_toys(profile, toys, work)

    reason = _format_low_rates(test) if test.low_rate_bin_count else "a parameter is at its bound"
    toy_count = len(statistics)
    has_empty_tail = _count_tail_toys(statistics, test.statistic) == 0
    if has_empty_tail and chdtrc(test.dof, test.statistic) < 1 / toy_count:
        message = f"{reason}, but {toy_count:,} toys cannot resolve the p-value: it is asymptotic"
        return None, ResultWarning(WarningCode.ASYMPTOTIC_FALLBACK, message)
    message = f"{reason}, so the p-value comes from {toy_count:,} toys"
    return statistics, ResultWarning(WarningCode.AUTOMATIC_TOYS, message)


def _collect_validity_warnings(
    test: SaturatedModelTest, calctype: CalculatorType
) -> list[ResultWarning]:
    if test.dof <= 0:
        message = "there are no more bins than free parameters, so the test has little power"
        return [ResultWarning(WarningCode.NO_DEGREES_OF_FREEDOM, message)]
    if calctype == "asymptotics" and test.low_rate_bin_count > 0:
        message = f"too few events for asymptotic formulae: {_format_low_rates(test)}; use toys"
        return [ResultWarning(WarningCode.LOW_EVENT_COUNT, message)]
    return []


def _remove_failed_toys(statistics: Array, observed: float) -> tuple[Array, list[ResultWarning]]:
    """Return the statistics of the toys that converged, and the warnings about the toys."""
    has_failed = np.isnan(statistics)
    failed_count = int(has_failed.sum())
    if failed_count > _MAX_FAILED_TOY_FRACTION * len(statistics):
        raise FitError(
            f"the fits of {failed_count} of {len(statistics)} toys failed, above the limit of "
            f"{_MAX_FAILED_TOY_FRACTION:.0%}; check for unconstrained parameters, and bound them"
        )
    warnings = []
    if failed_count > 0:
        message = f"the fits of {failed_count} toys failed, so they are omitted"
        warnings.append(ResultWarning(WarningCode.TOY_FITS_FAILED, message))
    if _count_tail_toys(statistics, observed) == 0:
        message = "no toy reaches the observed statistic, so the p-value is only an upper bound"
        warnings.append(ResultWarning(WarningCode.EMPTY_TAIL, message))
    return statistics[~has_failed], warnings
