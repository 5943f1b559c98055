"""Convert a top-level XML file to a workspace and its analysis settings."""

from collections.abc import Sequence

import numpy as np

from hepfit.errors import InputError
from hepfit.files import FilePath
from hepfit.formats.histfactory_xml.channels import ChannelConverter
from hepfit.formats.histfactory_xml.constraint_terms import ConstraintTerms
from hepfit.formats.histfactory_xml.elements import XmlElement, read_root_element
from hepfit.formats.histfactory_xml.functions import ConvertedFunctions, convert_functions
from hepfit.formats.histfactory_xml.measurements import XmlMeasurement
from hepfit.formats.histfactory_xml.parameters import ALPHA_BOUND, ParameterDeclarations
from hepfit.formats.paths import PathResolver
from hepfit.formats.root.files import RootFileCache
from hepfit.validation import require_unique_names, validate_choice
from hepfit.workspace.specification import (
    JsonObject,
    Specification,
    build_workspace,
    drop_empty_values,
)


@np.errstate(all="ignore")  # the workspace parser reports any number that is not finite
def read_combination(
    path: FilePath, measurement_name: str | None, resolver: PathResolver
) -> Specification:
    """Read a workspace with every measurement, and the analysis settings of `measurement_name`."""
    combination = read_root_element(path, "Combination")
    for tag in ("Input", "Measurement"):
        if not combination.find_children(tag):
            raise InputError(f"{combination.location}: the Combination has no {tag}")
    channel_elements = [
        read_root_element(resolver.resolve_path(element.text.strip(), element.location), "Channel")
        for element in combination.find_children("Input")
    ]
    function_elements = _index_by_name(
        combination.find_children("Function"), combination.location, "Function"
    )
    require_unique_names([element.name for element in channel_elements], "the XML", "channel")

    parameters = ParameterDeclarations(channel_elements)
    with RootFileCache() as files:
        channels = ChannelConverter(parameters, function_elements, files, resolver)
        for element in channel_elements:
            channels.add_channel(element)
    used_function_names = [scale["formula"] for scale in channels.scales]
    functions = convert_functions(function_elements, used_function_names, parameters)
    measurements = [
        XmlMeasurement(element, channels) for element in combination.find_children("Measurement")
    ]
    selected = _select_measurement(measurements, measurement_name)
    terms = ConstraintTerms(selected, channels)

    analysis = _build_analysis(channels, functions, selected, terms)
    has_analysis_settings = any(measurement.has_analysis_settings for measurement in measurements)
    if len(measurements) > 1 and has_analysis_settings:
        analysis["measurement"] = selected.name
    workspace = build_workspace(
        channels.samples,
        channels.observations,
        [measurement.to_json() for measurement in measurements],
    )
    warnings = (*selected.warnings, *terms.warnings)
    return Specification(workspace, drop_empty_values(analysis), warnings)


def _index_by_name(elements: list[XmlElement], location: str, tag: str) -> dict[str, XmlElement]:
    require_unique_names([element.name for element in elements], location, tag)
    return {element.name: element for element in elements}


def _select_measurement(measurements: Sequence[XmlMeasurement], name: str | None) -> XmlMeasurement:
    if name is None:
        return measurements[0]
    names = [measurement.name for measurement in measurements]
    validate_choice(name, "measurement", names)
    return measurements[names.index(name)]


def _build_analysis(
    channels: ChannelConverter,
    functions: ConvertedFunctions,
    measurement: XmlMeasurement,
    terms: ConstraintTerms,
) -> JsonObject:
    parameters = channels.parameters
    samples = [sample for samples in channels.samples.values() for sample in samples]
    return {
        "pois": measurement.pois if len(measurement.pois) > 1 else [],
        "interpolation": {"clip": True} if any(map(_can_be_negative, samples)) else {},
        "constraints": dict.fromkeys(parameters.poisson_names, "poisson") | terms.constraints,
        "parameters": {
            **{name: {} for name in functions.new_parameter_names},
            **parameters.bound_overrides,
            **{name: {"fixed": True} for name in parameters.fixed_bins},
            **measurement.bin_overrides,
            **terms.parameter_overrides,
        },
        "formulas": functions.formulas,
        "scale": channels.scales + terms.scales,
        "channels": channels.display_settings,
    }


def _can_be_negative(sample: JsonObject) -> bool:
    # Even a positive variation counts, since the interpolation undershoots on the other side.
    variations = [
        list(modifier["data"].values())
        for modifier in sample["modifiers"]
        if modifier["type"] == "histosys"
    ]
    if not variations:
        return False
    max_shifts = np.abs(np.subtract(variations, sample["data"])).max(axis=1)
    return bool((sample["data"] < ALPHA_BOUND * max_shifts.sum(axis=0)).any())
