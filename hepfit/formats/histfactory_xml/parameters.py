"""Collect the parameter names and settings that the channels of an XML model declare."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hepfit.formats.histfactory_xml.elements import XmlElement
from hepfit.workspace.specification import JsonObject

ALPHA_BOUND = 5.0  # ROOT bounds the parameter of an OverallSys or HistoSys at this magnitude

_PER_BIN_PREFIX = "gamma_"
_ROOT_PREFIXES = {
    "OverallSys": "alpha_",
    "HistoSys": "alpha_",
    "ShapeSys": _PER_BIN_PREFIX,
    "ShapeFactor": _PER_BIN_PREFIX,
}


class ParameterDeclarations:
    """The names and settings of parameters that hold in every measurement.

    Attributes:
        hepfit_names: The name of each parameter or bin, by ROOT's name.
        settings: The pyhf settings of each parameter.
        bound_overrides: The infinite bounds, for the analysis file.
        poisson_names: The staterrors that have a Poisson constraint.
        fixed_bins: The single bins, as NAME[INDEX], that are fixed.
        constant_factors: The NormFactors with the attribute Const, as an ordered set.
        wide_gaussians: The parameters whose constraint ROOT noticeably truncates, as an ordered
            set.
        shapesys_channels: For each ShapeSys, the channel of each of its uses.
    """

    def __init__(self, channels: Sequence[XmlElement]) -> None:
        self.hepfit_names = {"Lumi": "lumi"}
        self.settings: dict[str, JsonObject] = defaultdict(dict)
        self.bound_overrides: dict[str, JsonObject] = {}
        self.poisson_names: list[str] = []
        self.fixed_bins: list[str] = []
        self.constant_factors: dict[str, None] = {}
        self.wide_gaussians: dict[str, None] = {}
        self.shapesys_channels: dict[str, list[str]] = defaultdict(list)
        self._prefixes_by_name: dict[str, set[str]] = defaultdict(set)
        for channel in channels:
            for sample in channel.find_children("Sample"):
                for modifier in sample.children:
                    name = modifier.get_attribute("Name", "")
                    self._prefixes_by_name[name].add(_ROOT_PREFIXES.get(modifier.tag, ""))
                    if modifier.tag == "ShapeSys":
                        self.shapesys_channels[modifier.name].append(channel.name)

    def register_modifier(self, modifier: XmlElement) -> str:
        """Return the parameter's name, which has ROOT's prefix only to avoid a collision."""
        prefix = _ROOT_PREFIXES.get(modifier.tag, "")
        root_name = prefix + modifier.name
        has_collision = len(self._prefixes_by_name[modifier.name]) > 1 or modifier.name == "lumi"
        hepfit_name = root_name if has_collision else modifier.name
        if prefix != _PER_BIN_PREFIX:
            self.hepfit_names[root_name] = hepfit_name
        return hepfit_name

    def register_bins(self, xml_name: str, hepfit_name: str, shape: tuple[int, ...]) -> None:
        """Record ROOT's name for each bin of a per-bin parameter."""
        for flat_index, indices in enumerate(np.ndindex(shape)):
            root_name = f"{_PER_BIN_PREFIX}{xml_name}_bin_{'_'.join(map(str, indices))}"
            self.hepfit_names[root_name] = f"{hepfit_name}[{flat_index}]"
