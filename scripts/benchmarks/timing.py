"""Measurement of time and memory."""

import os
import resource
import sys
import time
from collections.abc import Callable, Generator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

MAX_REPEAT_COUNT = 5
MAX_TOTAL_SECONDS = 30.0  # no further repetition starts after this


@dataclass(frozen=True)
class Timing[T]:
    seconds: float
    result: T


def measure_best_time[T](function: Callable[[], T]) -> Timing[T]:
    durations: list[float] = []
    while True:
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
        if len(durations) == MAX_REPEAT_COUNT or sum(durations) >= MAX_TOTAL_SECONDS:
            return Timing(min(durations), result)


def run_in_new_process[T](function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def get_peak_megabytes() -> float:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


@contextmanager
def restrict_to_one_core() -> Generator[None]:
    """Set the CPU affinity, since JAX starts threads despite its settings."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
