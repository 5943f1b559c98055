"""The options that select where a long computation runs, and where it is checkpointed."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import click

import hepfit
from hepfit.cli.definition import OptionGroup
from hepfit.cli.messages import reject_options
from hepfit.cli.paths import OUTPUT_FILE
from hepfit.errors import InputError

EXECUTION_FLAGS = ("--jobs", "--scheduler", "--checkpoint")

_CONNECTION_TIMEOUT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class ExecutionOptions:
    """The processes or the cluster, and the checkpoint file."""

    process_count: int | None
    scheduler_address: str | None
    checkpoint_path: str | None = None

    @contextmanager
    def open_work(self, progress_label: str) -> Iterator[hepfit.Work]:
        """Connect to any cluster, and show a progress bar on a terminal."""
        with ExitStack() as stack:
            executor = None
            if self.scheduler_address is not None:
                reject_options("--jobs", reason="cannot be used with --scheduler")
                executor = _connect_to_scheduler(self.scheduler_address, stack)
            progress = _build_progress_bar(progress_label, stack) if sys.stderr.isatty() else None
            yield hepfit.Work(
                jobs=self.process_count,
                executor=executor,
                checkpoint=self.checkpoint_path,
                progress=progress,
            )


def _connect_to_scheduler(address: str, stack: ExitStack) -> Executor:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler requires Dask: pip install distributed") from None
    try:
        client = stack.enter_context(Client(address, timeout=_CONNECTION_TIMEOUT_SECONDS))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    executor: Executor = client.get_executor(pure=False)
    return executor


def _build_progress_bar(label: str, stack: ExitStack) -> Callable[[int, int], None]:
    """Return a callback that shows the bar on its first call. The total can grow between calls."""
    bar = click.progressbar(length=1, label=label, show_pos=True, file=sys.stderr)

    def update_progress(completed_count: int, total_count: int) -> None:
        bar.length = max(total_count, 1)
        bar.finished = False
        if not bar.entered:
            stack.enter_context(bar)
        bar.update(completed_count - bar.pos)

    return update_progress


_WORKER_OPTIONS = (
    click.Option(
        ["--jobs", "process_count"],
        type=int,
        metavar="N",
        help="Use N processes. The default is all available cores for a computation that takes "
        "longer than a second.",
    ),
    click.Option(
        ["--scheduler", "scheduler_address"],
        metavar="ADDRESS",
        help="Run on the Dask cluster at this address instead of this machine.",
    ),
)
_CHECKPOINT = click.Option(
    ["--checkpoint", "checkpoint_path"],
    type=OUTPUT_FILE,
    help="Append results to this file as they are computed, and resume from it if it exists.",
)

EXECUTION = OptionGroup("execution", ExecutionOptions, _WORKER_OPTIONS)
EXECUTION_WITH_CHECKPOINT = OptionGroup(
    "execution", ExecutionOptions, [*_WORKER_OPTIONS, _CHECKPOINT]
)
