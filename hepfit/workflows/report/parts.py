"""Computation of all results of the report, from one shared profile likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hepfit.errors import HepfitError
from hepfit.inference.diagnostics.correlations import run_correlations
from hepfit.inference.diagnostics.goodness_of_fit import run_goodness_of_fit
from hepfit.inference.diagnostics.impacts import run_impacts
from hepfit.inference.diagnostics.pulls import run_pulls
from hepfit.inference.diagnostics.yields import run_yields
from hepfit.inference.fitting.asimov import with_asimov_data
from hepfit.inference.fitting.maximum_likelihood import run_fit
from hepfit.inference.fitting.treatment import AppliedTreatment, TreatmentLike, apply_treatment
from hepfit.inference.hypothesis_tests.calculator_selection import (
    CalculatorOptions,
    CalculatorType,
    resolve_calculator_type,
)
from hepfit.inference.hypothesis_tests.definitions import DiscoveryTest, UpperLimitTest
from hepfit.inference.hypothesis_tests.p_values import run_significance
from hepfit.inference.hypothesis_tests.toys.options import Toys, normalize_toy_options
from hepfit.inference.hypothesis_tests.upper_limits import run_cls_scan
from hepfit.likelihood.model import Model, require_model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.parallel.executor import Work
from hepfit.results.base import Result
from hepfit.results.warnings import ResultWarning, WarningCode, deduplicate_warnings
from hepfit.validation import validate_confidence_level, validate_string
from hepfit.workflows.inspection import inspect
from hepfit.workflows.report.result import Report
from hepfit.workflows.report.sections import (
    MAX_PLOTTED_CHANNEL_COUNT,
    SECTION_TITLES,
    list_multi_bin_channels,
)
from hepfit.workspace.schema import PER_BIN_TYPES

# The cost of these results grows quadratically with the number of parameters.
_MAX_RANKED_PARAMETER_COUNT = 300
_MAX_CORRELATED_PARAMETER_COUNT = 1000
_CLS_SCAN_STEP_COUNT = 21


def report(
    model: Model,
    *,
    title: str = "a workspace",
    cl: float = 0.95,
    calctype: CalculatorType | None = None,
    toys: Toys | int | None = None,
    work: Work | None = None,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Report:
    """Compute the fit, the limit, the significance and all diagnostics, for one HTML page.

    A result that is undefined or whose fit fails is omitted, with the reason. Channels without
    observations are blinded, and the impacts of a blinded model are computed on Asimov data.

    Args:
        model: The model returned by `load`.
        title: The title of the page.
        cl: The confidence level of the limit, between 0 and 1.
        calctype: "auto", "asymptotics" or "toybased", for the limit, the significance and the
            goodness of fit. The default is "toybased" if `toys` is given, and otherwise "auto".
        toys: The number of toys for those three results, or `Toys`.
        work: Where the toys run. By default, in this process.
        theory: The treatment of theory uncertainties or its name. By default, the model's own.
        optimizer: "auto" (Newton's method, refined by MIGRAD), "newton" or "minuit".
        search: The effort spent on finding lower minima: "standard", "thorough" or "off".

    Returns:
        The results. `Report.save` writes the page.

    Raises:
        InputError: An argument is invalid.
    """
    require_model(model)
    validate_string(title, "`title`")
    model = _blind_unobserved_channels(model)
    if theory is not None:
        model = model.with_theory(theory)
    calctype = resolve_calculator_type(calctype, toys)
    builder = _ReportBuilder(
        model=model,
        treatment=apply_treatment(model, None),
        options=MinimizerOptions(optimizer, search),
        confidence_level=validate_confidence_level(cl),
        calculator_options=CalculatorOptions(
            calctype, normalize_toy_options(toys), None if calctype == "asymptotics" else work
        ),
    )
    results, omission_reasons = builder.compute_results()
    warnings = (warning for result in results.values() for warning in result.warnings)
    return Report(
        title=title,
        parts=results,
        left_out=omission_reasons,
        settings=_format_settings(model, builder.options),
        warnings=deduplicate_warnings(warnings),
        source=model.workspace.source,
        theory=builder.treatment.description,
    )


@dataclass(frozen=True, kw_only=True)
class _ReportBuilder:
    model: Model
    treatment: AppliedTreatment  # holds the profile likelihood that the results share
    options: MinimizerOptions
    confidence_level: float
    calculator_options: CalculatorOptions

    @property
    def free_parameter_count(self) -> int:
        return int(np.count_nonzero(~self.model.parameters.fixed))

    def compute_results(self) -> tuple[dict[str, Result], dict[str, str]]:
        """Return the results, and the reason for each omitted result, in the order of the page."""
        # Conditional fits can move the shared free fit to a lower minimum. The results with the
        # most conditional fits come first, so that the later results use that minimum.
        functions: dict[str, Callable[[], Result]] = {
            "pulls": lambda: run_pulls(self.treatment, self.options),
            "impacts": self._compute_impacts,
            "yields": self._compute_yields,
            "limit": self._compute_limit,
            "significance": self._compute_significance,
            "fit": self._compute_fit,
            "goodness_of_fit": self._compute_goodness_of_fit,
            "correlations": self._compute_correlations,
        }
        summary = inspect(self.model).with_theory_description(self.treatment.description)
        results: dict[str, Result] = {"model": summary}
        omission_reasons = {}
        for key, compute_result in functions.items():
            try:
                results[key] = compute_result()
            except HepfitError as error:
                omission_reasons[key] = str(error)
        return _sort_by_section(results), _sort_by_section(omission_reasons)

    def _compute_fit(self) -> Result:
        parameters = self.model.parameters
        free_pois = [
            poi for poi in self.model.pois if not parameters.fixed[parameters.get_index(poi)]
        ]
        return run_fit(self.treatment, self.options, minos=free_pois)

    def _compute_limit(self) -> Result:
        test = UpperLimitTest(confidence_level=self.confidence_level)
        return run_cls_scan(
            self.treatment, self.options, test, self.calculator_options, steps=_CLS_SCAN_STEP_COUNT
        )

    def _compute_significance(self) -> Result:
        test = DiscoveryTest(poi_value=1.0)
        return run_significance(self.treatment, self.options, test, self.calculator_options)

    def _compute_goodness_of_fit(self) -> Result:
        return run_goodness_of_fit(self.treatment, self.options, self.calculator_options)

    def _compute_yields(self) -> Result:
        try:
            result = run_yields(self.treatment, self.options)
        except HepfitError as error:
            result = run_yields(self.treatment, self.options, postfit=False)
            result = _mark_partial(result, f"no post-fit yields: {error}")
        if len(list_multi_bin_channels(result)) > MAX_PLOTTED_CHANNEL_COUNT:
            message = f"only the first {MAX_PLOTTED_CHANNEL_COUNT} channels have separate plots"
            return _mark_partial(result, message)
        return result

    def _compute_correlations(self) -> Result:
        if self.free_parameter_count <= _MAX_CORRELATED_PARAMETER_COUNT:
            return run_correlations(self.treatment, self.options)
        types_by_name = self.model.parameters.types
        global_names = [
            name for name, types in types_by_name.items() if types[0] not in PER_BIN_TYPES
        ]
        result = run_correlations(self.treatment, self.options, global_names)
        return _mark_partial(result, "per-bin parameters are not shown")

    def _compute_impacts(self) -> Result:
        treatment = self.treatment
        if self.model.is_blind:
            asimov_model = with_asimov_data(
                self.model, optimizer=self.options.optimizer, search=self.options.search
            )
            treatment = apply_treatment(asimov_model, None)
        result = run_impacts(treatment, self.options, top=_MAX_RANKED_PARAMETER_COUNT)
        nuisance_count = self.free_parameter_count - 1
        if nuisance_count > _MAX_RANKED_PARAMETER_COUNT:
            return _mark_partial(
                result, f"only {_MAX_RANKED_PARAMETER_COUNT} parameters are ranked"
            )
        return result


def _blind_unobserved_channels(model: Model) -> Model:
    is_unobserved = np.isnan(model.observations) & ~model.excluded_bins
    channel_names = [
        channel.name
        for channel, bin_slice in model.workspace.iter_bin_slices()
        if is_unobserved[bin_slice].any()
    ]
    return model.with_masks(blind=channel_names)


def _mark_partial[R: Result](result: R, message: str) -> R:
    return result.with_warnings(ResultWarning(WarningCode.PARTIAL_REPORT, message))


def _sort_by_section[T](values_by_key: dict[str, T]) -> dict[str, T]:
    return {key: values_by_key[key] for key in SECTION_TITLES if key in values_by_key}


def _format_settings(model: Model, options: MinimizerOptions) -> dict[str, str]:
    settings = {
        "measurement": model.workspace.measurement.name,
        "optimizer": options.optimizer,
        "search": options.search,
    }
    if model.workspace.analysis.to_fingerprint_content():
        settings["SHA-256 of the analysis settings"] = model.compute_fingerprint()["analysis"]
    return settings
