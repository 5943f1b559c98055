"""Convert a datacard to a workspace and analysis settings with the likelihood of Combine."""

from collections import defaultdict

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.bounds import (
    NON_NEGATIVE,
    UNBOUNDED,
    build_bound_override,
    build_json_settings,
)
from hepfit.formats.combine.datacard import Datacard, DatacardColumn
from hepfit.formats.combine.freezing import find_frozen_parameters
from hepfit.formats.combine.interpolation import build_interpolation_settings
from hepfit.formats.combine.mc_statistics import McStatisticsBuilder, parse_mc_statistics_options
from hepfit.formats.combine.processes import ProcessTable
from hepfit.formats.combine.rate_parameters import DatacardVariable, RateParameters
from hepfit.formats.combine.templates import TemplateSource
from hepfit.formats.paths import PathResolver
from hepfit.formats.root.files import RootFileCache
from hepfit.formats.root_formulas import validate_identifier
from hepfit.formatting import format_name_list
from hepfit.numerics.arrays import Array
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_choice
from hepfit.workspace.specification import (
    JsonObject,
    Specification,
    build_measurement,
    build_modifier,
    build_sample,
    build_workspace,
    drop_empty_values,
)

_POI = "r"
_POI_START = 1.0
_GAMMA_CHANNEL_PREFIX = "gmN_"
_MC_STATISTICS_GROUP = "autoMCStats"


@np.errstate(all="ignore")  # the workspace parser reports any number that is not finite
def convert_datacard(
    datacard: Datacard, mass: float | None, resolver: PathResolver
) -> Specification:
    """Read the templates of a datacard and convert it; `mass` replaces ``$MASS``."""
    with RootFileCache() as files:
        templates = TemplateSource(datacard, mass, files, resolver)
        return _DatacardConverter(datacard, templates).build_specification()


class _DatacardConverter:
    """Builds the channels on construction, and then the parameter settings that they need."""

    def __init__(self, datacard: Datacard, templates: TemplateSource) -> None:
        self._datacard = datacard
        self._templates = templates
        self._mc_options = parse_mc_statistics_options(datacard)
        self._table = ProcessTable(datacard, templates, self._mc_options)
        self._rate_parameters = RateParameters(datacard, {_POI, *self._table.gamma_counts})
        # A gmN starts at the mean of its gamma distribution.
        self._variables = {
            name: DatacardVariable(event_count + 1, NON_NEGATIVE)
            for name, event_count in self._table.gamma_counts.items()
        }
        self._variables |= self._rate_parameters.variables
        self._factors = {column: self._collect_factors(column) for column in self._table.processes}

        self._samples: dict[str, list[JsonObject]] = {name: [] for name in datacard.channel_names}
        self._observations: dict[str, Array] = {}
        self._scales: list[JsonObject] = []
        self._auxiliary_channels: dict[str, str] = {}
        self._mc_statistics = McStatisticsBuilder()
        self._add_samples()
        self._add_observations()
        self._add_mc_statistics()
        self._add_gamma_channels()

    def build_specification(self) -> Specification:
        formulas = self._rate_parameters.formulas
        modifiers = [
            modifier
            for samples in self._samples.values()
            for sample in samples
            for modifier in sample["modifiers"]
        ]
        modifier_names = {modifier["name"] for modifier in modifiers}
        factor_names = [name for names in self._factors.values() for name in names]
        dependencies = self._rate_parameters.find_dependencies(factor_names)
        used_names = modifier_names | (dependencies - formulas.keys())
        if unused_names := self._rate_parameters.constraints.keys() - used_names:
            raise InputError(
                f"{self._datacard.file_name}: the param {min(unused_names)} belongs to no "
                "rateParam; hepfit cannot represent parametric shapes"
            )
        frozen = find_frozen_parameters(self._datacard, self._rate_parameters, _POI)
        measurement = build_measurement(
            "datacard", _POI, self._build_settings(used_names, frozen.names)
        )
        flat_constraints = dict.fromkeys(sorted(self._table.flat_names), "none")
        analysis = {
            "moving_errors": self._mc_statistics.staterror_names,
            "interpolation": build_interpolation_settings(self._table.processes, self._mc_options),
            "constraints": flat_constraints | self._rate_parameters.constraints,
            "parameters": self._build_overrides(used_names, modifier_names),
            "formulas": {name: text for name, text in formulas.items() if name in dependencies},
            "scale": self._scales,
            "auxiliary_channels": self._auxiliary_channels,
            "groups": self._build_groups(used_names, modifiers),
            "channels": {
                name: {"edges": edges}
                for name, histogram in self._templates.reference_histograms.items()
                if (edges := histogram.display_edges) is not None
            },
        }
        warnings = (
            *self._collect_template_warnings(),
            *self._rate_parameters.collect_warnings(),
            *frozen.warnings,
        )
        workspace = build_workspace(self._samples, self._observations, [measurement])
        return Specification(workspace, drop_empty_values(analysis), warnings)

    def _collect_factors(self, column: DatacardColumn) -> list[str]:
        """Return the parameters and formulas that multiply a process. A name may repeat."""
        names = [_POI] if column.is_signal else []
        gamma_name = self._table.processes[column].gamma_name
        if gamma_name is not None:
            names.append(gamma_name)
        return names + self._rate_parameters.factors[column]

    def _add_samples(self) -> None:
        file_name = self._datacard.file_name
        for column, process in self._table.processes.items():
            normfactor_names: list[str] = []
            for name in self._factors[column]:
                # A sample can have each normfactor only once, so a repetition is a formula too.
                if name in self._rate_parameters.formulas or name in normfactor_names:
                    formula = validate_identifier(name, file_name)
                    self._scales.append(
                        {"samples": column.process, "channels": column.channel, "formula": formula}
                    )
                else:
                    normfactor_names.append(name)
            is_self_normalized = column.channel in self._mc_options
            sample = process.build_sample(
                column.process, normfactor_names, is_self_normalized=is_self_normalized
            )
            self._samples[column.channel].append(sample)
        for channel, samples in self._samples.items():
            if not samples:
                raise InputError(f"{file_name}: no process has a rate in channel {channel}")

    def _add_observations(self) -> None:
        for channel in self._datacard.channel_names:
            counts = self._templates.read_observations(channel)
            if counts is not None:
                self._observations[channel] = counts

    def _add_mc_statistics(self) -> None:
        start_values = {_POI: _POI_START}
        start_values |= {name: variable.start for name, variable in self._variables.items()}
        for channel, options in self._mc_options.items():
            if options.threshold < 0:
                continue
            uncertainties = []
            pooling_weights = []
            for column, process in self._table.processes.items():
                if column.channel != channel:
                    continue
                uncertainties.append(abs(process.scale) * process.nominal.uncertainties)
                weight = self._rate_parameters.evaluate_product(self._factors[column], start_values)
                is_excluded = column.is_signal and not options.includes_signal
                pooling_weights.append(0.0 if is_excluded else weight)
            self._mc_statistics.add_channel(
                channel,
                self._samples[channel],
                np.array(uncertainties),
                np.array(pooling_weights),
                options.threshold,
            )

    def _add_gamma_channels(self) -> None:
        """Express each gmN exactly as a one-bin channel with its control events."""
        for name, event_count in self._table.gamma_counts.items():
            channel = _GAMMA_CHANNEL_PREFIX + name
            if channel in self._samples:
                raise InputError(
                    f"{self._datacard.file_name}: a gmN needs the channel name {channel}; rename "
                    "that channel"
                )
            normfactor = build_modifier(name, "normfactor")
            self._samples[channel] = [build_sample("sideband", np.ones(1), [normfactor])]
            self._observations[channel] = np.array([event_count])
            self._auxiliary_channels[channel] = name

    def _build_settings(
        self, used_names: set[str], frozen_names: set[str]
    ) -> dict[str, JsonObject]:
        """Return the parameter settings of the pyhf measurement."""
        settings: dict[str, JsonObject] = {_POI: {"inits": [_POI_START]}}
        settings |= self._mc_statistics.settings
        settings |= {name: {"bounds": [[-1.0, 1.0]]} for name in sorted(self._table.flat_names)}
        for name, variable in sorted(self._variables.items()):
            settings[name] = build_json_settings(variable.start, variable.bounds)
            if variable.is_constant:
                settings[name]["fixed"] = True
        settings = {name: values for name, values in settings.items() if name in used_names}
        for name in sorted(frozen_names & used_names):
            settings.setdefault(name, {})["fixed"] = True
        return settings

    def _build_overrides(
        self, used_names: set[str], modifier_names: set[str]
    ) -> dict[str, JsonObject]:
        """Return the parameter settings of the analysis file."""
        # pyhf bounds every constrained parameter, so only the analysis file can remove the bounds.
        unbounded_names = [
            *sorted(self._table.gaussian_names),
            *self._mc_statistics.staterror_names,
        ]
        overrides = {name: build_bound_override(UNBOUNDED) for name in unbounded_names}
        for name in sorted(self._variables.keys() & used_names):
            if name in self._table.gamma_counts:  # its constraint keeps it far from the JSON bound
                continue
            override = build_bound_override(self._variables[name].bounds)
            if override or name not in modifier_names:  # an empty table declares a formula's input
                overrides[name] = override
        return overrides

    def _build_groups(self, used_names: set[str], modifiers: list[JsonObject]) -> JsonObject:
        mc_statistics_names = [
            modifier["name"]
            for modifier in modifiers
            if modifier["type"] in ("staterror", "shapesys")
        ]
        groups: dict[str, list[str]] = defaultdict(list)
        groups[_MC_STATISTICS_GROUP] = list(dict.fromkeys(mc_statistics_names))
        valid_names = {line.name for line in self._datacard.lines} | used_names
        for line in self._datacard.select_lines("group"):
            validate_choice(line.get_token(2, "="), "operator", ["=", "+="], line.location)
            group_name, _, _, *member_names = line.tokens
            if unknown_names := set(member_names) - valid_names:
                validate_choice(min(unknown_names), "parameter", sorted(valid_names), line.location)
            groups[group_name] += [name for name in member_names if name in used_names]
        return drop_empty_values(groups)

    def _collect_template_warnings(self) -> list[ResultWarning]:
        labels = [
            column.label
            for column, process in self._table.processes.items()
            if process.has_negative_bins and len(process.nominal.values) > 1
        ]
        if not labels:
            return []
        message = f"negative bins of {format_name_list(labels)} count as 0, as in Combine"
        return [ResultWarning(WarningCode.NEGATIVE_TEMPLATE_BINS, message, labels)]
