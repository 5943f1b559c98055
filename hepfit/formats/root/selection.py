"""Apply cuts to a chunk of events, and sum the weights of those that pass by bin."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepfit.formats.root.column_types import JAGGED_RANK, get_rank, to_boolean
from hepfit.formats.root.evaluation import BranchEvaluator, EventValues
from hepfit.numerics.arrays import Array, Mask
from hepfit.workspace.expressions import Expression


@dataclass(frozen=True)
class Binning:
    """The cuts, and for each axis the variable and edges, that determine each event's bin."""

    variables: tuple[Expression, ...]
    edges: tuple[tuple[float, ...], ...]
    cuts: tuple[Expression, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of bins on each axis, including both flow bins."""
        return tuple(len(axis_edges) + 1 for axis_edges in self.edges)


@dataclass(frozen=True)
class EvaluatedColumn:
    """One value for each event, by plain arithmetic and by ROOT's rules.

    Attributes:
        plain: The values by plain arithmetic.
        root: The values by ROOT's rules; the same object if there are no `differences`.
        differences: The descriptions of the rules on which `plain` and `root` disagree.
    """

    plain: EventValues
    root: EventValues
    differences: tuple[str, ...]


class EventChunk:
    """The branches of consecutive events."""

    def __init__(self, branches: Mapping[str, Any], event_count: int) -> None:
        self._branches = branches
        self._event_count = event_count
        self._cut_cache: dict[Expression, EvaluatedColumn] = {}  # histograms share their cuts

    def evaluate_column(self, expression: Expression, role: str) -> EvaluatedColumn:
        """Evaluate an expression; `role` is what messages call it, such as "a weight"."""
        evaluator = BranchEvaluator(self._branches)
        plain_values = self._broadcast_values(evaluator.evaluate_expression(expression), role)
        if not evaluator.differences:
            return EvaluatedColumn(plain_values, plain_values, ())
        root_evaluator = BranchEvaluator(self._branches, uses_root_rules=True)
        root_values = self._broadcast_values(root_evaluator.evaluate_expression(expression), role)
        return EvaluatedColumn(plain_values, root_values, tuple(evaluator.differences))

    def _broadcast_values(self, values: EventValues, role: str) -> EventValues:
        if get_rank(values.data) >= JAGGED_RANK:
            raise ValueError(
                f"{role} has a list for each event; select one element as in x[0], or use sum(x)"
            )
        return replace(values, data=np.broadcast_to(values.data, self._event_count))

    def mask_passing_events(self, cuts: Sequence[Expression]) -> Mask:
        """Apply all cuts. As in ROOT, an event fails if it lacks an element that a cut names."""
        for cut in cuts:
            if cut not in self._cut_cache:
                self._cut_cache[cut] = self.evaluate_column(cut, "a cut")
        columns = [self._cut_cache[cut] for cut in cuts]
        is_selected = _combine_cuts([column.plain for column in columns])
        differences = [description for column in columns for description in column.differences]
        if differences:
            is_selected_by_root = _combine_cuts([column.root for column in columns])
            if (is_selected != is_selected_by_root).any():
                raise _build_ambiguity_error("which events pass the cut", differences)
        for column in columns:
            _require_unambiguous_cut(column.plain, is_selected)
        return is_selected


def _combine_cuts(cuts: Sequence[EventValues]) -> Mask:
    masks = [to_boolean(cut.data) for cut in cuts]
    masks += [~cut.is_undefined for cut in cuts if np.ndim(cut.is_undefined)]
    is_selected: Mask = np.all(masks, axis=0)
    return is_selected


def _require_unambiguous_cut(cut: EventValues, is_selected: Mask) -> None:
    if np.ndim(cut.has_missing_element) and (is_selected & cut.has_missing_element).any():
        raise ValueError(
            "an event lacks a list element that the cut names, but passes through the other "
            "operand of a || or &&. ROOT drops such an event, whereas C++ keeps it; give the "
            "element a default as in alt(pt[1], 0), or require it with count(pt) > 1"
        )
    if cut.data.dtype.kind == "f":
        selected_values = cut.data[is_selected]
        if (np.trunc(selected_values) != selected_values).any():
            raise ValueError(
                "the cut has fractional values, which ROOT would use as weights and a Boolean "
                "test would not; move the factor to weight, or compare it with 0"
            )


def _build_ambiguity_error(subject: str, differences: Sequence[str]) -> ValueError:
    return ValueError(
        f"{subject} is ambiguous: {'; '.join(dict.fromkeys(differences))}. Exclude such events "
        "with a cut, as in b != 0 && a / b > 1"
    )


class EventSelection:
    """The events of a chunk that pass the cuts, with their bins."""

    def __init__(self, binning: Binning, chunk: EventChunk) -> None:
        self._chunk = chunk
        self._bin_count = math.prod(binning.shape)
        self._event_indices: Any = slice(None)
        if binning.cuts:
            self._event_indices = np.flatnonzero(chunk.mask_passing_events(binning.cuts))
        self._bin_indices = self._compute_bin_indices(binning)
        self._product_cache: dict[tuple[Expression, ...], Array] = {
            (): np.ones(len(self._bin_indices))
        }

    def sum_weights(self, factors: tuple[Expression, ...], *, with_squares: bool) -> Array:
        """Return the sums of weights and, if requested, of their squares, with shape (2, bin)."""
        weights = self._multiply_weights(factors)
        sums = np.zeros((2, self._bin_count))
        sums[0] = np.bincount(self._bin_indices, weights, self._bin_count)
        if with_squares:
            sums[1] = np.bincount(self._bin_indices, weights * weights, self._bin_count)
        if not np.isfinite(sums).all():
            raise ValueError(
                "the weight is not finite for some selected events; exclude them with a cut"
            )
        return sums

    def _compute_bin_indices(self, binning: Binning) -> Any:
        bin_indices: Any = 0
        for variable, edges in zip(binning.variables, binning.edges, strict=True):
            values = self._evaluate_selected(variable, "the variable")
            if np.isnan(values).any():
                raise ValueError(
                    "the variable has no value for some selected events; exclude them with a cut"
                )
            bin_indices = bin_indices * (len(edges) + 1) + np.searchsorted(edges, values, "right")
        return bin_indices

    def _evaluate_selected(self, expression: Expression, role: str) -> Array:
        column = self._chunk.evaluate_column(expression, role)
        has_missing_element = column.plain.has_missing_element
        if np.ndim(has_missing_element) and has_missing_element[self._event_indices].any():
            raise ValueError(
                f"{role} has no value for some selected events, which lack a list element; exclude "
                "them with a cut, or give the element a default as in alt(pt[1], 0)"
            )
        values: Array = column.plain.data[self._event_indices]
        if column.differences:
            root_values = column.root.data[self._event_indices]
            if not np.array_equal(values, root_values, equal_nan=True):
                raise _build_ambiguity_error(f"{role} of some selected events", column.differences)
        return values

    def _multiply_weights(self, factors: tuple[Expression, ...]) -> Array:
        if factors in self._product_cache:
            return self._product_cache[factors]
        # Variations share all factors but the last, so only the shared product is cached.
        shared_factors = factors[:-1]
        shared_product = self._multiply_weights(shared_factors)
        self._product_cache[shared_factors] = shared_product
        product: Array = shared_product * self._evaluate_selected(factors[-1], "a weight")
        return product
