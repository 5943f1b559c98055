"""Convert Channel elements to the samples and observations of a workspace."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.bounds import NON_NEGATIVE, build_bound_override, build_json_settings
from hepfit.formats.histfactory_xml.elements import XmlElement
from hepfit.formats.histfactory_xml.parameters import ParameterDeclarations
from hepfit.formats.histograms import Histogram
from hepfit.formats.labels import LabelValidator
from hepfit.formats.paths import PathResolver
from hepfit.formats.root.files import RootFileCache
from hepfit.numerics.arrays import Array
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.workspace.specification import (
    JsonObject,
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
)

_CONSTRAINT_TYPES = ("gaussian", "gauss", "poisson", "pois")
_ZERO_NORMSYS_FACTOR = 1e-100  # reproduces ROOT's interpolation for a factor of 0
_PYHF_FACTOR_BOUND = 10.0  # pyhf rejects a larger start value unless bounds are given
_DEFAULT_STATERROR_THRESHOLD = 0.05  # ROOT's default RelErrorThreshold
# From this relative width, ROOT's truncation of a Gaussian constraint at 0 changes its fit.
WIDE_GAUSSIAN_SIGMA = 0.4


class _ChannelHistograms:
    """Reads the histograms of one channel."""

    def __init__(self, channel: XmlElement, files: RootFileCache, resolver: PathResolver) -> None:
        self.channel = channel
        self._files = files
        self._resolver = resolver
        self._label_validator = LabelValidator("ROOT")

    def read_histogram(
        self, element: XmlElement, sample: XmlElement | None = None, side: str = ""
    ) -> Histogram:
        """Read an element's histogram; `side` is "High" or "Low" for a HistoSys."""
        # The file and directory default to the sample's attributes, and then the channel's.
        file_name = self.channel.get_attribute("InputFile", "")
        directory = self.channel.get_attribute("HistoPath", "")
        if sample is not None:
            file_name = sample.get_attribute("InputFile", file_name)
            directory = sample.get_attribute("HistoPath", directory)
        file_name = element.get_attribute(f"HistoFile{side}" if side else "InputFile", file_name)
        directory = element.get_attribute(f"HistoPath{side}", directory)
        if not file_name:
            raise InputError(
                f"{element.location}: neither {element.tag} nor its channel names a file"
            )
        _, _, directory = directory.rpartition(":")  # it may start with "FILE:"
        components = [directory.rstrip("/"), element.get_attribute(f"HistoName{side}")]
        object_path = "/".join(component for component in components if component)
        path = self._resolver.resolve_path(file_name, element.location)
        histogram = self._files.read_histogram(path, object_path, element.location)
        return self._label_validator.validate_labels(histogram)


class ChannelConverter:
    """Converts one channel after another, and declares their parameters.

    Attributes:
        parameters: The parameter names and settings that the channels declare.
        samples: The pyhf samples of each channel.
        observations: The counts of each channel that has data.
        display_settings: The bin edges of each channel, for the analysis file.
        scales: The analysis file's entries for NormFactors that name a Function.
        data_driven_samples: The names of samples with NormalizeByTheory="False".
        warnings: The warnings about channel elements that are ignored.
    """

    def __init__(
        self,
        parameters: ParameterDeclarations,
        function_names: Collection[str],
        files: RootFileCache,
        resolver: PathResolver,
    ) -> None:
        self.parameters = parameters
        self.samples: dict[str, list[JsonObject]] = {}
        self.observations: dict[str, Array] = {}
        self.display_settings: dict[str, JsonObject] = {}
        self.scales: list[JsonObject] = []
        self.data_driven_samples: list[str] = []
        self.warnings: list[ResultWarning] = []
        self._function_names = function_names
        self._files = files
        self._resolver = resolver
        self._shapesys_sigmas: dict[str, Array] = {}

    def add_channel(self, channel: XmlElement) -> None:
        """Read a channel's histograms and convert its samples."""
        sample_elements = channel.find_children("Sample")
        if not sample_elements:
            raise InputError(f"{channel.location}: the channel {channel.name} has no samples")
        histograms = _ChannelHistograms(channel, self._files, self._resolver)
        nominals = [histograms.read_histogram(element) for element in sample_elements]
        reference = nominals[0]
        self.samples[channel.name] = [
            self._convert_sample(element, nominal.validate_binning(reference), histograms)
            for element, nominal in zip(sample_elements, nominals, strict=True)
        ]
        if (edges := reference.display_edges) is not None:
            self.display_settings[channel.name] = {"edges": edges}
        self._add_staterror(nominals, histograms)
        for index, data in enumerate(channel.find_children("Data")):
            if index > 0:
                message = f"{data.location}: only a channel's first Data is fitted"
                self.warnings.append(
                    ResultWarning(WarningCode.IGNORED_XML_SETTING, message, [channel.name])
                )
            elif data.get_attribute("HistoName", ""):
                counts = histograms.read_histogram(data).validate_binning(reference)
                self.observations[channel.name] = counts.values

    def _convert_sample(
        self, sample: XmlElement, nominal: Histogram, histograms: _ChannelHistograms
    ) -> JsonObject:
        if not sample.parse_flag("NormalizeByTheory", default=True):
            self.data_driven_samples.append(sample.name)
        modifiers = [build_modifier("lumi", "lumi")]
        for element in sample.children:
            match element.tag:
                case "OverallSys":
                    modifiers.append(self._convert_overall_sys(element))
                case "HistoSys":
                    modifiers.append(self._convert_histo_sys(element, sample, nominal, histograms))
                case "NormFactor" if element.name in self._function_names:
                    channel_name = histograms.channel.name
                    self.scales.append(
                        {"samples": sample.name, "channels": channel_name, "formula": element.name}
                    )
                case "NormFactor":
                    modifiers.append(self._convert_norm_factor(element))
                case "ShapeSys":
                    modifiers.append(self._convert_shape_sys(element, sample, nominal, histograms))
                case "ShapeFactor":
                    modifier = self._convert_shape_factor(element, sample, nominal, histograms)
                    modifiers.append(modifier)
        return build_sample(sample.name, nominal.values, modifiers)

    def _convert_overall_sys(self, element: XmlElement) -> JsonObject:
        name = self.parameters.register_modifier(element)
        high, low = (element.parse_float(side) or _ZERO_NORMSYS_FACTOR for side in ("High", "Low"))
        return build_normsys(name, high, low)

    def _convert_histo_sys(
        self,
        element: XmlElement,
        sample: XmlElement,
        nominal: Histogram,
        histograms: _ChannelHistograms,
    ) -> JsonObject:
        name = self.parameters.register_modifier(element)
        high = histograms.read_histogram(element, sample, "High").validate_binning(nominal)
        low = histograms.read_histogram(element, sample, "Low").validate_binning(nominal)
        return build_histosys(name, high.values, low.values)

    def _convert_norm_factor(self, element: XmlElement) -> JsonObject:
        name = self.parameters.register_modifier(element)
        settings = self.parameters.settings[name]
        if not settings:  # the first use sets the range
            start = element.parse_float("Val", 1.0)
            bounds = element.parse_float("Low", 0.0), element.parse_float("High", math.inf)
            settings |= build_json_settings(start, bounds)
            if override := build_bound_override(bounds):
                self.parameters.bound_overrides[name] = override
        if element.parse_flag("Const", default=False):
            self.parameters.constant_factors[name] = None
        return build_modifier(name, "normfactor")

    def _convert_shape_factor(
        self,
        element: XmlElement,
        sample: XmlElement,
        nominal: Histogram,
        histograms: _ChannelHistograms,
    ) -> JsonObject:
        name = self.parameters.register_modifier(element)
        self.parameters.register_bins(element.name, name, nominal.shape)
        settings = self.parameters.settings[name]
        if element.get_attribute("HistoName", ""):
            starts = histograms.read_histogram(element, sample).validate_binning(nominal).values
            settings["inits"] = starts.tolist()
            max_start = float(starts.max())
            if max_start > _PYHF_FACTOR_BOUND:
                bounds = build_json_settings(max_start, NON_NEGATIVE)["bounds"]
                settings["bounds"] = bounds * len(starts)
                self.parameters.bound_overrides[name] = build_bound_override(NON_NEGATIVE)
        if element.parse_flag("Const", default=False):
            settings["fixed"] = True
        return build_modifier(name, "shapefactor")

    def _convert_shape_sys(
        self,
        element: XmlElement,
        sample: XmlElement,
        nominal: Histogram,
        histograms: _ChannelHistograms,
    ) -> JsonObject:
        name = self.parameters.register_modifier(element)
        channel_names = self.parameters.shapesys_channels[element.name]
        if len(set(channel_names)) > 1:
            raise InputError(
                f"{element.location}: the ShapeSys {name} correlates the bins of several channels, "
                "which hepfit cannot represent"
            )
        histogram = histograms.read_histogram(element, sample)
        sigmas = histogram.validate_binning(nominal, compare_edges=False).values
        if (sigmas < 0).any():
            raise InputError(
                f"{element.location}: the ShapeSys {name} has a negative uncertainty, "
                f"{sigmas.min():g} in bin {sigmas.argmin()}"
            )
        is_poisson = _has_poisson_constraint(element, default="gaussian")
        yields = nominal.values
        # pyhf derives each width from the yields, which requires one sample with positive yields.
        needs_widths = len(channel_names) > 1 or bool((yields[sigmas > 0] <= 0).any())
        if name not in self._shapesys_sigmas:  # the first use defines the constraint
            self._shapesys_sigmas[name] = sigmas
            self.parameters.register_bins(element.name, name, nominal.shape)
            if not is_poisson and sigmas.max() >= WIDE_GAUSSIAN_SIGMA:
                self.parameters.wide_gaussians[name] = None
            if needs_widths:
                self._set_constraint_widths(name, sigmas, is_poisson=is_poisson)
        # In pyhf only a staterror can be Gaussian, be shared by samples, or have explicit widths.
        modifier_type = "shapesys" if is_poisson and not needs_widths else "staterror"
        return build_modifier(name, modifier_type, self._shapesys_sigmas[name] * np.abs(yields))

    def _set_constraint_widths(self, name: str, sigmas: Array, *, is_poisson: bool) -> None:
        """Free each bin with an uncertainty, even if its nominal yield is 0."""
        widths = np.where(sigmas == 0, 1.0, sigmas).tolist()
        self.parameters.settings[name] = {"sigmas": widths, "fixed": not sigmas.any()}
        if sigmas.any():
            fixed_indices = np.flatnonzero(sigmas == 0)
            self.parameters.fixed_bins += [f"{name}[{index}]" for index in fixed_indices]
        if is_poisson:
            self.parameters.poisson_names.append(name)

    def _add_staterror(self, nominals: Sequence[Histogram], histograms: _ChannelHistograms) -> None:
        channel = histograms.channel
        name = f"staterror_{channel.name}"
        totals = np.zeros_like(nominals[0].values)
        variances = np.zeros_like(totals)
        for sample, element, nominal in zip(
            self.samples[channel.name], channel.find_children("Sample"), nominals, strict=True
        ):
            uncertainties = _read_mc_uncertainties(element, nominal, histograms)
            if uncertainties is not None:
                sample["modifiers"].append(build_modifier(name, "staterror", uncertainties))
                totals += nominal.values
                variances += uncertainties**2
        if not variances.any():
            return
        config = _get_staterror_config(channel)
        threshold = config.parse_float("RelErrorThreshold", _DEFAULT_STATERROR_THRESHOLD)
        sigmas = np.sqrt(variances) / np.where(totals > 0, totals, np.inf)
        is_fixed = (sigmas < threshold) | (totals <= 0)
        self.parameters.register_bins(f"stat_{channel.name}", name, nominals[0].shape)
        if is_fixed.all():
            self.parameters.settings[name] = {"fixed": True}
            return
        fixed_indices = np.flatnonzero(is_fixed & (variances > 0))
        self.parameters.fixed_bins += [f"{name}[{index}]" for index in fixed_indices]
        if _has_poisson_constraint(config, default="poisson"):
            self.parameters.poisson_names.append(name)
        elif sigmas.max() >= WIDE_GAUSSIAN_SIGMA:
            self.parameters.wide_gaussians[name] = None


def _has_poisson_constraint(element: XmlElement, *, default: str) -> bool:
    return element.parse_choice("ConstraintType", _CONSTRAINT_TYPES, default).startswith("pois")


def _read_mc_uncertainties(
    sample: XmlElement, nominal: Histogram, histograms: _ChannelHistograms
) -> Array | None:
    """Return the absolute uncertainties, or None unless the sample's last StatError is active."""
    elements = sample.find_children("StatError")
    if not elements or not elements[-1].parse_flag("Activate", default=False):
        return None
    if not elements[-1].get_attribute("HistoName", ""):
        return nominal.uncertainties
    histogram = histograms.read_histogram(elements[-1], sample)
    relative_uncertainties = histogram.validate_binning(nominal, compare_edges=False).values
    return np.abs(relative_uncertainties * nominal.values)


def _get_staterror_config(channel: XmlElement) -> XmlElement:
    configs = channel.find_children("StatErrorConfig")
    if len(configs) > 1:
        raise InputError(
            f"{configs[1].location}: a channel takes one StatErrorConfig, got {len(configs)}"
        )
    return configs[0] if configs else XmlElement("StatErrorConfig", {}, channel.location)
