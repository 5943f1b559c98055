"""Fill many histograms from one tree in one pass, a chunk of events at a time."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.histograms import Histogram
from hepfit.formats.root.files import RootFileCache, translate_read_errors
from hepfit.formats.root.selection import Binning, EventChunk, EventSelection
from hepfit.formatting import format_name_list, format_unknown_name_error
from hepfit.numerics.arrays import Indices
from hepfit.workspace.expressions import Expression, find_names

CHUNK_VALUE_COUNT = 8_000_000  # events times branches; bounds the memory of a chunk
_MIN_COLUMN_COUNT = 8  # intermediate results need memory even if few branches are read
_MIN_CHUNK_EVENT_COUNT = 1000  # amortizes the overhead of a read
_MAX_CHUNK_SIZE_RATIO = 4  # by which a chunk may shrink or grow to end at a basket boundary
_MAX_THREAD_COUNT = 8


@dataclass(frozen=True)
class FillRequest:
    """One histogram to fill; each event's weight is the product of `weights`."""

    binning: Binning
    weights: tuple[Expression, ...]

    @property
    def branch_names(self) -> set[str]:
        """The branches that the variables, cuts and weights use."""
        expressions = (*self.binning.variables, *self.binning.cuts, *self.weights)
        return {name for expression in expressions for name in find_names(expression)}


def fill_histograms(
    files: RootFileCache,
    path: Path,
    tree_name: str,
    locations: Mapping[FillRequest, str],
    requests_with_variances: Collection[FillRequest],
) -> dict[FillRequest, Histogram]:
    """Fill the histograms that are the keys of `locations`, whose values name them in messages."""
    sums = {request: np.zeros((2, math.prod(request.binning.shape))) for request in locations}
    requests_by_binning = defaultdict(list)
    for request in locations:
        requests_by_binning[request.binning].append(request)
    origin = f"{path}:{tree_name}"
    with np.errstate(all="ignore"), _use_libdeflate():
        tree = files.read_tree(path, tree_name, next(iter(locations.values())))
        with translate_read_errors(path):
            branches = _find_branches(tree, locations, origin)
            # TTree::SetWeight applies to every entry; an RNTuple has no such weight.
            tree_weight = float(getattr(tree, "all_members", {}).get("fWeight", 1.0))
        for chunk in _iter_chunks(path, tree, branches):
            for binning, requests in requests_by_binning.items():
                with _translate_evaluation_errors(f"{locations[requests[0]]}: {origin}"):
                    selection = EventSelection(binning, chunk)
                for request in requests:
                    with _translate_evaluation_errors(f"{locations[request]}: {origin}"):
                        sums[request] += selection.sum_weights(
                            request.weights, with_squares=request in requests_with_variances
                        )
    histograms = {}
    for request, location in locations.items():
        contents = sums[request].reshape(2, *request.binning.shape)
        edges = tuple(map(np.array, request.binning.edges))
        histograms[request] = Histogram(contents, edges, location).with_scale(tree_weight)
    return histograms


@contextmanager
def _translate_evaluation_errors(location: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        first_line, _, _ = str(error).strip().partition("\n")
        raise InputError(f"{location}: {first_line}") from None


@contextmanager
def _use_libdeflate() -> Iterator[None]:
    # libdeflate saves a third of the time, but uproot's public setting affects only its writer.
    import uproot

    decompressor = getattr(uproot.compression, "_decompress_ZLIB", uproot.ZLIB)
    previous_library = decompressor.library
    decompressor.library = "deflate"
    try:
        yield
    finally:
        decompressor.library = previous_library


def _find_branches(tree: Any, locations: Mapping[FillRequest, str], origin: str) -> dict[str, Any]:
    """Look up each branch in use by its last path component or by its dotted path."""
    paths_by_name = defaultdict(list)
    for branch_path in tree.keys():  # noqa: SIM118
        for name in {branch_path.rpartition("/")[-1], branch_path.replace("/", ".")}:
            paths_by_name[name].append(branch_path)
    branches: dict[str, Any] = {}
    for request, location in locations.items():
        for name in sorted(request.branch_names - branches.keys()):
            if name not in paths_by_name:
                message = format_unknown_name_error("branch", name, paths_by_name)
                raise InputError(f"{location}: {origin}: {message}")
            branch_paths = [name] if name in paths_by_name[name] else paths_by_name[name]
            if len(branch_paths) > 1:
                dotted_names = format_name_list(path.replace("/", ".") for path in branch_paths)
                raise InputError(
                    f"{location}: the branch name {name} is ambiguous; {origin} has {dotted_names}"
                )
            branches[name] = tree[branch_paths[0]]
    return branches


def _iter_chunks(path: Path, tree: Any, branches: Mapping[str, Any]) -> Iterator[EventChunk]:
    column_count = max(len(branches), _MIN_COLUMN_COUNT)
    target_size = max(CHUNK_VALUE_COUNT // column_count, _MIN_CHUNK_EVENT_COUNT)
    with translate_read_errors(path):
        event_count = tree.num_entries
        boundaries = _find_basket_boundaries(tree, branches)
        if branches and event_count > max(boundaries, default=0):
            raise EOFError(f"the tree has {event_count:,} entries, but its branches have fewer")
    # Threads help because decompression releases the global interpreter lock.
    thread_count = min(os.process_cpu_count() or 1, _MAX_THREAD_COUNT)
    with ThreadPoolExecutor(thread_count) as executor:
        start = 0
        while start < event_count:
            stop = _find_chunk_stop(start, target_size, boundaries, event_count)
            with translate_read_errors(path):
                futures = {
                    name: executor.submit(_read_branch, branch, start, stop)
                    for name, branch in branches.items()
                }
                arrays = {name: future.result() for name, future in futures.items()}
            yield EventChunk(arrays, stop - start)
            start = stop


def _find_chunk_stop(start: int, target_size: int, boundaries: Indices, event_count: int) -> int:
    """Prefer a basket boundary, so that no basket is decompressed twice."""
    sizes = boundaries - start
    min_size = target_size // _MAX_CHUNK_SIZE_RATIO
    max_size = target_size * _MAX_CHUNK_SIZE_RATIO
    sizes = sizes[(sizes > min_size) & (sizes <= max_size)]
    if sizes.size == 0:
        return min(start + target_size, event_count)
    return start + int(sizes[np.abs(sizes - target_size).argmin()])


def _find_basket_boundaries(tree: Any, branches: Mapping[str, Any]) -> Indices:
    """Return the entry numbers at which all branches start a basket, or an RNTuple a cluster."""
    if hasattr(tree, "cluster_summaries"):
        clusters = tree.cluster_summaries
        return np.array([cluster.num_first_entry + cluster.num_entries for cluster in clusters])
    offsets = [set(branch.entry_offsets) for branch in branches.values()]
    common_offsets = set.intersection(*offsets) if offsets else set()
    return np.array(sorted(common_offsets), dtype=np.intp)


def _read_branch(branch: Any, start: int, stop: int) -> Any:
    import awkward as ak

    values = branch.array(entry_start=start, entry_stop=stop, array_cache=None)
    while len(values.fields) == 1:  # an RNTuple wraps a field in its parents
        values = values[values.fields[0]]
    is_flat = values.ndim == 1 and not values.fields
    return ak.to_numpy(values) if is_flat else values
