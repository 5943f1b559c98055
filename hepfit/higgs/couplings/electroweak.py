"""Electroweak precision constraints on the Higgs coupling to vector bosons.

This follows Azatov, Contino and Galloway (arXiv:1202.3415, eq. 2.12).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.higgs.standard_model.constants import ALPHA_EM, HIGGS_MASS, SIN2_THETA_W, VEV
from hepfit.numerics.arrays import Array
from hepfit.numerics.grids import IntervalBounds, find_intervals_below
from hepfit.validation import validate_confidence_level, validate_float, validate_positive

# The shifts of epsilon_1 and epsilon_3 for each unit of (1 - a^2) ln(cutoff^2 / mass^2).
_EPSILON_1_SLOPE = -3 * ALPHA_EM / (16 * np.pi * (1 - SIN2_THETA_W))
_EPSILON_3_SLOPE = ALPHA_EM / (48 * np.pi * SIN2_THETA_W)
_MIN_COUPLING_DEFICIT = 1e-100  # keeps the cutoff finite at a = 1
# The values of a^2 that `Ellipse.allowed` tests; the model a-c has a in [0, 3].
_SQUARED_COUPLINGS = np.linspace(0, 9, 9001)


def epsilon_shifts(a: ArrayLike, mass: float = HIGGS_MASS) -> tuple[Array, Array]:
    """Compute the shifts of epsilon_1 and epsilon_3 from their SM values at the same Higgs mass.

    The cutoff of the logarithm is 4 pi v / sqrt(abs(1 - a^2)).

    Args:
        a: The coupling to vector bosons, relative to the SM.
        mass: The Higgs mass in GeV. The default is 125.

    Returns:
        The two shifts, each with the shape of `a`.

    Raises:
        InputError: `mass` is not a positive number.
    """
    validate_positive(mass, "`mass`")
    deficit = 1 - np.asarray(a, dtype=float) ** 2
    squared_cutoff = (4 * np.pi * VEV) ** 2 / np.maximum(np.abs(deficit), _MIN_COUPLING_DEFICIT)
    logarithm = deficit * np.log(squared_cutoff / mass**2)
    return _EPSILON_1_SLOPE * logarithm, _EPSILON_3_SLOPE * logarithm


@dataclass(frozen=True)
class Ellipse:
    """A measurement of epsilon_1 and epsilon_3.

    Attributes:
        epsilon_1: The measured epsilon_1 minus its SM value at `reference_mass`.
        epsilon_3: The measured epsilon_3 minus its SM value at `reference_mass`.
        error_1: The uncertainty of `epsilon_1`.
        error_3: The uncertainty of `epsilon_3`.
        correlation: The correlation of `epsilon_1` and `epsilon_3`.
        reference_mass: The Higgs mass of the SM values, in GeV. The default is 125.

    Raises:
        InputError: An uncertainty or the mass is not positive, or `correlation` is not in (-1, 1).
    """

    epsilon_1: float
    epsilon_3: float
    error_1: float
    error_3: float
    correlation: float
    reference_mass: float = HIGGS_MASS

    def __post_init__(self) -> None:
        for name in ("epsilon_1", "epsilon_3", "correlation"):
            validate_float(getattr(self, name), f"the ellipse, `{name}`")
        for name in ("error_1", "error_3", "reference_mass"):
            validate_positive(getattr(self, name), f"the ellipse, `{name}`")
        if abs(self.correlation) >= 1:
            raise InputError(
                f"the ellipse's correlation must be in (-1, 1), got {self.correlation:g}"
            )

    def compute_chi2(self, a: ArrayLike, mass: float = HIGGS_MASS) -> Array:
        """Compare the prediction for a coupling with the measurement.

        The dependence of the SM values on the Higgs mass is taken at leading logarithm.

        Args:
            a: The coupling to vector bosons, relative to the SM.
            mass: The Higgs mass in GeV. The default is 125.

        Returns:
            The chi^2, with the shape of `a`.

        Raises:
            InputError: `mass` is not a positive number.
        """
        shift_1, shift_3 = epsilon_shifts(a, mass)
        mass_logarithm = 2 * np.log(mass / self.reference_mass)
        pull_1 = (shift_1 + _EPSILON_1_SLOPE * mass_logarithm - self.epsilon_1) / self.error_1
        pull_3 = (shift_3 + _EPSILON_3_SLOPE * mass_logarithm - self.epsilon_3) / self.error_3
        cross_term = 2 * self.correlation * pull_1 * pull_3
        chi2: Array = (pull_1**2 + pull_3**2 - cross_term) / (1 - self.correlation**2)
        return chi2

    def allowed(self, mass: float = HIGGS_MASS, cl: float = 0.99) -> tuple[IntervalBounds, ...]:
        """Find the values of a^2, up to 9, whose predictions lie inside the ellipse.

        Args:
            mass: The Higgs mass in GeV. The default is 125.
            cl: The confidence level of the ellipse. The default is 0.99.

        Returns:
            The lower and upper end of each allowed interval of a^2.

        Raises:
            InputError: `cl` is not between 0 and 1.
        """
        threshold = -2 * np.log1p(-validate_confidence_level(cl))  # chi^2 quantile, 2 dof
        chi2 = self.compute_chi2(np.sqrt(_SQUARED_COUPLINGS), mass)
        return find_intervals_below(_SQUARED_COUPLINGS, chi2, threshold)
