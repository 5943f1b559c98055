"""The options and tolerances of the minimizer, and the start rules of each kind of fit."""

from dataclasses import KW_ONLY, dataclass
from enum import Enum, IntEnum, auto
from typing import Literal, get_args

import numpy as np

from hepfit.numerics.arrays import Array
from hepfit.validation import validate_choice

# Plain aliases, because `get_args` returns nothing for a `type` statement.
Optimizer = Literal["auto", "newton", "minuit"]
Search = Literal["standard", "thorough", "off"]


class FitLevel(IntEnum):
    """The effort that a fit receives. Each level includes the previous one."""

    LOCAL = 0
    """The nearest local minimum, which suffices for the iterations of a root finder."""
    MULTISTART = 1
    """The lowest minimum of a multistart."""
    MIGRAD_REFINED = 2
    """More start points and a final run of MIGRAD, for a fit that is reported to the user."""


class StartRule(Enum):
    """A condition under which the multistart tries further start points."""

    SECONDARY_MINIMUM = auto()
    """A lower bound on the objective allows a lower minimum along one systematic."""
    SIGN_FLIP = auto()
    """An input of a formula can take the other sign."""
    FACTOR_AT_BOUND = auto()
    """A weakly constrained normfactor could reach 0, with another sample providing the yield."""
    POOR_FIT = auto()
    """A pull or the deviance exceeds its threshold. Adds random start points."""
    SMALL_MODEL = auto()
    """The model is small and has same-sign variations. Adds random start points."""
    POOR_SMALL_MODEL_FIT = auto()
    """Both `POOR_FIT` and `SMALL_MODEL` apply. Adds `thorough_start_count` random start points."""
    NONCONVEX_AT_BOUND = auto()
    """A bound is active and the Hessian is indefinite. Adds random start points."""
    FREE_FORMULA_INPUT = auto()
    """An input of a formula is free, which can give distant minima. Adds random start points."""
    FAILED_FIT = auto()
    """The first fit did not converge. Adds random start points."""
    FAILED_SMALL_MODEL_FIT = auto()
    """The first fit of a small model did not converge. Adds random start points."""
    ALWAYS = auto()
    """The search is thorough. Adds `thorough_start_count` random start points."""


class FitKind(Enum):
    """The purpose of a fit, which determines its start rules."""

    TOY = auto()
    """One of many preconditioned fits, for which a Hessian is too expensive."""
    PROFILE_POINT = auto()
    """A fit at `FitLevel.MULTISTART`, such as one point of a scan."""
    REPORTED = auto()
    """A fit at `FitLevel.MIGRAD_REFINED`."""


_ALL_KINDS = frozenset(FitKind)
_KINDS_WITH_HESSIAN = frozenset({FitKind.PROFILE_POINT, FitKind.REPORTED})
_REPORTED_ONLY = frozenset({FitKind.REPORTED})

# The kinds of fit to which each rule applies in a standard search.
FIT_KINDS_BY_RULE = {
    StartRule.SECONDARY_MINIMUM: _ALL_KINDS,
    StartRule.SIGN_FLIP: _ALL_KINDS,
    StartRule.POOR_FIT: _ALL_KINDS,
    StartRule.FAILED_SMALL_MODEL_FIT: _ALL_KINDS,
    StartRule.FACTOR_AT_BOUND: _KINDS_WITH_HESSIAN,
    StartRule.SMALL_MODEL: _KINDS_WITH_HESSIAN,
    StartRule.NONCONVEX_AT_BOUND: _KINDS_WITH_HESSIAN,
    StartRule.POOR_SMALL_MODEL_FIT: _REPORTED_ONLY,
    StartRule.FREE_FORMULA_INPUT: _REPORTED_ONLY,
    StartRule.FAILED_FIT: _REPORTED_ONLY,
}


@dataclass(frozen=True, slots=True)
class MinimizerOptions:
    """The choice of algorithms, and their tolerances in units of -2 ln L.

    Attributes:
        optimizer: "newton" or "minuit" forces one algorithm. "auto" uses Newton's method, with
            MIGRAD as the fallback and for the refinement.
        search: The effort of the multistart: "standard", "thorough" or "off".
        edm_tolerance: The estimated distance to the minimum (EDM) at which a fit has converged.
            The parameters are then within 3e-4 standard deviations of the minimum.
        relative_edm_tolerance: The tolerance that is added to `edm_tolerance` for each unit of
            |objective|, since the rounding error of the objective grows with its value.
        stalled_edm_factor: The factor on the EDM tolerance once no step lowers the objective.
            Close to the minimum, rounding can hide a predicted decrease.
        penalty_error_tolerance: The maximum amount by which a finite penalty weight may lower the
            minimum. The default equals the default of `edm_tolerance`.
        initial_penalty_weight: The first penalty weight. It is low enough for Newton's method to
            move along a constraint, and high enough that most fits need no second stage.
        penalty_weight_factor: The factor on the penalty weight at each stage. The factor can be
            large, because each stage starts at the previous minimum.
        max_penalty_weight: The weight at which a remaining violation proves infeasibility.
        max_start_penalty_weight: The highest initial weight of a start point of the multistart.
            At a higher weight, a fit from a distant point needs too many steps.
        min_improvement: The decrease of the objective that a candidate minimum needs to replace the
            current minimum. It is well above `edm_tolerance`, so that the same minimum is never
            accepted twice.
        unphysical_gain_tolerance: The amount by which a candidate minimum may exceed the current
            minimum, after the unphysical gain of each is added back. In published models, the gains
            from slightly negative samples differ by this amount between neighboring minima.
        random_start_count: The number of random start points in a standard search.
        thorough_start_count: The number of random start points in a thorough search.
    """

    optimizer: Optimizer = "auto"
    search: Search = "standard"
    _: KW_ONLY
    edm_tolerance: float = 1e-7
    relative_edm_tolerance: float = 1e-12
    stalled_edm_factor: float = 100.0
    penalty_error_tolerance: float = 1e-7
    initial_penalty_weight: float = 1e3
    penalty_weight_factor: float = 100.0
    max_penalty_weight: float = 1e25
    max_start_penalty_weight: float = 1e5
    min_improvement: float = 1e-5
    unphysical_gain_tolerance: float = 0.3
    random_start_count: int = 8
    thorough_start_count: int = 128

    def __post_init__(self) -> None:
        validate_choice(self.optimizer, "optimizer", get_args(Optimizer))
        validate_choice(self.search, "search", get_args(Search))

    def compute_edm_tolerances(self, values: Array) -> Array:
        """Return the EDM at which a fit has converged, for each value of the objective."""
        return self.edm_tolerance + self.relative_edm_tolerance * np.abs(values)

    def select_start_rules(self, level: FitLevel, *, is_preconditioned: bool) -> set[StartRule]:
        """Return the rules for a fit at `FitLevel.MULTISTART` or above."""
        if is_preconditioned:
            kind = FitKind.TOY
        elif level == FitLevel.MIGRAD_REFINED:
            kind = FitKind.REPORTED
        else:
            kind = FitKind.PROFILE_POINT
        rules = {rule for rule, kinds in FIT_KINDS_BY_RULE.items() if kind in kinds}
        if self.search == "thorough":
            rules.add(StartRule.ALWAYS)
        return rules


DEFAULT_OPTIONS = MinimizerOptions()
