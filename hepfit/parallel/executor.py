"""Run many tasks in this process, on this machine's cores, or on any executor."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from types import TracebackType
from typing import Any, Self

from hepfit.errors import FitError, HepfitError, InputError
from hepfit.files import FilePath
from hepfit.numerics.blas import limit_blas_threads
from hepfit.validation import validate_integer
from hepfit.version import __version__

_MAX_PROCESS_COUNT = 1024
_MAX_PENDING_TASK_COUNT = 512  # each pending task holds a copy of the serialized function
_MIN_PARALLEL_SECONDS = 1.0  # starting processes takes about this long


@dataclass(frozen=True, kw_only=True)
class Work:
    """Where a long computation runs. No choice here changes its result.

    Args:
        jobs: The number of processes, from 1 (the default) to 1,024. None uses all available
            cores if the computation takes longer than a second.
        executor: Any `concurrent.futures.Executor`, to use instead of local processes.
        checkpoint: The path of a file that stores results as they arrive. If the file exists,
            the computation resumes from it. By default, nothing is stored.
        progress: A function to call with the number of completed toys or points, and the number
            planned so far.

    Raises:
        InputError: `jobs` is out of range, `executor` is not an `Executor`, or both are given.
    """

    jobs: int | None = 1
    executor: Executor | None = None
    checkpoint: FilePath | None = None
    progress: Callable[[int, int], None] | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None:
            validate_integer(self.jobs, "the number of `jobs`", 1, _MAX_PROCESS_COUNT)
        if self.executor is None:
            return
        if self.jobs not in (1, None):
            raise InputError(f"`jobs` cannot be used with `executor`, got {self.jobs} jobs")
        if not isinstance(self.executor, Executor):
            raise InputError(
                "expected `executor` to be a concurrent.futures.Executor, got "
                f"{type(self.executor).__name__}; a Dask client has one as get_executor()"
            )

    def report_progress(self, completed_count: int, planned_count: int) -> None:
        """Call `progress`, if there is one.

        Args:
            completed_count: The number of toys or points that are done.
            planned_count: The number of toys or points planned so far, including the completed
                ones.
        """
        if self.progress is not None:
            self.progress(completed_count, planned_count)


class TaskRunner[Task, Output]:
    """Applies one picklable function to tasks. Each process deserializes it only once.

    Args:
        work: Where the tasks run.
        function: Computes the output of one task.
        has_slow_tasks: Whether even the first task justifies starting processes.
    """

    def __init__(
        self, work: Work, function: Callable[[Task], Output], *, has_slow_tasks: bool = False
    ) -> None:
        self._work = work
        self._function = function
        self._has_slow_tasks = has_slow_tasks
        self._process_pool: ProcessPoolExecutor | None = None
        self._serial_seconds = 0.0
        self._serial_task_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._process_pool is not None:
            self._process_pool.shutdown(wait=error is None, cancel_futures=True)

    def run_tasks(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Output]]:
        """Yield each task with its output, in the order of completion."""
        for index, task in enumerate(tasks):
            executor = self._resolve_executor(remaining_count=len(tasks) - index)
            if executor is not None:
                yield from self._submit_tasks(executor, iter(tasks[index:]))
                return
            start_time = time.perf_counter()
            with limit_blas_threads():
                output = self._function(task)
            self._serial_seconds += time.perf_counter() - start_time
            self._serial_task_count += 1
            yield task, output

    def _resolve_executor(self, remaining_count: int) -> Executor | None:
        """Return the executor for the remaining tasks, or None to run the next task serially."""
        if self._work.executor is not None:
            return self._work.executor
        if self._process_pool is None and remaining_count > 1:
            process_count = self._compute_process_count(remaining_count)
            if process_count > 1:
                self._process_pool = ProcessPoolExecutor(
                    process_count, initializer=_initialize_worker
                )
        return self._process_pool

    def _compute_process_count(self, remaining_count: int) -> int:
        if self._work.jobs is not None:
            return self._work.jobs
        seconds_per_task = self._serial_seconds / max(self._serial_task_count, 1)
        total_seconds = self._serial_seconds + remaining_count * seconds_per_task
        if self._has_slow_tasks or total_seconds > _MIN_PARALLEL_SECONDS:
            return os.process_cpu_count() or 1
        return 1

    @cached_property
    def _serialized_function(self) -> bytes:
        return zlib.compress(pickle.dumps(self._function), level=zlib.Z_BEST_SPEED)

    def _submit_tasks(
        self, executor: Executor, tasks: Iterator[Task]
    ) -> Iterator[tuple[Task, Output]]:
        pending: dict[Future[Output], Task] = {}
        try:
            while True:
                for task in islice(tasks, _MAX_PENDING_TASK_COUNT - len(pending)):
                    future = executor.submit(
                        _run_task, __version__, self._serialized_function, task
                    )
                    pending[future] = task
                if not pending:
                    return
                for future in wait(pending, return_when=FIRST_COMPLETED).done:
                    yield pending.pop(future), future.result()
        except HepfitError:
            raise
        except Exception as error:  # each executor has its own exception for a lost worker
            raise FitError(f"a worker failed: {type(error).__name__}: {error}") from error
        finally:
            for future in pending:
                future.cancel()


def _initialize_worker() -> None:
    """Make a process exit without a traceback on Ctrl-C, and when its parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)


def _run_task(version: str, serialized_function: bytes, task: Any) -> Any:
    if version != __version__:
        raise InputError(
            f"a worker has hepfit {__version__}, but the job needs {version}; install the same "
            "version on all workers"
        )
    with limit_blas_threads():
        return _deserialize_function(serialized_function)(task)


@lru_cache(maxsize=1)
def _deserialize_function(serialized_function: bytes) -> Any:
    # The bytes come from a `TaskRunner`, never from a file.
    return pickle.loads(zlib.decompress(serialized_function))
