"""The result of a fit of effective operators."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, override

import numpy as np

from hepfit.formatting import format_number, format_with_uncertainty
from hepfit.higgs.eft.operators import (
    DERIVED_COEFFICIENTS,
    FIRST_ORDER_WINDOW,
    compute_implied_scale,
    compute_published_scale,
)
from hepfit.higgs.eft.predictions import FUTURE_UNCERTAINTY
from hepfit.inference.scans.regions import Region
from hepfit.numerics.arrays import Array
from hepfit.numerics.cross_validation import CrossValidation
from hepfit.numerics.grids import SIGMA_PROBABILITIES, build_mesh, compute_confidence_thresholds
from hepfit.numerics.regression import Direction
from hepfit.numerics.regression_fit import Prediction, RegressionFit
from hepfit.results.base import Result
from hepfit.results.tables import Table
from hepfit.validation import validate_integer

_EIGENVECTOR_NAME = re.compile(r"W(\d{1,3})")
# The axes of a region in standard deviations, which contain its 3-sigma ellipse.
_REGION_OFFSETS = np.linspace(-4, 4, 201)
# Smaller components of a unit vector are rounding errors.
_MIN_TERM_WEIGHT = 1e-12
_PRINTED_FUTURE_COUNT = 5


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SmeftFit(Result):
    """The result of `smeft`.

    Indexing it with a direction gives a `Prediction`. A direction is the name of a coefficient, an
    eigenvector such as "W3", "c6bar", "cHbar", or weights by coefficient. A lasso fit has no
    uncertainties, so the values that depend on uncertainties are None or empty.

    Attributes:
        fit: The underlying regression, with its arrays.
        penalty: The ridge penalty, or None if it is not a single number.
        lasso: The lasso penalty.
        predictions: "total_width" and "hh" relative to the SM, and "c6bar".
        future: For each rate, the factor on the GDP from measuring it to 10%, the smallest first.
        cross_validation: The scores of the penalty's strengths, if they were requested.
    """

    fit: RegressionFit
    penalty: float | None
    lasso: float
    predictions: Mapping[str, Prediction]
    future: Mapping[str, float]
    cross_validation: CrossValidation | None

    def __getitem__(self, direction: Direction) -> Prediction:
        return self.fit.predict(self._build_vector(direction), offset=0.0)

    @property
    def coefficients(self) -> dict[str, Prediction]:
        """The coefficients that were fitted, by name."""
        problem = self.fit.problem
        is_fitted = problem.basis.any(axis=1)
        return {name: self[name] for index, name in enumerate(problem.names) if is_fitted[index]}

    @property
    def _standard_model_chi2(self) -> float:
        return float(np.sum(self.fit.problem.whitened_y**2))

    def region(self, x: Direction, y: Direction, *, sliced: bool = False) -> Region:
        """Compute the confidence ellipses of two directions.

        Args:
            x: The name of a coefficient, an eigenvector such as "W3", "c6bar", "cHbar", or weights
                by coefficient.
            y: The second direction, in the same forms as `x`.
            sliced: Fix the other directions at the best fit. By default they are marginalized.

        Returns:
            The region at 1, 2 and 3 sigma.

        Raises:
            InputError: A name is unknown, the directions do not span a plane of free directions,
                or this is a lasso fit.
        """
        center, covariance = self.fit.compute_plane_moments(
            self._build_vector(x), self._build_vector(y), sliced=sliced
        )
        x_axis, y_axis = center[:, None] + np.outer(np.sqrt(np.diag(covariance)), _REGION_OFFSETS)
        offsets = build_mesh([x_axis, y_axis]) - center
        delta_chi2 = np.vecdot(offsets @ np.linalg.inv(covariance), offsets)
        best_x, best_y = center.tolist()
        return Region(
            parameters=(self._format_direction(x), self._format_direction(y)),
            x=x_axis,
            y=y_axis,
            delta_twice_nll=delta_chi2.reshape(len(x_axis), len(y_axis)),
            levels=tuple(compute_confidence_thresholds(2).tolist()),
            probabilities=tuple(SIGMA_PROBABILITIES.tolist()),
            best_fit=(best_x, best_y),
            bayesian=False,
            warnings=self.warnings,
            source=self.source,
            theory=self.theory,
        )

    def _build_vector(self, direction: Direction) -> Array:
        problem = self.fit.problem
        if not isinstance(direction, str) or direction in problem.names:
            return problem.build_vector(direction)
        if match := _EIGENVECTOR_NAME.fullmatch(direction):
            number = validate_integer(int(match[1]), "the eigenvector", 1, len(self.fit.sigmas))
            return np.asarray(self.fit.eigenvectors[number - 1])
        return problem.build_vector(DERIVED_COEFFICIENTS.get(direction, direction))

    def _format_direction(self, direction: Direction) -> str:
        if isinstance(direction, str):
            return direction
        return self.fit.problem.format_vector(self._build_vector(direction))

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        fit = self.fit
        scales = None
        if self.penalty:
            scales = {
                "derived": compute_implied_scale(self.penalty),
                "as_in_the_paper": compute_published_scale(self.penalty),
            }
        fields = {
            "coefficients": _to_json_predictions(self.coefficients),
            "chi2": fit.chi2,
            "chi2_sm": self._standard_model_chi2,
            "measurements": len(fit.problem.y),
            "penalty": self.penalty,
            "lasso": self.lasso,
            "scale_GeV": scales,
            "blind_directions": [self._to_json_terms(vector) for vector in fit.problem.blind],
            "predictions": _to_json_predictions(self.predictions),
            "first_order_window": FIRST_ORDER_WINDOW,
            "future": dict(self.future),
            "cross_validation": _to_json_scores(self.cross_validation),
        }
        if fit.has_uncertainties:
            fields["eigenvectors"] = [
                {
                    "sigma": sigma,
                    "value": float(vector @ fit.values),
                    "terms": self._to_json_terms(vector),
                }
                for sigma, vector in zip(fit.sigmas.tolist(), fit.eigenvectors, strict=True)
            ]
            fields["gdp"] = fit.gdp
        return fields

    def _to_json_terms(self, vector: Array) -> dict[str, float]:
        terms = zip(self.fit.problem.names, vector.tolist(), strict=True)
        return {name: weight for name, weight in terms if abs(weight) > _MIN_TERM_WEIGHT}

    @override
    def build_tables(self) -> list[Table]:
        problem = self.fit.problem
        title = (
            f"Coefficients; χ² = {self.fit.chi2:.1f} (SM {self._standard_model_chi2:.1f}) for "
            f"{len(problem.y)} measurements"
        )
        tables = [Table(title, ["name", "value", ""], _format_predictions(self.coefficients))]
        if self.fit.has_uncertainties:
            tables.append(_build_eigenvector_table(self.fit))
        if len(problem.blind):
            rows = [[problem.format_vector(vector)] for vector in problem.blind]
            tables.append(Table("Blind directions", ["terms"], rows))
        if self.predictions:
            title = "Predictions"
            if "c6bar" in self.predictions:
                title += "; a first-order transition needs 2/3 < c6bar < 2"
            tables.append(Table(title, ["", "value", ""], _format_predictions(self.predictions)))
        if self.future:
            best_ratios = islice(self.future.items(), _PRINTED_FUTURE_COUNT)
            rows = [[rate, f"{ratio:.3f}"] for rate, ratio in best_ratios]
            title = f"Most useful measurements to {FUTURE_UNCERTAINTY:.0%}"
            tables.append(Table(title, ["rate", "factor on the GDP"], rows))
        if self.cross_validation is not None:
            tables.append(_build_cross_validation_table(self.cross_validation))
        return tables

    @override
    def format_footnotes(self) -> list[str]:
        footnote = "penalty matrix" if self.penalty is None else f"penalty {self.penalty:g}"
        if self.lasso:
            footnote += f", lasso {self.lasso:g}"
        if self.penalty:
            footnote += (
                f"; for c = C v²/Λ² that implies Λ > {compute_implied_scale(self.penalty):.0f} GeV "
                f"({compute_published_scale(self.penalty):.0f} by the paper's rule)"
            )
        return [footnote, *super().format_footnotes()]


def _to_json_predictions(predictions: Mapping[str, Prediction]) -> dict[str, Any]:
    return {
        name: {
            "value": prediction.value,
            "error": prediction.uncertainty,
            "blind": prediction.blind,
        }
        for name, prediction in predictions.items()
    }


def _to_json_scores(scores: CrossValidation | None) -> dict[str, Any] | None:
    if scores is None:
        return None
    return {
        "strengths": scores.strengths,
        "validation": scores.validation,
        "training": scores.training,
        "without_coefficients": scores.without_coefficients,
        "splits": scores.split_count,
        "best": scores.best_strength,
    }


def _format_predictions(predictions: Mapping[str, Prediction]) -> list[list[str]]:
    return [
        [
            name,
            format_with_uncertainty(prediction.value, prediction.uncertainty),
            "along a blind direction" if prediction.blind else "",
        ]
        for name, prediction in predictions.items()
    ]


def _build_eigenvector_table(fit: RegressionFit) -> Table:
    rows = []
    for index, (sigma, vector) in enumerate(zip(fit.sigmas, fit.eigenvectors, strict=True)):
        value = format_with_uncertainty(vector @ fit.values, sigma)
        rows.append([f"W{index + 1}", value, fit.problem.format_vector(vector)])
    return Table(f"Eigenvectors; GDP = {fit.gdp:.3g}", ["", "value", "largest terms"], rows)


def _build_cross_validation_table(scores: CrossValidation) -> Table:
    rows = [
        [f"{strength:.3g}", format_number(validation_score), format_number(training_score)]
        for strength, validation_score, training_score in zip(
            scores.strengths, scores.validation, scores.training, strict=True
        )
    ]
    standard_model_score = format_number(scores.without_coefficients)
    rows.append(["SM", standard_model_score, ""])
    if math.isinf(scores.best_strength):
        choice = "no finite penalty; the SM is preferred"
    else:
        choice = (
            f"{scores.best_strength:.3g}, which scores {format_number(min(scores.validation))} "
            f"against the SM's {standard_model_score}"
        )
    title = f"Cross-validation over {scores.split_count:,} splits chooses {choice}"
    return Table(title, ["strength", "validation", "training"], rows)
