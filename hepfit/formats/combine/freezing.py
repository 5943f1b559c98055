"""Apply a datacard's `nuisance edit freeze` lines."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from hepfit.errors import InputError
from hepfit.formats.combine.datacard import CONSTRAINED_TYPES, FREE_TYPES, Datacard, DatacardLine
from hepfit.formats.combine.rate_parameters import RateParameters
from hepfit.formatting import format_name_list, format_unknown_name_error
from hepfit.results.warnings import ResultWarning, WarningCode

# Combine takes any regular expression, which can take exponential time. This subset is a glob.
_SUPPORTED_PATTERN = re.compile(r"(?:\.\*?+|\[[\w-]++\]|[^.*\[\]|()+?^$\\{])++")


@dataclass(frozen=True)
class FrozenParameters:
    """The parameters that the edits fix, and a warning if a matching parameter stays free."""

    names: set[str]
    warnings: list[ResultWarning]


def find_frozen_parameters(
    datacard: Datacard, rate_parameters: RateParameters, poi: str
) -> FrozenParameters:
    """Apply the edits, each to the parameters of the lines above it."""
    frozen_names: set[str] = set()
    matching_names: set[str] = set()
    free_names: set[str] = set()
    constrained_names: set[str] = set()
    parameter_lines = datacard.select_lines(*FREE_TYPES, *CONSTRAINED_TYPES)
    all_names = {line.name for line in parameter_lines} - {poi}
    for line in datacard.lines:
        if line.type in FREE_TYPES and line.name != poi:
            free_names.add(line.name)
        elif line.type in CONSTRAINED_TYPES and line.name != poi:
            constrained_names.add(line.name)
        elif line.type == "edit":
            pattern = _parse_freeze_pattern(line)
            names = _select_names(pattern, free_names) or _select_names(pattern, constrained_names)
            if not names and "ifexists" not in line.tokens:
                valid_names = free_names | constrained_names
                message = format_unknown_name_error("parameter", pattern, valid_names)
                raise InputError(f"{line.location}: above this line, {message}")
            frozen_names |= names
            matching_names |= _select_names(pattern, all_names)
    _require_constant_formulas(datacard, rate_parameters, frozen_names)
    return FrozenParameters(frozen_names, _collect_warnings(matching_names - frozen_names))


def _parse_freeze_pattern(line: DatacardLine) -> str:
    action = line.get_token(2, "an action")
    if action != "freeze":
        raise InputError(
            f"{line.location}: hepfit does not apply nuisance edit {action}; "
            "make that change in the lines above"
        )
    pattern = line.get_token(3, "a name")
    if not _SUPPORTED_PATTERN.fullmatch(pattern):
        raise InputError(
            f"{line.location}: a name to freeze takes only ., .* and [ ] as patterns, "
            f"got {pattern!r:.60}"
        )
    return pattern


def _select_names(pattern: str, names: Iterable[str]) -> set[str]:
    glob = pattern.replace(".*", "*").replace(".", "?")
    return {name for name in names if fnmatchcase(name, glob)}


def _require_constant_formulas(
    datacard: Datacard, rate_parameters: RateParameters, frozen_names: Collection[str]
) -> None:
    formula_names = rate_parameters.formulas.keys()
    for name in sorted(formula_names & frozen_names):
        input_names = rate_parameters.find_dependencies([name]) - formula_names
        if free_input_names := sorted(input_names.difference(frozen_names)):
            raise InputError(
                f"{datacard.file_name}: cannot freeze the formula {name}; freeze its inputs "
                f"{format_name_list(free_input_names)}"
            )


def _collect_warnings(skipped_names: set[str]) -> list[ResultWarning]:
    if not skipped_names:
        return []
    names = sorted(skipped_names)
    message = (
        f"nuisance edit freeze leaves {format_name_list(names)} free, as in Combine: it acts on "
        "the lines above it, and on constrained parameters only if no rateParam, extArg or "
        "flatParam matches"
    )
    return [ResultWarning(WarningCode.PARAMETER_NOT_FROZEN, message, names)]
