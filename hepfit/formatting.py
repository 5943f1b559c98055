"""Numbers and lists of names as text, for messages and tables."""

import difflib
import math
from collections.abc import Iterable

_MISSING_NUMBER = "-"
_MAX_SUGGESTED_NAME_COUNT = 8
# An uncertainty below this fraction of its value is rounding noise.
_MIN_RELATIVE_UNCERTAINTY = 1e-6
# Smaller numbers are written in scientific notation.
_MIN_FIXED_POINT_MAGNITUDE = 1e-4


def format_name_list(names: Iterable[str], max_count: int = 4) -> str:
    """Return "a, b and c", or "a, b, c and 12 more" for more than `max_count` names."""
    items = list(names)
    if len(items) > max_count:
        omitted_count = len(items) - max_count + 1
        items[max_count - 1 :] = [f"{omitted_count} more"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def format_unknown_name_error(kind: str, name: object, valid_names: Iterable[str]) -> str:
    """Return the message for an unknown name, with the closest valid name or a list of them."""
    names_by_lower_case = {valid_name.lower(): valid_name for valid_name in valid_names}
    message = f"there is no {kind} named {name!r}"
    close_matches = difflib.get_close_matches(str(name).lower(), names_by_lower_case, n=1)
    if close_matches:
        return f"{message}; did you mean {names_by_lower_case[close_matches[0]]!r}?"
    if names_by_lower_case:
        choices = format_name_list(names_by_lower_case.values(), _MAX_SUGGESTED_NAME_COUNT)
        return f"{message}; choose from {choices}"
    return message


def escape_control_characters(text: str) -> str:
    """Escape non-printable characters, so that a user's name cannot control the terminal."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def format_number(value: float | None) -> str:
    """Return four significant digits, or a dash for a missing or non-finite value."""
    if value is None or not math.isfinite(value):
        return _MISSING_NUMBER
    return f"{value:#.4g}".rstrip(".")


def format_decimals(value: float | None, decimal_count: int, sign: str = "") -> str:
    """Round to `decimal_count` decimals, which may be negative; `sign` is as in `format`."""
    if value is None or not math.isfinite(value):
        return _MISSING_NUMBER
    rounded_value = round(value, decimal_count)
    return f"{rounded_value:{sign}z.{max(decimal_count, 0)}f}"


def format_percentage(probability: float) -> str:
    """Return a probability in percent, without trailing zeros: 0.95 gives "95%"."""
    return f"{100 * probability:.10g}%"


def compute_decimal_count(uncertainty: float) -> int:
    """Return the number of decimals that gives `uncertainty` two significant digits."""
    # Round first, so that 0.999 has the decimals of 1.0.
    rounded_uncertainty = float(f"{uncertainty:.1e}")
    return 1 - math.floor(math.log10(rounded_uncertainty))


def format_to_uncertainty(value: float, uncertainty: float | None) -> str:
    """Round `value` to the second significant digit of `uncertainty`."""
    if uncertainty is None or uncertainty == 0 or not math.isfinite(uncertainty):
        return f"{value:.6g}"
    return format_decimals(value, compute_decimal_count(uncertainty))


def format_with_uncertainty(value: float | None, uncertainty: float | None) -> str:
    """Return "value ± uncertainty", or only the value if the uncertainty is missing or zero."""
    if value is None or uncertainty is None:
        return format_number(value)
    if not _MIN_RELATIVE_UNCERTAINTY * abs(value) < uncertainty < math.inf:
        return format_number(value)
    if max(abs(value), uncertainty) < _MIN_FIXED_POINT_MAGNITUDE:
        return f"{value:.2e} ± {uncertainty:.1e}"
    value_text = format_to_uncertainty(value, uncertainty)
    uncertainty_text = format_to_uncertainty(uncertainty, uncertainty)
    return f"{value_text} ± {uncertainty_text}"
