"""Translate formulas from ROOT's syntax to that of the analysis file."""

import ast
import keyword
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

from hepfit.errors import InputError
from hepfit.workspace.expressions import find_names, parse_expression

_FUNCTION_ALIASES = {"power": "pow", "fabs": "abs"}
_IDENTIFIER = re.compile(r"(?<![\w.])(?:TMath::|std::)?(?P<name>[A-Za-z_]\w*)(?P<call>\s*\()?")


@dataclass(frozen=True)
class TranslatedFormula:
    """A formula in the syntax of the analysis file, with the sorted names that it uses."""

    text: str
    input_names: list[str]


def translate_root_formula(
    text: str, parameter_names: Mapping[str, str], location: str
) -> TranslatedFormula:
    """Translate a formula; `parameter_names` maps ROOT's names to hepfit's."""

    def translate_identifier(match: re.Match[str]) -> str:
        name = match["name"]
        if match["call"]:
            return _FUNCTION_ALIASES.get(name.lower(), name.lower()) + "("
        return parameter_names.get(name, name)

    formula = _IDENTIFIER.sub(translate_identifier, text).replace("^", "**")
    input_names = sorted(find_names(parse_expression(formula, location)))
    _reject_integer_division(formula, location)
    return TranslatedFormula(formula, input_names)


def validate_identifier(name: str, location: str) -> str:
    """Return a name if a formula can refer to it."""
    if not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"{location}: a formula cannot use the name {name}; rename it")
    return name


def _reject_integer_division(formula: str, location: str) -> None:
    """Reject a quotient of integers that ROOT, which compiles formulas as C++, would truncate."""
    source = " ".join(formula.replace("\N{MINUS SIGN}", "-").split())
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source, mode="eval")
    try:
        _evaluate_integer(tree.body, source, location)
    except ArithmeticError:
        raise InputError(f"{location}: a quotient of integers is not finite") from None


def _evaluate_integer(node: ast.expr, source: str, location: str) -> int | None:
    """Evaluate a node if its C++ type is an integer, and check all quotients below it."""
    operands = [
        _evaluate_integer(child, source, location)
        for child in ast.iter_child_nodes(node)
        if isinstance(child, ast.expr)
    ]
    match node, operands:
        case ast.Constant(value=int() as value), _:
            return value
        case ast.UnaryOp(op=sign), [int() as value]:
            return -value if isinstance(sign, ast.USub) else value
        case ast.Call(func=ast.Name(id="abs")), [_, int() as value]:
            return abs(value)
        case ast.BinOp(op=ast.Add()), [int() as left, int() as right]:
            return left + right
        case ast.BinOp(op=ast.Sub()), [int() as left, int() as right]:
            return left - right
        case ast.BinOp(op=ast.Mult()), [int() as left, int() as right]:
            return left * right
        case ast.BinOp(op=ast.Div()), [int() as left, int() as right]:
            if left % right == 0:
                return left // right
            quotient = left / right
            raise InputError(
                f"{location}: {ast.get_source_segment(source, node)} is {int(quotient)} in "
                f"ROOT, which divides integers as C++ does, but {quotient:g} in real "
                f"arithmetic; write {int(quotient)} or {left}./{right}"
            )
    return None
