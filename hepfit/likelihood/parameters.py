"""The table of a model's parameters."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.formatting import format_unknown_name_error
from hepfit.likelihood.constraint_types import Constraint, ConstraintType
from hepfit.numerics.arrays import Array, Indices, Mask
from hepfit.validation import validate_bounds, validate_float, validate_floats, validate_string
from hepfit.workspace.schema import PER_BIN_TYPES

# Maps a parameter name to one value for all its components, one value for each component, or None
# for the current values.
type ParameterValues = Mapping[str, float | Sequence[float] | None]

_COMPONENT_LABEL = re.compile(r"(?P<name>.*)\[(?P<index>\d{1,9})\]")


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameters:
    """Arrays with one element for each component of each parameter, in pyhf's order.

    Attributes:
        slices: The components of each name.
        types: The modifier types of each name.
        channel_offsets: For each per-bin parameter and channel, the index of the channel's first
            component within the parameter's slice.
        inits: The start values of the workspace and its analysis.
        start: The start values of fits, and the values of fixed parameters.
        lower: The lower bounds.
        upper: The upper bounds.
        fixed: Whether each component is fixed.
        constraint: The constraint code: `Constraint.NONE`, or a key of `constraint_types`.
        constraint_types: The constraint types by code.
        auxdata: The auxiliary measurement, or 0 without a constraint.
        nominal_auxdata: The auxiliary measurement of the workspace, even if the data are replaced.
        constraint_widths: Sigma for a normal constraint, and tau for a Poisson constraint.
        has_stated_bounds: Whether the measurement, the analysis or the user set the bounds.
        is_fixed_by_bounds: Whether a component is fixed only because its bounds are equal.
    """

    slices: Mapping[str, slice]
    types: Mapping[str, tuple[str, ...]]
    channel_offsets: Mapping[str, Mapping[str, int]]
    inits: Array
    start: Array
    lower: Array
    upper: Array
    fixed: Mask
    constraint: Indices
    constraint_types: Mapping[int, ConstraintType]
    auxdata: Array
    nominal_auxdata: Array
    constraint_widths: Array
    has_stated_bounds: Mask
    is_fixed_by_bounds: Mask

    def __len__(self) -> int:
        return len(self.start)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The label of each component: `name`, or `name[i]` for a per-bin parameter."""
        labels: list[str] = []
        for name, components in self.slices.items():
            if self.types[name][0] in PER_BIN_TYPES:
                labels += [f"{name}[{index}]" for index in range(_count_components(components))]
            else:
                labels.append(name)
        return tuple(labels)

    @cached_property
    def constrained_indices(self) -> Indices:
        """The component of each auxiliary datum."""
        return np.flatnonzero(self.constraint)

    @cached_property
    def normal_precisions(self) -> Array:
        """1 / sigma^2 for a normal constraint, and otherwise 0."""
        return np.where(self.constraint == Constraint.NORMAL, self.constraint_widths**-2, 0.0)

    @cached_property
    def auxdata_scales(self) -> Array:
        """The expected auxiliary datum for each unit of the parameter."""
        scales = np.ones(len(self))
        for code, constraint_type in self.constraint_types.items():
            if constraint_type.is_scaled_by_width:
                np.copyto(scales, self.constraint_widths, where=self.constraint == code)
        return scales

    @property
    def constraint_means(self) -> Array:
        """The value that each constraint favors, or 0 without a constraint."""
        means: Array = self.auxdata / self.auxdata_scales
        return means

    @property
    def constraint_sigmas(self) -> Array:
        """The standard deviation of each constraint, or NaN without a constraint."""
        variances = np.full(len(self), np.nan)
        for code, constraint_type in self.constraint_types.items():
            has_type = self.constraint == code
            distribution = constraint_type.create_distribution(self.constraint_widths[has_type])
            [variances[has_type]] = distribution.compute_variances(self.auxdata[None, has_type])
        variances[variances == 0] = 1.0  # a count of 0 has an uncertainty of about one event
        sigmas: Array = np.sqrt(variances) / self.auxdata_scales
        return sigmas

    @property
    def prefit(self) -> Array:
        """The point before any fit: the means of the constraints, and otherwise `inits`."""
        values = np.where(self.constraint, self.constraint_means, self.inits)
        return np.where(self.fixed, self.start, np.clip(values, self.lower, self.upper))

    @property
    def centered_start(self) -> Array:
        """The start values, with each free constrained parameter at its constraint's mean."""
        return np.where(self.constraint, self.prefit, self.start)

    def get_constraint_name(self, index: int) -> str | None:
        """Return the name of a component's constraint type, or None without a constraint."""
        code = int(self.constraint[index])
        return None if code == Constraint.NONE else self.constraint_types[code].name

    def get_channel_offset(self, name: str, channel_name: str) -> int:
        """Return the component of a per-bin parameter that scales the first bin of a channel."""
        return int(self.slices[name].start) + self.channel_offsets[name][channel_name]

    def get_slice(self, name: str) -> slice:
        """Return the components of a parameter `name`, or of a label `name[i]`."""
        if validate_string(name, "the name of a parameter") in self.slices:
            return self.slices[name]
        match = _COMPONENT_LABEL.fullmatch(name)
        if match is None or match["name"] not in self.slices:
            raise InputError(format_unknown_name_error("parameter", name, self.slices))
        components = self.slices[match["name"]]
        index = components.start + int(match["index"])
        if index >= components.stop:
            raise InputError(f"there is no {name}: the last is {self.labels[components.stop - 1]}")
        return slice(index, index + 1)

    def get_index(self, name: str) -> int:
        """Return the index of a scalar parameter `name`, or of a label `name[i]`."""
        components = self.get_slice(name)
        if _count_components(components) > 1:
            raise InputError(f"{name} has one component for each bin; name one, as in {name}[0]")
        return int(components.start)

    def mask_by_type(self, modifier_types: Collection[str]) -> Mask:
        """Return which components have one of `modifier_types` as their first type."""
        is_selected = [types[0] in modifier_types for types in self.types.values()]
        component_counts = list(map(_count_components, self.slices.values()))
        return np.repeat(np.array(is_selected, dtype=bool), component_counts)

    def with_start(self, point: Array) -> Self:
        """Return a copy with other start values."""
        return replace(self, start=point)

    def with_overrides(
        self,
        *,
        fix: ParameterValues,
        free: Sequence[str],
        bounds: Mapping[str, Sequence[float]],
        start: ParameterValues,
    ) -> Self:
        """Return a validated copy with the overrides of `Model.with_parameters`."""
        lower = self.lower.copy()
        upper = self.upper.copy()
        has_stated_bounds = self.has_stated_bounds.copy()
        for name, raw_bounds in bounds.items():
            components = self.get_slice(name)
            lower[components], upper[components] = validate_bounds(raw_bounds, f"bounds of {name}")
            has_stated_bounds[components] = True
        has_equal_bounds = lower == upper

        fixed = self.fixed & ~self.is_fixed_by_bounds
        for name in free:
            if name in fix:
                raise InputError(f"{name} cannot be both fixed and freed")
            components = self.get_slice(name)
            if has_equal_bounds[components].all():
                raise InputError(
                    f"cannot free {name}: both of its bounds are {lower[components.start]:g}; "
                    "give it wider bounds"
                )
            fixed[components] = False

        values = np.where(fixed, self.start, np.clip(self.start, lower, upper))
        for name, value in start.items():
            components = self.get_slice(name)
            if fixed[components].all():
                raise InputError(f"{name} is fixed; free it, or fix it at the new value")
            start_values = self._validate_values(name, value)
            np.copyto(values[components], start_values, where=~fixed[components])
        for name, value in fix.items():
            components = self.get_slice(name)
            fixed[components] = True
            if value is not None:
                values[components] = self._validate_values(name, value)

        parameters = replace(self, start=values, lower=lower, upper=upper, fixed=fixed)
        parameters.require_valid_settings()
        return replace(
            parameters,
            fixed=fixed | has_equal_bounds,
            has_stated_bounds=has_stated_bounds,
            is_fixed_by_bounds=has_equal_bounds & ~fixed,
        )

    def with_normal_constraints(
        self, indices: Indices | Mask, means: ArrayLike, sigmas: ArrayLike
    ) -> Self:
        """Return a copy in which the components `indices` have these normal constraints."""
        return replace(
            self,
            constraint=_replace_elements(self.constraint, indices, Constraint.NORMAL),
            auxdata=_replace_elements(self.auxdata, indices, means),
            nominal_auxdata=_replace_elements(self.nominal_auxdata, indices, means),
            constraint_widths=_replace_elements(self.constraint_widths, indices, sigmas),
        )

    def with_constraints_replaced_by_bounds(
        self, indices: Indices, lower: Array, upper: Array
    ) -> Self:
        """Return a copy in which the components `indices` have these bounds and no constraint."""
        start = np.clip(self.prefit[indices], lower, upper)
        return replace(
            self,
            inits=_replace_elements(self.inits, indices, start),
            start=_replace_elements(self.start, indices, start),
            lower=_replace_elements(self.lower, indices, lower),
            upper=_replace_elements(self.upper, indices, upper),
            constraint=_replace_elements(self.constraint, indices, Constraint.NONE),
            auxdata=_replace_elements(self.auxdata, indices, 0.0),
            nominal_auxdata=_replace_elements(self.nominal_auxdata, indices, 0.0),
        )

    def require_valid_settings(self) -> None:
        """Raise if a start value, a constraint width or an auxiliary count is invalid."""
        is_outside = ~self.fixed & ((self.start < self.lower) | (self.start > self.upper))
        has_invalid_start = is_outside | ~np.isfinite(self.start)
        if has_invalid_start.any():
            index = has_invalid_start.argmax()
            raise InputError(
                f"parameter {self.labels[index]} starts at {self.start[index]:g}, "
                f"outside its bounds [{self.lower[index]:g}, {self.upper[index]:g}]"
            )
        has_invalid_width = ~(self.constraint_widths > 0)
        if has_invalid_width.any():
            index = has_invalid_width.argmax()
            raise InputError(
                f"parameter {self.labels[index]}: sigmas and factors must be positive, "
                f"got {self.constraint_widths[index]:g}"
            )
        has_negative_count = (self.constraint == Constraint.POISSON) & (self.auxdata < 0)
        if has_negative_count.any():
            index = has_negative_count.argmax()
            raise InputError(
                f"parameter {self.labels[index]}: Poisson auxdata cannot be negative, "
                f"got {self.auxdata[index]:g}"
            )

    def _validate_values(self, name: str, value: Any) -> list[float]:
        if np.ndim(value) == 0:
            return [validate_float(value, f"value of {name}")]
        values = validate_floats(value, f"values of {name}", "index")
        component_count = _count_components(self.get_slice(name))
        if len(values) != component_count:
            raise InputError(f"{name} has {component_count} components, not {len(values)}")
        return values


def _count_components(components: slice) -> int:
    return int(components.stop - components.start)


def _replace_elements[T: np.generic](
    array: np.ndarray[Any, np.dtype[T]], indices: Indices | Mask, values: ArrayLike
) -> np.ndarray[Any, np.dtype[T]]:
    modified = array.copy()
    modified[indices] = values
    return modified
