"""The factors that scale whole samples by formulas of the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.likelihood.prediction.formula_compiler import LinearCombination, Tape
from hepfit.likelihood.prediction.layout import Layout
from hepfit.numerics.arrays import Array
from hepfit.numerics.autodiff import evaluate_tape
from hepfit.numerics.linear_maps import LinearMap
from hepfit.validation import select_matching_names
from hepfit.workspace.analysis import Analysis, Scale

# This magnitude replaces a factor of 0, because derivatives divide a product by its factors. The
# rates change by far less than their rounding error.
_MIN_FACTOR_MAGNITUDE = 1e-40
# The derivative of sqrt(x) is evaluated this far from 0. Closer to 0, the derivative is so large
# that a fit could not leave 0.
_MIN_INPUT_MAGNITUDE = 1e-10
_INPUT_TYPES = ("formula", "normfactor", "lumi")
_MAX_LISTED_SAMPLE_COUNT = 8


def shift_from_zero(values: Array, min_magnitude: float = _MIN_FACTOR_MAGNITUDE) -> Array:
    """Return sign(values) * max(|values|, min_magnitude), where the sign of 0.0 is 1."""
    return np.copysign(np.maximum(np.abs(values), min_magnitude), values)


@dataclass(frozen=True, slots=True)
class FormulaDerivatives:
    """The derivatives of the formula factors.

    Attributes:
        log_gradients: d ln(factor) / dx, (batch, input, sample).
        weighted_hessian: The sum over samples of weight / factor times the factor's Hessian.
    """

    log_gradients: Array
    weighted_hessian: Array


class Formulas:
    """One formula for each sample: the product of all scales that match it.

    A normfactor that is an input of any formula is part of that product too, so that all second
    derivatives among the inputs come from one tape.

    Attributes:
        input_names: The parameters that the formulas depend on.
    """

    def __init__(
        self, layout: Layout, analysis: Analysis, parameter_types: Mapping[str, tuple[str, ...]]
    ) -> None:
        try:
            self.input_names = _find_input_names(analysis, parameter_types)
            tape = Tape(self.input_names, analysis.formulas)
            scale_values = [tape.add_expression(scale.formula) for scale in analysis.scales]
        except RecursionError:
            raise InputError("analysis: the formulas are nested too deeply") from None
        factors_by_sample: list[list[LinearCombination]] = [[] for _ in layout.samples]
        for scale, value in zip(analysis.scales, scale_values, strict=True):
            for sample_index in _select_samples(layout, scale):
                factors_by_sample[sample_index].append(value)

        value_indices = []
        for sample, factors in zip(layout.samples, factors_by_sample, strict=True):
            for modifier_type, modifiers in sample.modifiers.items():
                if modifier_type in _INPUT_TYPES:
                    names = [name for name in modifiers.names if name in self.input_names]
                    factors.extend(map(tape.add_expression, names))
            product = reduce(tape.add_product, factors, LinearCombination(1.0))
            value_indices.append(tape.get_value_index(product))
        self._instructions = list(tape.instructions)
        self._outputs, self._output_of_sample = np.unique(value_indices, return_inverse=True)
        self._sum_by_output = LinearMap.from_index_pairs(
            self._output_of_sample,
            np.arange(layout.sample_count),
            (len(self._outputs), layout.sample_count),
        )

    def compute_factors(self, x: Array) -> Array:
        """Map (batch, input) to the factors, (batch, sample), none of which is exactly 0."""
        with np.errstate(all="ignore"):
            registers = evaluate_tape(self._instructions, x, with_derivatives=False)
        outputs = registers[self._outputs, 0].T
        return shift_from_zero(outputs).take(self._output_of_sample, axis=1)

    def compute_derivatives(self, x: Array, factors: Array, weights: Array) -> FormulaDerivatives:
        """Differentiate at `x`. `factors` and `weights` are (batch, sample)."""
        row_count, input_count = x.shape
        with np.errstate(all="ignore"):
            inputs = shift_from_zero(x, _MIN_INPUT_MAGNITUDE)
            registers = evaluate_tape(self._instructions, inputs, with_derivatives=True)
        outputs = registers[self._outputs].T
        gradients = outputs[:, 1 : 1 + input_count].take(self._output_of_sample, axis=2)
        output_weights = self._sum_by_output(weights / factors)
        flat_hessian = np.vecdot(outputs[:, 1 + input_count :], output_weights[:, None])
        return FormulaDerivatives(
            gradients / factors[:, None], flat_hessian.reshape(row_count, input_count, input_count)
        )


def _select_samples(layout: Layout, scale: Scale) -> list[int]:
    all_sample_names = {sample.name for sample in layout.samples}
    all_channel_names = [channel.name for channel in layout.channels]
    sample_names = set(select_matching_names(scale.samples, all_sample_names))
    channel_names = set(select_matching_names(scale.channels, all_channel_names))
    sample_indices = [
        index
        for index, sample in enumerate(layout.samples)
        if sample.name in sample_names and layout.get_channel(index).name in channel_names
    ]
    if not sample_indices:
        valid_names = format_name_list(sorted(all_sample_names), _MAX_LISTED_SAMPLE_COUNT)
        raise InputError(
            f"analysis: no sample matches {format_name_list(scale.samples)} in the channels "
            f"{format_name_list(scale.channels)}; the samples are {valid_names}"
        )
    return sample_indices


def _find_input_names(
    analysis: Analysis, parameter_types: Mapping[str, tuple[str, ...]]
) -> list[str]:
    """Return the parameters that the scales depend on."""
    if ambiguous_names := analysis.formulas.keys() & parameter_types.keys():
        raise InputError(f"analysis: {min(ambiguous_names)} is both a formula and a parameter")
    tape = Tape(list(parameter_types), analysis.formulas)
    for scale in analysis.scales:
        tape.add_expression(scale.formula)
    for name, (modifier_type, *_) in parameter_types.items():
        is_used = name in tape.used_names
        if is_used and modifier_type not in _INPUT_TYPES:
            raise InputError(
                f"analysis: a formula uses {name}, which is a {modifier_type}; formulas accept "
                "only normfactors, lumi and the parameters that the analysis declares"
            )
        if not is_used and modifier_type == "formula":
            raise InputError(f"analysis: parameter {name} is not in the workspace, nor in a scale")
    return [name for name in parameter_types if name in tape.used_names]
