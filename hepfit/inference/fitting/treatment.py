"""The interface of a treatment of theory uncertainties. `hepfit.theory` has the treatments."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.inference.fitting.bounding_box import BoundingBox, find_bounding_box
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.likelihood.model import Model, require_model
from hepfit.minimize.options import MinimizerOptions
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.grids import IntervalBounds
from hepfit.results.warnings import ResultWarning

# A posterior is truncated where its density has fallen by exp(-10). The probability beyond that is
# a 60th of the probability beyond three standard deviations.
POSTERIOR_DELTA_TWICE_NLL = 20.0
# The number of fits grows with the product of the axes' step counts.
_MAX_STEP_COUNT_1D = 2001
_MAX_STEP_COUNT_2D = 301
_MIN_SIGMA = 1e-300  # avoids a division by zero


class TwiceNllFunction(Protocol):
    """-2 ln L as a function of a few parameters, after a treatment has eliminated the others."""

    @property
    def minimum(self) -> float:
        """The value that a frequentist region is measured from."""

    @property
    def best_point(self) -> Array:
        """All parameters at that minimum."""

    def __call__(self, values: Array) -> Array:
        """Return -2 ln L for each row of `values`, (point, parameter)."""


class TheoryDependent(Protocol):
    """A result that records how theory uncertainties were treated."""

    def with_theory_description(
        self, theory: str | None, at: Mapping[str, float] | None = None, /
    ) -> Self:
        """Return a copy with the treatment's description and its theory parameters' values."""


@dataclass(frozen=True)
class IntervalEstimate:
    """A treatment's estimate of one parameter, in place of a value with a Hessian uncertainty.

    Attributes:
        value: The best fit, or the mode of the posterior.
        interval: The 68% interval.
        best_fit_range: Under a frequentist bias, the range of the best fit.
        warnings: The warnings about this interval.
    """

    value: float
    interval: IntervalBounds
    best_fit_range: IntervalBounds | None = None
    warnings: tuple[ResultWarning, ...] = ()


@dataclass(frozen=True, eq=False)
class AppliedTreatment:
    """A model under a treatment. This base class profiles; subclasses override what differs.

    All results that are computed from one instance share its free fit.

    Attributes:
        model: The model to fit, without a treatment of its own.
        description: The treatment in words, or None if no treatment was chosen.
        prior_description: The description for results that integrate all parameters, if the
            treatment changes only their priors.
    """

    model: Model
    description: str | None = None
    prior_description: str | None = None
    is_bayesian: ClassVar[bool] = False
    _likelihoods: dict[object, ProfileLikelihood] = field(default_factory=dict, init=False)
    _bounding_boxes: dict[object, BoundingBox] = field(default_factory=dict, init=False)

    def get_profile(
        self, options: MinimizerOptions, indices: Sequence[int] | Indices = ()
    ) -> ProfileLikelihood:
        """Return the profile likelihood of `model`; the same object for the same arguments."""
        key = (options, *map(int, indices))
        if key not in self._likelihoods:
            if len(indices):
                self._likelihoods[key] = self.get_profile(options).with_scanned_parameters(indices)
            else:
                self._likelihoods[key] = ProfileLikelihood(Fitter(self.model, options))
        return self._likelihoods[key]

    def require_profile_treatment(self, result_name: str) -> Model:
        """Return `model`, or raise `InputError` unless the treatment is a single profile fit."""
        if type(self) is not AppliedTreatment:
            raise InputError(
                f"{result_name} need a profile treatment, got `theory` ({self.description}); pass "
                "`theory='profile'` or `theory='none'`"
            )
        return self.model

    def build_twice_nll_function(
        self, options: MinimizerOptions, indices: Indices
    ) -> TwiceNllFunction:
        """Return -2 ln L as a function of the parameters `indices`."""
        return self.get_profile(options, indices)

    def build_corner_models(self) -> Sequence[Model]:
        """Return the models whose regions, with the region of `model`, span the treated region."""
        return []

    def estimate_intervals(
        self, options: MinimizerOptions, indices: Sequence[int]
    ) -> list[IntervalEstimate] | None:
        """Return an estimate of each parameter, or None if the fit of `model` is the result."""
        return None

    def select_worst_case[R: TheoryDependent](
        self, compute_result: Callable[[Model], R], compute_scores: Callable[[R], Sequence[float]]
    ) -> list[R]:
        """Return, for each score, the result at the theory point where that score is highest."""
        result = compute_result(self.model).with_theory_description(self.description)
        return [result] * len(compute_scores(result))

    def find_bounding_box(
        self, options: MinimizerOptions, indices: Indices, threshold: float
    ) -> BoundingBox:
        """Return a finite box that contains the region up to `threshold` above the minimum."""
        key = (options, threshold, *indices.tolist())
        if key not in self._bounding_boxes:
            corner_profiles = [
                ProfileLikelihood(Fitter(model, options), indices)
                for model in self.build_corner_models()
            ]
            profiles = [self.get_profile(options, indices), *corner_profiles]
            boxes = [find_bounding_box(profile, threshold) for profile in profiles]
            self._bounding_boxes[key] = BoundingBox.from_union(boxes)
        box = self._bounding_boxes[key]
        is_unbounded = ~np.isfinite(box.upper - box.lower)
        if is_unbounded.any():
            labels = [self.model.parameters.labels[index] for index in indices[is_unbounded]]
            raise InputError(
                f"the profile likelihood of {format_name_list(labels)} is unbounded; set finite "
                "bounds"
            )
        return box

    def build_posterior_axes(
        self,
        options: MinimizerOptions,
        indices: Indices,
        min_step_count: int,
        steps_per_sigma: float,
    ) -> list[Array]:
        """Return the axes of a mesh on which a posterior can be normalized."""
        box = self.find_bounding_box(options, indices, POSTERIOR_DELTA_TWICE_NLL)
        max_step_count = _MAX_STEP_COUNT_1D if len(indices) == 1 else _MAX_STEP_COUNT_2D
        step_counts = steps_per_sigma * (box.upper - box.lower) / np.maximum(box.sigma, _MIN_SIGMA)
        step_counts = np.clip(step_counts, min_step_count, max_step_count).astype(int)
        return list(map(np.linspace, box.lower, box.upper, step_counts, strict=True))


class Treatment(Protocol):
    """A way to treat theory uncertainties."""

    def apply(self, model: Model) -> AppliedTreatment:
        """Return `model` under this treatment."""


@runtime_checkable
class StorableTreatment(Treatment, Protocol):
    """A treatment that a checkpoint can identify."""

    def to_stored_settings(self) -> list[Any]:
        """Return its name and its settings, as JSON values."""


type TreatmentLike = Treatment | str


def resolve_treatment(theory: TreatmentLike, model: Model | None = None) -> Treatment:
    """Return the treatment for a name or an object.

    A name applies to the theory parameters of the model's analysis settings.

    Raises:
        InputError: `theory` is neither a treatment nor the name of one.
    """
    if isinstance(theory, str):
        # The treatments are built on this package, so they cannot be imported before it.
        from hepfit.theory.registry import create_treatment

        patterns = None if model is None else model.workspace.analysis.theory.parameters
        return create_treatment(theory, patterns)
    if isinstance(theory, type) or not hasattr(theory, "apply"):
        raise InputError(
            "expected `theory` to be a treatment from hepfit.theory or its name, got "
            f"{reprlib.repr(theory)}"
        )
    return theory


def apply_treatment(model: Model, theory: TreatmentLike | None) -> AppliedTreatment:
    """Apply `theory` or, if `theory` is None, any treatment that is set on the model."""
    require_model(model)
    if theory is None:
        theory = model.theory
    if theory is None:
        return AppliedTreatment(model)
    return resolve_treatment(theory, model).apply(model.with_theory(None))
