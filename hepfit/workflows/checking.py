"""Run all checks of a model, including the checks that are too slow for every `load`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, override

from hepfit.errors import InputError
from hepfit.inference.fitting.fitter import Fitter
from hepfit.likelihood.checks import count_same_sign_variations
from hepfit.likelihood.model import Model, compile_model, require_model
from hepfit.minimize.options import FitLevel, MinimizerOptions
from hepfit.results.base import Result
from hepfit.results.tables import Table
from hepfit.results.warnings import deduplicate_warnings


@dataclass(frozen=True, kw_only=True, repr=False)
class Check(Result):
    """The summary of a workspace that passed all checks.

    Attributes:
        channel_count: The number of channels.
        bin_count: The number of bins in all channels.
        parameter_count: The number of parameters, with each bin of a per-bin parameter.
        same_sign_counts: The number of variations whose up and down shifts have the same sign, for
            each parameter with such variations.
    """

    channel_count: int
    bin_count: int
    parameter_count: int
    same_sign_counts: Mapping[str, int]

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {
            "valid": True,
            "channels": self.channel_count,
            "bins": self.bin_count,
            "parameters": self.parameter_count,
            "same_side": dict(self.same_sign_counts),
        }

    @override
    def build_tables(self) -> list[Table]:
        counts = [str(self.channel_count), str(self.bin_count), str(self.parameter_count)]
        tables = [Table("The workspace is valid", ["channels", "bins", "parameters"], [counts])]
        if self.same_sign_counts:
            rows = [[name, str(count)] for name, count in self.same_sign_counts.items()]
            title = "Variations whose up and down shifts have the same sign"
            tables.append(Table(title, ["parameter", "count"], rows))
        return tables


def check(model: Model) -> Check:
    """Check what `load` does not: the other measurements, the data, and pyhf's schema.

    Args:
        model: The model returned by `load`.

    Returns:
        The size of the workspace, with the warnings of all its measurements.

    Raises:
        InputError: Another measurement is invalid, the observed data have zero likelihood, or the
            workspace violates pyhf's schema.
    """
    require_model(model)
    workspace = model.workspace
    warnings = list(model.warnings)
    for measurement in workspace.measurements:
        if measurement is not workspace.measurement:
            warnings += compile_model(replace(workspace, measurement=measurement)).warnings
    _require_feasible_data(model)
    _require_pyhf_schema(workspace.source.to_json())
    return Check(
        channel_count=len(workspace.channels),
        bin_count=model.bin_count,
        parameter_count=len(model.parameters),
        same_sign_counts=count_same_sign_variations(model.likelihood),
        warnings=deduplicate_warnings(warnings),
        source=workspace.source,
    )


def _require_feasible_data(model: Model) -> None:
    fitter = Fitter(model, MinimizerOptions(optimizer="newton", search="off"))
    data = model.data[None]
    start_points = model.parameters.start[None]
    minimum = fitter.fit_batch(data, fitter.build_bounds(), start_points, FitLevel.LOCAL)
    if minimum.is_infeasible[0]:
        raise fitter.build_fit_error(data, minimum, 0)


def _require_pyhf_schema(raw_workspace: dict[str, Any]) -> None:
    import pyhf  # takes longer than most fits

    try:
        pyhf.schema.validate(raw_workspace, "workspace.json", version="1.0.0")
    except pyhf.exceptions.InvalidSpecification as error:
        pointer = "/".join(map(str, error.parent.absolute_path))
        raise InputError(f"pyhf's schema rejects /{pointer}: {error.parent.message:.200}") from None
