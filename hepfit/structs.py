"""Convert parsed TOML or JSON to msgspec structs, with errors that name the key and the value."""

from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, cast, get_args, get_origin

import msgspec

from hepfit.errors import InputError
from hepfit.validation import (
    MAX_MAGNITUDE,
    build_value_error,
    validate_list,
    validate_mapping,
    validate_string,
)

type FiniteFloat = Annotated[
    float,
    msgspec.Meta(
        gt=-MAX_MAGNITUDE,
        lt=MAX_MAGNITUDE,
        description=f"a finite number below {MAX_MAGNITUDE:g}",
    ),
]
type PositiveFloat = Annotated[
    float,
    msgspec.Meta(
        ge=1 / MAX_MAGNITUDE,
        lt=MAX_MAGNITUDE,
        description=f"a number above 0, from {1 / MAX_MAGNITUDE:g} to {MAX_MAGNITUDE:g}",
    ),
]

_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    list: "a list",
    tuple: "a list",
}


def convert_struct[T](raw: Any, struct_type: type[T], location: str) -> T:
    """Return `raw` as an instance of `struct_type`, or of any other type that msgspec supports.

    NumPy scalars and arrays count as numbers and lists. A field of type `Any` is not examined.
    The `description` of a `msgspec.Meta` is the expected value in an error message.
    """
    try:
        return msgspec.convert(raw, struct_type)
    except msgspec.ValidationError, OverflowError:
        # The message of msgspec has neither the keys of dicts nor the value, so find the node.
        return cast("T", _convert_node(raw, struct_type, location))


def _convert_node(raw: Any, annotation: Any, location: str) -> Any:
    if annotation is Any:
        return raw
    if hasattr(raw, "tolist"):
        raw = raw.tolist()
    try:
        return msgspec.convert(raw, annotation)
    except msgspec.ValidationError, OverflowError:
        pass

    for member in _list_union_members(annotation):
        origin = get_origin(member)
        if isinstance(raw, Mapping) and _is_struct_type(member):
            return _convert_fields(raw, member, location)
        if isinstance(raw, Mapping) and origin is dict:
            return _convert_dict(raw, member, location)
        if isinstance(raw, list | tuple | range) and origin in (list, tuple):
            return _convert_sequence(raw, member, annotation, location)
    raise build_value_error(location, _format_type(annotation), raw)


def _convert_fields(raw: Mapping[str, Any], struct_type: Any, location: str) -> Any:
    fields = {field.encode_name: field for field in msgspec.structs.fields(struct_type)}
    required_keys = [key for key, field in fields.items() if field.required]
    is_closed = struct_type.__struct_config__.forbid_unknown_fields
    validate_mapping(raw, location, required_keys, fields if is_closed else None)
    values = {
        field.name: _convert_node(raw[key], field.type, f"{location}, {key}")
        for key, field in fields.items()
        if key in raw
    }
    try:
        return struct_type(**values)
    except (TypeError, ValueError) as error:  # from __post_init__
        raise InputError(f"{location}: {error}") from None


def _convert_dict(raw: Mapping[str, Any], dict_type: Any, location: str) -> dict[str, Any]:
    _, value_type = get_args(dict_type)
    return {
        validate_string(key, location): _convert_node(value, value_type, f"{location}.{key}")
        for key, value in raw.items()
    }


def _convert_sequence(raw: Any, sequence_type: Any, annotation: Any, location: str) -> Any:
    items = validate_list(raw, location)
    container_type = get_origin(sequence_type)
    item_types = get_args(sequence_type)
    if container_type is list or item_types[-1] is Ellipsis:
        item_types = (item_types[0],) * len(items)
    if len(items) != len(item_types):
        raise build_value_error(location, f"a list of {len(item_types)} values", raw)
    converted_items = [
        _convert_node(item, item_type, f"{location} {index}")
        for index, (item, item_type) in enumerate(zip(items, item_types, strict=True))
    ]
    try:
        # The items are valid, but the sequence can have a length constraint.
        return msgspec.convert(converted_items, annotation)
    except msgspec.ValidationError as error:
        raise InputError(f"{location}: {error}") from None


def _list_union_members(annotation: Any) -> list[Any]:
    """Return the alternatives of a type, without aliases and metadata."""
    if isinstance(annotation, TypeAliasType):
        return _list_union_members(annotation.__value__)
    if get_origin(annotation) is Annotated:
        return _list_union_members(get_args(annotation)[0])
    if isinstance(annotation, UnionType):
        return [member for option in get_args(annotation) for member in _list_union_members(option)]
    return [annotation]


def _is_struct_type(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)


def _format_type(annotation: Any) -> str:
    """Return the description of the values that a type accepts."""
    if isinstance(annotation, TypeAliasType):
        return _format_type(annotation.__value__)
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        inner_type, *metadata = arguments
        for item in metadata:
            if isinstance(item, msgspec.Meta) and item.description:
                return item.description
        return _format_type(inner_type)
    if origin is Literal:
        return f"one of {', '.join(map(repr, arguments))}"
    if isinstance(annotation, UnionType):
        options = [option for option in arguments if option not in (NoneType, msgspec.UnsetType)]
        return " or ".join(dict.fromkeys(map(_format_type, options)))
    return _TYPE_DESCRIPTIONS.get(origin or annotation, "an object")
