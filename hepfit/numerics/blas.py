"""Configure BLAS and the memory allocator for fast minimization."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

_WARMUP_BYTES = 30 * 2**20  # just below the 32 MiB up to which glibc adapts its thresholds


@cache
def _get_thread_controller() -> ThreadpoolController:
    # glibc retains freed memory only up to twice the largest block that was freed so far. Without
    # this allocation, every step of a large fit faults the same pages in again: 40% of its time.
    np.empty(_WARMUP_BYTES, dtype=np.uint8)
    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Use one BLAS thread, and ignore floating-point errors.

    NumPy and SciPy each have a thread pool, and on small matrices the pools only compete for cores.
    A trial step that overflows is rejected like any step that increases the objective.
    """
    with _get_thread_controller().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield
