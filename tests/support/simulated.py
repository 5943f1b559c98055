"""Builders of small workspaces, and seeded generators of simulated ones.

Tests depend on the workspace of each seed, so the order of the random draws must not change.
"""

import numpy as np

# The mixed case and the digits test that names are sorted as in pyhf.
_CHANNEL_NAMES = ["SR2", "CR", "SR10", "sr"]
_PROCESS_NAMES = ["top", "Wjets", "signal", "other"]
_SYSTEMATIC_NAMES = ["jes", "JER", "btag", "pdf", "b10", "b2"]
_LINKED_CHANNEL_COUNT = 2  # the first channels share their binning and per-bin parameter names
_HAS_NORMSYS = 1
_HAS_HISTOSYS = 2


def build_modifier(name, modifier_type, data=None):
    return {"name": name, "type": modifier_type, "data": data}


def build_normsys(name, hi, lo):
    return build_modifier(name, "normsys", {"hi": hi, "lo": lo})


def build_histosys(name, hi, lo):
    return build_modifier(name, "histosys", {"hi_data": list(hi), "lo_data": list(lo)})


def build_sample(name, data, *modifiers):
    return {"name": name, "data": list(data), "modifiers": list(modifiers)}


def build_workspace(channels, settings=(), poi="mu"):
    """Return a workspace from {channel name: (observed counts, samples)}."""
    return {
        "channels": [{"name": name, "samples": samples} for name, (_, samples) in channels.items()],
        "observations": [{"name": name, "data": counts} for name, (counts, _) in channels.items()],
        "measurements": [{"name": "m", "config": {"poi": poi, "parameters": list(settings)}}],
        "version": "1.0.0",
    }


def build_counting_workspace(observed, signal, background, *background_modifiers, settings=()):
    """Return a workspace of one bin, with the normfactor mu on the signal."""
    samples = [
        build_sample("sig", [signal], build_modifier("mu", "normfactor")),
        build_sample("bkg", [background], *background_modifiers),
    ]
    return build_workspace({"SR": ([observed], samples)}, settings)


def generate_random_workspace(seed, *, harsh=False):
    """Return a workspace with every modifier type, and with names shared in every valid way.

    With `harsh`, it also has what makes real fits difficult: same-sign variations, empty bins,
    negative samples, extreme constraints and yields from 1e-3 to 1e9.
    """
    rng = np.random.default_rng(seed)
    linked_bin_count = int(rng.integers(1, 4))
    yield_scale = 60.0
    if harsh:
        yield_scale = 10 ** rng.choice([rng.uniform(-3, 9), rng.uniform(-0.5, 3)])
    channels = {}
    for channel_index, channel_name in enumerate(_CHANNEL_NAMES[: rng.integers(2, 5)]):
        is_linked = channel_index < _LINKED_CHANNEL_COUNT
        bin_count = linked_bin_count if is_linked else int(rng.integers(1, 6))
        samples = []
        for process in _PROCESS_NAMES[: 3 + rng.integers(2)]:
            nominal = yield_scale * rng.uniform(0.2, 1.5, bin_count)
            if process == "signal":
                nominal *= 0.2
            if harsh and process == "other":
                nominal *= rng.choice([0.0, -0.1, 1.0], bin_count)
            modifiers = _generate_systematics(rng, nominal, harsh)
            if process == "Wjets" and is_linked and seed % 3 != 2:
                modifiers.append(build_modifier("transfer", "shapefactor"))
            modifiers += _generate_factors(rng, nominal, harsh, process, channel_index)
            rng.shuffle(modifiers)
            samples.append(build_sample(process, nominal.tolist(), *modifiers))
        totals = np.sum([sample["data"] for sample in samples], axis=0)
        mismodeling = rng.lognormal(-0.03, 0.2 if harsh else 0.05, bin_count)
        channels[channel_name] = (rng.poisson(totals * mismodeling).tolist(), samples)
    lumi_settings = {"auxdata": [1.0], "sigmas": [0.02], "inits": [1.0], "bounds": [[0.9, 1.1]]}
    return build_workspace(channels, [{"name": "lumi", **lumi_settings}])


def _generate_variations(rng, size, harsh):
    """Return relative up and down variations."""
    up = rng.normal(0, 0.15 if harsh else 0.06, size)
    down = -up * rng.uniform(0.6, 1.4, size)
    if harsh:
        has_same_sign = rng.random(size) < 0.25
        down = np.where(has_same_sign, -down, down)
    return up, down


def _generate_systematics(rng, nominal, harsh):
    modifiers = []
    for name in rng.choice(_SYSTEMATIC_NAMES, 3, replace=False).tolist():
        type_flags = rng.integers(1, 4)
        if type_flags & _HAS_NORMSYS:
            [up], [down] = _generate_variations(rng, 1, harsh)
            modifiers.append(build_normsys(name, float(np.exp(up)), float(np.exp(down))))
        if type_flags & _HAS_HISTOSYS:
            up, down = _generate_variations(rng, len(nominal), harsh)
            hi = nominal * (1 + up)
            lo = nominal * (1 + down)
            modifiers.append(build_histosys(name, hi.tolist(), lo.tolist()))
    return modifiers


def _generate_factors(rng, nominal, harsh, process, channel_index):
    """Return the normfactors, lumi, staterror and shapesys of a sample."""
    channel_name = _CHANNEL_NAMES[channel_index]
    is_linked = channel_index < _LINKED_CHANNEL_COUNT
    relative_uncertainty = 10 ** rng.uniform(-6, 0) if harsh else rng.uniform(0.02, 0.2)
    uncertainties = np.abs(nominal) * relative_uncertainty * rng.uniform(0.5, 1, len(nominal))
    uncertainties = uncertainties.tolist()
    staterror_name = "stat" if is_linked else f"stat_{channel_name}"
    modifiers = []
    if process == "signal":
        modifiers += [build_modifier("mu", "normfactor"), build_modifier("lumi", "lumi")]
    if process == "top" or (process == "other" and not is_linked):
        modifiers.append(build_modifier(staterror_name, "staterror", uncertainties))
    if process == "top" and rng.random() < 0.6:
        modifiers.append(build_modifier("k_top", "normfactor"))
    if (process == "Wjets" and channel_index == 0) or rng.random() < 0.25:
        name = f"shape_{process}_{channel_name}"
        modifiers.append(build_modifier(name, "shapesys", uncertainties))
    return modifiers


def generate_hard_workspace(seed):
    """Return a harsh workspace that may have one-event bins, huge normsys or a flat direction."""
    workspace = generate_random_workspace(seed, harsh=True)
    rng = np.random.default_rng([seed, 1])
    for channel, observation in zip(workspace["channels"], workspace["observations"], strict=True):
        samples = channel["samples"]
        if rng.random() < 0.15:  # the last bin expects about one event, and observes one or none
            factor = rng.uniform(0.3, 2) / sum(sample["data"][-1] for sample in samples)
            for sample in samples:
                for histogram in _list_histograms(sample):
                    histogram[-1] *= factor
            observation["data"][-1] = int(rng.integers(2))
        if rng.random() < 0.15:
            log_factor = rng.uniform(1, 2)
            hi, lo = np.exp([log_factor, -log_factor])
            samples[0]["modifiers"].append(build_normsys("loose", hi, lo))
        if seed % 5 == 0:
            degenerate_factors = [build_modifier(name, "normfactor") for name in ("k_a", "k_b")]
            samples[1]["modifiers"] += degenerate_factors
    return workspace


def _list_histograms(sample):
    """Return each list of per-bin values once, even if several modifiers share it."""
    histograms = [sample["data"]]
    for modifier in sample["modifiers"]:
        if modifier["type"] == "histosys":
            histograms += modifier["data"].values()
        elif isinstance(modifier["data"], list):
            histograms.append(modifier["data"])
    return list({id(histogram): histogram for histogram in histograms}.values())


def generate_low_count_workspace(seed, *, large=False):
    """Return a search with 0.05 to 500 background events in its first bin, and sampled counts.

    It has at most ten parameters or, if `large`, more than ten.
    """
    rng = np.random.default_rng([seed, large])
    bin_count = int(rng.choice([1, 1, 2, 3, 4]))
    background = 10 ** rng.uniform(-1.3, 2.7) * rng.uniform(1, 4) ** np.arange(bin_count)
    signal = rng.uniform(0.3, 1, bin_count) * 3 * np.sqrt(background[0] + 1)
    relative_uncertainty = 10 ** rng.uniform(-1.7, -0.3)
    signal_modifiers = [build_modifier("mu", "normfactor")]
    if rng.random() < 0.5:
        factor = 1 + rng.uniform(0.03, 0.3)
        signal_modifiers.append(build_normsys("efficiency", factor, 1 / factor))

    background_modifiers = []
    systematic_count = 12 if large else int(rng.integers(0, 3))
    for index in range(systematic_count):
        name = f"syst_{index}"
        effect = relative_uncertainty * rng.uniform(0.3, 1) / np.sqrt(systematic_count)
        if rng.random() < 0.6:
            background_modifiers.append(build_normsys(name, 1 + effect, 1 / (1 + effect)))
        else:
            shift = background * effect * rng.uniform(-1, 1, bin_count)
            background_modifiers.append(
                build_histosys(name, background + shift, background - shift)
            )
    if per_bin_type := str(rng.choice(["", "staterror", "shapesys"])):
        uncertainties = relative_uncertainty * background
        background_modifiers.append(build_modifier("stat", per_bin_type, uncertainties.tolist()))

    channels = {}
    if rng.random() < 0.3:
        background_modifiers.append(build_modifier("k", "normfactor"))
        control_yield = max(background.sum() * 10 ** rng.uniform(0, 1.3), 3.0)
        control_sample = build_sample("bkg", [control_yield], build_modifier("k", "normfactor"))
        control_count = max(int(rng.poisson(control_yield)), 1)
        channels["CR"] = ([control_count], [control_sample])
    counts = rng.poisson(background + rng.choice([0, 0, 0.5, 1.5]) * signal)
    samples = [
        build_sample("sig", signal.tolist(), *signal_modifiers),
        build_sample("bkg", background.tolist(), *background_modifiers),
    ]
    channels["SR"] = (counts.tolist(), samples)
    return build_workspace(channels)


def generate_large_uncertainty_workspace(seed):
    """Return up to eight counting channels, each with a log-normal uncertainty of 5 to 70%."""
    rng = np.random.default_rng([seed, 2])
    event_scale = 10 ** rng.uniform(0.5, 3)
    efficiency = 1 + rng.uniform(0.02, 0.6)
    uncertainty_scale = rng.uniform(0.1, 0.7)
    channels = {}
    for index in range(rng.integers(1, 9)):
        background = event_scale * rng.uniform(0.3, 3)
        uncertainty = uncertainty_scale * rng.uniform(0.5, 1)
        total_uncertainty = np.hypot(np.sqrt(background), uncertainty * background)
        signal = total_uncertainty * rng.uniform(0.3, 1)
        signal_modifiers = (
            build_modifier("mu", "normfactor"),
            build_normsys("efficiency", efficiency, 1 / efficiency),
        )
        background_modifier = build_normsys(f"syst_{index}", 1 + uncertainty, 1 / (1 + uncertainty))
        samples = [
            build_sample("sig", [signal], *signal_modifiers),
            build_sample("bkg", [background], background_modifier),
        ]
        count = rng.poisson(background * (1 + uncertainty) ** rng.normal())
        channels[f"SR{index}"] = ([int(count)], samples)
    return build_workspace(channels)
