"""-2 ln L as a vectorized function of named parameters."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.treatment import (
    POSTERIOR_DELTA_TWICE_NLL,
    AppliedTreatment,
    TreatmentLike,
    apply_treatment,
)
from hepfit.inference.scans.scan_values import require_scannable, select_scanned_indices
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions, Optimizer, Search
from hepfit.numerics.arrays import Array, Indices
from hepfit.numerics.pattern_search import minimize_by_pattern_search
from hepfit.validation import validate_mapping

# The step sizes of the pattern search for a mode, in standard deviations. The last step leaves an
# error of about its square in -2 ln L.
_FIRST_STEP = 0.5
_LAST_STEP = 0.005
_MAX_ITERATION_COUNT = 200


class Likelihood:
    """-2 ln L as a function of some parameters. `likelihood_of` creates it.

    Attributes:
        parameters: The names of the arguments.
    """

    def __init__(
        self, treatment: AppliedTreatment, options: MinimizerOptions, indices: Indices
    ) -> None:
        self.parameters = tuple(treatment.model.parameters.labels[index] for index in indices)
        self._treatment = treatment
        self._options = options
        self._indices = indices
        self._function = treatment.build_twice_nll_function(options, indices)

    def __repr__(self) -> str:
        return f"<Likelihood of {', '.join(self.parameters)}>"

    @cached_property
    def minimum(self) -> float:
        """-2 ln L at the best fit, or at the mode under a Bayesian treatment."""
        if self._treatment.is_bayesian:
            return self._minimize_by_pattern_search()
        return self._function.minimum

    def __call__(self, /, **values: ArrayLike) -> Array:
        """Evaluate -2 ln L, with all other parameters profiled or eliminated by the treatment.

        Args:
            **values: A number or an array for each of `parameters`. Arrays broadcast.

        Returns:
            -2 ln L, in the broadcast shape of the arguments.

        Raises:
            InputError: An argument is missing, unknown or outside its parameter's bounds.
            FitError: A fit did not converge.
        """
        validate_mapping(values, "the likelihood's arguments", self.parameters)
        arrays = np.broadcast_arrays(*(np.asarray(values[name], float) for name in self.parameters))
        for index, array in zip(self._indices, arrays, strict=True):
            require_scannable(self._treatment.model.parameters, index, array.ravel())
        points = np.stack([array.ravel() for array in arrays], axis=1)
        twice_nll = self._function(points) if len(points) else np.empty(0)
        # The empty index turns an array without dimensions into a scalar.
        result: Array = twice_nll.reshape(arrays[0].shape)[()]
        return result

    def _minimize_by_pattern_search(self) -> float:
        """Step along the axes, from the best fit of each model that the treatment spans."""
        indices = self._indices
        parameters = self._treatment.model.parameters
        best_point = self._function.best_point
        corner_points = [
            Fitter(model, self._options).fit_observed_data(best_point).points[0]
            for model in self._treatment.build_corner_models()
        ]
        box = self._treatment.find_bounding_box(self._options, indices, POSTERIOR_DELTA_TWICE_NLL)
        axis_steps = np.diag(box.sigma)
        directions = np.concatenate([np.zeros((1, len(indices))), axis_steps, -axis_steps])
        bounds = (parameters.lower[indices], parameters.upper[indices])

        def evaluate_neighbors(points: Array, steps: Array) -> Array:
            neighbors = np.clip(points[:, None] + steps[..., None] * directions, *bounds)
            return self._function(neighbors.reshape(-1, len(indices))).reshape(len(points), -1)

        _, twice_nll = minimize_by_pattern_search(
            evaluate_neighbors,
            np.array([best_point, *corner_points])[:, indices],
            directions,
            initial_step=_FIRST_STEP,
            bounds=bounds,
            max_iteration_count=_MAX_ITERATION_COUNT,
            min_step=_LAST_STEP,
        )
        return float(twice_nll.min())


def likelihood_of(
    model: Model,
    parameters: Sequence[str] | None = None,
    *,
    theory: TreatmentLike | None = None,
    optimizer: Optimizer = "auto",
    search: Search = "standard",
) -> Likelihood:
    """Create -2 ln L as a function of some parameters, for your own scans.

    Args:
        model: The model returned by `load`.
        parameters: The names of the function's arguments, by default the POIs. All other
            parameters are profiled, or eliminated by the `theory` treatment, at each point.
        theory: A treatment from `hepfit.theory`, or its name. By default, the model's own.
        optimizer: "auto" (the default) uses Newton's method, then MIGRAD. "newton" or "minuit"
            uses only the named algorithm.
        search: When to look for lower minima: "standard" (the default) where one is suspected,
            "thorough" from 128 more start points for every fit, or "off".

    Returns:
        A function that takes numbers or arrays by name.

    Raises:
        InputError: An argument is invalid, or there are neither `parameters` nor POIs.
    """
    treatment = apply_treatment(model, theory)
    indices = select_scanned_indices(treatment.model, parameters)
    if not len(indices):
        raise InputError("the model has no POI; pass `parameters`")
    return Likelihood(treatment, MinimizerOptions(optimizer, search), indices)
