"""Convert the ConstraintTerm elements of a measurement to analysis settings."""

import math
import re
from dataclasses import dataclass

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.bounds import NON_NEGATIVE, build_bound_override
from hepfit.formats.histfactory_xml.channels import ChannelConverter
from hepfit.formats.histfactory_xml.elements import XmlElement
from hepfit.formats.histfactory_xml.measurements import XmlMeasurement
from hepfit.formats.histfactory_xml.parameters import ALPHA_BOUND
from hepfit.formatting import format_name_list
from hepfit.likelihood.prediction.sample_factors import compute_code4_coefficients
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import require_unique_names, validate_positive
from hepfit.workspace.specification import JsonObject

_TERM_TYPES = ("gaussian", "uniform", "gamma", "lognormal", "noconstraint", "nosyst")
# ROOT applies a ConstraintTerm only in these spellings.
_ROOT_TERM_TYPES = ("Uniform", "Gamma", "LogNormal", "NoConstraint")


@dataclass(frozen=True)
class _ModifierUse:
    channel_name: str
    sample_name: str
    modifier: JsonObject


class ConstraintTerms:
    """The analysis settings that replace the Gaussian constraints of some systematics.

    Attributes:
        constraints: The constraint of each changed or new parameter.
        parameter_overrides: The start value, bounds and fixed flag of changed or new parameters.
        scales: The formulas that replace the OverallSys of Gamma and LogNormal terms.
        warnings: The warnings about ConstraintTerms that are ignored or that differ from ROOT.
    """

    def __init__(self, measurement: XmlMeasurement, channels: ChannelConverter) -> None:
        self.constraints: JsonObject = {}
        self.parameter_overrides: dict[str, JsonObject] = {}
        self.scales: list[JsonObject] = []
        self.warnings: list[ResultWarning] = []
        self._measurement = measurement
        self._channels = channels
        terms = measurement.element.find_children("ConstraintTerm")
        xml_names = [name for term in terms for name in term.listed_names]
        require_unique_names(xml_names, measurement.element.location, "the ConstraintTerm of")
        for term in terms:
            self._add_term(term)

    def _add_term(self, term: XmlElement) -> None:
        term_type = term.parse_choice("Type", _TERM_TYPES)
        if term_type != "gaussian" and (reason := _explain_ignored_term(term, term_type)):
            message = (
                f"{term.location}: this ConstraintTerm applies; ROOT ignores it because {reason}"
            )
            self.warnings.append(
                ResultWarning(WarningCode.ROOT_DIFFERENCE, message, term.listed_names)
            )
        for xml_name in term.listed_names:
            name = self._channels.parameters.hepfit_names.get(f"alpha_{xml_name}")
            if name is None:
                message = f"{term.location}: there is no systematic {xml_name} to constrain"
                self.warnings.append(
                    ResultWarning(WarningCode.IGNORED_XML_SETTING, message, [xml_name])
                )
            elif term_type == "uniform":
                self.constraints[name] = "none"
            elif term_type != "gaussian":
                self._replace_systematic(name, xml_name, term_type, term)

    def _replace_systematic(
        self, name: str, xml_name: str, term_type: str, term: XmlElement
    ) -> None:
        """Fix an OverallSys at 0, and scale its samples by a function of a new parameter."""
        uses = self._find_uses(name)
        if any(use.modifier["type"] == "histosys" for use in uses):
            raise InputError(
                f"{term.location}: a {term.get_attribute('Type')} ConstraintTerm on {name}, which "
                "has a HistoSys, cannot be represented"
            )
        self.parameter_overrides[name] = {"fixed": True, "start": 0.0}
        if term_type in ("noconstraint", "nosyst"):
            return
        uncertainty = validate_positive(
            term.parse_float("RelativeUncertainty"), f"{term.location}, RelativeUncertainty"
        )
        if term_type == "gamma":
            pull = self._add_gamma_parameter(name, xml_name, uncertainty, term)
        else:
            pull = self._add_log_normal_parameter(name, uncertainty, term)
        for use in uses:
            factors = use.modifier["data"]
            for attribute, factor in (("High", factors["hi"]), ("Low", factors["lo"])):
                if factor < 0:
                    raise InputError(
                        f"{term.location}: {attribute} of the OverallSys {name} of "
                        f"{use.sample_name} is negative ({factor:g}); expected a positive factor"
                    )
            formula = _format_code4_formula(f"({pull})", factors["hi"], factors["lo"])
            self.scales.append(
                {"samples": use.sample_name, "channels": use.channel_name, "formula": formula}
            )

    def _find_uses(self, name: str) -> list[_ModifierUse]:
        return [
            _ModifierUse(channel_name, sample["name"], modifier)
            for channel_name, samples in self._channels.samples.items()
            for sample in samples
            for modifier in sample["modifiers"]
            if modifier["name"] == name
        ]

    def _add_gamma_parameter(
        self, name: str, xml_name: str, uncertainty: float, term: XmlElement
    ) -> str:
        """Declare a Poisson-constrained factor, and return the formula of its pull."""
        new_name = self._build_unused_name(f"beta_{name}", term)
        start_pull, is_fixed = self._get_start_state(name)
        self.parameter_overrides[new_name] = {
            "start": 1 + uncertainty * start_pull,
            "fixed": is_fixed,
            **build_bound_override(NON_NEGATIVE),
            **self._measurement.gamma_overrides.get(f"beta_{xml_name}", {}),
        }
        self.constraints[new_name] = {"events": 1 / uncertainty / uncertainty}
        message = (
            f"the Gamma term of {name} is a plain Poisson constraint; ROOT limits its auxiliary "
            "count to 10, and so gives another fit"
        )
        self.warnings.append(ResultWarning(WarningCode.ROOT_DIFFERENCE, message, [name]))
        return f"({new_name} - 1) / {uncertainty!r}"

    def _add_log_normal_parameter(self, name: str, uncertainty: float, term: XmlElement) -> str:
        """Declare a Gaussian-constrained exponent, and return the formula of its pull."""
        new_name = self._build_unused_name(f"alpha_{name}", term)
        start_pull, is_fixed = self._get_start_state(name)
        self.parameter_overrides[new_name] = {
            "start": start_pull,
            "bounds": [-ALPHA_BOUND, ALPHA_BOUND],
            "fixed": is_fixed,
        }
        self.constraints[new_name] = {"mean": 0.0, "sigma": 1.0}
        return f"({1 + uncertainty!r}**{new_name} - 1) / {uncertainty!r}"

    def _get_start_state(self, name: str) -> tuple[float, bool]:
        """Return a systematic's start value, and whether the measurement fixes it."""
        settings = self._measurement.settings.get(name, {})
        (start,) = settings.get("inits", [0.0])
        return start, settings.get("fixed", False)

    def _build_unused_name(self, name: str, term: XmlElement) -> str:
        identifier = re.sub(r"\W", "_", name)
        existing_names = self._channels.parameters.hepfit_names.values()
        if identifier in existing_names or identifier in self.parameter_overrides:
            raise InputError(
                f"{term.location}: this term needs the name {identifier}, which is already in use"
            )
        return identifier


def _explain_ignored_term(term: XmlElement, term_type: str) -> str | None:
    """Return why ROOT 6.40 would keep the Gaussian constraint despite this term, or None."""
    if term.attributes["Type"] not in _ROOT_TERM_TYPES:
        return f"its Type is not one of {format_name_list(_ROOT_TERM_TYPES)}"
    has_uncertainty = term.parse_float("RelativeUncertainty", 0.0) != 0
    if term_type == "uniform" and not has_uncertainty:
        return "it has no RelativeUncertainty"
    if term_type == "noconstraint" and has_uncertainty:
        return "it has a RelativeUncertainty"
    return None


def _format_code4_formula(pull: str, high: float, low: float) -> str:
    """Write a normsys as a polynomial of the pull clipped to [-1, 1], times exponential tails."""
    clipped_pull = f"(abs({pull} + 1) - abs({pull} - 1)) / 2"
    (coefficients,) = compute_code4_coefficients(np.array([high]), np.array([low])).tolist()
    polynomial = "0"
    for coefficient in reversed(coefficients):
        polynomial = f"({coefficient!r} + {polynomial}) * {clipped_pull}"
    # Each bracket is twice the distance beyond 1 or -1, and 0 on the other side of that point.
    upper_tail = f"{math.log(high) / 2!r} * ({pull} - 1 + abs({pull} - 1))"
    lower_tail = f"{math.log(low) / 2!r} * (abs({pull} + 1) - {pull} - 1)"
    return f"(1 + {polynomial}) * exp({upper_tail} + {lower_tail})"
