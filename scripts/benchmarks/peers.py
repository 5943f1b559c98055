"""The same jobs for each fitter."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import hepfit

type RawWorkspace = dict[str, Any]
# Takes a workspace and the tested POI value; returns the observed result, then any expected ones.
type Job = Callable[[RawWorkspace, float], list[float]]

PYHF_SCAN_POINT_COUNT = 21


def read_raw_workspace(source: str) -> RawWorkspace:
    return hepfit.load(source).workspace.source.to_json()


def build_hepfit_jobs() -> dict[str, Job]:
    from hepfit import hypotest, load, upper_limit  # resolves the lazy imports before timing

    def compute_cls(workspace: RawWorkspace, mu: float) -> list[float]:
        result = hypotest(load(workspace), mu, calctype="asymptotics")
        return [result.cls, *result.expected]

    def compute_limit(workspace: RawWorkspace, _: float) -> list[float]:
        result = upper_limit(load(workspace), calctype="asymptotics")
        return [result.observed, *result.expected]

    return {"cls": compute_cls, "limit": compute_limit}


def configure_pyhf(backend: str) -> None:
    import pyhf

    logging.getLogger("pyhf").setLevel(logging.ERROR)
    pyhf.set_backend(backend, precision="64b")


def build_pyhf_jobs(backend: str) -> dict[str, Job]:
    import pyhf

    configure_pyhf(backend)

    def build_data_and_model(raw_workspace: RawWorkspace) -> tuple[Any, Any]:
        workspace = pyhf.Workspace(raw_workspace)
        model = workspace.model()
        return workspace.data(model), model

    def compute_cls(workspace: RawWorkspace, mu: float) -> list[float]:
        data, model = build_data_and_model(workspace)
        observed, expected = pyhf.infer.hypotest(mu, data, model, return_expected_set=True)
        return list(map(float, [observed, *expected]))

    def compute_limit(workspace: RawWorkspace, _: float) -> list[float]:
        # pyhf's automatic search fails with JAX, so hepfit's limits set the range of its scan.
        estimate = hepfit.upper_limit(hepfit.load(workspace), calctype="asymptotics")
        limits = [estimate.observed, *estimate.expected]
        scan = np.geomspace(0.95 * min(limits), 1.05 * max(limits), PYHF_SCAN_POINT_COUNT)
        data, model = build_data_and_model(workspace)
        bounds = model.config.suggested_bounds()
        bounds[model.config.poi_index] = (0, 2 * scan[-1])
        upper_limit = pyhf.infer.intervals.upper_limits.upper_limit
        observed, expected = upper_limit(data, model, scan, par_bounds=bounds)
        return list(map(float, [observed, *expected]))

    return {"cls": compute_cls, "limit": compute_limit}


def build_nextstat_model(workspace: RawWorkspace) -> Any:
    import nextstat

    return nextstat.HistFactoryModel.from_workspace(json.dumps(workspace))


def build_nextstat_jobs() -> dict[str, Job]:
    import nextstat

    def compute_cls(workspace: RawWorkspace, mu: float) -> list[float]:
        return [nextstat.hypotest(mu, build_nextstat_model(workspace))]

    def compute_limit(workspace: RawWorkspace, _: float) -> list[float]:
        observed, expected = nextstat.upper_limit(build_nextstat_model(workspace), method="root")
        return [observed, *expected]

    return {"cls": compute_cls, "limit": compute_limit}


@dataclass(frozen=True)
class BenchmarkedFitter:
    module: str  # must be installed
    build_jobs: Callable[[], dict[str, Job]]


FITTERS = {
    "hepfit": BenchmarkedFitter("hepfit", build_hepfit_jobs),
    "nextstat": BenchmarkedFitter("nextstat", build_nextstat_jobs),
    "pyhf-jax": BenchmarkedFitter("jax", partial(build_pyhf_jobs, "jax")),
    "pyhf-numpy": BenchmarkedFitter("pyhf", partial(build_pyhf_jobs, "numpy")),
}
