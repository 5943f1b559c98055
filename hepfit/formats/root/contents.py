"""List the objects in a ROOT file."""

from pathlib import Path
from typing import Any

from hepfit.formats.histograms import Histogram
from hepfit.formats.root.files import (
    RootFileCache,
    is_histogram_class,
    is_tree_class,
    translate_read_errors,
)
from hepfit.formats.root_contents import RootContents
from hepfit.results.base import StoredProvenance
from hepfit.workspace.digest import compute_digest


def read_root_contents(path: Path) -> RootContents:
    """List the histograms, trees and other objects of a file."""
    histograms = {}
    trees = {}
    others = {}
    with RootFileCache() as files, translate_read_errors(path):
        for name, class_name in files.read_class_names(path).items():
            if is_histogram_class(class_name):
                histograms[name] = _describe_histogram(files.read_histogram(path, name), class_name)
            elif is_tree_class(class_name):
                trees[name] = _describe_tree(files.read_tree(path, name), class_name)
            elif not class_name.startswith("TDirectory"):
                others[name] = class_name
    source = StoredProvenance(compute_digest([histograms, trees, others]))
    return RootContents(
        histograms=histograms, trees=trees, others=others, warnings=(), source=source
    )


def _describe_histogram(histogram: Histogram, class_name: str) -> dict[str, Any]:
    values, _ = histogram.inner_contents
    values_with_flow, _ = histogram.contents
    total = float(values.sum())
    flow_total = float(values_with_flow.sum()) - total if histogram.has_flow else 0.0
    edges = [axis_edges.tolist() for axis_edges in histogram.edges]
    return {"class": class_name, "edges": edges, "total": total, "flow": flow_total}


def _describe_tree(tree: Any, class_name: str) -> dict[str, Any]:
    branch_types = {path.rpartition("/")[-1]: branch.typename for path, branch in tree.items()}
    return {"class": class_name, "entries": tree.num_entries, "branches": branch_types}
