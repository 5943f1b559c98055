"""Loading of Higgs data and a coupling model as a `Model`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hepfit.errors import InputError
from hepfit.files import FilePath
from hepfit.formatting import format_name_list
from hepfit.higgs.couplings.models import CouplingModel
from hepfit.higgs.couplings.workspace_analysis import build_coupling_model
from hepfit.higgs.measurements.datasets import (
    DEFAULT_ENERGY,
    DataSet,
    DatasetSources,
    collect_dataset_warnings,
    read_datasets,
)
from hepfit.higgs.measurements.theory_uncertainties import THEORY_PREFIX, TheoryUncertaintyOptions
from hepfit.higgs.measurements.workspaces import encode_datasets
from hepfit.higgs.reconstruction.searches import BUNDLED_LIMIT_TABLES, reconstruct
from hepfit.higgs.standard_model.constants import HIGGS_MASS
from hepfit.higgs.standard_model.reference import validate_energy
from hepfit.higgs.treatment_selection import TheoryRequest
from hepfit.inference.fitting.maximum_likelihood import fit
from hepfit.inference.fitting.treatment import TreatmentLike
from hepfit.likelihood.model import Model, compile_model
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.theory.closed_forms import ScaledQuantity
from hepfit.validation import validate_float, validate_strings
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.analysis_file import read_analysis
from hepfit.workspace.parser import parse_workspace
from hepfit.workspace.schema import Workspace

# d'Agostini's bias gets a warning if it lowers the common signal strength by this fraction.
_MIN_REPORTED_BIAS = 0.02
# A workspace states its mass and energy rounded to six significant digits.
_STATED_VALUE_TOLERANCE = 1e-3


def load(
    data: DatasetSources | Model,
    model: str = "mu",
    theory: TreatmentLike | None = None,
    *,
    correlation: str | None = None,
    inflation: float | None = None,
    scaled: ScaledQuantity | None = None,
    half_width: float | None = None,
    theory_parameters: Sequence[str] | None = None,
    bsm_width: bool = False,
    free_loops: Sequence[str] = (),
    analysis: FilePath | Mapping[str, Any] | Analysis | None = None,
    sqrt_s: float | None = None,
    mass: float | None = None,
) -> Model:
    """Load Higgs data with a coupling model and a treatment of their theory uncertainties.

    Args:
        data: The name of a bundled set, the path of a CSV table, a `read_table` result, or a list
            of these to combine. Alternatively "cms-2011", "atlas-2011", or a model from
            `hepfit.load` whose signal samples are named `<production>_<decay>`; these keep their
            own uncertainties.
        model: "mu" (the default), "mu-production", "mu-decay", "kv-kf", "kappas",
            "kappas-effective", "kg-kgamma", "a-c", "mchm4", "mchm5" or "custom".
        theory: A treatment from `hepfit.theory`, its name, or "published" for the uncertainties as
            they were published. The default for signal strengths is "profile".
        correlation: The theory parameters: "sources", "principal-components", "two-groups",
            "one-group" or "uncorrelated"; for a bias also "two-groups-unsigned" or
            "one-group-unsigned". The default is "sources" from 13 TeV, and "two-groups" below that
            energy, for a bias and for a flat prior.
        inflation: A factor on the theory uncertainties that are added. The default is 1.
        scaled: What the theory uncertainties scale: "prediction" (the default), or "measurement"
            as in the paper of Fichet and Moreau.
        half_width: For a treatment given by name, the half-width of its range in standard
            deviations. The default is sqrt(3) for a flat prior and 1 for a bias.
        theory_parameters: For a treatment given by name, the names or patterns of its parameters,
            by default "theory*". All other parameters are profiled.
        bsm_width: Add BR_BSM, the branching ratio to invisible or undetected states. The default
            is False.
        free_loops: The loop-induced couplings to free in the model "kappas": any of "g", "gamma"
            and "Zgamma". The default is none.
        analysis: An analysis file, or its content, with more formulas and parameters. A formula
            replaces the model's parameter or formula of the same name.
        sqrt_s: The collision energy in TeV of a model from `hepfit.load`. The default is the
            energy that the workspace states, or else 13.
        mass: The Higgs mass in GeV for a model from `hepfit.load` or for the 2011 data. The default
            is the mass that the workspace states, or else 125.

    Returns:
        A model whose POIs are the parameters of the coupling model.

    Raises:
        InputError: The data or an argument is invalid, an argument does not apply to this kind of
            data, or theory uncertainties could be counted twice.
    """
    coupling_model = CouplingModel(model, bsm_width, validate_strings(free_loops, "`free_loops`"))
    merged_analysis = read_analysis(analysis)
    if isinstance(data, Model):
        merged_analysis = _merge_analysis(data.workspace.analysis, merged_analysis)
    theory_request = TheoryRequest.from_arguments(
        theory,
        merged_analysis.theory,
        parameters=theory_parameters,
        half_width=half_width,
        correlation=correlation,
        inflation=inflation,
        scaled=scaled,
    )
    loader = _ModelLoader(coupling_model, merged_analysis, theory_request)

    if isinstance(data, Model):
        return loader.load_workspace(data, mass, sqrt_s)
    if table_names := _select_limit_tables(data):
        reconstruction = reconstruct(table_names, HIGGS_MASS if mass is None else mass)
        return loader.load_workspace(parse_workspace(reconstruction.workspace()), mass, sqrt_s)
    if sqrt_s is not None:
        raise InputError("`sqrt_s` cannot be used with signal strengths; pass it to read_table")
    if mass is not None:
        raise InputError("`mass` cannot be used with signal strengths, which are for 125 GeV")
    return loader.load_datasets(read_datasets(data))


def _merge_analysis(base: Analysis, override: Analysis) -> Analysis:
    # The model may have read the same file already, from beside its workspace.
    other_scales = tuple(scale for scale in base.scales if scale not in override.scales)
    return replace(base, scales=other_scales).merge_overrides(override)


def _select_limit_tables(data: DatasetSources) -> list[str]:
    """Return the names of the bundled tables of limits in `data`."""
    sources = data if isinstance(data, list | tuple) else [data]
    names = [str(source) for source in sources if source in BUNDLED_LIMIT_TABLES]
    if 0 < len(names) < len(sources):
        raise InputError(f"{names[0]} is a table of limits, which combines only with other limits")
    return names


@dataclass(frozen=True, slots=True)
class _ModelLoader:
    coupling_model: CouplingModel
    analysis: Analysis
    theory_request: TheoryRequest

    def load_workspace(
        self, source: Model | Workspace, mass: float | None, sqrt_s: float | None
    ) -> Model:
        """Apply the coupling model to a workspace, which keeps its own uncertainties."""
        model_treatment = source.theory if isinstance(source, Model) else None
        treatment = self.theory_request.resolve_workspace_treatment(model_treatment)
        workspace = source.workspace if isinstance(source, Model) else source
        workspace = replace(workspace, analysis=self.analysis)
        mass = _merge_stated_value("mass", mass, workspace.mass, "GeV")
        sqrt_s = _merge_stated_value("sqrt_s", sqrt_s, workspace.sqrt_s, "TeV")
        energy = validate_energy(DEFAULT_ENERGY if sqrt_s is None else sqrt_s, "`sqrt_s`")
        energies = {channel.name: energy for channel in workspace.channels}
        model = build_coupling_model(source, self.coupling_model, self.analysis, energies, mass)
        return model.with_theory(treatment)

    def load_datasets(self, datasets: Sequence[DataSet]) -> Model:
        """Encode signal strengths as a workspace, and apply the coupling model to it."""
        request = self.theory_request
        warnings = collect_dataset_warnings(datasets)
        unflagged_names = [dataset.name for dataset in datasets if not dataset.has_theory_flags]
        if unflagged_names and request.theory is None and not request.uncertainty_arguments:
            request = replace(request, theory="published")
            message = (
                f"{format_name_list(unflagged_names)} does not state whether its uncertainties "
                "include those of the SM prediction, so they are fitted as published"
            )
            warnings.append(
                ResultWarning(WarningCode.UNKNOWN_THEORY_CONTENT, message, unflagged_names)
            )
        treatment = request.resolve_dataset_treatment()
        options = request.build_uncertainty_options(treatment)
        encoding = encode_datasets(datasets, options)
        if options is not None and options.scaled == "measurement" and not options.bias:
            warnings += _collect_dagostini_warnings(datasets, options)

        workspace = parse_workspace(encoding.raw_workspace, warnings=tuple(warnings))
        model = build_coupling_model(
            workspace, self.coupling_model, self.analysis, encoding.channel_energies
        )
        if any(name.startswith(THEORY_PREFIX) for name in model.parameters.slices):
            return model.with_theory(treatment)
        if treatment is not None and request.is_explicit:
            raise InputError(
                "there are no theory uncertainties for these data; pass `theory='published'`"
            )
        return model


def _merge_stated_value(
    name: str, argument: float | None, stated_value: float | None, unit: str
) -> float | None:
    """Return `argument` if it agrees with the workspace, or the workspace's value without it."""
    if argument is None:
        return stated_value
    value = validate_float(argument, f"`{name}`")
    if stated_value is not None and abs(value - stated_value) > _STATED_VALUE_TOLERANCE:
        raise InputError(f"the workspace is for {stated_value:g} {unit}, but `{name}` is {value:g}")
    return value


def _collect_dagostini_warnings(
    datasets: Sequence[DataSet], options: TheoryUncertaintyOptions
) -> list[ResultWarning]:
    """Warn if scaling the measurements down, which also shrinks their scatter, biases the fit."""
    biased_mu = _fit_common_strength(datasets, options)
    unbiased_mu = _fit_common_strength(datasets, replace(options, scaled="prediction"))
    if unbiased_mu - biased_mu <= _MIN_REPORTED_BIAS * unbiased_mu:
        return []
    message = (
        f"scaling the measurements moves a common strength from {unbiased_mu:.3f} to "
        f"{biased_mu:.3f} (d'Agostini's bias)"
    )
    return [ResultWarning(WarningCode.DAGOSTINI_BIAS, message)]


def _fit_common_strength(datasets: Sequence[DataSet], options: TheoryUncertaintyOptions) -> float:
    workspace = parse_workspace(encode_datasets(datasets, options).raw_workspace)
    return fit(compile_model(workspace))["mu"].value
