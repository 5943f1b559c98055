"""Convert a Measurement element to parameter settings."""

import re
from copy import deepcopy

from hepfit.formats.histfactory_xml.channels import WIDE_GAUSSIAN_SIGMA, ChannelConverter
from hepfit.formats.histfactory_xml.elements import XmlElement
from hepfit.formatting import format_name_list
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_positive
from hepfit.workspace.specification import JsonObject, build_measurement, build_range_settings

_DEFAULT_LUMI_UNCERTAINTY = 0.1  # ROOT's default LumiRelErr
# pyhf requires finite luminosity bounds. They include ROOT's range, and never affect a fit.
_MIN_LUMI_BOUND_FACTOR = 10.0
_LUMI_BOUND_SIGMAS = 1000.0


class XmlMeasurement:
    """One measurement, without its ConstraintTerms.

    Attributes:
        element: The Measurement element.
        pois: The names of the parameters of interest.
        settings: The pyhf settings of each parameter.
        bin_overrides: The settings of single bins, which only an analysis file can hold.
        gamma_overrides: The settings of the parameters of Gamma terms, by ROOT's name.
        warnings: The warnings from converting the channels and this measurement.
    """

    def __init__(self, element: XmlElement, channels: ChannelConverter) -> None:
        self.element = element
        self.name = element.name
        self._parameters = channels.parameters
        self.settings: dict[str, JsonObject] = deepcopy(dict(self._parameters.settings))
        self.settings["lumi"] = _build_lumi_settings(element)
        self.bin_overrides: dict[str, JsonObject] = {}
        self.gamma_overrides: dict[str, JsonObject] = {}
        self.warnings = list(channels.warnings)
        self.pois = [
            self._parameters.hepfit_names.get(root_name, root_name)
            for poi in element.find_children("POI")
            for root_name in poi.listed_names
        ]
        self._gamma_names = {
            f"beta_{name}"
            for term in element.find_children("ConstraintTerm")
            if term.get_attribute("Type").lower() == "gamma"
            for name in term.listed_names
        }
        self._fix_constant_factors()
        for setting in element.find_children("ParamSetting"):
            self._apply_param_setting(setting)
        self._warn_about_ignored_settings(channels.data_driven_samples)
        self._warn_about_wide_gaussians()

    @property
    def has_analysis_settings(self) -> bool:
        """Whether the analysis file has settings that are valid only for this measurement."""
        has_terms = bool(self.element.find_children("ConstraintTerm"))
        return has_terms or bool(self.bin_overrides) or len(self.pois) > 1

    def to_json(self) -> JsonObject:
        """Return the pyhf measurement, which has only the first POI."""
        return build_measurement(self.name, self.pois[0] if self.pois else "", self.settings)

    def _add_warning(self, code: WarningCode, message: str, *subjects: str) -> None:
        self.warnings.append(ResultWarning(code, message, subjects))

    def _fix_constant_factors(self) -> None:
        # ROOT 6.40 rejects the attribute. Older files set it on the POI, where it was ignored.
        for name in self._parameters.constant_factors:
            if name in self.pois:
                message = (
                    f'Const="True" on the NormFactor {name} has no effect because it is the POI; '
                    "ROOT 6.40 rejects this attribute"
                )
            else:
                self.settings[name]["fixed"] = True
                message = (
                    f'Const="True" fixes the NormFactor {name}; ROOT 6.40 rejects this attribute, '
                    "and fixes parameters only by a ParamSetting"
                )
            self._add_warning(WarningCode.ROOT_DIFFERENCE, message, name)

    def _apply_param_setting(self, setting: XmlElement) -> None:
        is_fixed = setting.parse_flag("Const", default=False)
        value = setting.parse_float("Val") if "Val" in setting.attributes else None
        self._warn_about_setting_syntax(setting, is_fixed=is_fixed)
        pyhf_settings: JsonObject = {}
        analysis_settings: JsonObject = {}
        if is_fixed:
            pyhf_settings["fixed"] = True
            analysis_settings["fixed"] = True
        if value is not None:
            pyhf_settings["inits"] = [value]
            analysis_settings["start"] = value
        for root_name in setting.listed_names:
            name = self._parameters.hepfit_names.get(root_name)
            if name is None and root_name in self._gamma_names:
                self.gamma_overrides.setdefault(root_name, {}).update(analysis_settings)
            elif name is None:
                message = (
                    f"{setting.location}: there is no parameter {root_name}, so this setting has "
                    "no effect, as in ROOT"
                )
                self._add_warning(WarningCode.IGNORED_XML_SETTING, message, root_name)
            elif name.endswith("]"):
                self.bin_overrides.setdefault(name, {}).update(analysis_settings)
            else:
                self.settings.setdefault(name, {}).update(deepcopy(pyhf_settings))

    def _warn_about_setting_syntax(self, setting: XmlElement, *, is_fixed: bool) -> None:
        if is_fixed and setting.attributes["Const"] != "True":
            message = (
                f'{setting.location}: Const="{setting.attributes["Const"]}" fixes these '
                'parameters; ROOT leaves them free unless it is exactly "True"'
            )
            self._add_warning(WarningCode.ROOT_DIFFERENCE, message, *setting.listed_names)
        root_tokens = re.split(r"[ \\]", setting.text)
        if any(len(token.split()) > 1 for token in root_tokens):
            message = (
                f"{setting.location}: line ends and tabs separate these names; ROOT splits only at "
                "spaces and backslashes, and ignores the names that it joins"
            )
            self._add_warning(WarningCode.ROOT_DIFFERENCE, message, *setting.listed_names)

    def _warn_about_ignored_settings(self, data_driven_samples: list[str]) -> None:
        if data_driven_samples and not self.settings["lumi"].get("fixed"):
            names = list(dict.fromkeys(data_driven_samples))
            message = (
                f'{format_name_list(names)}: NormalizeByTheory="False" has no effect, as in ROOT '
                "6.40, so the luminosity's uncertainty applies there too"
            )
            self._add_warning(WarningCode.IGNORED_XML_SETTING, message, *names)
        if attributes := sorted(self.element.attributes.keys() & {"BinLow", "BinHigh"}):
            message = f"{format_name_list(attributes)}: no effect, as in ROOT; all bins are fitted"
            self._add_warning(WarningCode.IGNORED_XML_SETTING, message, *attributes)
        if self.element.find_children("Asimov"):
            message = "the Asimov element is not used; --asimov selects such data"
            self._add_warning(WarningCode.IGNORED_XML_SETTING, message)

    def _warn_about_wide_gaussians(self) -> None:
        if names := self._parameters.wide_gaussians:
            message = (
                f"{format_name_list(names)}: a relative uncertainty is {WIDE_GAUSSIAN_SIGMA:.0%} "
                "or more and has a plain Gaussian constraint; ROOT truncates it at 0, and so gives "
                "another fit"
            )
            self._add_warning(WarningCode.ROOT_DIFFERENCE, message, *names)


def _build_lumi_settings(measurement: XmlElement) -> JsonObject:
    lumi = measurement.parse_float("Lumi", 1.0)
    relative_uncertainty = abs(measurement.parse_float("LumiRelErr", _DEFAULT_LUMI_UNCERTAINTY))
    validate_positive(lumi, f"{measurement.location}, Lumi")
    bound_factor = max(_MIN_LUMI_BOUND_FACTOR, 1 + _LUMI_BOUND_SIGMAS * relative_uncertainty)
    settings = build_range_settings(lumi, 0.0, lumi * bound_factor)
    settings["auxdata"] = [lumi]
    if relative_uncertainty > 0:
        settings["sigmas"] = [lumi * relative_uncertainty]
    else:
        settings["sigmas"] = [lumi]  # pyhf needs a positive width even for a fixed parameter
        settings["fixed"] = True
    return settings
