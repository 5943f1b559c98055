"""Store the codes of warnings in checkpoints, and recover the codes that old versions omitted.

This is the only module that examines the text of a warning. Its patterns describe what earlier
versions wrote, so they do not follow changes to current messages.
"""

import re
from collections.abc import Iterable, Sequence

import msgspec

from hepfit.errors import InputError
from hepfit.results.warnings import ResultWarning, WarningCode

# The first pattern that occurs in a message gives its code.
_CODE_BY_PATTERN = {
    r"^at a bound: ": WarningCode.PARAMETER_AT_BOUND,
    r"^rate at zero in ": WarningCode.RATE_AT_ZERO,
    r"^flat direction: ": WarningCode.FLAT_DIRECTION,
    r"^no error is given for ": WarningCode.MISSING_UNCERTAINTY,
    r"^the interval of .* ends at a bound$": WarningCode.INTERVAL_AT_BOUND,
    r"^the interval of .* has gaps": WarningCode.DISJOINT_INTERVAL,
    r"^the data are simulated: ": WarningCode.ASIMOV_DATA,
    r"^only blinded bins could tell": WarningCode.BLINDED_PARAMETER_ASSUMED,
    r"^the likelihood is zero at ": WarningCode.ZERO_BACKGROUND_LIKELIHOOD,
    r"^the best fit .* is outside its bounds": WarningCode.BEST_FIT_OUTSIDE_BOUNDS,
    r"^the POI .* changes no bin": WarningCode.POI_WITHOUT_EFFECT,
    r"^a rate at zero keeps ": WarningCode.POI_LIMITED_BY_ZERO_RATE,
    r"^too few events for asymptotic formulae": WarningCode.LOW_EVENT_COUNT,
    r"^the confidence level is only ": WarningCode.LOW_CONFIDENCE_LEVEL,
    r"can hide any (amount of )?signal$": WarningCode.UNBOUNDED_LIMIT,
    r"is where a rate would turn negative": WarningCode.LIMIT_AT_ZERO_RATE,
    r"there is no expected significance": WarningCode.NO_EXPECTED_SIGNIFICANCE,
    r"^some observed counts are small": WarningCode.NON_INTEGER_COUNTS,
    r"^empty tail": WarningCode.EMPTY_TAIL,
    r"^the precision is ": WarningCode.TOY_PRECISION_NOT_REACHED,
    r"^the fits of .* toys failed": WarningCode.TOY_FITS_FAILED,
    r"^toys are used in place": WarningCode.AUTOMATIC_TOYS,
    r"^toys cannot resolve a tail": WarningCode.ASYMPTOTIC_FALLBACK,
    r"^toys cannot resolve all": WarningCode.PARTIAL_ASYMPTOTIC_FALLBACK,
    r"^masked: ": WarningCode.MASKED_BINS,
    r"^blinded: ": WarningCode.BLINDED_BINS,
    r"^both variations of ": WarningCode.SAME_SIGN_VARIATION,
    r"^no sample carries the POI ": WarningCode.MISSING_POI,
    r"^measurement .* has settings for ": WarningCode.UNUSED_SETTINGS,
    r"^shapesys .*: fixed at 1": WarningCode.IGNORED_SHAPESYS,
    r"^staterror .*: the yield is negative": WarningCode.NEGATIVE_STATERROR_YIELD,
    r"^staterror .*: each bin has a parameter": WarningCode.UNCORRELATED_STATERROR,
    r"^the analysis file .* is applied": WarningCode.ANALYSIS_FILE_APPLIED,
    r"was made for a workspace with|has no digest of": WarningCode.PATCHSET_DIGEST_MISMATCH,
}
# Matches a warning of version 1 about a parameter at its default upper bound of 10, or a truncated
# list of parameters that may include such a parameter.
_DEFAULT_BOUND_PATTERN = r"at a bound: .*( = 10\b(?!\.)| more;)"


class WarningRecord(msgspec.Struct):
    """What a checkpoint stores of a warning besides its message."""

    code: str = msgspec.field(name="code")
    subjects: tuple[str, ...] = msgspec.field(name="subjects")


def build_warning_records(warnings: Iterable[ResultWarning]) -> list[WarningRecord]:
    """Return the stored form of each warning's code and subjects."""
    return [WarningRecord(warning.code.value, warning.subjects) for warning in warnings]


def restore_warnings(
    messages: Sequence[str], records: Sequence[WarningRecord] | None, location: str
) -> list[ResultWarning]:
    """Return the stored warnings. `records` is None in a file of an earlier version."""
    if records is None:
        return [ResultWarning(_classify_message(message), message) for message in messages]
    if len(records) != len(messages):
        raise InputError(f"{location}: expected {len(messages)} warning codes, got {len(records)}")
    return [
        ResultWarning(_parse_code(record.code), message, record.subjects)
        for message, record in zip(messages, records, strict=True)
    ]


def is_default_bound_warning(message: str) -> bool:
    """Return whether a warning of version 1 may report its default upper bound."""
    return re.match(_DEFAULT_BOUND_PATTERN, message) is not None


def _classify_message(message: str) -> WarningCode:
    for pattern, code in _CODE_BY_PATTERN.items():
        if re.search(pattern, message):
            return code
    return WarningCode.STORED_TEXT


def _parse_code(stored_code: str) -> WarningCode:
    """Accept the codes of later versions too."""
    return WarningCode(stored_code) if stored_code in WarningCode else WarningCode.STORED_TEXT
