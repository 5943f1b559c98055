"""Run a signal grid: load each point, compute its quantities, and save the results."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from hepfit.errors import HepfitError, InputError
from hepfit.files import FilePath
from hepfit.formats.reader import ReaderOptions
from hepfit.inference.fitting.poi_profiles import AsimovType
from hepfit.inference.fitting.treatment import TreatmentLike, resolve_treatment
from hepfit.inference.hypothesis_tests.asymptotic_formulae import TestStatistic
from hepfit.inference.hypothesis_tests.calculator_selection import (
    CalculatorType,
    resolve_calculator_type,
)
from hepfit.inference.hypothesis_tests.toys.options import Toys, normalize_toy_options
from hepfit.inference.signal_grid.result import Grid, summarize_point_warnings
from hepfit.inference.signal_grid.task import GridTask, NuisanceMode, PointResult, Quantity
from hepfit.loading import JsonSource, read_patches
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.parallel.executor import TaskRunner, Work
from hepfit.results.warnings import ResultWarning
from hepfit.validation import validate_mapping, validate_strings
from hepfit.workflows.grid_checkpoint import GridCheckpoint, compute_provenance
from hepfit.workflows.grid_inputs import GridInputs, GridPoint, read_grid_inputs
from hepfit.workflows.grid_worker import GridWorker
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.analysis_file import read_analysis
from hepfit.workspace.digest import SerializedWorkspace

_PARAMETER_CHANGE_KEYS = ("fix", "free", "bounds", "start", "pois")


@dataclass
class _GridRun:
    """The results and errors of the points by name, and the warnings about the run itself."""

    results: dict[str, PointResult] = field(default_factory=dict)
    errors: dict[str, HepfitError] = field(default_factory=dict)
    warnings: list[ResultWarning] = field(default_factory=list)


def grid(
    *inputs: JsonSource | Sequence[Any] | GridInputs,
    patchset: JsonSource | None = None,
    patch_names: str | Sequence[str] = (),
    coordinates: str | Sequence[str] = (),
    discover_analysis: bool = True,
    verify_digest: bool = True,
    mass: float | None = None,
    basedir: FilePath | None = None,
    mounts: Mapping[FilePath, FilePath] | None = None,
    patch: JsonSource | Sequence[Any] | None = None,
    measurement: str | None = None,
    analysis: JsonSource | Analysis | None = None,
    parameters: Mapping[str, Any] | None = None,
    quantities: Quantity | Sequence[Quantity] = "cls",
    mu: float = 1.0,
    cl: float = 0.95,
    test_stat: TestStatistic = "qtilde",
    asimov: AsimovType = "postfit",
    nuisances: NuisanceMode = "fitted",
    calctype: CalculatorType | None = None,
    toys: Toys | int | None = None,
    work: Work | None = None,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Grid:
    """Compute the same quantities at many signal points. A failed point does not stop the others.

    Args:
        *inputs: A workspace with a `patchset`, a workspace followed by patches, or several
            workspaces. Each is a path, parsed JSON or a bundled name.
        patchset: The patchset whose patches are the points. By default, none.
        patch_names: The patches of the patchset to use, in which `*` matches anything. By
            default, all.
        coordinates: The labels of the patchset to keep or, for files, the names of the numbers
            that vary between the file names. By default, all labels, or "x1", "x2" and so on.
        discover_analysis: Whether to apply the analysis file beside a workspace. By default, True.
        verify_digest: Whether a patchset for another workspace is an error (the default) or a
            warning.
        mass: The value of `$MASS` in datacards, required if they use it.
        basedir: The directory in which the paths in XML files and datacards are resolved first.
            By default, the working directory.
        mounts: For XML files and datacards whose inputs have moved: a mapping from each local
            directory to the directory that the model names instead. By default, empty.
        patch: A JSON Patch, or several, to apply to every point after its own. By default, none.
        measurement: The name of the measurement, by default the first.
        analysis: The analysis settings of every point, as a path or a mapping. By default, none.
        parameters: The arguments of `Model.with_parameters` for every point. By default, none.
        quantities: Any of "cls" (the default), "limit", "significance" and "best_fit".
        mu: The value of the POI that "cls" tests and that "significance" expects, by default 1.
        cl: The confidence level of "limit", and of the exclusion in a plot. By default, 0.95.
        test_stat: The statistic of "cls" and "limit": "qtilde" (the default), "q" or, for "cls"
            alone, "ttilde" or "t".
        asimov: "postfit" (the default) takes the expected data from the background-only fit.
            "prefit" takes them from the nominal model, and never reads the observations.
        nuisances: "fitted" (the default) fits the constrained nuisance parameters, and "nominal"
            fixes them at their nominal values.
        calctype: "auto" decides for each point between the asymptotic formulae and toys.
            "asymptotics" or "toybased" forces one. The default is "auto", or "toybased" if
            `toys` is given.
        toys: The settings of the toys as `Toys`, or only their number. By default, `Toys()`.
        work: Where the points run and where they are saved. By default, they run in this
            process and no checkpoint is written.
        theory: A treatment from `hepfit.theory`, or its name. By default, each model's own.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        The results of the points by name, and the error messages of the points that failed.

    Raises:
        InputError: An argument is invalid, the checkpoint has other settings, or every point
            failed and the first has invalid input.
        FitError: A worker was lost, or every point failed and the first did not converge.
    """
    calculator_type = resolve_calculator_type(calctype, toys)
    if calculator_type == "toybased" and toys is None:
        toys = Toys()
    if theory is not None:
        resolve_treatment(theory)  # rejects an unknown name before any point runs
    quantity_names: Any = validate_strings(quantities, "`quantities`")
    task = GridTask(
        quantities=quantity_names,
        poi_value=mu,
        confidence_level=cl,
        test_statistic=test_stat,
        asimov_type=asimov,
        nuisance_mode=nuisances,
        calculator_type=calculator_type,
        toys=normalize_toy_options(toys),
        theory=theory,
        options=MinimizerOptions(optimizer, search),
    )

    analysis_override = read_analysis(analysis)
    if len(inputs) == 1 and isinstance(inputs[0], GridInputs):
        grid_inputs = inputs[0]
    else:
        reader_options = ReaderOptions(
            measurement=measurement,
            mass=mass,
            basedir=basedir,
            mounts=mounts,
            discover_analysis=discover_analysis,
            analysis_override=analysis_override,
        )
        grid_inputs = read_grid_inputs(
            inputs,
            patchset,
            patch_names,
            coordinates,
            verify_digest=verify_digest,
            reader_options=reader_options,
        )

    background = grid_inputs.background
    worker = GridWorker(
        background=None if background is None else SerializedWorkspace(background),
        common_patches=read_patches(patch),
        measurement=measurement,
        analysis=analysis_override,
        parameter_changes=validate_mapping(
            parameters or {}, "`parameters`", optional_keys=_PARAMETER_CHANGE_KEYS
        ),
        task=task,
    )
    run = _run_points(worker, grid_inputs.points, work or Work())
    return _build_grid(worker, grid_inputs, run)


def _run_points(worker: GridWorker, points: Sequence[GridPoint], work: Work) -> _GridRun:
    """Compute the points that the checkpoint lacks. A failed point is not saved, so is retried."""
    run = _GridRun()
    checkpoint = None
    with ExitStack() as stack:
        if work.checkpoint is not None:
            checkpoint = GridCheckpoint(work.checkpoint, worker, points)
            stack.enter_context(checkpoint.file.acquire_lock())
            run.results = checkpoint.read_results()
        work.report_progress(len(run.results), len(points))
        has_slow_tasks = worker.task.calculator_type == "toybased"
        runner = stack.enter_context(TaskRunner(work, worker, has_slow_tasks=has_slow_tasks))
        missing_points = [point for point in points if point.name not in run.results]
        for point, output in runner.run_tasks(missing_points):
            if isinstance(output, HepfitError):
                run.errors[point.name] = output
            else:
                run.results[point.name] = output
                if checkpoint is not None:
                    checkpoint.append_result(point, output)
            work.report_progress(len(run.results) + len(run.errors), len(points))
    if checkpoint is not None:
        run.warnings = checkpoint.file.collect_warnings()
    return run


def _build_grid(worker: GridWorker, inputs: GridInputs, run: _GridRun) -> Grid:
    read_errors = {name: InputError(message) for name, message in inputs.read_errors.items()}
    errors = read_errors | run.errors
    # The points finish in any order, but the result has the order of the inputs.
    points = {name: run.results[name] for name in inputs.coordinates if name in run.results}
    failed = {name: str(errors[name]) for name in inputs.coordinates if name in errors}
    if not points:
        name, message = next(iter(failed.items()))
        error_type = type(errors[name])
        raise error_type(f"every point failed; {name}: {message}")
    first_result = next(iter(points.values()))
    return Grid(
        quantities=worker.task.quantities,
        nuisances=worker.task.nuisance_mode,
        cl=worker.task.confidence_level,
        labels=inputs.labels,
        coordinates=inputs.coordinates,
        points=points,
        failed=failed,
        warnings=(*inputs.warnings, *summarize_point_warnings(points, failed), *run.warnings),
        source=compute_provenance(worker, inputs.points),
        theory=first_result.get("theory"),
    )
