"""The priors of Bergström and Riad (arXiv:1411.4876) on the Higgs couplings."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from hepfit.errors import InputError
from hepfit.higgs.standard_model.constants import (
    BOTTOM_RUNNING_MASS,
    MUON_MASS,
    TAU_MASS,
    TOP_MASS,
    VEV,
    W_MASS,
    Z_MASS,
)
from hepfit.higgs.standard_model.loops import CouplingCoefficients
from hepfit.higgs.standard_model.reference import get_reference
from hepfit.inference.bayesian.priors import (
    LogUniform,
    Normal,
    ParameterValues,
    Prior,
    Uniform,
    validate_prior_name,
)
from hepfit.numerics.arrays import Array

type CouplingPriorName = Literal["gaussian", "normal", "log", "uniform", "flat"]

# The SM couplings in the Lagrangian. The W and Z couplings are divided by v to be dimensionless.
TREE_LEVEL_COUPLINGS = {
    "t": math.sqrt(2) * TOP_MASS / VEV,
    "b": math.sqrt(2) * BOTTOM_RUNNING_MASS / VEV,
    "tau": math.sqrt(2) * TAU_MASS / VEV,
    "mu": math.sqrt(2) * MUON_MASS / VEV,
    "W": 2 * (W_MASS / VEV) ** 2,
    "Z": 2 * (Z_MASS / VEV) ** 2,
}
# The rate that is the square of each loop-induced coupling.
LOOP_QUANTITIES = {"g": "ggF", "gamma": "Gamma_gammagamma"}

# The prior ranges and widths of the paper. The upper end 4 pi is the limit of perturbativity.
_MIN_LAGRANGIAN_COUPLING = 1e-7
_MAX_LAGRANGIAN_COUPLING = 4 * math.pi
_DEFAULT_GAUSSIAN_WIDTH = 2.0
_DEFAULT_FLAT_WIDTH = 5.0


def build_coupling_priors(
    particles: Sequence[str], prior_name: CouplingPriorName, width: float | None, sqrt_s: float
) -> tuple[dict[str, Prior], str]:
    """Return the prior of each `kappa_<particle>`, and a description of these priors."""
    shape = validate_prior_name(prior_name, ["gaussian", "log", "flat"])
    priors: list[Prior]
    if shape == "log":
        if width is not None:
            raise InputError(f"the logarithmic prior has no `width`, got {width:g}")
        priors = [_build_logarithmic_prior(particle) for particle in particles]
        description = "logarithmic priors"
    elif shape == "flat":
        upper_end = _DEFAULT_FLAT_WIDTH if width is None else width
        priors = [Uniform(0.0, upper_end) for _ in particles]
        description = f"flat priors on [0, {upper_end:g}]"
    else:
        sigma = _DEFAULT_GAUSSIAN_WIDTH if width is None else width
        priors = [_build_gaussian_prior(particle, sigma, sqrt_s) for particle in particles]
        description = f"Gaussian priors of width {sigma:g}"
    names = [f"kappa_{particle}" for particle in particles]
    return dict(zip(names, priors, strict=True)), description


def _build_logarithmic_prior(particle: str) -> LogUniform:
    standard_coupling = TREE_LEVEL_COUPLINGS[particle]
    return LogUniform(
        _MIN_LAGRANGIAN_COUPLING / standard_coupling, _MAX_LAGRANGIAN_COUPLING / standard_coupling
    )


def _build_gaussian_prior(particle: str, sigma: float, sqrt_s: float) -> Normal:
    if particle not in LOOP_QUANTITIES:
        return Normal(1.0, sigma)
    coefficients = get_reference(sqrt_s).coupling_coefficients[LOOP_QUANTITIES[particle]]
    return Normal(partial(_compute_loop_coupling, coefficients), sigma)


def _compute_loop_coupling(coefficients: CouplingCoefficients, values: ParameterValues) -> Array:
    """Return a loop-induced coupling without new particles, at the tree-level couplings' values."""
    couplings = {particle: values[f"kappa_{particle}"] for particle in TREE_LEVEL_COUPLINGS}
    couplings["c"] = couplings["t"]
    squared_coupling = sum(
        coefficient * couplings[first] * couplings[second]
        for (first, second), coefficient in coefficients.items()
    )
    loop_coupling: Array = np.sqrt(np.maximum(squared_coupling, 0.0))
    return loop_coupling
