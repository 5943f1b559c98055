"""Evaluate branch expressions on a chunk of events.

ROOT's TTree::Draw and plain arithmetic disagree on a few inputs, such as a division by zero. An
evaluator follows one of these two conventions, and records the operations on which they differ.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from hepfit.formats.root.column_types import (
    JAGGED_RANK,
    cast_values,
    get_dtype,
    get_rank,
    is_boolean,
    to_bits,
    to_boolean,
    to_double,
)
from hepfit.workspace.expressions import Expression, Operation

ARITHMETIC_OPERATIONS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "%": np.fmod,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "atan2": np.arctan2,
    "hypot": np.hypot,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
}
REDUCTIONS = ("sum", "count", "any", "all", "min", "max")
_COMPARISONS: dict[str, np.ufunc] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


@dataclass(frozen=True)
class _RootRule:
    """An operation that ROOT defines differently for some operands."""

    is_different: Callable[..., Any]
    compute_values: Callable[..., Any]
    description: str


def _replace_by_zero(values: Any, is_replaced: Any) -> Any:
    # Unlike np.where, this broadcasts a value for each event to a list for each event.
    return np.nan_to_num(values, nan=0.0, posinf=0.0, neginf=0.0) * np.logical_not(is_replaced)


def _build_logarithm_rule(name: str) -> _RootRule:
    return _RootRule(
        lambda x: x <= 0,
        lambda x: _replace_by_zero(ARITHMETIC_OPERATIONS[name](x), x <= 0),
        f"{name} of zero or less is 0 in ROOT, but -inf or NaN in plain arithmetic",
    )


_ROOT_RULES = {
    "/": _RootRule(
        lambda _, divisor: divisor == 0,
        lambda dividend, divisor: _replace_by_zero(np.divide(dividend, divisor), divisor == 0),
        "a division by zero is 0 in ROOT, but infinite or NaN in plain arithmetic",
    ),
    "%": _RootRule(
        lambda dividend, divisor: (np.trunc(dividend) != dividend) | (np.trunc(divisor) != divisor),
        lambda dividend, divisor: np.fmod(np.trunc(dividend), np.trunc(divisor)),
        "% truncates its operands to integers in ROOT, but not in plain arithmetic",
    ),
    "sqrt": _RootRule(
        lambda x: x < 0,
        lambda x: np.sqrt(np.abs(x)),
        "sqrt of a negative number takes the absolute value in ROOT, but is NaN in plain "
        "arithmetic",
    ),
    "log": _build_logarithm_rule("log"),
    "log10": _build_logarithm_rule("log10"),
}


@dataclass(frozen=True, slots=True)
class EventValues:
    """The values of an expression, with two masks of events. A mask of False selects no event.

    Attributes:
        data: A scalar, a value for each event, or a list for each event.
        has_missing_element: Whether an index exceeds the length of the event's list.
        is_undefined: Whether an element is missing and no other operand of && or || determines
            the value.
    """

    data: Any
    has_missing_element: Any = False
    is_undefined: Any = False


class BranchEvaluator:
    """Evaluates expressions by ROOT's rules or by plain arithmetic.

    Attributes:
        differences: The rules on which ROOT and plain arithmetic disagreed, as an ordered set.
    """

    def __init__(self, branches: Mapping[str, Any], *, uses_root_rules: bool = False) -> None:
        self.differences: dict[str, None] = {}
        self._branches = branches
        self._uses_root_rules = uses_root_rules

    def evaluate_expression(self, expression: Expression) -> EventValues:
        """Evaluate an expression for every event."""
        if isinstance(expression, float):
            return EventValues(expression)
        if isinstance(expression, str):
            return EventValues(self._branches[expression])
        name = expression.name
        evaluate_operand = self._evaluate_bit_operand if name == "&" else self.evaluate_expression
        operands = [evaluate_operand(operand) for operand in expression.operands]
        if name == "alt":
            return _select_alternative(*operands)
        has_missing_element = _merge_masks([operand.has_missing_element for operand in operands])
        is_undefined = _merge_masks([operand.is_undefined for operand in operands])
        arguments = [operand.data for operand in operands]
        if name == "[]":
            data, is_missing = _select_elements(*arguments)
            return EventValues(data, has_missing_element | is_missing, is_undefined | is_missing)
        data = self._apply_operation(name, arguments)
        if name in ("and", "or") and np.any(is_undefined) and get_rank(data) < JAGGED_RANK:
            is_undefined = is_undefined & ~_find_short_circuits(name, operands)
        return EventValues(data, has_missing_element, is_undefined)

    def _evaluate_bit_operand(self, expression: Expression) -> EventValues:
        """Evaluate an operand of &, the only context in which ~ of an integer is unambiguous."""
        if not (isinstance(expression, Operation) and expression.name == "~"):
            return self.evaluate_expression(expression)
        operand = self._evaluate_bit_operand(expression.operands[0])
        return replace(operand, data=np.invert(to_bits(operand.data, "~")))

    def _apply_operation(self, name: str, arguments: list[Any]) -> Any:
        if name in ("and", "or"):
            operation = np.logical_and if name == "and" else np.logical_or
            return reduce(operation, map(to_boolean, arguments))
        if name == "~" and not is_boolean(arguments[0]):
            raise ValueError(
                "~ of a number could be a bitwise or a logical negation; write !x for a logical "
                "negation, or mask bits as in flags & ~4"
            )
        if name in ("not", "~"):
            return np.logical_not(to_boolean(arguments[0]))
        if name in ("&", "|"):
            return _combine_bits(name, arguments)
        if name in REDUCTIONS and len(arguments) == 1:
            return self._reduce_lists(name, arguments[0])
        arguments = [to_double(argument) for argument in arguments]
        if name in _COMPARISONS:
            return _COMPARISONS[name](*arguments)
        rule = _ROOT_RULES.get(name)
        if rule is not None and np.any(rule.is_different(*arguments)):
            self.differences[rule.description] = None
            if self._uses_root_rules:
                return rule.compute_values(*arguments)
        return ARITHMETIC_OPERATIONS[name](*arguments)

    def _reduce_lists(self, name: str, lists: Any) -> Any:
        import awkward as ak

        if get_rank(lists) != JAGGED_RANK:
            raise ValueError(f"{name} needs a list for each event")
        if name == "count" and is_boolean(lists):
            raise ValueError(
                "count includes every element; write sum(x > 0) to count the elements that pass"
            )
        if name in ("sum", "min", "max"):
            lists = to_double(lists)
        reduced = getattr(ak, name)(lists, axis=1)
        if reduced.layout.is_option:
            if ak.any(ak.is_none(reduced)):
                description = f"{name} of an empty list is 0 in ROOT, but NaN in plain arithmetic"
                self.differences[description] = None
            reduced = ak.fill_none(reduced, 0.0 if self._uses_root_rules else np.nan)
        return ak.to_numpy(reduced)


def _merge_masks(masks: list[Any]) -> Any:
    """Return the union of masks, without allocating an array if all are False."""
    nonempty_masks = [mask for mask in masks if mask is not False]
    return reduce(np.logical_or, nonempty_masks) if nonempty_masks else False


def _find_short_circuits(operator: str, operands: list[EventValues]) -> Any:
    """Return the mask of events in which one defined operand determines "and" or "or"."""
    decisive_value = operator == "or"
    masks = [
        (to_boolean(operand.data) == decisive_value) & np.logical_not(operand.is_undefined)
        for operand in operands
    ]
    return _merge_masks(masks)


def _combine_bits(operator: str, arguments: list[Any]) -> Any:
    operands = [to_bits(argument, operator) for argument in arguments]
    if any(get_dtype(operand) == np.uint64 for operand in operands):
        operands = [cast_values(operand, np.uint64) for operand in operands]
    left, right = operands
    return np.bitwise_and(left, right) if operator == "&" else np.bitwise_or(left, right)


def _select_elements(lists: Any, index: Any) -> tuple[Any, Any]:
    """Return the elements, with 0 where an event's list is too short, and a mask of such events."""
    import awkward as ak

    if get_rank(lists) != JAGGED_RANK:
        raise ValueError("an index needs a list for each event")
    lists = ak.from_regular(lists)
    if not isinstance(index, float):
        if get_rank(index) != JAGGED_RANK:
            raise ValueError("an index is a number, or a list for each event")
        return lists[ak.from_regular(index)], False
    if not index.is_integer() or index < 0:
        raise ValueError(f"expected a non-negative integer as an index, got {index:g}")
    elements = ak.to_numpy(ak.firsts(lists[:, int(index) :]))
    return np.ma.filled(elements, 0), np.ma.getmaskarray(elements)


def _select_alternative(primary: EventValues, alternative: EventValues) -> EventValues:
    """Apply ROOT's Alt$, which takes the second value wherever the first lacks an element."""
    if max(get_rank(primary.data), get_rank(alternative.data)) >= JAGGED_RANK:
        raise ValueError("alt takes one value for each event, as in alt(pt[1], 0)")
    return EventValues(
        np.where(primary.has_missing_element, alternative.data, primary.data),
        primary.has_missing_element & alternative.has_missing_element,
        primary.has_missing_element & alternative.is_undefined,
    )
