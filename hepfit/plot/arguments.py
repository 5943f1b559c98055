"""Validation of the arguments of plot functions."""

from collections.abc import Mapping

from hepfit.errors import InputError
from hepfit.plot.labels import escape_mathtext
from hepfit.validation import validate_integer

_MAX_PLOTTED_PARAMETER_COUNT = 3000


def require_result_type(result: object, result_type: type | tuple[type, ...], source: str) -> None:
    """Raise unless `result` has the type that the function named `source` returns."""
    if not isinstance(result, result_type):
        raise InputError(f"expected a result of {source}, got a {type(result).__name__}")


def validate_labeled_results[T](
    results: T | Mapping[str, T], result_type: type[T], source: str
) -> dict[str, T]:
    """Return the results by their escaped labels. A single result gets the empty label."""
    results_by_label = results if isinstance(results, Mapping) else {"": results}
    if not results_by_label:
        raise InputError(f"expected a result of {source}, got an empty mapping")
    for result in results_by_label.values():
        require_result_type(result, result_type, source)
    return {escape_mathtext(label): result for label, result in results_by_label.items()}


def validate_max_parameters(max_parameters: int) -> int:
    """Return the argument `max_parameters` of a plot function, or raise."""
    return validate_integer(max_parameters, "`max_parameters`", 1, _MAX_PLOTTED_PARAMETER_COUNT)
