"""Make pyhf workspaces from ROOT files, HistFactory XML and datacards."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, override

from hepfit.errors import HepfitError
from hepfit.files import FilePath, format_path, read_toml, translate_memory_error
from hepfit.formats.pyhf_json import SavedFiles, write_specification
from hepfit.formats.reader import ReaderOptions
from hepfit.formatting import format_name_list, format_number, format_with_uncertainty
from hepfit.inference.fitting.maximum_likelihood import fit
from hepfit.likelihood.model import Model
from hepfit.loading import load, read_specification
from hepfit.results.base import Result
from hepfit.results.tables import Table
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.specification import Specification


@dataclass(frozen=True, kw_only=True, repr=False)
class Built(Result):
    """A workspace with the content of its analysis file. `hepfit.load` accepts it directly.

    Attributes:
        specification: The workspace and the analysis settings, with the paths of their inputs.
        model: The compiled model.
        written_paths: The files that the command line wrote; empty otherwise.
    """

    specification: Specification
    model: Model
    written_paths: tuple[str, ...] = ()

    @property
    def workspace(self) -> Any:
        """The pyhf workspace, as a dict."""
        return self.specification.workspace

    @property
    def analysis(self) -> dict[str, Any]:
        """The content of the analysis file, as a dict."""
        return self.specification.analysis

    def save(
        self, path: FilePath, analysis_path: FilePath | None = None, *, overwrite: bool = False
    ) -> list[str]:
        """Write the workspace and, if it has analysis settings, the analysis file.

        An edited analysis file is kept if the generated content is the same as before.

        Args:
            path: The workspace file; the suffix .gz compresses it.
            analysis_path: The analysis file; by default NAME.analysis.toml beside NAME.json.
            overwrite: Whether to discard any edits to these files. Default False.

        Returns:
            The paths that were written.

        Raises:
            InputError: An edit would be lost, or a path is one of the model's inputs.
        """
        files = write_specification(self.specification, path, analysis_path, overwrite=overwrite)
        return list(files.written_paths)

    def with_saved_files(self, files: SavedFiles) -> Self:
        """Describe the model on disk, where a kept analysis file may blind bins.

        Args:
            files: The paths that were written and kept.

        Returns:
            A copy that lists the written paths and applies a kept analysis file.
        """
        result = replace(self, written_paths=files.written_paths)
        if not files.kept_paths:
            return result
        measurement = self.model.workspace.measurement.name
        model = load(self.workspace, measurement=measurement, analysis=files.kept_paths[0])
        message = f"{format_name_list(files.kept_paths)} was edited, and is not overwritten"
        warning = ResultWarning(WarningCode.EDITED_FILE_KEPT, message, files.kept_paths)
        warnings = (*self.specification.warnings, *model.warnings, warning)
        return replace(result, model=model, warnings=warnings, source=model.workspace.source)

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        return {
            "channels": len(self.model.workspace.channels),
            "bins": self.model.bin_count,
            "parameters": len(self.model.parameters),
            "written": self.written_paths,
        }

    @override
    def build_tables(self) -> list[Table]:
        rows = [
            [
                channel.name,
                str(channel.bin_count),
                str(len(channel.samples)),
                format_number(sum(sum(sample.nominal) for sample in channel.samples)),
                _format_total_count(channel.observed),
            ]
            for channel in self.model.workspace.channels
        ]
        title = "Workspace"
        if self.written_paths:
            title = f"Wrote {format_name_list(self.written_paths)}"
        return [Table(title, ["channel", "bins", "samples", "nominal", "observed"], rows)]


def _format_total_count(counts: Sequence[float] | None) -> str:
    if counts is None or math.isnan(sum(counts)):
        return "blind"
    return format_number(sum(counts))


@dataclass(frozen=True, kw_only=True, repr=False)
class Conversion(Built):
    """A converted model, with the settings that its pyhf JSON lacks without the analysis file.

    Attributes:
        beyond_pyhf: A description of each setting that only the analysis file holds.
        best_fit: The fitted POI with those settings ("poi_hat", "error") and without them
            ("json_poi_hat", "json_error"), and the "shift" between the two. It is empty if there
            are no such settings, or if the fits cannot be compared.
    """

    beyond_pyhf: tuple[str, ...]
    best_fit: Mapping[str, float | None]

    @override
    def with_saved_files(self, files: SavedFiles) -> Self:
        result = super().with_saved_files(files)
        # The fits used counts that a kept analysis file may blind.
        return replace(result, best_fit={}) if files.kept_paths else result

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        fields = {"beyond_pyhf": self.beyond_pyhf, "best_fit": dict(self.best_fit)}
        return super()._to_json_fields() | fields

    @override
    def build_tables(self) -> list[Table]:
        tables = super().build_tables()
        if self.beyond_pyhf:
            rows = [[description] for description in self.beyond_pyhf]
            tables.append(Table("Only in the analysis file", ["setting"], rows))
        return tables


def build(config: FilePath | Mapping[str, Any]) -> Built:
    """Make a workspace from histograms and trees.

    Args:
        config: The configuration, as a TOML file or a dict with the same content. Relative paths
            start from the file's directory or, for a dict, from the working directory. In a dict,
            a "histogram" may also be a ``hist`` object or an array.

    Returns:
        The workspace, with its bin edges and labels as analysis settings.

    Raises:
        InputError: The configuration is invalid, an input is missing or corrupt, the binnings
            differ, or an expression is ambiguous.
    """
    # `convert` needs none of the modules behind these imports.
    from hepfit.formats.builder.assembly import build_specification
    from hepfit.formats.builder.config import parse_build_config

    content: Mapping[str, Any]
    config_paths: list[FilePath] = []
    if isinstance(config, Mapping):
        content = config
        location = "config"
        directory = Path()
    else:
        content = read_toml(config)
        location = format_path(config)
        directory = Path(config).parent
        config_paths.append(config)
    with translate_memory_error(location):
        specification = build_specification(parse_build_config(content, location), directory)
    specification = specification.with_input_paths([*config_paths, *specification.input_paths])
    model = load(specification)
    return Built(
        specification=specification,
        model=model,
        warnings=model.warnings,
        source=model.workspace.source,
    )


def convert(
    source: FilePath,
    measurement: str | None = None,
    *,
    mass: float | None = None,
    basedir: FilePath | None = None,
    mounts: Mapping[FilePath, FilePath] | None = None,
) -> Conversion:
    """Convert HistFactory XML or a datacard to pyhf JSON and an analysis file.

    Args:
        source: A top-level XML file or a datacard.
        measurement: The measurement whose settings the analysis file holds; by default the first.
        mass: The value of ``$MASS`` in a datacard, required if the datacard uses it.
        basedir: The directory in which the paths in `source` are resolved first; by default the
            working directory.
        mounts: For files that have moved: a mapping from each local directory to the directory
            that `source` names instead. By default empty.

    Returns:
        The workspace and its analysis settings, with the effect of those settings on the fit.

    Raises:
        InputError: An input is missing or malformed, or the model cannot be represented.
    """
    options = ReaderOptions(measurement=measurement, mass=mass, basedir=basedir, mounts=mounts)
    specification = read_specification(source, options)
    model = load(specification, measurement=measurement)
    descriptions = _describe_analysis_only_settings(model.workspace.analysis)
    warnings = list(model.warnings)
    best_fit: dict[str, float | None] = {}
    if descriptions:
        best_fit, effect = _compare_best_fits(model, specification.workspace, measurement)
        message = (
            f"the JSON alone lacks {'; '.join(descriptions)}. {effect}; keep the analysis file "
            "beside it"
        )
        warnings.append(ResultWarning(WarningCode.INCOMPLETE_JSON_EXPORT, message))
    return Conversion(
        specification=specification,
        model=model,
        beyond_pyhf=tuple(descriptions),
        best_fit=best_fit,
        warnings=tuple(warnings),
        source=model.workspace.source,
    )


def _describe_analysis_only_settings(analysis: Analysis) -> list[str]:
    scaled_samples = [name for scale in analysis.scales for name in scale.samples]
    sample_range_names = [name for name, _, _ in analysis.sample_interpolation_ranges]
    range_names = [*analysis.interpolation_ranges, *sample_range_names]
    names_by_description = {
        "the constraints of": list(analysis.constraints),
        "the settings of": list(analysis.parameters),
        "the formulas that scale": list(dict.fromkeys(scaled_samples)),
        "the yield dependence of the MC uncertainties": list(analysis.yield_dependent_staterrors),
        "the interpolation range of": list(dict.fromkeys(range_names)),
        "the parameters of interest": list(analysis.pois),
        "the groups": list(analysis.groups),
    }
    descriptions = [
        f"{description} {format_name_list(names)}"
        for description, names in names_by_description.items()
        if names
    ]
    if analysis.interpolation != Analysis().interpolation:
        descriptions.append("Combine's interpolation of normalizations")
    if analysis.clips_samples:
        descriptions.append("the clipping of negative samples")
    return descriptions


def _compare_best_fits(
    model: Model, raw_workspace: Any, measurement: str | None
) -> tuple[dict[str, float | None], str]:
    """Fit the POI with and without the analysis settings; return the numbers and a sentence."""
    if model.poi is None:
        return {}, "There is no POI to compare"
    try:
        estimate = fit(model)[model.poi]
        json_estimate = fit(load(raw_workspace, measurement=measurement))[model.poi]
    except (HepfitError, KeyError) as error:
        return {}, f"The best fits cannot be compared ({error})"
    shift = json_estimate.value - estimate.value
    best_fit = {
        "poi_hat": estimate.value,
        "error": estimate.error,
        "json_poi_hat": json_estimate.value,
        "json_error": json_estimate.error,
        "shift": shift,
    }
    text = format_with_uncertainty(estimate.value, estimate.error)
    json_text = format_with_uncertainty(json_estimate.value, json_estimate.error)
    return best_fit, f"That shifts {model.poi} by {shift:+.2g}, from {text} to {json_text}"
