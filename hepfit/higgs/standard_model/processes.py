"""The production modes and decays of the Higgs boson."""

from collections.abc import Mapping

MAIN_PRODUCTIONS = ("ggF", "VBF", "WH", "ZH", "ttH")
PRODUCTIONS = (*MAIN_PRODUCTIONS, "tH", "bbH")
DECAYS = ("bb", "WW", "gg", "tautau", "cc", "ZZ", "gammagamma", "Zgamma", "mumu")

type Process = tuple[str, str]  # a production mode and a decay
# The fraction of each process in a channel. None stands for the fraction that the SM rates give.
type PartialComposition = Mapping[Process, float | None]


def format_process(process: Process) -> str:
    """Return the name <production>_<decay>."""
    return "_".join(process)
