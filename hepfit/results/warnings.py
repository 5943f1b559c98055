"""Warnings that change the meaning of a result, each with a code for programs."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Self


class WarningCode(StrEnum):
    """The kind of a `ResultWarning`. Unlike the message, it is stable between versions."""

    # Reading a model
    ANALYSIS_FILE_APPLIED = "analysis_file_applied"
    """The analysis file beside the workspace was applied."""
    PATCHSET_DIGEST_MISMATCH = "patchset_digest_mismatch"
    """The patchset was made for another workspace."""
    ROOT_DIFFERENCE = "root_difference"
    """hepfit follows the XML file where ROOT would build a different model."""
    IGNORED_XML_SETTING = "ignored_xml_setting"
    """An XML element or attribute has no effect."""
    IGNORED_DATACARD_RANGE = "ignored_datacard_range"
    """The range on a rateParam or extArg line has no effect."""
    REPEATED_RATE_PARAMETER = "repeated_rate_parameter"
    """Several rateParam lines multiply one process by the same parameter."""
    PARAMETER_NOT_FROZEN = "parameter_not_frozen"
    """A freeze line matches a parameter that it leaves free."""
    NEGATIVE_TEMPLATE_BINS = "negative_template_bins"
    """Negative bins of a datacard template count as 0."""
    INCOMPLETE_JSON_EXPORT = "incomplete_json_export"
    """The converted JSON lacks settings that only the analysis file holds."""
    EDITED_FILE_KEPT = "edited_file_kept"
    """An edited analysis file was not overwritten."""
    ANALYSIS_FILE_NOT_DISCOVERABLE = "analysis_file_not_discoverable"
    """The analysis file was written where load does not look for it."""
    ANALYSIS_FILE_NOT_WRITTEN = "analysis_file_not_written"
    """The model needs an analysis file, but none was written."""
    IGNORED_PYHF_OPTION = "ignored_pyhf_option"
    """An option is accepted for pyhf scripts and has no effect."""

    # Compiling a model
    IGNORED_SHAPESYS = "ignored_shapesys"
    """A shapesys bin is fixed at 1 because its yield or uncertainty is negative."""
    NEGATIVE_STATERROR_YIELD = "negative_staterror_yield"
    """A staterror acts on a negative yield, which pyhf would ignore."""
    UNCORRELATED_STATERROR = "uncorrelated_staterror"
    """A staterror name spans several channels, but each bin has its own parameter."""
    MISSING_POI = "missing_poi"
    """No sample has the measurement's POI as a modifier."""
    UNUSED_SETTINGS = "unused_settings"
    """The measurement has settings for a parameter that no sample uses."""
    SAME_SIGN_VARIATION = "same_sign_variation"
    """Both variations of a systematic have the same sign, so there can be several minima."""
    MASKED_BINS = "masked_bins"
    """Some bins are masked."""
    BLINDED_BINS = "blinded_bins"
    """Some bins are blinded."""

    # Fits, tests and grids
    PARAMETER_AT_BOUND = "parameter_at_bound"
    """A fitted parameter is at a bound."""
    RATE_AT_ZERO = "rate_at_zero"
    """The non-negativity constraint is active in a bin."""
    FLAT_DIRECTION = "flat_direction"
    """The data do not determine some parameters."""
    MISSING_UNCERTAINTY = "missing_uncertainty"
    """Neither the Hessian nor the profile likelihood gives an uncertainty."""
    INTERVAL_AT_BOUND = "interval_at_bound"
    """A profile-likelihood interval ends at a parameter bound."""
    COARSE_GRID = "coarse_grid"
    """Too few grid points lie in the innermost region."""
    ASIMOV_DATA = "asimov_data"
    """The data are simulated Asimov data."""
    BLINDED_PARAMETER_ASSUMED = "blinded_parameter_assumed"
    """A parameter is constrained only by blinded bins, so its value is assumed."""
    ZERO_BACKGROUND_LIKELIHOOD = "zero_background_likelihood"
    """The likelihood is zero without signal."""
    BEST_FIT_OUTSIDE_BOUNDS = "best_fit_outside_bounds"
    """The best fit of the POI is outside its bounds, which tests do not apply."""
    POI_WITHOUT_EFFECT = "poi_without_effect"
    """The POI changes no bin."""
    POI_LIMITED_BY_ZERO_RATE = "poi_limited_by_zero_rate"
    """A zero rate limits how negative the POI can be."""
    LOW_EVENT_COUNT = "low_event_count"
    """Too few events for the asymptotic formulae."""
    LOW_CONFIDENCE_LEVEL = "low_confidence_level"
    """The confidence level is below 0.5."""
    UNBOUNDED_LIMIT = "unbounded_limit"
    """A limit or the upper end of an interval does not exist."""
    LIMIT_AT_ZERO_RATE = "limit_at_zero_rate"
    """A limit is where a rate turns negative, not where CLs crosses the level."""
    NO_EXPECTED_SIGNIFICANCE = "no_expected_significance"
    """The expected significance is undefined."""
    NON_INTEGER_COUNTS = "non_integer_counts"
    """Small observed counts are not integers, so no toy can equal them."""
    EMPTY_TAIL = "empty_tail"
    """Too few toys reach a test statistic."""
    TOY_PRECISION_NOT_REACHED = "toy_precision_not_reached"
    """The toys did not reach the requested precision."""
    TOY_FITS_FAILED = "toy_fits_failed"
    """The fits of some toys failed."""
    AUTOMATIC_TOYS = "automatic_toys"
    """The automatic calctype selected toys."""
    ASYMPTOTIC_FALLBACK = "asymptotic_fallback"
    """Toys cannot resolve the result, so it is asymptotic."""
    PARTIAL_ASYMPTOTIC_FALLBACK = "partial_asymptotic_fallback"
    """Toys cannot resolve some values, which are therefore asymptotic."""
    CHECKPOINT_UNUSED = "checkpoint_unused"
    """The checkpoint is not used, since no toys ran."""
    CHECKPOINT_REPLACED = "checkpoint_replaced"
    """The checkpoint was deleted or replaced during the run."""
    CHECKPOINT_TRUNCATED = "checkpoint_truncated"
    """The last line of a checkpoint is incomplete."""
    GRID_POINT_FAILED = "grid_point_failed"
    """A point of a signal grid failed."""
    STORED_TEXT = "stored_text"
    """A warning from a checkpoint of an older version whose text matches no code."""

    # Diagnostics and reports
    POI_BOUND_LIFTED = "poi_bound_lifted"
    """Impacts do not apply a bound of the POI."""
    SHIFT_CLIPPED = "shift_clipped"
    """The shift of a parameter ends at its bound."""
    SHIFT_INFEASIBLE = "shift_infeasible"
    """The shift of a parameter has zero likelihood."""
    NO_DEGREES_OF_FREEDOM = "no_degrees_of_freedom"
    """The goodness of fit has no degrees of freedom."""
    GAUSSIAN_BINS = "gaussian_bins"
    """Bins hold Gaussian measurements, not event counts."""
    NEGATIVE_YIELD = "negative_yield"
    """A predicted total is negative."""
    POI_WITHOUT_EXCLUDED_BINS = "poi_without_excluded_bins"
    """The POI is determined without the masked or blinded bins."""
    PARTIAL_REPORT = "partial_report"
    """A part of the report is truncated."""

    # Higgs data, theory uncertainties and posteriors
    ASSUMED_ENERGY = "assumed_energy"
    """A table of signal strengths gives no collision energy, so the default is assumed."""
    UNUSED_COLUMN = "unused_column"
    """A column of a table is accepted but not used."""
    UNUSED_ROW = "unused_row"
    """A row of a response matrix matches no rate or measurement."""
    UNKNOWN_THEORY_CONTENT = "unknown_theory_content"
    """A table does not specify whether it includes theory uncertainties, so none are added."""
    DAGOSTINI_BIAS = "dagostini_bias"
    """Scaling the measurements by the theory uncertainties lowers the fitted strength."""
    ASSUMED_CONFIDENCE_LEVEL = "assumed_confidence_level"
    """A table of limits gives no confidence level, so 95% is assumed."""
    POOR_GAUSSIAN_APPROXIMATION = "poor_gaussian_approximation"
    """The counts of a channel violate the conditions for reconstructing its likelihood."""
    INJECTED_SIGNAL = "injected_signal"
    """Measured signal strengths were replaced by injected values."""
    LARGE_LINEAR_SHIFT = "large_linear_shift"
    """The best fit changes a rate too much for a linear expansion."""
    PRIOR_DEPENDENT_BAYES_FACTOR = "prior_dependent_bayes_factor"
    """The Bayes factors are proportional to the range of a flat prior."""
    TRUNCATED_POSTERIOR = "truncated_posterior"
    """A posterior is truncated in a tail or by the bounds of its parameter."""
    IMPROPER_PRIOR = "improper_prior"
    """A flat prior has no finite bounds, so the evidence has an arbitrary constant."""
    APPROXIMATE_EVIDENCE = "approximate_evidence"
    """The nuisance parameters are profiled, so the evidence is approximate."""
    INTEGRATION_PRECISION = "integration_precision"
    """A numerical integration did not reach the requested precision."""
    DISJOINT_INTERVAL = "disjoint_interval"
    """A credible interval consists of several pieces, of which the hull is reported."""
    PREFIT_EXPECTED_LIMIT = "prefit_expected_limit"
    """The background-only fit is infeasible, so the expected limit uses pre-fit Asimov data."""


class ResultWarning(str):
    """The message of a warning, with its code. It prints and compares as the message.

    Args:
        code: The kind of warning.
        message: The text for the reader.
        subjects: The names of the parameters, channels or files that the warning is about.

    Attributes:
        code: The kind of warning.
        subjects: The names that the warning is about, as a tuple.
    """

    code: WarningCode
    subjects: tuple[str, ...]

    def __new__(cls, code: WarningCode, message: str, subjects: Iterable[str] = ()) -> Self:
        """Create the string, which cannot be initialized later since it is immutable."""
        warning = super().__new__(cls, message)
        warning.code = code
        warning.subjects = tuple(subjects)
        return warning

    def __reduce__(self) -> tuple[type[Self], tuple[WarningCode, str, tuple[str, ...]]]:
        return type(self), (self.code, str(self), self.subjects)

    def with_message(self, message: str) -> Self:
        """Replace the text.

        Args:
            message: The new text.

        Returns:
            A warning with the same code and subjects.
        """
        return type(self)(self.code, message, self.subjects)


def deduplicate_warnings(warnings: Iterable[ResultWarning]) -> tuple[ResultWarning, ...]:
    """Keep the first occurrence of each message, in order."""
    return tuple(dict.fromkeys(warnings))
