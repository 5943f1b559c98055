"""Compile a workspace into its parameters and the terms of its likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepfit.errors import InputError
from hepfit.likelihood.checks import (
    collect_model_warnings,
    require_computable_parameters,
    require_consistent_analysis,
)
from hepfit.likelihood.declarations import declare_parameters
from hepfit.likelihood.likelihood import CompiledLikelihood
from hepfit.likelihood.masks import Masks, hide_blinded_counts
from hepfit.likelihood.parameter_settings import build_parameter_table
from hepfit.likelihood.parameters import Parameters
from hepfit.likelihood.prediction.rates import RateModel
from hepfit.results.warnings import ResultWarning
from hepfit.validation import require_unique_names
from hepfit.workspace.schema import Workspace


@dataclass(frozen=True, slots=True)
class CompiledWorkspace:
    """The result of `compile_workspace`.

    Attributes:
        workspace: The input, with NaN for each blinded observation.
        likelihood: The parameters and terms.
        masks: The masked and blinded bins.
        warnings: The reader's warnings, followed by the compiler's warnings.
    """

    workspace: Workspace
    likelihood: CompiledLikelihood
    masks: Masks
    warnings: tuple[ResultWarning, ...]


@np.errstate(all="ignore")  # the checks name any parameter or sample that overflows
def compile_workspace(workspace: Workspace) -> CompiledWorkspace:
    """Compile a workspace, and raise `InputError` if it does not define a valid likelihood."""
    workspace = hide_blinded_counts(workspace)
    warnings = list(workspace.warnings)
    parameters = build_parameter_table(declare_parameters(workspace, warnings), workspace)
    require_computable_parameters(parameters)
    masks = Masks.from_workspace(workspace)
    rate_model = RateModel(workspace, parameters, masks.is_excluded)
    likelihood = CompiledLikelihood(rate_model, parameters, _select_pois(workspace, parameters))
    require_consistent_analysis(workspace, parameters)
    if rate_model.formulas or (rate_model.layout.nominal < 0).any():
        _require_valid_nominal_rates(workspace, likelihood)
    warnings += collect_model_warnings(workspace, likelihood)
    return CompiledWorkspace(workspace, likelihood, masks, (*warnings, *masks.warnings))


def validate_pois(names: Sequence[str], parameters: Parameters) -> tuple[str, ...]:
    """Return `names`, which must be distinct single components."""
    require_unique_names(names, "pois", "parameter")
    for name in names:
        parameters.get_index(name)
    return tuple(names)


def select_tested_poi(workspace: Workspace, pois: Sequence[str]) -> str | None:
    """Return the only POI, or else the measurement's POI if it is among `pois`."""
    if len(pois) == 1:
        return pois[0]
    return workspace.measurement.poi if workspace.measurement.poi in pois else None


def _select_pois(workspace: Workspace, parameters: Parameters) -> tuple[str, ...]:
    if workspace.analysis.pois:
        return validate_pois(workspace.analysis.pois, parameters)
    poi = workspace.measurement.poi
    return (poi,) if poi in parameters.slices else ()


def _require_valid_nominal_rates(workspace: Workspace, likelihood: CompiledLikelihood) -> None:
    """Check the rates at the pre-fit point or, if that check fails, with the POI at 0.

    A signal can interfere destructively, so valid rates without signal suffice.

    Raises:
        InputError: A yield is not finite, or the total of a counting bin is negative.
    """
    point = likelihood.parameters.prefit
    try:
        likelihood.require_valid_rates(point, "before any fit")
    except InputError:
        poi = select_tested_poi(workspace, likelihood.pois)
        if poi is None or not np.isfinite(likelihood.compute_expected_data(point[None])).all():
            raise
        point[likelihood.parameters.get_slice(poi)] = 0.0
        likelihood.require_valid_rates(point, "without signal")
