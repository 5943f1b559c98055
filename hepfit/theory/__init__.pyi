from .bias import Envelope, Extremal, WorstCase
from .closed_forms import GaussianTable
from .marginal import Marginal
from .nuisance_scan import nuisance_posterior
from .profile import Nominal, Profile
from .registry import TREATMENTS, create_treatment
from .sources import Source, combine

__all__ = [
    "TREATMENTS",
    "Envelope",
    "Extremal",
    "GaussianTable",
    "Marginal",
    "Nominal",
    "Profile",
    "Source",
    "WorstCase",
    "combine",
    "create_treatment",
    "nuisance_posterior",
]
