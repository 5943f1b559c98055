"""Forward-mode automatic differentiation of straight-line programs, to second order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hepfit.numerics.arrays import Array


@dataclass(frozen=True, slots=True)
class UnaryFunction:
    """A function y = f(x, c) of a variable x and a constant c.

    Attributes:
        evaluate: Maps (x, c) to y.
        differentiate: Maps (x, y, c) to the first and second derivative with respect to x.
    """

    evaluate: Callable[[Array, float], Array]
    differentiate: Callable[[Array, Array, float], tuple[Array, Array]]


UNARY_FUNCTIONS = {
    "abs": UnaryFunction(lambda x, c: np.abs(x), lambda x, y, c: (np.sign(x), 0 * x)),
    "cos": UnaryFunction(lambda x, c: np.cos(x), lambda x, y, c: (-np.sin(x), -y)),
    "exp": UnaryFunction(lambda x, c: np.exp(x), lambda x, y, c: (y, y)),
    "log": UnaryFunction(lambda x, c: np.log(x), lambda x, y, c: (1 / x, -1 / x**2)),
    "sin": UnaryFunction(lambda x, c: np.sin(x), lambda x, y, c: (np.cos(x), -y)),
    "tan": UnaryFunction(lambda x, c: np.tan(x), lambda x, y, c: (1 + y**2, 2 * y * (1 + y**2))),
    "power": UnaryFunction(
        lambda x, c: x**c, lambda x, y, c: (c * x ** (c - 1), c * (c - 1) * x ** (c - 2))
    ),
}


@dataclass(frozen=True, slots=True)
class Instruction:
    """The computation of one value from earlier values.

    Attributes:
        opcode: "sum", "product" of two operands, or a key of `UNARY_FUNCTIONS`.
        operands: Indices of values. The inputs come first, then one value for each instruction.
        constant: The offset of a sum, or the constant of a unary function.
        weights: The factor on each operand of a sum.
    """

    opcode: str
    operands: tuple[int, ...]
    constant: float = 0.0
    weights: tuple[float, ...] = ()


def evaluate_tape(
    instructions: Sequence[Instruction], inputs: Array, *, with_derivatives: bool
) -> Array:
    """Return all values for `inputs`, (batch, input), as (value index, component, batch).

    The components are the value and, `with_derivatives`, its gradient and flattened Hessian.
    """
    batch_size, input_count = inputs.shape
    gradient_size = input_count if with_derivatives else 0
    value_count = input_count + len(instructions)
    registers = np.zeros((value_count, 1 + gradient_size + gradient_size**2, batch_size))
    registers[:input_count, 0] = inputs.T
    gradients = registers[:, 1 : 1 + gradient_size]
    gradients[range(gradient_size), range(gradient_size)] = 1.0
    hessians = registers[:, 1 + gradient_size :].reshape(
        value_count, gradient_size, gradient_size, batch_size
    )
    for index, instruction in enumerate(instructions, input_count):
        result = registers[index]
        if instruction.opcode == "sum":
            for operand, weight in zip(instruction.operands, instruction.weights, strict=True):
                result += weight * registers[operand]
            result[0] += instruction.constant
        elif instruction.opcode == "product":
            left, right = instruction.operands
            np.multiply(registers[left], registers[right, 0], out=result)
            if gradient_size:
                result[1:] += registers[left, 0] * registers[right, 1:]
                outer_product = gradients[left, :, None] * gradients[right]
                hessians[index] += outer_product + outer_product.swapaxes(0, 1)
        else:
            [operand] = instruction.operands
            function = UNARY_FUNCTIONS[instruction.opcode]
            argument = registers[operand, 0]
            result[0] = function.evaluate(argument, instruction.constant)
            if gradient_size:
                first, second = function.differentiate(argument, result[0], instruction.constant)
                result[1:] = first * registers[operand, 1:]
                hessians[index] += second * gradients[operand, :, None] * gradients[operand]
    return registers
