"""Parse the variables, cuts and weights of events. Nothing is evaluated as Python."""

import ast
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, override

from hepfit.errors import InputError
from hepfit.formats.root.evaluation import ARITHMETIC_OPERATIONS, REDUCTIONS
from hepfit.formatting import format_unknown_name_error
from hepfit.workspace.expressions import Expression, ExpressionParser, Operation

_ROOT_TO_PYTHON_SYNTAX = {"&&": " and ", "||": " or ", "Alt$": "alt", "TMath::": "", "std::": ""}
_ROOT_SYNTAX = re.compile("|".join(map(re.escape, _ROOT_TO_PYTHON_SYNTAX)))
_COMPARISON_OPERATORS: dict[type[ast.cmpop], str] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_BITWISE_OPERATORS: dict[type[ast.operator], str] = {ast.BitAnd: "&", ast.BitOr: "|"}
_FUNCTION_NAMES = sorted({*filter(str.isalnum, ARITHMETIC_OPERATIONS), *REDUCTIONS, "alt"})


def parse_branch_expression(text: Any, location: str) -> Expression:
    """Parse an expression in the syntax of ROOT or Python."""
    if isinstance(text, str):
        text = _ROOT_SYNTAX.sub(lambda match: _ROOT_TO_PYTHON_SYNTAX[match[0]], text)
    return _BranchExpressionParser(text, location).parse_source()


def substitute_branches(
    expression: Expression, replacements: Mapping[str, Expression]
) -> Expression:
    """Replace the branches that `replacements` names by their expressions."""
    if isinstance(expression, str):
        return replacements.get(expression, expression)
    if isinstance(expression, Operation):
        operands = [substitute_branches(operand, replacements) for operand in expression.operands]
        return Operation(expression.name, tuple(operands))
    return expression


class _BranchExpressionParser(ExpressionParser):
    syntax_description = "an expression has numbers, branches, operators, indices and functions"

    def __init__(self, text: Any, location: str) -> None:
        super().__init__(text, location)
        # Python's ~ has the precedence of C's !, and the original text distinguishes the two.
        self._original_bytes = self.source.encode(errors="replace")
        self.source = re.sub(r"!(?!=)", "~", self.source)

    @override
    def convert_node(self, node: ast.expr) -> Expression | None:
        match node:
            case ast.Attribute(value=value, attr=attribute):
                parent = self.parse_node(value)
                return f"{parent}.{attribute}" if isinstance(parent, str) else None
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                is_complement = self._original_bytes.startswith(b"~", node.col_offset)
                return self.build_operation("~" if is_complement else "not", operand)
            case ast.BoolOp(op=ast.And(), values=operands):
                return self.build_operation("and", *operands)
            case ast.BoolOp(op=ast.Or(), values=operands):
                return self.build_operation("or", *operands)
            case ast.BinOp(op=ast.Mod(), left=left, right=right):
                return self.build_operation("%", left, right)
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr() as operator, left=left, right=right):
                return self.build_operation(_BITWISE_OPERATORS[type(operator)], left, right)
            case ast.Compare():
                return self._convert_comparison(node)
            case ast.Subscript(value=value, slice=index):
                return self.build_operation("[]", value, index)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._convert_call(name.lower().replace("fabs", "abs"), arguments)
        return super().convert_node(node)

    def _convert_comparison(self, node: ast.Compare) -> Operation | None:
        if any(type(operator) not in _COMPARISON_OPERATORS for operator in node.ops):
            return None
        operands = [node.left, *node.comparators]
        if any(map(self._is_unbracketed_bitwise_operation, operands)):
            raise InputError(
                f"{self.location}: & and | have different precedence beside a comparison in C and "
                "Python; write && and ||, or add brackets"
            )
        if _is_ambiguous_chain(node):
            raise InputError(f"{self.location}: join these comparisons with &&, or add brackets")
        comparisons = [
            self.build_operation(_COMPARISON_OPERATORS[type(operator)], left, right)
            for operator, (left, right) in zip(node.ops, pairwise(operands), strict=True)
        ]
        return Operation("and", tuple(comparisons))

    def _is_unbracketed_bitwise_operation(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.BinOp) or type(node.op) not in _BITWISE_OPERATORS:
            return False
        source_bytes = self.source.encode()  # column offsets count bytes
        text_before = source_bytes[: node.col_offset].rstrip()
        text_after = source_bytes[node.end_col_offset :].lstrip()
        return not (text_before.endswith(b"(") and text_after.startswith(b")"))

    def _convert_call(self, name: str, arguments: list[ast.expr]) -> Operation:
        if name not in _FUNCTION_NAMES:
            message = format_unknown_name_error("function", name, _FUNCTION_NAMES)
            raise InputError(f"{self.location}: {message}")
        argument_counts = _get_argument_counts(name)
        if len(arguments) not in argument_counts:
            expected = " or ".join(map(str, argument_counts))
            raise InputError(
                f"{self.location}: expected {expected} argument(s) for {name}, got {len(arguments)}"
            )
        return self.build_operation(name, *arguments)


def _is_ambiguous_chain(node: ast.Compare) -> bool:
    if len(node.ops) == 1:
        return False
    # In C, a > 0 == b > 0 compares two Booleans.
    if any(isinstance(operator, ast.Eq | ast.NotEq) for operator in node.ops):
        return True
    # An inner operand is used twice, so nested chains would double in size at each level.
    inner_nodes = (child for operand in node.comparators[:-1] for child in ast.walk(operand))
    return any(isinstance(child, ast.Compare) and len(child.ops) > 1 for child in inner_nodes)


def _get_argument_counts(function_name: str) -> list[int]:
    if function_name == "alt":
        return [2]
    counts = []
    if function_name in REDUCTIONS:
        counts.append(1)
    if function_name in ARITHMETIC_OPERATIONS:
        counts.append(ARITHMETIC_OPERATIONS[function_name].nin)
    return counts
