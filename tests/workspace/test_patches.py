"""JSON patches and patchsets."""

import copy

import jsonpatch
import pyhf
import pytest

import hepfit
from hepfit.workspace import patches
from tests.support.patchsets import build_base_workspace, build_patchset, build_signal_patch

SAMPLES = "/channels/0/samples"


@pytest.fixture
def workspace():
    return build_base_workspace()


@pytest.mark.parametrize(
    "convert_operations",
    [list, lambda operations: [operations[:2], operations[2:]], jsonpatch.JsonPatch],
    ids=["list", "two-lists", "JsonPatch"],
)
def test_patch_equals_jsonpatch_and_modifies_no_input(convert_operations, workspace):
    operations = [
        *build_signal_patch(),
        {"op": "copy", "from": f"{SAMPLES}/0", "path": f"{SAMPLES}/-"},
        {"op": "replace", "path": f"{SAMPLES}/0/name", "value": "renamed"},
        {"op": "move", "from": f"{SAMPLES}/1", "path": f"{SAMPLES}/2"},
        {"op": "move", "from": f"{SAMPLES}/1/modifiers/0", "path": f"{SAMPLES}/0/modifiers/1"},
        {"op": "remove", "path": f"{SAMPLES}/1/modifiers/0"},
        {"op": "test", "path": "/version", "value": "1.0.0"},
    ]
    original_inputs = copy.deepcopy([workspace, operations])
    expected = jsonpatch.apply_patch(*copy.deepcopy(original_inputs))
    model = hepfit.load(workspace, convert_operations(operations))
    assert model.workspace.source.to_json() == expected
    assert [workspace, operations] == original_inputs


def test_move_that_shifts_its_target_modifies_no_input():
    original = {"list": [[0], [1], [2]]}
    patch = [{"op": "move", "from": "/list/0", "path": "/list/1/0"}]
    assert patches.apply_patch(original, patch, "patch") == {"list": [[1], [[0], 2]]}
    assert original == {"list": [[0], [1], [2]]}


def test_parameters_pointer_refers_to_selected_measurement(workspace):
    workspace["measurements"].append({"name": "other", "config": {"poi": "a", "parameters": []}})
    patch = [{"op": "add", "path": "/parameters/-", "value": {"name": "h", "fixed": True}}]
    model = hepfit.load(workspace, patch, measurement="other")
    assert hepfit.load(workspace).poi == "mu"
    assert model.poi == "a"
    assert hepfit.fit(model)["h"].fixed


def test_patch_limits_copied_values(workspace, monkeypatch):
    monkeypatch.setattr(patches, "MAX_COPIED_VALUES", 10_000)
    patch = [{"op": "copy", "from": "/channels", "path": "/channels/-"}] * 60
    with pytest.raises(hepfit.InputError, match="copies more than 10,000 values"):
        hepfit.load(workspace, patch)


@pytest.mark.parametrize("patch_name", ["heavy", (900, 1)])
def test_patchset_selects_by_name_or_values(patch_name, workspace, write_json):
    patchset = build_patchset(workspace)
    for source in (patchset, write_json(patchset), pyhf.PatchSet(patchset)):
        assert hepfit.load(workspace, patchset=source, patch_name=patch_name).data[0] == 60


@pytest.mark.parametrize(
    ("patch_name", "message"),
    [(None, "light and heavy"), ("Heavy", "did you mean"), ((1, 1), "0 patches")],
)
def test_patchset_rejects_missing_or_unknown_name(patch_name, message, workspace):
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(workspace, patchset=build_patchset(workspace), patch_name=patch_name)


def test_patchset_of_other_workspace_is_error_or_warning(workspace):
    patchset = build_patchset(workspace)
    workspace["observations"][0]["data"] = [48]
    with pytest.raises(hepfit.InputError, match="sha256 digest"):
        hepfit.load(workspace, patchset=patchset, patch_name="light")
    model = hepfit.load(workspace, patchset=patchset, patch_name="light", verify_digest=False)
    assert "digest" in model.warnings[0]
