from .couplings.comparison import compare, sample_coupling_posterior
from .couplings.composite import (
    Rates,
    composite_couplings,
    rate_ratios,
    rates,
    strength_limit,
)
from .couplings.electroweak import Ellipse, epsilon_shifts
from .couplings.models import MODELS
from .eft.fitting import smeft
from .eft.result import SmeftFit
from .loading import load
from .measurements.budget import Budget, budget
from .measurements.catalog import DataCatalog, data
from .measurements.datasets import DataSet, read_table
from .measurements.workspaces import gaussian_table, workspace
from .standard_model.loops import loop_coefficients

__all__ = [
    "MODELS",
    "Budget",
    "DataCatalog",
    "DataSet",
    "Ellipse",
    "Rates",
    "SmeftFit",
    "budget",
    "compare",
    "composite_couplings",
    "data",
    "epsilon_shifts",
    "gaussian_table",
    "load",
    "loop_coefficients",
    "rate_ratios",
    "rates",
    "read_table",
    "sample_coupling_posterior",
    "smeft",
    "strength_limit",
    "workspace",
]
