"""The result of a model comparison: evidences, Bayes factors and model probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax

from hepfit.formatting import format_name_list, format_with_uncertainty
from hepfit.numerics.arrays import Array, Mask
from hepfit.results.base import Result
from hepfit.results.tables import Table
from hepfit.validation import validate_choice, validate_strings

# The lowest |ln B| of each grade of the Jeffreys scale, in descending order.
JEFFREYS_SCALE = {"strong": 5.0, "moderate": 2.5, "weak": 1.0}
# For each value of `others`, the prior probability that another parameter has its null value.
_NULL_PROBABILITIES = {"fixed": 1.0, "free": 0.0, "averaged": 0.5}
_PRINTED_MODEL_COUNT = 8


def enumerate_free_masks(parameter_count: int) -> Mask:
    """Return which parameters are free, as (model, parameter); row i has the bits of i."""
    bit_values = 2 ** np.arange(parameter_count)[::-1]
    is_free: Mask = (np.arange(2**parameter_count)[:, None] & bit_values) > 0
    return is_free


@dataclass(frozen=True, slots=True)
class LogFactor:
    """The logarithm of a Bayes factor.

    Attributes:
        value: ln B.
        error: The numerical error of ln B.
    """

    value: float
    error: float

    @property
    def strength(self) -> str:
        """The grade on the Jeffreys scale: "inconclusive", "weak", "moderate" or "strong"."""
        for grade, threshold in JEFFREYS_SCALE.items():
            if abs(self.value) >= threshold:
                return grade
        return "inconclusive"

    def __str__(self) -> str:
        verdict = self.strength
        if abs(self.value) >= JEFFREYS_SCALE["weak"]:
            verdict += ", for" if self.value > 0 else ", against"
        return f"{format_with_uncertainty(self.value, self.error)} ({verdict})"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ModelComparison(Result):
    """The result of `compare_models`.

    Arrays are in the order of `keys`, which begins with the null model. Indexing the result with
    the names of the free parameters gives that model's ln(Z / Z_null) as a `LogFactor`.

    Attributes:
        parameters: The names of the compared parameters.
        log_evidences: ln Z of each model.
        errors: The numerical error of each ln Z.
        spike: The prior probability of each null value.
        prior: A description of the priors, or an empty string.
    """

    parameters: tuple[str, ...]
    log_evidences: Array
    errors: Array
    spike: float = 0.5
    prior: str = ""

    def __getitem__(self, free_names: str | Sequence[str]) -> LogFactor:
        names = validate_strings(free_names, "the free parameters")
        for name in names:
            validate_choice(name, "parameter", self.parameters)
        is_selected = (self.free == [name in names for name in self.parameters]).all(axis=1)
        return self._compare_mixtures(is_selected, self._is_null)

    @property
    def free(self) -> Array:
        """1 where a parameter is free and 0 elsewhere, shape (model, parameter)."""
        return enumerate_free_masks(len(self.parameters)).astype(float)

    @property
    def keys(self) -> list[str]:
        """The key of each model, with the digit 1 for each free parameter."""
        digit_count = len(self.parameters)
        return [f"{index:0{digit_count}b}" for index in range(2**digit_count)]

    @property
    def against_null(self) -> Array:
        """ln(Z / Z_null) of each model; it is negative where the null model is preferred."""
        return np.asarray(self.log_evidences - self.log_evidences[0])

    @property
    def additive(self) -> Array:
        """The estimate of `against_null` from the models with one free parameter."""
        return np.asarray(self.free @ [self[name].value for name in self.parameters])

    @property
    def probabilities(self) -> Array:
        """The posterior probability of each model, under the spike-and-slab prior."""
        log_priors = np.log(self._compute_parameter_priors(self.spike)).sum(axis=1)
        return np.asarray(softmax(self.log_evidences + log_priors))

    @property
    def _is_null(self) -> Mask:
        return np.asarray(~self.free.any(axis=1))

    def factor(self, name: str, others: str = "averaged") -> LogFactor:
        """Compute the Bayes factor for the null value of one parameter.

        Args:
            name: The parameter.
            others: The state of the other compared parameters: "fixed" at their null values,
                "free", or "averaged" over both (the default).

        Returns:
            ln B, which is positive if the null value is preferred.

        Raises:
            InputError: `name` or `others` is unknown.
        """
        column = self.parameters.index(validate_choice(name, "parameter", self.parameters))
        validate_choice(others, "state", _NULL_PROBABILITIES, "`others`")
        parameter_priors = self._compute_parameter_priors(_NULL_PROBABILITIES[others])
        model_priors = np.delete(parameter_priors, column, axis=1).prod(axis=1)
        is_free = self.free[:, column]
        return self._compare_mixtures(model_priors * (1 - is_free), model_priors * is_free)

    def compute_null_factor(self, *, including_null: bool = False) -> LogFactor:
        """Compute the Bayes factor for the null model against the mean of the alternatives.

        Args:
            including_null: Count the null model among the alternatives. The default is False.

        Returns:
            ln B, which is positive if the null model is preferred.
        """
        is_alternative = ~self._is_null | including_null
        return self._compare_mixtures(self._is_null, is_alternative / is_alternative.sum())

    def _compute_parameter_priors(self, null_probability: float) -> Array:
        return np.where(self.free, 1 - null_probability, null_probability)

    def _compare_mixtures(
        self, numerator_weights: ArrayLike, denominator_weights: ArrayLike
    ) -> LogFactor:
        """Return ln of the ratio of two weighted sums of evidences."""
        with np.errstate(divide="ignore"):
            numerator_terms = self.log_evidences + np.log(np.asarray(numerator_weights, float))
            denominator_terms = self.log_evidences + np.log(np.asarray(denominator_weights, float))
        value = logsumexp(numerator_terms) - logsumexp(denominator_terms)
        gradient = softmax(numerator_terms) - softmax(denominator_terms)
        return LogFactor(float(value), float(np.linalg.norm(gradient * self.errors)))

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        is_free = self.free
        against_null = self.against_null
        additive = self.additive
        probabilities = self.probabilities
        models = {
            key: {
                "free": list(compress(self.parameters, is_free[index])),
                "ln_Z": float(self.log_evidences[index]),
                "ln_Z_error": float(self.errors[index]),
                "ln_B": float(against_null[index]),
                "additive": float(additive[index]),
                "probability": float(probabilities[index]),
            }
            for index, key in enumerate(self.keys)
        }
        factors = {
            name: {
                state: _to_json_factor(self.factor(name, state)) for state in _NULL_PROBABILITIES
            }
            for name in self.parameters
        }
        return {
            "parameters": self.parameters,
            "prior": self.prior,
            "spike": self.spike,
            "models": models,
            "factors": factors,
            "null_against_others": _to_json_factor(self.compute_null_factor()),
            "null_against_all": _to_json_factor(self.compute_null_factor(including_null=True)),
        }

    @override
    def build_tables(self) -> list[Table]:
        factor_rows = [
            [name, *(str(self.factor(name, state)) for state in _NULL_PROBABILITIES)]
            for name in self.parameters
        ]
        factor_title = "ln B for each parameter's null value, with the others"
        null_rows = [
            ["the other models", str(self.compute_null_factor())],
            ["all, itself included", str(self.compute_null_factor(including_null=True))],
        ]
        return [
            self._build_model_table(),
            Table(factor_title, ["", *_NULL_PROBABILITIES], factor_rows),
            Table("ln B for the model with none free", ["against", "ln B"], null_rows),
        ]

    def _build_model_table(self) -> Table:
        additive = self.additive
        probabilities = self.probabilities
        rows = []
        for index in np.argsort(-probabilities, kind="stable")[:_PRINTED_MODEL_COUNT]:
            free_names = list(compress(self.parameters, self.free[index]))
            factor = self[free_names]
            row = [
                format_name_list(free_names, max_count=len(self.parameters)) or "none",
                format_with_uncertainty(factor.value, factor.error),
                f"{additive[index]:.2f}",
                f"{probabilities[index]:.3f}",
            ]
            rows.append(row)
        title = f"The likeliest of {len(self.keys)} models"
        if self.prior:
            title += f"; {self.prior}"
        return Table(title, ["free", "ln(Z / Z with none free)", "additive", "probability"], rows)


def _to_json_factor(factor: LogFactor) -> dict[str, Any]:
    return {"ln_B": factor.value, "error": factor.error, "strength": factor.strength}
