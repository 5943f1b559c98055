"""A simulated workspace with a signal region and a control region."""

from tests.support.simulated import build_modifier, build_normsys, build_sample, build_workspace


def build_two_region_workspace(observed=(135, 92, 1040), settings=()):
    """`observed` has the counts of the two bins of SR, then that of CR."""
    *signal_region_counts, control_region_count = observed
    background_factor = build_modifier("k", "normfactor")
    signal = build_sample(
        "sig", [30, 10], build_modifier("mu", "normfactor"), build_normsys("jes", 1.1, 0.9)
    )
    background = build_sample(
        "bkg",
        [100, 80],
        build_normsys("theory_bkg", 1.08, 0.93),
        background_factor,
        build_modifier("stat", "staterror", [4, 3]),
    )
    control = build_sample("bkg", [1000], background_factor, build_normsys("jes", 1.03, 0.97))
    channels = {
        "SR": (signal_region_counts, [signal, background]),
        "CR": ([control_region_count], [control]),
    }
    return build_workspace(channels, settings)


def allow_negative_poi(workspace):
    """Widen the bounds of mu in place, so that they are not active, and return the workspace."""
    settings = workspace["measurements"][0]["config"]["parameters"]
    settings.append({"name": "mu", "bounds": [[-9, 20]]})
    return workspace
