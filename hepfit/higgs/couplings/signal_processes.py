"""The production mode and decay of a workspace's samples, from their names."""

from collections.abc import Mapping
from dataclasses import dataclass

from hepfit.errors import InputError
from hepfit.higgs.standard_model.processes import DECAYS, PRODUCTIONS, Process
from hepfit.workspace.schema import Workspace, format_location

# A binned workspace may have separate samples for these parts of a production mode.
PARENT_MODES = {"ggZH": "ZH", "qqZH": "ZH", "tHq": "tH", "tHW": "tH"}

_COMBINE_PRODUCTIONS = {"ggH": "ggF", "qqH": "VBF", "WPlusH": "WH", "WMinusH": "WH"}
_COMBINE_DECAYS = {
    "hbb": "bb",
    "hww": "WW",
    "hzz": "ZZ",
    "htt": "tautau",
    "hmm": "mumu",
    "hgg": "gammagamma",
    "hzg": "Zgamma",
    "hcc": "cc",
    "hgluglu": "gg",
}
_EXPECTED_NAME = "<production>_<decay>, such as ggF_gammagamma"


@dataclass(frozen=True, slots=True)
class SignalProcess:
    """A signal sample in one channel."""

    channel: str
    sample: str
    production: str
    decay: str
    sqrt_s: float


def parse_sample_name(name: str) -> Process | None:
    """Parse <production>_<decay>[_<anything>], or a Combine name such as qqH_8TeV_hgg."""
    production, *tokens = name.split("_")
    if not tokens:
        return None
    production = _COMBINE_PRODUCTIONS.get(production, production)
    combine_decays = [_COMBINE_DECAYS[token] for token in tokens if token in _COMBINE_DECAYS]
    decay = combine_decays[0] if combine_decays else tokens[0]
    if PARENT_MODES.get(production, production) in PRODUCTIONS and decay in DECAYS:
        return production, decay
    return None


def find_signal_processes(
    workspace: Workspace, channel_energies: Mapping[str, float]
) -> list[SignalProcess]:
    """Return the samples named after a process, and reject any other sample that has the POI."""
    signals = []
    for channel in workspace.channels:
        sqrt_s = channel_energies[channel.name]
        for sample in channel.samples:
            process = parse_sample_name(sample.name)
            normfactors = sample.modifiers.get("normfactor")
            if process is not None:
                production, decay = process
                signals.append(SignalProcess(channel.name, sample.name, production, decay, sqrt_s))
            elif normfactors is not None and workspace.measurement.poi in normfactors.names:
                raise InputError(
                    f"{format_location(channel.name, sample.name)} has the POI, so its name must "
                    f"be {_EXPECTED_NAME}; rename it with pyhf rename"
                )
    if not signals:
        raise InputError(f"expected a sample named {_EXPECTED_NAME}, got none")
    return signals
