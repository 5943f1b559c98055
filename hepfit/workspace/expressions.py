"""Parse a formula into a tree, without ever evaluating it as Python."""

import ast
import math
import operator
import reprlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hepfit.errors import InputError
from hepfit.validation import build_value_error, validate_choice

FUNCTION_NAMES = ("abs", "cos", "exp", "log", "sin", "sqrt", "tan")
MAX_LENGTH = 10_000
MAX_DEPTH = 200

_OPERATOR_SYMBOLS: dict[type[ast.operator], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
}
_SCALAR_OPERATIONS: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": math.pow,
    "abs": abs,
    "cos": math.cos,
    "exp": math.exp,
    "log": math.log,
    "sin": math.sin,
    "sqrt": math.sqrt,
    "tan": math.tan,
}
_CONSTANT_KEY = ""  # the key of the constant term among the coefficients of a linear expression


@dataclass(frozen=True, slots=True)
class Operation:
    """An operator or function applied to subexpressions.

    Attributes:
        name: The symbol of the operator, or the name of the function.
        operands: The subexpressions.
    """

    name: str
    operands: tuple[Expression, ...]


type Expression = Operation | str | float  # a str is the name of a parameter or formula


def parse_expression(text: Any, location: str) -> Expression:
    """Parse an arithmetic formula."""
    return ExpressionParser(text, location).parse_source()


class ExpressionParser:
    """A parser of arithmetic. A subclass can extend the syntax by overriding `convert_node`."""

    syntax_description = (
        f"a formula has numbers, names, + - * / ** and the functions {', '.join(FUNCTION_NAMES)}"
    )

    def __init__(self, text: Any, location: str) -> None:
        """Normalize the whitespace and the minus signs of `text`."""
        if isinstance(text, bool) or not isinstance(text, str | int | float):
            raise build_value_error(location, "a formula", text)
        self.source = " ".join(str(text).replace("\N{MINUS SIGN}", "-").split())
        self.location = location
        self._depth = 0
        if len(self.source) > MAX_LENGTH:
            raise InputError(
                f"{location}: the formula has {len(self.source):,} characters, which is over the "
                f"limit of {MAX_LENGTH:,} characters"
            )

    def parse_source(self) -> Expression:
        """Return the tree of the whole formula."""
        try:
            if "#" in self.source:  # Python would drop the remainder as a comment
                raise SyntaxError
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.source, mode="eval")
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise InputError(
                f"{self.location}: cannot read the formula {reprlib.repr(self.source)}"
            ) from None
        try:
            expression = self.parse_node(tree.body)
            _evaluate_constant(expression)
        except RecursionError:
            raise InputError(f"{self.location}: the formula is nested too deeply") from None
        except ArithmeticError:
            raise InputError(
                f"{self.location}: {reprlib.repr(self.source)} has a number that is not finite"
            ) from None
        return expression

    def parse_node(self, node: ast.expr) -> Expression:
        """Return the tree of a subexpression, or raise if its syntax is not supported."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise InputError(
                f"{self.location}: the formula is nested deeper than {MAX_DEPTH} levels"
            )
        expression = self.convert_node(node)
        if expression is None:
            segment = reprlib.repr(ast.get_source_segment(self.source, node))
            raise InputError(
                f"{self.location}: {segment} is not allowed; {self.syntax_description}"
            )
        self._depth -= 1
        return expression

    def build_operation(self, name: str, *operands: ast.expr) -> Operation:
        """Return the operation `name` on the parsed `operands`."""
        return Operation(name, tuple(map(self.parse_node, operands)))

    def convert_node(self, node: ast.expr) -> Expression | None:
        """Return the tree of a subexpression, or None if its syntax is not supported."""
        match node:
            case ast.Name(id=name):
                return name
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return float(value)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self.build_operation("*", ast.Constant(-1), operand)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.build_operation("*", ast.Constant(1), operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATOR_SYMBOLS:
                return self.build_operation(_OPERATOR_SYMBOLS[type(op)], left, right)
            case ast.BinOp(op=ast.BitXor()):
                raise InputError(f"{self.location}: write powers as x**2, not x^2")
            case ast.Call(func=ast.Name(id="pow"), args=[base, exponent], keywords=[]):
                return self.build_operation("**", base, exponent)
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
                validate_choice(name, "function", FUNCTION_NAMES, self.location)
                return self.build_operation(name, argument)
        return None


def _evaluate_constant(expression: Expression) -> float | None:
    """Return the value, or None if it depends on a name.

    Raises:
        ArithmeticError: A constant subexpression is not finite.
    """
    if isinstance(expression, str):
        return None
    if isinstance(expression, Operation):
        operands = list(map(_evaluate_constant, expression.operands))
        if None in operands or expression.name not in _SCALAR_OPERATIONS:
            return None
        try:
            value = _SCALAR_OPERATIONS[expression.name](*operands)
        except ValueError:
            raise ArithmeticError from None
    else:
        value = expression
    if not math.isfinite(value):
        raise ArithmeticError
    return value


def find_names(expression: Expression) -> set[str]:
    """Return the names that occur in `expression`."""
    if isinstance(expression, Operation):
        return set().union(*map(find_names, expression.operands))
    return {expression} if isinstance(expression, str) else set()


def serialize_expression(expression: Expression) -> Any:
    """Return `expression` as the nested lists that fingerprints contain."""
    if isinstance(expression, Operation):
        return [expression.name, list(map(serialize_expression, expression.operands))]
    return expression


def parse_linear_terms(text: str, location: str) -> dict[str, float]:
    """Return the coefficient of each name in a sum such as "a - 2 * b", or in an equation."""
    left, _, right = text.replace("==", "=").partition("=")
    difference = parse_expression(f"({left}) - ({right or 0})", location)
    coefficients = _compute_coefficients(difference)
    if coefficients is not None:
        constant = coefficients.pop(_CONSTANT_KEY, 0.0)
        if constant == 0 and any(coefficients.values()):
            return coefficients
    raise InputError(
        f"{location}: expected a sum of names times numbers that is 0, got {text!r:.60}"
    )


def _compute_coefficients(expression: Expression) -> dict[str, float] | None:
    """Return the coefficients of a linear expression, or None if it is nonlinear."""
    if isinstance(expression, str):
        return {expression: 1.0}
    if not isinstance(expression, Operation):
        return {_CONSTANT_KEY: expression}
    if len(expression.operands) != 2:
        return None
    left, right = map(_compute_coefficients, expression.operands)
    if left is None or right is None:
        return None
    if expression.name in ("+", "-"):
        sign = 1 if expression.name == "+" else -1
        return {key: left.get(key, 0.0) + sign * right.get(key, 0.0) for key in left | right}
    if expression.name == "*" and left.keys() == {_CONSTANT_KEY}:
        left, right = right, left
    if right.keys() != {_CONSTANT_KEY}:
        return None
    constant = right[_CONSTANT_KEY]
    if expression.name == "*":
        return {key: coefficient * constant for key, coefficient in left.items()}
    if expression.name == "/" and constant != 0:
        return {key: coefficient / constant for key, coefficient in left.items()}
    return None
