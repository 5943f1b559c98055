"""Simulated inputs of every kind and any size. Each writer returns the path of its main file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

import hepfit
from benchmarks.peers import RawWorkspace
from hepfit.workspace.digest import compute_digest

BASE_SIZES = {"channel_count": 4, "bin_count": 10, "background_count": 4, "systematic_count": 20}
PRODUCTION_MODES = ("ggF", "VBF", "WH", "ZH", "ttH")
DECAY_MODES = ("bb", "WW", "ZZ", "gammagamma", "tautau")


def generate_spectrum_workspace(
    *, channel_count: int, bin_count: int, background_count: int, systematic_count: int
) -> RawWorkspace:
    """Return a peak over falling backgrounds, with a staterror parameter in each bin.

    Every systematic changes the shape and the normalization of every background in every channel.
    """
    rng = np.random.default_rng(channel_count * bin_count)
    x = np.linspace(0, 1, bin_count)
    signal = 20 * np.exp(-50 * (x - 0.6) ** 2)
    backgrounds = [
        600 / background_count * np.exp(-(index % 3 + 1) * x) for index in range(background_count)
    ]
    channels = []
    observations = []
    for channel_index in range(channel_count):
        name = f"channel{channel_index}"
        samples = [_build_sample("signal", signal, [_build_modifier("mu", "normfactor", None)])]
        for sample_index, nominal in enumerate(backgrounds):
            modifiers = [_build_modifier(f"stat_{name}", "staterror", (0.03 * nominal).tolist())]
            for index in range(systematic_count):
                modifiers += _generate_systematic(rng, f"syst{index}", nominal, x)
            samples.append(_build_sample(f"bkg{sample_index}", nominal, modifiers))
        channels.append({"name": name, "samples": samples})
        counts = rng.poisson(sum(backgrounds, start=signal))
        observations.append({"name": name, "data": counts.tolist()})
    return {
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "simulated", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def _generate_systematic(
    rng: np.random.Generator, name: str, nominal: np.ndarray, x: np.ndarray
) -> list[dict[str, Any]]:
    tilt = nominal * rng.normal(0, 0.02) * (x - 0.5)
    shapes = {"hi_data": (nominal + tilt).tolist(), "lo_data": (nominal - 0.8 * tilt).tolist()}
    relative_shift = rng.normal(0, 0.01)
    factors = {"hi": 1 + relative_shift, "lo": 1 - relative_shift}
    return [_build_modifier(name, "histosys", shapes), _build_modifier(name, "normsys", factors)]


def _build_modifier(name: str, modifier_type: str, data: object) -> dict[str, Any]:
    return {"name": name, "type": modifier_type, "data": data}


def _build_sample(name: str, yields: np.ndarray, modifiers: list[Any]) -> dict[str, Any]:
    return {"name": name, "data": yields.tolist(), "modifiers": modifiers}


def _write_lines(path: Path, lines: list[str]) -> str:
    path.write_text("\n".join(lines))
    return str(path)


def write_workspace(directory: Path, **sizes: int) -> str:
    workspace = generate_spectrum_workspace(**BASE_SIZES | sizes)
    return _write_lines(directory / "workspace.json", [json.dumps(workspace)])


def write_patchset(directory: Path, patch_count: int) -> str:
    """Write a patchset, and its background as workspace.json."""
    background = json.loads(Path(write_workspace(directory)).read_text())
    patches = []
    for index in range(patch_count):
        signal = 5 + np.random.default_rng(index).random(BASE_SIZES["bin_count"])
        operation = {
            "op": "replace",
            "path": "/channels/0/samples/0/data",
            "value": signal.tolist(),
        }
        patches.append({"metadata": {"name": f"m{index}", "values": [index]}, "patch": [operation]})
    metadata = {"digests": {"sha256": compute_digest(background)}, "labels": ["mass"]}
    patchset = {"metadata": metadata, "patches": patches}
    return _write_lines(directory / "patchset.json", [json.dumps(patchset)])


def write_strength_table(directory: Path, row_count: int) -> str:
    strengths = np.random.default_rng(row_count).normal(1, 0.3, row_count)
    lines = ["id,production,decay,mu,err_down,err_up,includes_theory"]
    for row, mu in enumerate(strengths):
        decay_index, production_index = divmod(row, len(PRODUCTION_MODES))
        production = PRODUCTION_MODES[production_index]
        decay = DECAY_MODES[decay_index % len(DECAY_MODES)]
        lines.append(f"r{row},{production},{decay},{mu:.3f},0.28,0.32,no")
    return _write_lines(directory / "strengths.csv", lines)


def write_limit_table(directory: Path, row_count: int) -> str:
    """Write the limits of ten channels, at as many masses as `row_count` allows."""
    expected_limit = 2
    observed_limits = expected_limit * np.random.default_rng(row_count).lognormal(0, 0.3, row_count)
    lines = ["channel,mass,observed,expected"]
    for row, observed_limit in enumerate(observed_limits):
        mass_index, channel_index = divmod(row, 10)
        mass = 100 + mass_index
        lines.append(f"channel{channel_index},{mass},{observed_limit:.3f},{expected_limit}")
    return _write_lines(directory / "limits.csv", lines)


def write_datacard(directory: Path, channel_count: int) -> str:
    """Write counting channels with four backgrounds and 20 log-normal uncertainties."""
    rng = np.random.default_rng(channel_count)
    channels = [f"bin{index}" for index in range(channel_count)]
    rates = {"signal": 3, "a": 10, "b": 10, "c": 10, "d": 10}
    column_count = len(rates) * channel_count
    systematics = [
        (f"error{index} lnN", rng.normal(1, 0.02, column_count).round(3)) for index in range(20)
    ]
    rows = [
        ("bin", channels),
        ("observation", rng.poisson(40, channel_count)),
        ("bin", np.repeat(channels, len(rates))),
        ("process", list(rates) * channel_count),
        ("process", list(range(len(rates))) * channel_count),
        ("rate", list(rates.values()) * channel_count),
        *systematics,
    ]
    lines = [" ".join([key, *map(str, values)]) for key, values in rows]
    return _write_lines(directory / "card.txt", ["imax *", "jmax *", "kmax *", *lines])


def write_xml(directory: Path, channel_count: int) -> str:
    """Write channels of the base size, as pyhf exports them."""
    from pyhf.writexml import writexml

    workspace = generate_spectrum_workspace(**BASE_SIZES | {"channel_count": channel_count})
    top_level_xml = writexml(workspace, directory, directory, "export").decode()
    return _write_lines(directory / "top.xml", [top_level_xml])


def write_toy_file(directory: Path, toy_count: int) -> str:
    path = directory / "job.toys"
    hepfit.hypotest(hepfit.load("cms-hww-2011"), toys=toy_count, work=hepfit.Work(checkpoint=path))
    return str(path)
