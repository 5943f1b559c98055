"""Fill a `ToyStore` with requested toys, from a checkpoint where possible."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from hepfit.errors import InputError
from hepfit.files import FilePath
from hepfit.inference.fitting.poi_profiles import PoiProfiles
from hepfit.inference.hypothesis_tests.toys import migration
from hepfit.inference.hypothesis_tests.toys.fitting import (
    INFEASIBLE_STATISTIC,
    EnsembleKey,
    ToyBlockTask,
    ToyFitter,
    ToyStatistics,
    compute_block_size,
    compute_test_statistic,
)
from hepfit.inference.hypothesis_tests.toys.options import ToyPlan
from hepfit.inference.hypothesis_tests.toys.records import (
    ToyHeader,
    build_block_record,
    build_header,
    read_blocks,
    read_empty_store,
)
from hepfit.inference.hypothesis_tests.toys.store import ToyBlock, ToyStore
from hepfit.likelihood.model import Model
from hepfit.minimize.options import FitLevel
from hepfit.numerics.arrays import Array
from hepfit.numerics.blas import limit_blas_threads
from hepfit.parallel.checkpoint import Checkpoint
from hepfit.parallel.executor import TaskRunner, Work
from hepfit.results.warnings import ResultWarning

type ToyRunner = TaskRunner[ToyBlockTask, ToyStatistics]


@dataclass(frozen=True, eq=False)
class _EnsembleSetup:
    observed_statistic: float | None  # None in a blind test
    generating_points: Sequence[Array]  # empty if the tested value is infeasible


class ToyGenerator:
    """Draws, fits and stores the toys of one test.

    Args:
        store: An empty store. The header of an existing checkpoint replaces it.
        model: The model, with any theory parameters at their nominal values.
        profiles: The fits at each theory point of the store.
        plan: The seed, and whether there are toys for a deficit.
        work: Where the toys run and where they are saved.

    Attributes:
        store: The toys so far.
        block_size: The number of toys of each hypothesis in one task.
    """

    def __init__(
        self,
        store: ToyStore,
        model: Model,
        profiles: Sequence[PoiProfiles],
        plan: ToyPlan,
        work: Work,
    ) -> None:
        self.store = store
        self.block_size = compute_block_size(model)
        self._profiles = profiles
        self._seed = int(plan.toys.seed)
        self._has_deficit = plan.has_deficit and store.test.is_one_sided
        self._work = work
        fitters = [point_profiles.fitter for point_profiles in profiles]
        self._toy_fitter = ToyFitter(fitters, profiles[0].poi_index, store.test.test_statistic)
        self._setups: dict[EnsembleKey, _EnsembleSetup] = {}
        self._checkpoint: Checkpoint | None = None
        # The blocks of the checkpoint that are not in the store, by key, first index and size.
        self._saved_blocks: dict[tuple[EnsembleKey, int, int], ToyBlock] = {}
        if work.checkpoint is not None:
            self._open_checkpoint(work.checkpoint, model)

    @contextmanager
    def start_runner(self) -> Iterator[ToyRunner]:
        """Lock any checkpoint, and yield the runner for `request_toys`."""
        with ExitStack() as stack:
            if self._checkpoint is not None:
                stack.enter_context(self._checkpoint.acquire_lock())
            yield stack.enter_context(TaskRunner(self._work, self._toy_fitter))

    def request_toys(self, runner: ToyRunner, toy_counts: Mapping[EnsembleKey, int]) -> None:
        """Extend each ensemble to at least its number of toys."""
        tasks = []
        for key, toy_count in sorted(toy_counts.items()):
            tasks += self._plan_tasks(key, toy_count)
        row_count = self.store.test.hypothesis_count + int(self._has_deficit)
        completed_count = sum(block.toys.statistics.size for block in self.store.iter_blocks())
        planned_count = completed_count + row_count * sum(task.toy_count for task in tasks)
        self._work.report_progress(completed_count, planned_count)
        for task, toys in runner.run_tasks(tasks):
            observed_statistic = self._get_setup(task.key).observed_statistic
            self._add_block(
                ToyBlock(task.key, observed_statistic, task.seed, task.first_index, toys)
            )
            completed_count += toys.statistics.size
            self._work.report_progress(completed_count, planned_count)

    def collect_warnings(self) -> list[ResultWarning]:
        """Return the warnings about this run, which are not stored."""
        return [] if self._checkpoint is None else self._checkpoint.collect_warnings()

    def _plan_tasks(self, key: EnsembleKey, toy_count: int) -> list[ToyBlockTask]:
        """Add the saved blocks of an ensemble to the store; return tasks for the missing blocks."""
        current_count = self.store.get_toy_count(key)
        if toy_count <= current_count:
            return []
        tasks = []
        # An incomplete last block is drawn again, with more toys.
        complete_count = current_count - current_count % self.block_size
        for first_index in range(complete_count, toy_count, self.block_size):
            size = min(self.block_size, toy_count - first_index)
            saved_block = self._saved_blocks.pop((key, first_index, size), None)
            if saved_block is not None:
                self.store.add_block(saved_block)
                continue
            points = self._get_setup(key).generating_points
            if points:
                observed_data = self._get_deficit_data(key)
                tasks.append(
                    ToyBlockTask(key, points, self._seed, first_index, size, observed_data)
                )
            elif key not in self.store.ensembles:
                no_toys = self._build_empty_statistics()
                self._add_block(ToyBlock(key, INFEASIBLE_STATISTIC, self._seed, 0, no_toys))
        return tasks

    def _get_deficit_data(self, key: EnsembleKey) -> Array | None:
        observed = self._profiles[key.theory_index].observed
        return observed.data if observed is not None and self._has_deficit else None

    def _build_empty_statistics(self) -> ToyStatistics:
        empty = np.empty((self.store.test.hypothesis_count, 0))
        return ToyStatistics(empty, empty, retried_count=0)

    def _add_block(self, block: ToyBlock) -> None:
        is_saved = (block.key, block.first_index, block.toys.toy_count) in self._saved_blocks
        if self._checkpoint is not None and not is_saved:
            self._checkpoint.append_record(build_block_record(block))
        self.store.add_block(block)

    def _get_setup(self, key: EnsembleKey) -> _EnsembleSetup:
        if key not in self._setups:
            self._setups[key] = self._fit_null_hypothesis(key)
        return self._setups[key]

    def _fit_null_hypothesis(self, key: EnsembleKey) -> _EnsembleSetup:
        """Fit the observations or, in a blind test, the Asimov data at the tested value."""
        test = self.store.test
        poi_value = key.poi_value
        profiles = self._profiles[key.theory_index]
        profile = profiles.asimov if profiles.observed is None else profiles.observed
        profile.fit_values([poi_value], FitLevel.MIGRAD_REFINED)
        if test.crossing_count and not profile.conditional_fits[poi_value].is_feasible:
            return _EnsembleSetup(INFEASIBLE_STATISTIC, [])  # a search excludes the value
        points = [profile.get_feasible_point(poi_value)]
        if test.hypothesis_count > 1:
            points.append(profiles.asimov_point)
        if profiles.observed is None:
            return _EnsembleSetup(None, points)
        q = np.array(profile.compute_q(poi_value))
        best_fit = np.array(profile.best_value)
        statistic = compute_test_statistic(q, best_fit, poi_value, test.test_statistic)
        return _EnsembleSetup(float(statistic), points)

    def _open_checkpoint(self, path: FilePath, model: Model) -> None:
        options = self._profiles[0].fitter.options
        model_settings = model.compute_fingerprint()
        model_settings |= {"optimizer": options.optimizer, "search": options.search}
        if self._has_deficit:
            model_settings["deficit_toys"] = "yes"
        header = build_header(self.store, model_settings, self._seed, self.block_size)
        checkpoint = Checkpoint.open_or_create(path, "toys", header)
        ignored_keys = migration.CHANGED_SETTINGS if checkpoint.version == 1 else ()
        checkpoint.require_settings(header.settings, "this run; use another file", ignored_keys)
        stored_header = checkpoint.read_header(ToyHeader)
        if stored_header.seeds != header.seeds:
            raise InputError(
                f"{checkpoint.name} holds the toys of the seeds {stored_header.seeds!s:.40}, not "
                f"{self._seed}; use another `checkpoint`, and merge the two files afterward"
            )

        # The stored curves and block size decide which toys a resumed run requests.
        digest = self.store.workspace_digest
        self.store = replace(read_empty_store(checkpoint), workspace_digest=digest)
        self.block_size = stored_header.block_size
        self._checkpoint = checkpoint
        for block in read_blocks(checkpoint, self.store):
            self._saved_blocks[block.key, block.first_index, block.toys.toy_count] = block
        if checkpoint.version == 1:
            blocks = list(self._saved_blocks.values())
            migration.require_same_model(checkpoint, header.settings, blocks, self._recompute_block)

    def _recompute_block(self, block: ToyBlock, toy_count: int) -> ToyBlock:
        """Recompute the first `toy_count` toys of a saved block with the current model."""
        setup = self._get_setup(block.key)
        toys = self._build_empty_statistics()
        if toy_count and setup.generating_points:
            task = ToyBlockTask(
                block.key, setup.generating_points, block.seed, block.first_index, toy_count
            )
            with limit_blas_threads():
                toys = self._toy_fitter(task)
        return replace(block, observed_statistic=setup.observed_statistic, toys=toys)
