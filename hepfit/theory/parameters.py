"""The parameters to which a treatment applies, and their ranges."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, cast

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.inference.bayesian.priors import validate_prior_name
from hepfit.likelihood.model import Model
from hepfit.numerics.arrays import Array, Indices, Mask
from hepfit.validation import select_matching_names, validate_float, validate_strings

type NamePatterns = str | Sequence[str]
type PriorShape = Literal["gaussian", "normal", "flat", "uniform"]

DEFAULT_PATTERN = "theory*"
# A flat prior of this half-width has the variance of the standard Gaussian.
UNIT_VARIANCE_HALF_WIDTH = 3**0.5


def validate_prior_shape(shape: str) -> Literal["gaussian", "flat"]:
    """Return "gaussian" or "flat" for either spelling of these priors."""
    return cast("Literal['gaussian', 'flat']", validate_prior_name(shape, ["gaussian", "flat"]))


@dataclass(frozen=True, eq=False)
class TheoryParameters:
    """Free parameters of a model, each with a range.

    The range of a constrained parameter is its mean plus or minus `half_width` standard
    deviations. The range of an unconstrained parameter is given by its bounds.
    """

    model: Model
    indices: Indices
    half_width: float

    @classmethod
    def from_patterns(cls, model: Model, patterns: NamePatterns, half_width: float = 1.0) -> Self:
        """Select the free parameters that match `patterns`."""
        if validate_float(half_width, "`half_width`") <= 0:
            raise InputError(f"`half_width` must be positive, got {half_width:g}")
        patterns = validate_strings(patterns, "theory parameters")
        is_selected = _match_parameters(model, patterns)
        indices = np.flatnonzero(is_selected & ~model.parameters.fixed)
        if not len(indices):
            raise InputError(
                f"expected a free theory parameter, but none matches {format_name_list(patterns)}"
            )
        for index in indices.tolist():
            _require_theory_parameter(model, index)
        return cls(model, indices, half_width)

    @classmethod
    def from_prior(
        cls, model: Model, patterns: NamePatterns, prior: PriorShape, half_width: float | None
    ) -> Self:
        """Select the free parameters that match `patterns`, and check that `prior` suits them."""
        if validate_prior_shape(prior) == "flat":
            if half_width is None:
                half_width = UNIT_VARIANCE_HALF_WIDTH
            return cls.from_patterns(model, patterns, half_width)
        if half_width is not None:
            raise InputError(f"`half_width` requires a flat prior, got the prior {prior!r}")
        selection = cls.from_patterns(model, patterns)
        unconstrained_indices = selection.indices[~selection._is_constrained]
        if unconstrained_indices.size:
            raise InputError(
                f"{model.parameters.labels[unconstrained_indices[0]]} has no constraint to serve "
                "as its Gaussian prior; use a flat prior, whose range is the parameter's bounds"
            )
        return selection

    @property
    def names(self) -> list[str]:
        """The labels of the parameters."""
        return [self.model.parameters.labels[index] for index in self.indices]

    @property
    def _is_constrained(self) -> Mask:
        return np.isin(self.indices, self.model.parameters.constrained_indices)

    @cached_property
    def ranges(self) -> Array:
        """The lower and upper ends of the ranges, shape (2, parameter)."""
        parameters = self.model.parameters
        means = parameters.constraint_means[self.indices]
        half_ranges = self.half_width * parameters.constraint_sigmas[self.indices]
        constraint_ranges = [means - half_ranges, means + half_ranges]
        bounds = [parameters.lower[self.indices], parameters.upper[self.indices]]
        ranges = np.where(self._is_constrained, constraint_ranges, bounds)
        unbounded_indices = self.indices[~np.isfinite(ranges).all(axis=0)]
        if unbounded_indices.size:
            index = unbounded_indices[0]
            raise InputError(
                f"{parameters.labels[index]} needs finite bounds to serve as its range, got "
                f"[{parameters.lower[index]:g}, {parameters.upper[index]:g}]"
            )
        return ranges

    def format_description(self, action: str, *, with_range: bool) -> str:
        """Return the parameters' names followed by `action`, and optionally by their range."""
        description = f"{format_name_list(self.names)} {action}"
        if not with_range:
            return description
        range_descriptions = []
        if self._is_constrained.any():
            range_descriptions.append(f"±{self.half_width:.4g}σ")
        if not self._is_constrained.all():
            range_descriptions.append("the bounds")
        return f"{description}; range {' or '.join(range_descriptions)}"

    def format_prior_description(self, action: str, prior: PriorShape) -> str:
        """Describe parameters that are "profiled" or "integrated" with `prior`."""
        if validate_prior_shape(prior) == "flat":
            return self.format_description(f"{action} with a flat prior", with_range=True)
        return self.format_description(f"{action} with a Gaussian prior", with_range=False)

    def build_flat_model(self) -> Model:
        """Return the model with the ranges as bounds, in place of the constraints."""
        lower, upper = self.ranges
        parameters = self.model.parameters.with_constraints_replaced_by_bounds(
            self.indices, lower, upper
        )
        return self.model.with_parameter_table(parameters)

    def compute_values(self, coordinates: Array) -> Array:
        """Map `coordinates` in [-1, 1] to the parameters' ranges."""
        lower, upper = self.ranges
        values: Array = (lower + upper) / 2 + coordinates * (upper - lower) / 2
        return values.clip(lower, upper)

    def fix_parameters(self, model: Model, values: Array) -> Model:
        """Return a copy of `model` with the theory parameters fixed at `values`."""
        return model.with_parameters(fix=dict(zip(self.names, values.tolist(), strict=True)))

    def require_not_scanned(self, scanned_indices: Indices) -> None:
        """Raise if one of `scanned_indices` is a theory parameter."""
        shared_indices = np.intersect1d(scanned_indices, self.indices)
        if shared_indices.size:
            name = self.model.parameters.labels[shared_indices[0]]
            raise InputError(f"{name} is integrated by this treatment, so it cannot be scanned")


def _match_parameters(model: Model, patterns: Sequence[str]) -> Mask:
    parameters = model.parameters
    is_selected = np.zeros(len(parameters), dtype=bool)
    for pattern in patterns:
        names = select_matching_names([pattern], parameters.slices)
        if "*" in pattern and not names:
            raise InputError(
                f"no parameter matches {pattern}; pass `theory_parameters`, or name the theory "
                "parameters in the analysis file"
            )
        # A pattern that matches no name can still be one component, such as name[2].
        for name in names or [pattern]:
            is_selected[parameters.get_slice(name)] = True
    return is_selected


def _require_theory_parameter(model: Model, index: int) -> None:
    parameters = model.parameters
    label = parameters.labels[index]
    if any(parameters.get_index(poi) == index for poi in model.pois):
        raise InputError(f"{label} is a POI, so it cannot be a theory parameter")
    constraint_name = parameters.get_constraint_name(index)
    if constraint_name not in (None, "normal"):
        raise InputError(
            f"expected a theory parameter with a normal constraint or none, but {label} has a "
            f"{constraint_name} constraint"
        )
