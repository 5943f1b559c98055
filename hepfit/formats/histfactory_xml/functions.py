"""Convert Function elements to formulas, and their Dependents to parameters."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hepfit.errors import InputError
from hepfit.formats.histfactory_xml.elements import XmlElement
from hepfit.formats.histfactory_xml.parameters import ParameterDeclarations
from hepfit.formats.root_formulas import translate_root_formula, validate_identifier
from hepfit.validation import parse_float
from hepfit.workspace.specification import JsonObject, build_range_settings

_DEPENDENT = re.compile(r"\b(?P<name>\w++)\s*+\[(?P<range>[^\[\]]*)\]")


@dataclass(frozen=True)
class ConvertedFunctions:
    """The formulas by name, and the parameters that occur only in formulas."""

    formulas: dict[str, str]
    new_parameter_names: list[str]


def convert_functions(
    functions: Mapping[str, XmlElement],
    used_names: Iterable[str],
    parameters: ParameterDeclarations,
) -> ConvertedFunctions:
    """Convert the functions that `used_names` depend on, and declare their parameters."""
    dependent_settings: dict[str, JsonObject] = {}
    for function in functions.values():
        for match in _DEPENDENT.finditer(function.get_attribute("Dependents", "")):
            settings = _parse_dependent_range(match["range"], function.location)
            dependent_settings.setdefault(match["name"], settings)
    formulas = {}
    new_parameter_names = []
    pending_names = list(used_names)
    while pending_names:
        name = pending_names.pop()
        if name in functions and name not in formulas:
            location = f"{functions[name].location}, Function {name}"
            validate_identifier(name, location)
            expression = functions[name].get_attribute("Expression")
            formula = translate_root_formula(expression, parameters.hepfit_names, location)
            formulas[name] = formula.text
            pending_names += formula.input_names
        elif name in dependent_settings:
            if name not in parameters.hepfit_names.values():
                new_parameter_names.append(name)
                parameters.hepfit_names[name] = name
            parameters.settings[name] = dependent_settings[name]
            parameters.bound_overrides.pop(name, None)
    return ConvertedFunctions(formulas, new_parameter_names)


def _parse_dependent_range(text: str, location: str) -> JsonObject:
    """Parse the arguments of a variable in RooFit's factory syntax."""
    match [parse_float(number, location) for number in text.split(",")]:
        case [value]:
            return {"inits": [value], "fixed": True}
        case [lower, upper]:
            return build_range_settings((lower + upper) / 2, lower, upper)
        case [value, lower, upper]:
            return build_range_settings(value, lower, upper)
    raise InputError(
        f"{location}: expected at most three numbers for a dependent, got [{text:.60}]"
    )
