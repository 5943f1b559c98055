"""Load a model from a path, an object or a bundled name: read, patch and compile."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from hepfit.errors import InputError
from hepfit.files import STANDARD_INPUT, FilePath, format_path, read_json
from hepfit.formats.pyhf_json import PyhfJsonReader
from hepfit.formats.reader import ReaderOptions
from hepfit.formats.registry import read_model_file
from hepfit.formatting import format_name_list
from hepfit.likelihood.model import Model, compile_model
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.workspace.analysis import Analysis, TheorySettings
from hepfit.workspace.analysis_file import read_analysis
from hepfit.workspace.parser import SampleCache, parse_workspace, require_workspace
from hepfit.workspace.patches import (
    PatchName,
    apply_patch,
    find_digest_mismatch,
    index_patches_by_name,
    select_patch,
)
from hepfit.workspace.specification import Specification

JsonSource = FilePath | Mapping[str, Any]
# Parsed JSON, and its name in messages.
type LocatedJson = tuple[Any, str]


def load(
    source: JsonSource | Specification,
    patch: JsonSource | Sequence[Any] | None = None,
    patchset: JsonSource | None = None,
    patch_name: PatchName | None = None,
    measurement: str | None = None,
    analysis: JsonSource | Analysis | None = None,
    *,
    discover_analysis: bool = True,
    verify_digest: bool = True,
    mass: float | None = None,
    basedir: FilePath | None = None,
    mounts: Mapping[FilePath, FilePath] | None = None,
) -> Model:
    """Read, patch, validate and compile a workspace.

    Args:
        source: A pyhf JSON file (optionally ``.gz``, or ``-`` for standard input), a dict, a
            ``pyhf.Workspace``, the name of a bundled data set, a top-level HistFactory XML file,
            a Combine datacard, or the result of `build` or `convert`.
        patch: A JSON patch, as a file or a list of operations, or a list of such patches. By
            default none.
        patchset: A pyhf patchset, as a file or a dict. One of its patches is applied before
            `patch`. By default none.
        patch_name: The patch of `patchset`, by its name or by its values, such as ``(700, 400)``.
            It can be omitted if the patchset has one patch.
        measurement: The name of the measurement; by default the first measurement.
        analysis: An analysis file in TOML, or a dict with the same content. It overrides the
            source's own settings for each name. By default none.
        discover_analysis: Whether to apply NAME.analysis.toml beside the file NAME.json. Default
            True.
        verify_digest: Whether to reject a patchset that was made for another workspace. Default
            True; False gives a warning instead.
        mass: The value of ``$MASS`` in a datacard, required if the datacard uses it.
        basedir: The directory in which the paths in XML or a datacard are resolved first; by
            default the working directory.
        mounts: For XML or a datacard whose files have moved: a mapping from each local directory
            to the directory that the model names instead. By default empty.

    Returns:
        The compiled model, which every fitting function takes.

    Raises:
        InputError: An input is missing, malformed or cannot be represented, or an argument does
            not apply to the format of `source`.
    """
    analysis_override = read_analysis(analysis)
    options = ReaderOptions(
        measurement=measurement,
        mass=mass,
        basedir=basedir,
        mounts=mounts,
        discover_analysis=discover_analysis,
        analysis_override=analysis_override,
    )
    specification = read_specification(source, options)
    raw_workspace = specification.workspace
    require_workspace(raw_workspace)

    patches: list[LocatedJson] = []
    warnings = specification.warnings
    if patchset is not None:
        raw_patchset, location, patchset_warnings = read_patchset(
            patchset, raw_workspace, verify_digest=verify_digest
        )
        patches.append((select_patch(raw_patchset, patch_name, location), location))
        warnings += patchset_warnings
    elif patch_name is not None:
        raise InputError("`patch_name` requires `patchset`")
    elif not verify_digest:
        raise InputError("`verify_digest=False` requires `patchset`")
    patches += read_patches(patch)

    merged_analysis = read_analysis(specification.analysis).merge_overrides(analysis_override)
    return build_patched_model(raw_workspace, patches, measurement, merged_analysis, warnings)


def read_specification(
    source: Any, options: ReaderOptions, *, ignore_unused_options: bool = False
) -> Specification:
    """Read any source of `load`. JSON is not validated, because it may also be a patch."""
    is_path = isinstance(source, str | os.PathLike)
    if is_path and not _is_missing_file(source):
        return read_model_file(source, options, ignore_unused_options=ignore_unused_options)
    # The results of `build` and `convert` have this attribute.
    specification = getattr(source, "specification", source)
    if not isinstance(specification, Specification):
        raw_workspace, _ = _read_json_source(source, "the workspace")
        specification = Specification(raw_workspace)
    if not ignore_unused_options:
        options.require_supported(PyhfJsonReader.option_names, PyhfJsonReader.format_name)
    return specification


def read_patchset(
    source: JsonSource, raw_workspace: Any, *, verify_digest: bool
) -> tuple[Any, str, tuple[ResultWarning, ...]]:
    """Return a validated patchset, its name in messages, and any warning about its digest."""
    raw_patchset, location = _read_json_source(source, "the patchset")
    index_patches_by_name(raw_patchset, location)  # validates the structure
    mismatch = find_digest_mismatch(raw_patchset, raw_workspace, location)
    if mismatch is None:
        return raw_patchset, location, ()
    if verify_digest:
        raise InputError(f"{mismatch}; if they belong together, pass `verify_digest=False`")
    warning = ResultWarning(WarningCode.PATCHSET_DIGEST_MISMATCH, mismatch, [location])
    return raw_patchset, location, (warning,)


def read_patches(patch: Any) -> list[LocatedJson]:
    """Read the argument `patch` of `load`, which is None, one patch or several."""
    if patch is None:
        return []
    sources = patch if _is_list_of_patches(patch) else [patch]
    return [_read_json_source(source, "the patch") for source in sources]


def build_patched_model(
    raw_workspace: Any,
    patches: Sequence[LocatedJson],
    measurement: str | None,
    analysis: Analysis,
    warnings: tuple[ResultWarning, ...] = (),
    sample_cache: SampleCache | None = None,
) -> Model:
    """Apply the patches in order, and compile the result."""
    measurement = analysis.select_measurement(measurement)
    for operations, location in patches:
        raw_workspace = apply_patch(raw_workspace, operations, location, measurement)
    workspace = parse_workspace(raw_workspace, measurement, analysis, warnings, sample_cache)
    model = compile_model(workspace)
    if analysis.theory == TheorySettings():
        return model
    from hepfit.theory.registry import attach_treatment  # slow to import

    return attach_treatment(model, analysis.theory)


def _is_missing_file(path: FilePath) -> bool:
    return path != STANDARD_INPUT and not os.path.exists(path)  # noqa: PTH110


def _is_list_of_patches(patch: Any) -> bool:
    if not isinstance(patch, list | tuple):
        return False
    # A mapping is an operation of one patch, unless it is an entry of a patchset.
    return not any(isinstance(item, Mapping) and "patch" not in item for item in patch)


def _read_json_source(source: Any, description: str) -> LocatedJson:
    """Read a file, a bundled name or an object; `description` names an object in messages."""
    if isinstance(source, str) and _is_missing_file(source):
        bundled_json = _build_bundled_json(source)
        if bundled_json is not None:
            return bundled_json, source
    if isinstance(source, str | os.PathLike):
        return read_json(source), format_path(source)
    if hasattr(source, "patches"):  # pyhf.PatchSet
        patches = [{"metadata": patch.metadata, "patch": patch.patch} for patch in source.patches]
        return {"metadata": source.metadata, "patches": patches}, description
    # jsonpatch.JsonPatch and pyhf.patchset.Patch have this attribute.
    return getattr(source, "patch", source), description


def _build_bundled_json(name: str) -> Any:
    """Return the bundled workspace or patchset; None if the name has a suffix or a directory."""
    # Loading a file needs none of the modules behind these imports.
    from hepfit.higgs.bundled_names import is_bundled_name
    from hepfit.higgs.examples.registry import PATCHSET_BUILDERS, WORKSPACE_BUILDERS

    builders = WORKSPACE_BUILDERS | PATCHSET_BUILDERS
    if name in builders:
        return builders[name]()
    if name.lstrip().startswith(("{", "[")):
        raise InputError("expected a path or a parsed dict, got JSON text")
    if is_bundled_name(name):
        valid_names = format_name_list(builders, max_count=len(builders))
        raise InputError(f"{name} is neither a file nor a bundled data set ({valid_names})")
    return None
