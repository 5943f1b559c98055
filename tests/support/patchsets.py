"""A small workspace with a patch and a patchset."""

import pyhf

from tests.support.simulated import (
    build_counting_workspace,
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
)


def build_base_workspace():
    """Return one bin whose background has a normsys a, a histosys h and a staterror s."""
    return build_counting_workspace(
        47,
        11,
        40,
        build_normsys("a", 1.1, 0.9),
        build_histosys("h", [42], [39]),
        build_modifier("s", "staterror", [2]),
    )


def build_signal_patch():
    signal = build_sample("extra", [4.0], build_modifier("mu", "normfactor"))
    return [{"op": "add", "path": "/channels/0/samples/0", "value": signal}]


def build_patchset(workspace):
    """Return the patches "light", which adds a signal, and "heavy", which observes 60 events."""
    observation_patch = [{"op": "replace", "path": "/observations/0/data/0", "value": 60}]
    return {
        "metadata": {
            "digests": {"sha256": pyhf.utils.digest(workspace)},
            "labels": ["m1", "m2"],
            "description": "simulated",
            "references": {"hepdata": "ins0000000"},
        },
        "patches": [
            {"metadata": {"name": "light", "values": [100, 1]}, "patch": build_signal_patch()},
            {"metadata": {"name": "heavy", "values": [900, 1]}, "patch": observation_patch},
        ],
        "version": "1.0.0",
    }
