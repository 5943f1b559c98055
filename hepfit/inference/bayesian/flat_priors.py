"""Integration ranges for flat priors that have no finite bounds."""

import math

import numpy as np

from hepfit.errors import FitError, InputError
from hepfit.formatting import format_name_list
from hepfit.inference.fitting.bounding_box import find_bounding_box
from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.profile_likelihood import ProfileLikelihood
from hepfit.likelihood.model import Model
from hepfit.minimize.options import MinimizerOptions
from hepfit.numerics.arrays import Array, Indices, Mask

# A range ends where -2 ln L exceeds its minimum by 40, or by 20 if the profile never reaches 40.
_RANGE_THRESHOLDS = (40.0, 20.0)
# A parameter can be without effect at one point, such as the start, so it is tested at several.
_TEST_POINT_COUNT = 2


def select_unbounded_indices(model: Model) -> Indices:
    """Return the free parameters that have neither a constraint nor a finite range."""
    parameters = model.parameters
    is_unbounded = ~parameters.fixed & np.isinf(parameters.upper - parameters.lower)
    is_unbounded[parameters.constrained_indices] = False
    return np.flatnonzero(is_unbounded)


def find_integration_bounds(model: Model, indices: Indices) -> dict[str, list[float]]:
    """Return, by label, finite bounds beyond which the posterior of `indices` is negligible."""
    if not len(indices):
        return {}
    parameters = model.parameters
    bounds = np.array([parameters.lower[indices], parameters.upper[indices]])
    # A parameter without effect factors out of the integral, so it gets a range of length 1.
    for column in np.flatnonzero(_mask_ineffective_parameters(model, indices)).tolist():
        start = float(parameters.start[indices[column]])
        lower = start if math.isinf(parameters.upper[indices[column]]) else start - 1
        bounds[:, column] = lower, lower + 1
    is_formula_input = np.isin(indices, model.likelihood.formula_input_indices)
    is_signed = is_formula_input & np.isinf(bounds).all(axis=0)

    profile = ProfileLikelihood(Fitter(model, MinimizerOptions()), indices)
    for threshold in _RANGE_THRESHOLDS:
        if np.isinf(bounds).any():
            bounds = np.where(np.isinf(bounds), _find_profile_bounds(profile, threshold), bounds)
    is_improper = np.isinf(bounds).any(axis=0)
    if is_improper.any():
        names = format_name_list(parameters.labels[index] for index in indices[is_improper])
        raise InputError(
            f"the posterior cannot be normalized with a flat prior on {names}, because the "
            "profile likelihood does not decrease; set finite bounds or a prior"
        )
    # An input of a formula can have a second mode at the opposite sign.
    max_magnitudes = np.abs(bounds[:, is_signed]).max(axis=0)
    bounds[:, is_signed] = [-max_magnitudes, max_magnitudes]
    labels = [parameters.labels[index] for index in indices]
    return dict(zip(labels, bounds.T.tolist(), strict=True))


def _mask_ineffective_parameters(model: Model, indices: Indices) -> Mask:
    """Mark the parameters that change no fitted bin, such as the factor of a masked channel."""
    points = model.likelihood.sample_start_points(_TEST_POINT_COUNT)
    rates = model.expected_data(points)
    is_ineffective = np.zeros(len(indices), dtype=bool)
    for column, index in enumerate(indices):
        shifted_points = points.copy()
        shifted_points[:, index] += 1.0
        with np.errstate(all="ignore"):
            is_ineffective[column] = np.array_equal(model.expected_data(shifted_points), rates)
    return is_ineffective


def _find_profile_bounds(profile: ProfileLikelihood, threshold: float) -> Array:
    """Return lower and upper bounds as rows; they are infinite where a conditional fit diverges."""
    _ = profile.local_minima  # a failure of the free fit must not count as an infinite bound
    try:
        box = find_bounding_box(profile, threshold)
    except FitError:
        if len(profile.indices) == 1:
            return np.array([[-math.inf], [math.inf]])
        columns = []
        for index in profile.indices:
            single_profile = profile.with_scanned_parameters([index], share_local_minima=True)
            columns.append(_find_profile_bounds(single_profile, threshold))
        return np.hstack(columns)
    return np.array([box.lower, box.upper])
