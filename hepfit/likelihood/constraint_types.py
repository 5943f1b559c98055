"""The registry of constraint types: the distributions of auxiliary measurements."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from msgspec import Struct

from hepfit.likelihood.distributions import Distribution, NormalDistribution
from hepfit.likelihood.poisson import PoissonDistribution
from hepfit.numerics.arrays import Array
from hepfit.structs import FiniteFloat, PositiveFloat


class Constraint(IntEnum):
    """The built-in constraint codes. A code is the position of a type in the registry, from 1."""

    NONE = 0
    NORMAL = 1
    POISSON = 2


class ConstraintSettings(Protocol):
    """A msgspec struct for one table under [constraints] in the analysis file."""

    @property
    def auxdata(self) -> float:
        """The observed value of the auxiliary measurement."""

    @property
    def width(self) -> float:
        """The positive scale parameter of the measurement's distribution."""


@dataclass(frozen=True, slots=True)
class ConstraintType:
    """A kind of auxiliary measurement.

    Attributes:
        name: The value of the key "type" in the analysis file.
        settings_type: The struct that validates the other keys.
        create_distribution: Maps the widths of the constraints to their distribution.
        is_scaled_by_width: Whether the expected observation is the parameter times the width,
            instead of the parameter itself.
    """

    name: str
    settings_type: type[ConstraintSettings]
    create_distribution: Callable[[Array], Distribution]
    is_scaled_by_width: bool = False


class _NormalSettings(Struct, forbid_unknown_fields=True):
    mean: FiniteFloat
    sigma: PositiveFloat

    @property
    def auxdata(self) -> float:
        return self.mean

    @property
    def width(self) -> float:
        return self.sigma


class _PoissonSettings(Struct, forbid_unknown_fields=True):
    """The event count that was observed, and that is expected at a parameter value of 1."""

    events: PositiveFloat

    @property
    def auxdata(self) -> float:
        return self.events

    @property
    def width(self) -> float:
        return self.events


# Checkpoints store the codes, so new types go at the end.
_CONSTRAINT_TYPES = [
    ConstraintType("normal", _NormalSettings, NormalDistribution),
    ConstraintType("poisson", _PoissonSettings, PoissonDistribution, is_scaled_by_width=True),
]


def register_constraint_type(constraint_type: ConstraintType) -> None:
    """Make a constraint type available to the models that are loaded afterward.

    Args:
        constraint_type: The new type.

    Raises:
        ValueError: A type with that name is already registered.
    """
    if any(constraint_type.name == other.name for other in _CONSTRAINT_TYPES):
        raise ValueError(f"the constraint type {constraint_type.name!r} is already registered")
    _CONSTRAINT_TYPES.append(constraint_type)


def get_constraint_types() -> dict[int, ConstraintType]:
    """Return the registered types by code."""
    return dict(enumerate(_CONSTRAINT_TYPES, start=1))
