"""Find and read the analysis file of a JSON workspace: NAME.analysis.toml beside NAME.json."""

import os
from dataclasses import replace
from pathlib import Path

from hepfit.files import STANDARD_INPUT, FilePath, get_analysis_path, read_toml
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.analysis_file import read_analysis
from hepfit.workspace.specification import JsonObject, Specification


def attach_analysis_file(
    specification: Specification, workspace_path: FilePath, override: Analysis
) -> Specification:
    """Add the workspace's analysis file, if it has one, and a warning that names the file."""
    path = _find_analysis_file(workspace_path)
    if path is None:
        return specification
    specification = specification.with_input_paths([*specification.input_paths, path])
    content = _read_without_duplicates(path, override)
    if read_analysis(content).merge_overrides(override) == override:
        return specification
    warning = ResultWarning(
        WarningCode.ANALYSIS_FILE_APPLIED,
        f"the analysis file {path} is applied; --no-analysis ignores it",
        subjects=[path],
    )
    return replace(specification, analysis=content, warnings=(*specification.warnings, warning))


def _find_analysis_file(workspace_path: FilePath) -> str | None:
    """Look beside the path and then, for a symbolic link, beside its target."""
    if workspace_path == STANDARD_INPUT:
        return None
    for path in (workspace_path, Path(workspace_path).resolve()):
        analysis_path = get_analysis_path(path)
        if os.path.lexists(analysis_path):
            return analysis_path
    return None


def _read_without_duplicates(path: str, override: Analysis) -> JsonObject:
    """Return the file's content without the scales and masks that `override` also states.

    `override` may be the same file or an edited copy. Merging concatenates scales and masks, so
    the duplicates would otherwise apply twice.
    """
    analysis = read_analysis(path)
    content = read_toml(path)
    overridden_targets = [(scale.samples, scale.channels) for scale in override.scales]
    if analysis.scales:
        content["scale"] = [
            raw_scale
            for raw_scale, scale in zip(content["scale"], analysis.scales, strict=True)
            if (scale.samples, scale.channels) not in overridden_targets
        ]
    if analysis.mask:
        content["mask"] = [pattern for pattern in analysis.mask if pattern not in override.mask]
    if analysis.blind:
        content["blind"] = [pattern for pattern in analysis.blind if pattern not in override.blind]
    return content
