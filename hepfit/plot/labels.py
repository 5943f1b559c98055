"""Users' names as plot labels."""

from collections import Counter
from collections.abc import Iterable

from hepfit.formatting import escape_control_characters

SMALL_FONT_SIZE = 11  # points
DELTA_TWICE_NLL_LABEL = r"$-2\,\Delta \ln L$"
CLS_LABEL = r"$\mathrm{CL_s}$"

_DEFAULT_MAX_NAME_LENGTH = 48
# Names that would become equal are kept whole, up to this multiple of the maximum length.
_AMBIGUOUS_NAME_LENGTH_FACTOR = 4
_POINTS_PER_INCH = 72
_CHARACTER_WIDTH = 0.55  # average, as a fraction of the font size
_UPPER_CASE_EXTRA_WIDTH = 0.4  # as a fraction of `_CHARACTER_WIDTH`
_COUPLING_SUBSCRIPTS = {
    "gamma": r"\gamma",
    "Zgamma": r"Z\gamma",
    "tau": r"\tau",
    "mu": r"\mu",
    **{letter: letter for letter in "VFWZtbg"},
}


def escape_mathtext(name: str) -> str:
    """Escape a name so that Matplotlib prints it literally."""
    label = escape_control_characters(name).replace("$", r"\$")
    if name.startswith("_"):
        return f" {label}"  # a legend omits labels that start with an underscore
    return label


def abbreviate_names(names: Iterable[str], max_length: int = _DEFAULT_MAX_NAME_LENGTH) -> list[str]:
    """Return escaped labels, in which an ellipsis replaces the middle of long names."""
    full_names = list(names)
    short_names = [_truncate_middle(name, max_length) for name in full_names]
    occurrence_counts = Counter(short_names)
    labels = []
    for full_name, short_name in zip(full_names, short_names, strict=True):
        is_ambiguous = occurrence_counts[short_name] > 1
        can_keep_whole = len(full_name) < _AMBIGUOUS_NAME_LENGTH_FACTOR * max_length
        labels.append(escape_mathtext(full_name if is_ambiguous and can_keep_whole else short_name))
    return labels


def _truncate_middle(name: str, max_length: int) -> str:
    if len(name) <= max_length:
        return name
    half_length = max_length // 2
    return f"{name[: half_length - 1]}…{name[-half_length:]}"


def estimate_label_inches(labels: Iterable[str]) -> float:
    """Estimate the width of the longest label in the small font."""
    character_counts = (
        len(label) + _UPPER_CASE_EXTRA_WIDTH * sum(map(str.isupper, label)) for label in labels
    )
    character_inches = _CHARACTER_WIDTH * SMALL_FONT_SIZE / _POINTS_PER_INCH
    return character_inches * max(character_counts, default=0)


def format_parameter_label(parameter: str) -> str:
    """Typeset the name of a Higgs coupling, and escape any other name."""
    prefix, _, particle = parameter.partition("_")
    if prefix == "kappa" and particle in _COUPLING_SUBSCRIPTS:
        return rf"$\kappa_{{{_COUPLING_SUBSCRIPTS[particle]}}}$"
    return escape_mathtext(parameter)
