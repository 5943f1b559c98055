"""Validate the modifiers of a sample, and store their data by column."""

from array import array
from collections import defaultdict
from itertools import chain
from operator import itemgetter
from typing import Any

from hepfit.errors import InputError
from hepfit.validation import (
    MAX_MAGNITUDE,
    build_value_error,
    has_only_numbers,
    require_unique_names,
    validate_choice,
    validate_float,
    validate_floats,
    validate_list,
    validate_mapping,
    validate_object_name,
)
from hepfit.workspace.schema import MODIFIER_TYPES, Modifiers

_MODIFIER_KEYS = ("name", "type", "data")
_VARIATION_KEYS = {"histosys": ("hi_data", "lo_data"), "normsys": ("hi", "lo")}
_UNCERTAINTY_TYPES = ("shapesys", "staterror")


def parse_modifiers(value: Any, bin_count: int, location: str) -> dict[str, Modifiers]:
    """Return the modifiers of a sample by type.

    A workspace can have tens of thousands of modifiers, so they are parsed in bulk. Only if that
    fails are they validated individually, to locate the error.

    Raises:
        InputError: A modifier is invalid.
    """
    raw_modifiers = validate_list(value, f"{location}, modifiers")
    try:
        raw_modifiers_by_type = defaultdict(list)
        for raw_modifier in raw_modifiers:
            raw_modifiers_by_type[raw_modifier["type"]].append(raw_modifier)
        modifiers_by_type = {
            modifier_type: _parse_in_bulk(modifier_type, group, bin_count)
            for modifier_type, group in raw_modifiers_by_type.items()
        }
    except LookupError, TypeError, ValueError:
        for index, raw_modifier in enumerate(raw_modifiers):
            index_location = f"{location}, modifier number {index}"
            name = validate_object_name(raw_modifier, index_location)
            _require_valid_modifier(raw_modifier, bin_count, f"{location}, modifier {name}")
        raise InputError(
            f"{location}: the sum of the modifiers' data exceeds {MAX_MAGNITUDE:g}"
        ) from None

    for modifier_type, modifiers in modifiers_by_type.items():
        require_unique_names(modifiers.names, location, f"{modifier_type} modifier")
    if lumi := modifiers_by_type.get("lumi"):
        _require_lumi_name(lumi, location)
    if normsys := modifiers_by_type.get("normsys"):
        _require_positive_factors(normsys, location)
    return modifiers_by_type


def validate_bin_values(value: Any, bin_count: int, location: str) -> list[float]:
    """Return one finite number for each bin of a channel."""
    values = validate_floats(value, location)
    if len(values) != bin_count:
        raise InputError(
            f"{location}: the length is {len(values)}, but the channel has {bin_count} bins"
        )
    return values


def _parse_in_bulk(modifier_type: str, raw_modifiers: list[Any], bin_count: int) -> Modifiers:
    """Return the columns of modifiers of one type, or raise an error without a message."""
    names = tuple(map(itemgetter("name"), raw_modifiers))
    raw_data = list(map(itemgetter("data"), raw_modifiers))
    _require_condition(modifier_type in MODIFIER_TYPES)
    _require_condition(set(map(len, raw_modifiers)) == {len(_MODIFIER_KEYS)})
    _require_condition(all(issubclass(name_type, str) for name_type in set(map(type, names))))
    if keys := _VARIATION_KEYS.get(modifier_type):
        _require_condition(set(map(len, raw_data)) == {len(keys)})
        columns = [list(map(itemgetter(key), raw_data)) for key in keys]
    elif modifier_type in _UNCERTAINTY_TYPES:
        columns = [raw_data]
    else:
        _require_condition(all(data is None for data in raw_data))
        return Modifiers(names, ())
    if modifier_type != "normsys":
        _require_condition(all(set(map(len, column)) == {bin_count} for column in columns))
        columns = [list(chain.from_iterable(column)) for column in columns]
    _require_condition(all(map(has_only_numbers, columns)))
    return Modifiers(names, tuple(array("d", column) for column in columns))


def _require_condition(condition: bool) -> None:
    if not condition:
        raise ValueError


def _require_valid_modifier(raw_modifier: Any, bin_count: int, location: str) -> None:
    validate_mapping(raw_modifier, location, _MODIFIER_KEYS)
    modifier_type = validate_choice(raw_modifier["type"], "modifier type", MODIFIER_TYPES, location)
    data = raw_modifier["data"]
    data_location = f"{location}, data"
    if keys := _VARIATION_KEYS.get(modifier_type):
        for key, value in validate_mapping(data, data_location, keys).items():
            if modifier_type == "normsys":
                validate_float(value, f"{location}, {key}")
            else:
                validate_bin_values(value, bin_count, f"{location}, {key}")
    elif modifier_type in _UNCERTAINTY_TYPES:
        validate_bin_values(data, bin_count, data_location)
    elif data is not None:
        raise build_value_error(data_location, f"null for a {modifier_type}", data)


def _require_lumi_name(lumi: Modifiers, location: str) -> None:
    for name in lumi.names:
        if name != "lumi":
            raise InputError(f"{location}: a lumi modifier must be named lumi, not {name}")


def _require_positive_factors(normsys: Modifiers, location: str) -> None:
    for key, factors in zip(_VARIATION_KEYS["normsys"], normsys.columns, strict=True):
        min_factor = min(factors)
        if min_factor <= 0:
            name = normsys.names[factors.index(min_factor)]
            raise InputError(
                f"{location}, modifier {name}: {key} is {min_factor:g}, but a normsys factor must "
                "be above 0; use a histosys for such a variation"
            )
