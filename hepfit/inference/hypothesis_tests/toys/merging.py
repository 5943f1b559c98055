"""Pool the toys of separate runs."""

import os
from collections.abc import Sequence
from dataclasses import replace

from hepfit.errors import InputError
from hepfit.files import FilePath, require_new_path
from hepfit.formatting import format_name_list
from hepfit.inference.hypothesis_tests.results import HypothesisTestResult
from hepfit.inference.hypothesis_tests.toys.estimators import StoredToyCalculator
from hepfit.inference.hypothesis_tests.toys.records import (
    build_block_record,
    read_blocks,
    read_empty_store,
)
from hepfit.inference.hypothesis_tests.toys.store import ToyStore
from hepfit.parallel.checkpoint import Checkpoint, write_checkpoint
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_list


def merge(
    files: FilePath | Sequence[FilePath], save: FilePath | None = None
) -> HypothesisTestResult:
    """Compute one result from the toys of runs that differ only in their seeds.

    Args:
        files: The path of a checkpoint, or several paths. The runs need not have finished.
        save: The path of a new checkpoint for the pooled toys, which can be merged again. By
            default, none is written.

    Returns:
        A result of the type that the runs computed: `HypoTest`, `Significance`, `UpperLimit` or
        `Interval`.

    Raises:
        InputError: A file is unreadable or corrupt, the settings differ, a seed is repeated,
            `save` exists, or there are too few toys for a result.
        FitError: The fits of too many toys failed.
    """
    paths = [files] if isinstance(files, str | os.PathLike) else validate_list(files, "`files`")
    if not paths:
        raise InputError("expected at least one checkpoint in `files`, got none")
    if save is not None:
        require_new_path(save)
    checkpoints = [Checkpoint(path, "toys") for path in paths]
    store = _pool_toys(checkpoints)
    if save is not None:
        header = checkpoints[0].header | {"seeds": store.count_toys().seeds}
        write_checkpoint(save, "toys", header, map(build_block_record, store.iter_blocks()))
    result = store.test.compute_result(StoredToyCalculator(store))
    return replace(result, warnings=(*result.warnings, *_collect_truncation_warnings(checkpoints)))


def _pool_toys(checkpoints: Sequence[Checkpoint]) -> ToyStore:
    reference = checkpoints[0]
    store = read_empty_store(reference)
    checkpoint_by_seed: dict[int, Checkpoint] = {}
    for checkpoint in checkpoints:
        checkpoint.require_settings(reference.settings, reference.name)
        for block in read_blocks(checkpoint, store):
            first_checkpoint = checkpoint_by_seed.setdefault(block.seed, checkpoint)
            if first_checkpoint is not checkpoint:
                raise InputError(
                    f"{first_checkpoint.name} and {checkpoint.name} both have the seed "
                    f"{block.seed}, so their toys are the same; give each run a different `seed`"
                )
            store.add_block(block)
    return store


def _collect_truncation_warnings(checkpoints: Sequence[Checkpoint]) -> list[ResultWarning]:
    names = [checkpoint.name for checkpoint in checkpoints if checkpoint.is_truncated]
    if not names:
        return []
    message = f"the last line of {format_name_list(names)} is truncated, so its toys are excluded"
    return [ResultWarning(WarningCode.CHECKPOINT_TRUNCATED, message, names)]
