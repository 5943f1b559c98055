"""Validate the parameters and values of a scan."""

from collections.abc import Sequence

import numpy as np

from hepfit.errors import InputError
from hepfit.likelihood.model import Model
from hepfit.likelihood.parameters import Parameters
from hepfit.numerics.arrays import Array, Indices
from hepfit.validation import require_unique_names, validate_floats, validate_list, validate_strings

DEFAULT_STEP_COUNT = 41
_MIN_STEP_COUNT = 2
_MAX_STEP_COUNT = 100_000  # bounds the memory and time that a mistyped range can take


def validate_scan_values(
    values: Sequence[float] | None, step_count: int, max_step_count: int = _MAX_STEP_COUNT
) -> list[float] | None:
    """Return `values` as a list or, after validating `step_count`, None for an automatic range."""
    if values is None:
        is_integer = isinstance(step_count, int | np.integer)
        if not (is_integer and _MIN_STEP_COUNT <= step_count <= max_step_count):
            raise InputError(
                f"expected `steps` from {_MIN_STEP_COUNT} to {max_step_count:,}, got {step_count}"
            )
        return None
    value_count = 0
    if isinstance(values, range):
        value_count = (values[-1] - values[0]) // values.step + 1 if values else 0
        values = values[:max_step_count]  # a huge range must not become a list
    value_list = validate_list(values, "`values`")
    value_count = max(value_count, len(value_list))
    if value_count > max_step_count:
        raise InputError(f"expected at most {max_step_count:,} `values`, got {value_count:,}")
    return [float(value) for value in validate_floats(value_list, "`values`", "entry")]


def require_scannable(parameters: Parameters, index: int, values: Sequence[float] | Array) -> None:
    """Raise `InputError` unless the parameter is free and all `values` are within its bounds."""
    name = parameters.labels[index]
    if parameters.fixed[index]:
        raise InputError(f"{name} is fixed; free it to scan it")
    lower = parameters.lower[index]
    upper = parameters.upper[index]
    is_inside = np.greater_equal(values, lower) & np.less_equal(values, upper)
    if not is_inside.all():
        value = values[int(is_inside.argmin())]
        raise InputError(
            f"{name} = {value:g} is outside its bounds [{lower:g}, {upper:g}]; widen the bounds or "
            "change `values`"
        )


def select_scanned_indices(model: Model, names: Sequence[str] | None) -> Indices:
    """Return the indices of the named parameters, by default of the POIs."""
    names = model.pois if names is None else validate_strings(names, "`parameters`")
    require_unique_names(names, "`parameters`", "parameter")
    return np.array([model.parameters.get_index(name) for name in names], dtype=np.intp)
