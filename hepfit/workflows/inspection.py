"""List the components of a model, or the objects in a ROOT file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload, override

from hepfit.files import FilePath
from hepfit.formats.registry import is_root_file
from hepfit.formats.root_contents import RootContents
from hepfit.formatting import format_name_list
from hepfit.likelihood.model import Model, require_model
from hepfit.numerics.arrays import Mask
from hepfit.results.base import Result
from hepfit.results.tables import Table

_MAX_LISTED_SAMPLE_COUNT = 6


@dataclass(frozen=True, kw_only=True, repr=False)
class Summary(Result):
    """A model's channels, samples, parameters and measurements, with the keys of ``pyhf inspect``.

    Attributes:
        model: The model that is described.
    """

    model: Model

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        workspace = self.model.workspace
        types = self.model.parameters.types
        constraints = {name: self._format_pyhf_constraint(name) for name in sorted(types)}
        sample_names = {sample.name for channel in workspace.channels for sample in channel.samples}
        return {
            "channels": [(channel.name, channel.bin_count) for channel in workspace.channels],
            "samples": sorted(sample_names),
            "modifiers": {name: types[name][-1] for name in constraints},
            "parameters": list(constraints.items()),
            "systematics": [(name, constraints[name], types[name]) for name in constraints],
            "measurements": [
                (measurement.name, measurement.poi, list(measurement.settings))
                for measurement in workspace.measurements
            ],
            "measurement": workspace.measurement.name,
        }

    @override
    def build_tables(self) -> list[Table]:
        workspace = self.model.workspace
        channel_rows = []
        for channel in workspace.channels:
            sample_names = [sample.name for sample in channel.samples]
            sample_list = format_name_list(sample_names, max_count=_MAX_LISTED_SAMPLE_COUNT)
            channel_rows.append([channel.name, str(channel.bin_count), sample_list])
        parameter_header = ["name", "type", "constraint", "size", "start", "bounds", ""]
        parameter_rows = list(map(self._build_parameter_row, sorted(self.model.parameters.slices)))
        measurement_rows = [
            [
                measurement.name,
                measurement.poi or "-",
                "in use" if measurement is workspace.measurement else "",
            ]
            for measurement in workspace.measurements
        ]
        return [
            Table("Channels", ["name", "bins", "samples"], channel_rows),
            Table("Parameters", parameter_header, parameter_rows),
            Table("Measurements", ["name", "POI", ""], measurement_rows),
        ]

    def _get_constraint_name(self, name: str) -> str | None:
        parameters = self.model.parameters
        return parameters.get_constraint_name(parameters.slices[name].start)

    def _format_pyhf_constraint(self, name: str) -> str:
        constraint_name = self._get_constraint_name(name)
        return "unconstrained" if constraint_name is None else f"constrained_by_{constraint_name}"

    def _build_parameter_row(self, name: str) -> list[str]:
        parameters = self.model.parameters
        parameter_slice = parameters.slices[name]
        starts = parameters.start[parameter_slice]
        lower = parameters.lower[parameter_slice].min()
        upper = parameters.upper[parameter_slice].max()
        return [
            name,
            ", ".join(parameters.types[name]),
            self._get_constraint_name(name) or "none",
            str(len(starts)),
            f"{starts[0]:g}" if (starts == starts[0]).all() else "various",
            f"[{lower:g}, {upper:g}]",
            _format_fixed_state(parameters.fixed[parameter_slice]),
        ]


def _format_fixed_state(is_fixed: Mask) -> str:
    if is_fixed.all():
        return "fixed"
    return f"{is_fixed.sum()} fixed" if is_fixed.any() else ""


@overload
def inspect(model: Model) -> Summary: ...
@overload
def inspect(model: FilePath) -> RootContents: ...
def inspect(model: Model | FilePath) -> Summary | RootContents:
    """List a model's channels, samples, parameters and measurements, or a ROOT file's objects.

    Args:
        model: The model returned by `load`, or the path of a file with the suffix .root.

    Returns:
        A `Summary` for a model. For a ROOT file, a result with the attributes ``histograms``,
        ``trees`` and ``others``, each a dict by the object's path in the file.

    Raises:
        InputError: `model` is neither a model nor a readable ROOT file.
    """
    if isinstance(model, str | os.PathLike) and is_root_file(model):
        from hepfit.formats.root.contents import read_root_contents

        return read_root_contents(Path(model))
    require_model(model)
    assert isinstance(model, Model)
    return Summary(model=model, warnings=model.warnings, source=model.workspace.source)
