"""Apply JSON patches and select them from patchsets, without modifying either input."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.validation import (
    require_unique_names,
    validate_choice,
    validate_list,
    validate_mapping,
    validate_object_name,
    validate_string,
)
from hepfit.workspace.digest import compute_digest
from hepfit.workspace.parser import find_measurement_index

# The name of a patch, or its values of the patchset's labels.
type PatchName = str | Sequence[float | str]

# A "copy" operation can double the workspace, so a short patch could otherwise exhaust the memory.
MAX_COPIED_VALUES = 10_000_000

_OPERATION_ERRORS = (
    jsonpatch.JsonPatchException,
    JsonPointerException,
    LookupError,
    TypeError,
    ValueError,
    RecursionError,
)


class _ShallowCopyDict(dict[str, Any]):
    """Prevents the deep copy that jsonpatch makes of a value, which can take longer than a fit."""

    def __deepcopy__(self, _memo: object) -> dict[str, Any]:
        return dict(self)


class _ShallowCopyList(list[Any]):
    """Prevents the deep copy that jsonpatch makes of a list value."""

    def __deepcopy__(self, _memo: object) -> list[Any]:
        return list(self)


def apply_patch(
    raw_workspace: Any, patch: Any, location: str, measurement: str | None = None
) -> Any:
    """Return the patched workspace, which shares all unmodified nodes with `raw_workspace`."""
    if isinstance(patch, Mapping) and "patches" in patch:
        raise InputError(f"{location} is a patchset; pass it as `patchset`, with `patch_name`")
    if isinstance(patch, Mapping) and "patch" in patch:  # one entry of a patchset
        patch = patch["patch"]
    copied_value_count = 0
    for index, raw_operation in enumerate(validate_list(patch, location)):
        operation_location = f"{location}, operation {index}"
        validate_mapping(raw_operation, operation_location, ["op", "path"], None)
        try:
            operation = _resolve_pointers(
                raw_operation, raw_workspace, measurement, operation_location
            )
            if operation["op"] in ("copy", "move") and "from" in operation:
                value = JsonPointer(operation["from"]).resolve(raw_workspace)
                if operation["op"] == "move":
                    # The removal is a separate operation, because it shifts the indices of the
                    # path.
                    removal = {"op": "remove", "path": operation["from"]}
                    raw_workspace = _apply_operation(raw_workspace, removal)
                else:
                    copied_value_count += _count_values(value)
                if copied_value_count > MAX_COPIED_VALUES:
                    raise InputError(
                        f"{operation_location}: copies more than {MAX_COPIED_VALUES:,} values"
                    )
                operation = {"op": "add", "path": operation["path"], "value": value}
            raw_workspace = _apply_operation(raw_workspace, operation)
        except InputError:
            raise
        except jsonpatch.InvalidJsonPatch as error:
            raise InputError(f"{operation_location}: {error}") from None
        except _OPERATION_ERRORS:
            raise InputError(
                f"{operation_location}: cannot {raw_operation['op']} {raw_operation['path']}; "
                "check that the patch was made for this workspace"
            ) from None
    return raw_workspace


def _resolve_pointers(
    raw_operation: Mapping[str, Any], raw_workspace: Any, measurement: str | None, location: str
) -> dict[str, Any]:
    """Expand /parameters, which means the measurement's settings in patches for `pyhf cls`."""
    operation = dict(raw_operation)
    for key in operation.keys() & {"path", "from"}:
        pointer = validate_string(operation[key], f"{location}, {key}")
        if pointer == "/parameters" or pointer.startswith("/parameters/"):
            index = find_measurement_index(raw_workspace, measurement)
            operation[key] = f"/measurements/{index}/config{pointer}"
    return operation


def _apply_operation(raw_workspace: Any, operation: Mapping[str, Any]) -> Any:
    parent_keys = JsonPointer(operation["path"]).parts[:-1]
    editable = _copy_path(raw_workspace, parent_keys)
    value = operation.get("value")
    if isinstance(value, dict):
        operation = {**operation, "value": _ShallowCopyDict(value)}
    elif isinstance(value, list):
        operation = {**operation, "value": _ShallowCopyList(value)}
    return jsonpatch.apply_patch(editable, [operation], in_place=True)


def _copy_path(node: Any, keys: list[str]) -> Any:
    """Copy the containers along `keys`, so that the last one can be modified in place."""
    node = dict(node) if isinstance(node, Mapping) else copy.copy(node)
    if keys:
        first_key, *other_keys = keys
        key = int(first_key) if isinstance(node, list) else first_key
        node[key] = _copy_path(node[key], other_keys)
    return node


def _count_values(root: Any) -> int:
    """Count the nodes of a JSON tree, but stop once there are more than `MAX_COPIED_VALUES`."""
    value_count = 1
    stack = [root]
    while stack and value_count <= MAX_COPIED_VALUES:
        node = stack.pop()
        if isinstance(node, dict | list):
            value_count += len(node)
            stack.extend(node.values() if isinstance(node, dict) else node)
    return value_count


def index_patches_by_name(patchset: Any, location: str) -> dict[str, Any]:
    """Validate the structure of a patchset, and return its entries by name."""
    if isinstance(patchset, list):
        raise InputError(f"{location} is a single patch, not a patchset; pass it as `patch`")
    validate_mapping(patchset, location, ["metadata", "patches"], None)
    raw_patches = validate_list(patchset["patches"], f"{location}, patches")
    names = []
    for index, raw_patch in enumerate(raw_patches):
        patch_location = f"{location}, patch number {index}"
        validate_mapping(raw_patch, patch_location, ["metadata", "patch"], None)
        metadata = raw_patch["metadata"]
        names.append(validate_object_name(metadata, f"{patch_location}, metadata"))
    require_unique_names(names, location, "patch")
    return dict(zip(names, raw_patches, strict=True))


def select_patch(patchset: Any, name: PatchName | None, location: str) -> Any:
    """Return the operations of the patch `name`, or of the only patch for None."""
    patches = index_patches_by_name(patchset, location)
    if name is None:
        if len(patches) != 1:
            raise InputError(
                f"{location} has {len(patches)} patches; select one with `patch_name`: "
                f"{format_name_list(patches)}"
            )
        [name] = patches
    if isinstance(name, str):
        return patches[validate_choice(name, "patch", patches, location)]["patch"]
    values = validate_list(name, "`patch_name`")
    matching = [patch for patch in patches.values() if patch["metadata"].get("values") == values]
    if len(matching) != 1:
        raise InputError(f"{location} has {len(matching)} patches with the values {values}")
    return matching[0]["patch"]


def find_digest_mismatch(patchset: Any, raw_workspace: Any, location: str) -> str | None:
    """Return a message unless the patchset has the digest of `raw_workspace`."""
    metadata = validate_mapping(patchset["metadata"], f"{location}, metadata", optional_keys=None)
    digests = validate_mapping(
        metadata.get("digests", {}), f"{location}, digests", optional_keys=None
    )
    if not digests:
        return f"{location} has no digest of the workspace that it was made for"
    # The SHAKE algorithms have no fixed digest length.
    algorithms = sorted(name for name in hashlib.algorithms_guaranteed if "shake" not in name)
    for algorithm, expected_digest in digests.items():
        validate_choice(algorithm, "digest algorithm", algorithms, location)
        if compute_digest(raw_workspace, algorithm) != str(expected_digest).lower():
            # The message omits the actual digest, which depends on any blinded counts.
            return (
                f"{location} was made for a workspace with {algorithm} digest "
                f"{expected_digest!s:.12}..., but this workspace has another digest"
            )
    return None
