"""Parsing pyhf JSON, and the messages for invalid content."""

import copy
import random

import numpy as np
import pyhf
import pytest

import hepfit
from tests.support.patchsets import build_base_workspace, build_patchset
from tests.support.simulated import build_modifier, generate_random_workspace

SAMPLES = "/channels/0/samples"
MODIFIERS = f"{SAMPLES}/1/modifiers"
CORRUPT_VALUES = [
    None,
    True,
    "x",
    -1,
    0,
    10**400,
    float("inf"),
    [],
    {},
    [[]],
    [None],
    {"name": 1},
    [1, 2],
]


def compute_fit_json(source):
    return hepfit.fit(hepfit.load(source)).to_dict()


def test_load_accepts_pyhf_workspace():
    workspace = build_base_workspace()
    assert compute_fit_json(pyhf.Workspace(workspace)) == compute_fit_json(workspace)


def test_load_accepts_numpy_values_and_tuples():
    workspace = build_base_workspace()
    histosys = workspace["channels"][0]["samples"][1]["modifiers"][1]
    histosys["data"]["hi_data"] = np.array([42])
    workspace["observations"][0]["data"] = (np.int64(47),)
    assert compute_fit_json(workspace) == compute_fit_json(build_base_workspace())


def test_load_ignores_later_changes_to_dict():
    workspace = build_base_workspace()
    model = hepfit.load(workspace)
    expected_digest = pyhf.utils.digest(workspace)
    workspace["observations"][0]["data"][0] = 99
    assert model.data[0] == 47
    assert hepfit.fit(model).to_dict()["digest"]["sha256"] == expected_digest


def test_load_rejects_unknown_measurement():
    workspace = build_base_workspace()
    workspace["measurements"].append({"name": "other", "config": {"poi": "a", "parameters": []}})
    with pytest.raises(hepfit.InputError, match="m and other"):
        hepfit.load(workspace, measurement="xyz")


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (f"{SAMPLES}/1/data", [1, 2], "channel SR, sample bkg, modifier h, hi_data: the length"),
        (f"{SAMPLES}/0/data", [1, 2], "channel SR, sample sig has 2 bins"),
        (f"{SAMPLES}/0/data", ["11"], "sample sig, data, bin 0: expected a finite number"),
        (f"{SAMPLES}/0/name", "bkg", "channel SR: sample bkg appears 2 times"),
        (f"{MODIFIERS}/0/data/hi", True, "sample bkg, modifier a, hi: expected a finite number"),
        (f"{MODIFIERS}/0/type", "NormSys", "modifier a: .* did you mean 'normsys'"),
        (f"{MODIFIERS}/1/data/lo_data", [float("nan")], "modifier h, lo_data, bin 0"),
        (f"{MODIFIERS}/2/data", None, "modifier s, data: expected a list"),
        (f"{MODIFIERS}/2", build_modifier("L", "lumi"), "must be named lumi"),
        ("/observations/0/data", [-1], "observation of channel SR, bin 0: .* negative"),
        ("/parameters", [{"name": "a", "fix": True}], "parameter a: .* did you mean 'fixed'"),
        ("/parameters", [{"name": "a", "fixed": "false"}], "expected true or false"),
        ("/parameters", [{"name": "a", "sigmas": [2]}], "a normsys takes no sigmas"),
        (
            "/parameters",
            [{"name": "s", "sigmas": [0]}],
            r"s\[0\]: sigmas and factors must be positive",
        ),
        ("/parameters", [{"name": "s", "inits": [1, 1]}], "inits: the length is 2"),
        ("/parameters", [{"name": "mu", "inits": [-1]}], "mu starts at -1, outside its bounds"),
        ("/parameters", [{"name": "a"}] * 2, "parameter a appears 2 times"),
        ("/version", "2.0.0", "version: expected '1.0.0', got '2.0.0'"),
        ("/channels/3/name", "x", "operation 0: cannot replace /channels/3/name"),
    ],
)
def test_load_names_location_of_invalid_value(path, value, message):
    patch = [{"op": "replace", "path": path, "value": value}]
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(build_base_workspace(), patch)


def iter_json_slots(node):
    """Yield the container and the key of every value in a JSON tree."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from iter_json_slots(node[key])


def test_load_gives_model_or_input_error_for_any_corruption():
    rng = random.Random(0)
    trial_count = 900
    rejected_count = 0
    for trial in range(trial_count):
        workspace = generate_random_workspace(0)
        patchset = build_patchset(workspace)
        signal = copy.deepcopy(workspace["channels"][0]["samples"][2])
        patchset["patches"][0]["patch"][0]["value"] = {**signal, "name": "extra"}
        target = [workspace, workspace["measurements"], patchset][trial % 3]
        container, key = rng.choice(list(iter_json_slots(target)))
        if rng.random() < 0.2:
            del container[key]
        else:
            container[key] = rng.choice(CORRUPT_VALUES)
        try:
            model = hepfit.load(workspace, None, patchset, "light", verify_digest=False)
            assert not np.isnan(model.twice_nll(model.parameters.start))
        except hepfit.InputError:
            rejected_count += 1
    assert 500 < rejected_count < trial_count
