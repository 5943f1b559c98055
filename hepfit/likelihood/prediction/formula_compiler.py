"""Compile formula trees into one tape, which computes common subexpressions only once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_unknown_name_error
from hepfit.numerics.autodiff import UNARY_FUNCTIONS, Instruction
from hepfit.workspace.expressions import Expression

MAX_INSTRUCTION_COUNT = 20_000


@dataclass(frozen=True, slots=True)
class LinearCombination:
    """A constant plus weighted values of a tape. Linear operations need no instruction.

    Attributes:
        constant: The offset.
        terms: Pairs of a value's index and its weight, sorted by index.
    """

    constant: float
    terms: tuple[tuple[int, float], ...] = ()

    @classmethod
    def from_value(cls, value_index: int, weight: float = 1.0) -> Self:
        """Return a multiple of one value."""
        return cls(0.0, ((value_index, weight),))

    def __mul__(self, factor: float) -> LinearCombination:
        if factor == 0:
            return LinearCombination(self.constant * factor)
        terms = tuple((index, weight * factor) for index, weight in self.terms)
        return LinearCombination(self.constant * factor, terms)

    def __add__(self, other: LinearCombination) -> LinearCombination:
        weights = dict(self.terms)
        for index, weight in other.terms:
            weights[index] = weights.get(index, 0.0) + weight
        return LinearCombination(self.constant + other.constant, tuple(sorted(weights.items())))


class Tape:
    """A straight-line program under construction.

    Attributes:
        instructions: The instructions in order, each with the index of its value.
        used_names: The inputs and formulas that the added expressions depend on.
    """

    def __init__(self, input_names: Sequence[str], formulas: Mapping[str, Expression]) -> None:
        self.instructions: dict[Instruction, int] = {}
        self.used_names: set[str] = set()
        self._input_count = len(input_names)
        self._formulas = formulas
        self._values_by_name = {
            name: LinearCombination.from_value(index) for index, name in enumerate(input_names)
        }
        self._pending_names: list[str] = []

    def add_expression(self, expression: Expression) -> LinearCombination:
        """Append the instructions of `expression`, and return its value."""
        if isinstance(expression, str):
            return self._add_name(expression)
        if isinstance(expression, float | int):
            return LinearCombination(expression)
        operands = list(map(self.add_expression, expression.operands))
        match expression.name, operands:
            case "+", [left, right]:
                return left + right
            case "-", [left, right]:
                return left + right * -1.0
            case "*", [left, right]:
                return self.add_product(left, right)
            case "/", [left, right]:
                return self.add_product(left, self._add_power(right, -1.0))
            case "**", [base, exponent] if exponent.terms:
                log_result = self.add_product(exponent, self._add_function("log", base))
                return self._add_function("exp", log_result)
            case "**", [base, exponent]:
                return self._add_power(base, exponent.constant)
            case "sqrt", [argument]:
                return self._add_power(argument, 0.5)
        [argument] = operands
        return self._add_function(expression.name, argument)

    def add_product(self, left: LinearCombination, right: LinearCombination) -> LinearCombination:
        """Append the instructions of a product, and return its value."""
        if not left.terms:
            return right * left.constant
        if not right.terms:
            return left * right.constant
        total_weight = 1.0
        operands = []
        for factor in (left, right):
            if len(factor.terms) == 1 and factor.constant == 0:
                [(index, weight)] = factor.terms
                total_weight *= weight
            else:
                index = self.get_value_index(factor)
            operands.append(index)
        product_index = self._add_instruction(Instruction("product", tuple(sorted(operands))))
        return LinearCombination.from_value(product_index, total_weight)

    def get_value_index(self, combination: LinearCombination) -> int:
        """Return the index of a value that equals `combination`, appending a sum if necessary."""
        operands = tuple(index for index, _ in combination.terms)
        weights = tuple(weight for _, weight in combination.terms)
        if weights == (1.0,) and combination.constant == 0:
            return operands[0]
        return self._add_instruction(Instruction("sum", operands, combination.constant, weights))

    def _add_name(self, name: str) -> LinearCombination:
        if name in self._pending_names:
            raise InputError(f"analysis: the formula {name} depends on itself")
        if name not in self._values_by_name:
            if name not in self._formulas:
                valid_names = [*self._values_by_name, *self._formulas]
                message = format_unknown_name_error("parameter or formula", name, valid_names)
                raise InputError(f"analysis: {message} (declare a new one under [parameters])")
            self._pending_names.append(name)
            self._values_by_name[name] = self.add_expression(self._formulas[name])
            self._pending_names.pop()
        self.used_names.add(name)
        return self._values_by_name[name]

    def _add_power(self, base: LinearCombination, exponent: float) -> LinearCombination:
        if exponent == 0:
            return LinearCombination(1.0)
        if exponent == 1:
            return base
        if exponent == 2:
            return self.add_product(base, base)
        return self._add_function("power", base, exponent)

    def _add_function(
        self, opcode: str, argument: LinearCombination, constant: float = 0.0
    ) -> LinearCombination:
        if argument.terms:
            instruction = Instruction(opcode, (self.get_value_index(argument),), constant)
            return LinearCombination.from_value(self._add_instruction(instruction))
        with np.errstate(all="ignore"):
            value = UNARY_FUNCTIONS[opcode].evaluate(np.array(argument.constant), constant)
        return LinearCombination(float(value))

    def _add_instruction(self, instruction: Instruction) -> int:
        if len(self.instructions) >= MAX_INSTRUCTION_COUNT:
            raise InputError(
                f"analysis: the formulas need more than {MAX_INSTRUCTION_COUNT:,} operations"
            )
        next_index = self._input_count + len(self.instructions)
        return self.instructions.setdefault(instruction, next_index)
