"""The combination of a coupling model with a workspace and with the user's analysis."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from hepfit.errors import InputError
from hepfit.higgs.couplings.models import CouplingModel
from hepfit.higgs.couplings.signal_processes import find_signal_processes
from hepfit.higgs.standard_model.reference import get_reference
from hepfit.likelihood.model import Model, compile_model
from hepfit.workspace.analysis import Analysis, ParameterOverrides
from hepfit.workspace.analysis_file import read_analysis
from hepfit.workspace.schema import Workspace


def build_coupling_model(
    source: Workspace | Model,
    coupling_model: CouplingModel,
    analysis: Analysis,
    channel_energies: Mapping[str, float],
    mass: float | None = None,
) -> Model:
    """Compile `source` with the formulas of `coupling_model`, which `analysis` can override."""
    if coupling_model.name == "mu":
        return _apply_analysis(source, analysis)
    workspace = source.workspace if isinstance(source, Model) else source
    if coupling_model.name == "custom":
        if not analysis.scales:
            raise InputError("the model custom requires `analysis` with at least one [[scale]]")
        model_analysis = Analysis()
    else:
        signals = find_signal_processes(workspace, channel_energies)
        raw_analysis = coupling_model.build_raw_analysis(signals, partial(get_reference, mass=mass))
        model_analysis = read_analysis(raw_analysis)
    model = _apply_analysis(source, _merge_analyses(model_analysis, analysis, workspace))
    coupling_names = [
        name
        for name, modifier_types in model.parameters.types.items()
        if modifier_types == ("formula",) and name not in workspace.measurement.settings
    ]
    return model.with_parameters(pois=analysis.pois or coupling_names)


def _apply_analysis(source: Workspace | Model, analysis: Analysis) -> Model:
    if isinstance(source, Model):
        return source.with_analysis(analysis)
    return compile_model(replace(source, analysis=analysis))


def _merge_analyses(base: Analysis, override: Analysis, workspace: Workspace) -> Analysis:
    """Merge two analyses, in which a formula replaces a parameter of its name and vice versa."""
    parameters = {
        name: settings
        for name, settings in base.parameters.items()
        if name not in override.formulas
    }
    # The formulas scale the signal, so the workspace's own signal strength stays at 1.
    poi = workspace.measurement.poi
    normfactor_samples = workspace.iter_modified_samples("normfactor")
    if any(poi in normfactors.names for _, _, normfactors in normfactor_samples):
        parameters[poi] = ParameterOverrides(start=1.0, fixed=True)
    for name, settings in override.parameters.items():
        parameters[name] = parameters.get(name, settings).merge_overrides(settings)
    formulas = {
        name: formula for name, formula in base.formulas.items() if name not in override.parameters
    }
    return replace(
        override,
        parameters=parameters,
        formulas=formulas | dict(override.formulas),
        scales=base.scales + override.scales,
    )
