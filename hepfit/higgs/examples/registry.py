"""The workspaces and patchsets that load by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hepfit.higgs.examples.cms_hww import build_cms_hww_workspace
from hepfit.higgs.examples.diphoton import build_diphoton_patchset, build_diphoton_workspace
from hepfit.higgs.measurements.bundled_datasets import BUNDLED_DATASETS
from hepfit.higgs.measurements.workspaces import workspace
from hepfit.higgs.reconstruction.searches import BUNDLED_LIMIT_TABLES, reconstruct
from hepfit.higgs.standard_model.constants import HIGGS_MASS

type JsonBuilder = Callable[[], dict[str, Any]]


def _build_search_workspace(table_name: str) -> dict[str, Any]:
    return reconstruct(table_name, HIGGS_MASS).workspace()


WORKSPACE_BUILDERS: dict[str, JsonBuilder] = {
    "cms-hww-2011": build_cms_hww_workspace,
    **{name: partial(workspace, name) for name in BUNDLED_DATASETS},
    **{name: partial(_build_search_workspace, name) for name in BUNDLED_LIMIT_TABLES},
    "simulated-diphoton": build_diphoton_workspace,
}
PATCHSET_BUILDERS: dict[str, JsonBuilder] = {"simulated-diphoton-masses": build_diphoton_patchset}
