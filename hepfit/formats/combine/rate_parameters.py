"""Parse the datacard lines that declare parameters of their own: rateParam, extArg and param."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.bounds import UNBOUNDED
from hepfit.formats.combine.datacard import (
    SYSTEMATIC_TYPES,
    Datacard,
    DatacardColumn,
    DatacardLine,
)
from hepfit.formats.root_formulas import translate_root_formula, validate_identifier
from hepfit.formatting import format_name_list, format_unknown_name_error
from hepfit.likelihood.prediction.formula_compiler import Tape
from hepfit.numerics.autodiff import evaluate_tape
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import parse_float, validate_bounds, validate_positive
from hepfit.workspace.expressions import parse_expression
from hepfit.workspace.specification import JsonObject

_PARAM_HALF_RANGE_SIGMAS = 4.0  # Combine's default for a param line without a range
_FORMULA_ARGUMENT = re.compile(r"@(\d{1,6})")
_RANGE = re.compile(r"\[([^,]+),([^\]]+)\]")


@dataclass(frozen=True)
class DatacardVariable:
    """The start value and range of a parameter."""

    start: float
    bounds: tuple[float, float]
    is_constant: bool = False


class RateParameters:
    """The parameters and formulas that multiply processes.

    Combine creates params, then extArgs, then rateParams; the first line sets start and range.

    Attributes:
        factors: The names that multiply each column, once for each matching line.
        variables: The settings of each parameter.
        formulas: The text of each formula, in the syntax of the analysis file.
        constraints: The Gaussian constraint of each param line.
    """

    def __init__(self, datacard: Datacard, existing_names: Collection[str]) -> None:
        """`existing_names` are the parameters that precede these lines: the POI and each gmN."""
        self.factors: dict[DatacardColumn, list[str]] = defaultdict(list)
        self.variables: dict[str, DatacardVariable] = {}
        self.formulas: dict[str, str] = {}
        self.constraints: dict[str, JsonObject] = {}
        self._datacard = datacard
        self._existing_names = existing_names
        self._formula_inputs: dict[str, list[str]] = {}
        self._names_with_unused_range: dict[str, None] = {}
        for line in datacard.select_lines("param"):
            self._add_param(line)
        for line in datacard.select_lines("extarg"):
            self._add_variable(line.tokens[0], _parse_variable(line, value_index=2))
        self._add_rate_params(datacard.select_lines("rateparam"))
        self._require_consistent_names()

    def collect_warnings(self) -> list[ResultWarning]:
        """Warn about ranges without effect, and about factors that apply more than once."""
        warnings = []
        if names := self._names_with_unused_range:
            message = (
                f"{format_name_list(names)}: the range on a rateParam or extArg line has no "
                "effect, as in Combine, because a param, an earlier line or the POI already "
                "defines the parameter"
            )
            warnings.append(ResultWarning(WarningCode.IGNORED_DATACARD_RANGE, message, names))
        repetitions = {
            f"{name} on {column.label}": name
            for column, factor_names in self.factors.items()
            for name in factor_names
            if factor_names.count(name) > 1
        }
        if repetitions:
            message = (
                f"{format_name_list(repetitions)}: several rateParam lines match, and each one "
                "multiplies the process, as in Combine"
            )
            subjects = dict.fromkeys(repetitions.values())
            warnings.append(ResultWarning(WarningCode.REPEATED_RATE_PARAMETER, message, subjects))
        return warnings

    def find_dependencies(self, names: Sequence[str]) -> set[str]:
        """Return `names` and every name that their formulas use, directly or indirectly."""
        dependencies: set[str] = set()
        pending_names = list(names)
        while pending_names:
            name = pending_names.pop()
            if name not in dependencies:
                dependencies.add(name)
                pending_names += self._formula_inputs.get(name, [])
        return dependencies

    def evaluate_product(self, names: Sequence[str], values: Mapping[str, float]) -> float:
        """Multiply parameters and formulas, given the value of each parameter."""
        file_name = self._datacard.file_name
        dependencies = self.find_dependencies(names)
        input_names = sorted(dependencies - self.formulas.keys())
        for name in input_names:
            if name not in values:
                message = format_unknown_name_error("rateParam, extArg or param", name, values)
                raise InputError(f"{file_name}: in a formula, {message}")
        formulas = {
            name: parse_expression(self.formulas[name], file_name)
            for name in dependencies & self.formulas.keys()
        }
        tape = Tape(input_names, formulas)
        try:
            output_indices = [tape.get_value_index(tape.add_expression(name)) for name in names]
        except RecursionError:
            raise InputError(f"{file_name}: the formulas are nested too deeply") from None
        points = np.array([[values[name] for name in input_names]])
        tape_values = evaluate_tape(list(tape.instructions), points, with_derivatives=False)
        return float(tape_values[output_indices].prod())

    def _add_param(self, line: DatacardLine) -> None:
        name = line.name
        mean = line.parse_float(2, "a mean")
        width_text = line.get_token(3, "a width")
        if "/" in width_text:
            raise InputError(
                f"{line.location}: the param {name} is asymmetric, which hepfit cannot represent"
            )
        sigma = validate_positive(parse_float(width_text, line.location), line.location)
        if name in self.constraints:
            raise InputError(f"{line.location}: an earlier line defines the param {name}")
        self.constraints[name] = {"mean": mean, "sigma": sigma}
        half_range = _PARAM_HALF_RANGE_SIGMAS * sigma
        lower, upper = _parse_range(line, 4, default=(mean - half_range, mean + half_range))
        start = min(max(mean, lower), upper)
        self.variables[name] = DatacardVariable(start, (lower, upper))

    def _add_variable(self, name: str, variable: DatacardVariable) -> None:
        if name not in self._existing_names:
            self.variables.setdefault(name, variable)
        effective = self.variables.get(name)
        is_range_used = effective is not None and effective.bounds == variable.bounds
        is_constant_used = effective is not None and effective.is_constant
        has_unused_range = variable.bounds != UNBOUNDED and not is_range_used
        has_unused_constant = variable.is_constant and not is_constant_used
        if has_unused_range or has_unused_constant:
            self._names_with_unused_range[name] = None

    def _add_rate_params(self, lines: Sequence[DatacardLine]) -> None:
        declared_names = {*self.variables, *self._existing_names}
        declarations: dict[DatacardColumn, list[tuple[DatacardLine, DatacardVariable]]] = {}
        for line in lines:
            name = line.tokens[0]
            columns = self._select_columns(line)
            for column in columns:
                self.factors[column].append(name)
                declarations.setdefault(column, [])
            value_text = line.get_token(4, "a value")
            if "@" in value_text:
                self._add_formula(line, value_text)
                continue
            variable = _parse_variable(line, value_index=4)
            self._add_variable(name, variable)
            for column in columns:
                declarations[column].append((line, variable))
        # Combine reads these lines process by process, which need not be the datacard's order.
        for column_declarations in declarations.values():
            for line, variable in column_declarations:
                name = line.tokens[0]
                if name not in declared_names and variable != self.variables[name]:
                    raise InputError(
                        f"{line.location}: Combine takes the start and range of {name} from this "
                        "line, although an earlier line has different values; make the lines agree"
                    )
                declared_names.add(name)

    def _select_columns(self, line: DatacardLine) -> list[DatacardColumn]:
        channel = line.get_token(2, "a channel")
        process = line.get_token(3, "a process")
        columns = [
            column
            for column in self._datacard.columns
            if fnmatchcase(column.channel, channel) and fnmatchcase(column.process, process)
        ]
        if not columns:
            raise InputError(f"{line.location}: no process {process} is in a channel {channel}")
        return columns

    def _add_formula(self, line: DatacardLine, text: str) -> None:
        name = validate_identifier(line.tokens[0], line.location)
        argument_names = [
            validate_identifier(argument_name, line.location)
            for argument_name in line.get_token(5, "the formula's parameters").split(",")
        ]

        def get_argument_name(match: re.Match[str]) -> str:
            index = int(match[1])
            if index >= len(argument_names):
                raise InputError(
                    f"{line.location}: the formula uses {match[0]}, but has only "
                    f"{len(argument_names)} parameters"
                )
            return argument_names[index]

        named_text = _FORMULA_ARGUMENT.sub(get_argument_name, text)
        formula = translate_root_formula(named_text, {}, line.location)
        if self.formulas.setdefault(name, formula.text) != formula.text:
            raise InputError(f"{line.location}: an earlier line gives {name} another formula")
        self._formula_inputs[name] = formula.input_names

    def _require_consistent_names(self) -> None:
        datacard = self._datacard
        declared_names = {line.name for line in datacard.lines if line.type != "flatparam"}
        for line in datacard.select_lines("flatparam"):
            if line.name not in declared_names:
                raise InputError(
                    f"{line.location}: {line.name} is a parameter of a parametric shape, which "
                    "hepfit cannot represent"
                )
        for line in datacard.select_lines(*SYSTEMATIC_TYPES, "gmn"):
            if line.name in self.constraints:
                raise InputError(
                    f"{line.location}: {line.name} is both a {line.tokens[1]} and a param, which "
                    "hepfit cannot represent; remove one of the lines"
                )
        if ambiguous_names := self.formulas.keys() & self.variables.keys():
            raise InputError(
                f"{datacard.file_name}: {min(ambiguous_names)} is given both a formula and a number"
            )


def _parse_variable(line: DatacardLine, value_index: int) -> DatacardVariable:
    if ":" in line.get_token(value_index, "a value"):
        raise InputError(
            f"{line.location}: {line.name} is a function in a RooWorkspace, which hepfit cannot "
            "represent"
        )
    start = line.parse_float(value_index)
    if line.type == "extarg" and line.tokens[value_index + 1 :] == ["[const]"]:
        return DatacardVariable(start, UNBOUNDED, is_constant=True)
    return DatacardVariable(start, _parse_range(line, value_index + 1, default=UNBOUNDED))


def _parse_range(
    line: DatacardLine, first_index: int, default: tuple[float, float]
) -> tuple[float, float]:
    text = "".join(line.tokens[first_index:])
    if not text:
        return default
    match = _RANGE.match(text)
    if match is None:
        raise InputError(f"{line.location}: expected a range such as [0,5], got {text!r:.40}")
    bounds = [parse_float(bound_text, line.location) for bound_text in match.groups()]
    return validate_bounds(bounds, line.location)
