"""The digests with which checkpoints identify a likelihood. Their definitions must not change."""

import numpy as np

from hepfit.likelihood.parameters import Parameters
from hepfit.numerics.arrays import Array
from hepfit.workspace.digest import compute_digest
from hepfit.workspace.schema import PER_BIN_TYPES, Workspace

_VERSION_1_UPPER_BOUND = 10.0  # the default for factors when checkpoints had version 1


def compute_fingerprint(
    workspace: Workspace, parameters: Parameters, data_override: Array | None
) -> dict[str, str]:
    """Return digests of everything but the pyhf JSON that defines a likelihood."""
    is_factor = parameters.mask_by_type(["normfactor", *PER_BIN_TYPES])
    has_default_bound = is_factor & np.isinf(parameters.upper) & ~parameters.has_stated_bounds
    version_1_columns = [
        parameters.start,
        parameters.lower,
        np.where(has_default_bound, _VERSION_1_UPPER_BOUND, parameters.upper),
        parameters.fixed & ~parameters.is_fixed_by_bounds,
        parameters.constraint,
    ]
    fingerprint = {
        "measurement": workspace.measurement.name,
        "analysis": compute_digest(workspace.analysis.to_fingerprint_content()),
        "parameters": compute_digest(version_1_columns),
        "upper_bounds": compute_digest(parameters.upper),
    }
    if data_override is not None:
        fingerprint["data"] = compute_digest(data_override)
    return fingerprint
