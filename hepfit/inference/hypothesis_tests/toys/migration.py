"""Check that the toys in a checkpoint of version 1 are those of the current model.

The digests of version 1 covered default bounds and blinded counts, and the importers' output has
changed since. Toys are seeded, so repeating a few toys identifies the model where the digests
cannot.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hepfit.errors import InputError
from hepfit.inference.hypothesis_tests.toys.store import ToyBlock
from hepfit.parallel.checkpoint import Checkpoint

# Takes a stored block and a toy count; returns the block's first toys from the current model.
type BlockRecomputer = Callable[[ToyBlock, int], ToyBlock]

CHANGED_SETTINGS = ("workspace", "analysis", "parameters")
_REPEATED_TOY_COUNT = 20
# The absolute and relative tolerance on a test statistic or a log-likelihood ratio.
_TOLERANCE = 2e-3
_MIN_MATCHING_FRACTION = 0.9  # a few toys may end in another of several minima


def require_same_model(
    checkpoint: Checkpoint,
    settings: Mapping[str, Any],
    blocks: Sequence[ToyBlock],
    recompute_block: BlockRecomputer,
) -> None:
    """Raise `InputError` unless the current model, with `settings`, reproduces `blocks`."""
    has_same_digests = all(
        checkpoint.settings.get(key) == settings[key] for key in CHANGED_SETTINGS
    )
    if not (has_same_digests or _can_reproduce_toys(blocks, recompute_block)):
        raise InputError(
            f"{checkpoint.name} was made with another workspace, analysis or choice of parameters "
            "than this run; use another file"
        )
    for key, block in {block.key: block for block in blocks}.items():
        stored = block.observed_statistic
        current = recompute_block(block, 0).observed_statistic
        if stored is None or current is None:
            continue
        if not np.isclose(stored, current, rtol=_TOLERANCE, atol=_TOLERANCE):
            raise InputError(
                f"{checkpoint.name} has the observed statistic {stored:.4g} at the value "
                f"{key.poi_value:g}, but this run has {current:.4g}: the data differ, or a default "
                "bound or a higher minimum limited those fits; use another file"
            )


def _can_reproduce_toys(blocks: Sequence[ToyBlock], recompute_block: BlockRecomputer) -> bool:
    block = next((block for block in blocks if block.toys.toy_count), None)
    if block is None:
        return False
    toy_count = min(block.toys.toy_count, _REPEATED_TOY_COUNT)
    current = recompute_block(block, toy_count).toys
    if not current.toy_count:
        return False
    stored_values = np.array([block.toys.statistics, block.toys.log_ratios])[..., :toy_count]
    current_values = np.array([current.statistics, current.log_ratios])
    is_close = np.isclose(stored_values, current_values, rtol=_TOLERANCE, atol=_TOLERANCE)
    return bool(is_close.all(axis=0).mean() >= _MIN_MATCHING_FRACTION)
