"""The budget of theory uncertainties, by production mode and by channel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, override

from hepfit.formatting import format_name_list
from hepfit.higgs.measurements.datasets import (
    DataSet,
    DatasetProvenance,
    DatasetSources,
    collect_dataset_warnings,
    read_datasets,
)
from hepfit.higgs.measurements.propagation import (
    ChannelUncertainties,
    add_shifts,
    compute_total_uncertainty,
)
from hepfit.higgs.measurements.theory_uncertainties import (
    TheoryUncertaintyOptions,
    compute_row_uncertainties,
)
from hepfit.higgs.standard_model.constants import ENERGIES
from hepfit.higgs.standard_model.uncertainties import get_production_uncertainties
from hepfit.results.base import Result
from hepfit.results.tables import Table

_PRINTED_PARAMETER_COUNT = 3


@dataclass(frozen=True, kw_only=True, repr=False)
class Budget(Result):
    """The result of `budget`. All uncertainties are relative.

    Attributes:
        rule: How the uncertainties add: "quadrature" or "linear".
        modes: For each production mode and energy, the uncertainty from each source and their
            "total".
        channels: The uncertainties of each channel, by name.
    """

    rule: str
    modes: Mapping[str, Mapping[str, float]]
    channels: Mapping[str, ChannelUncertainties]

    def _compute_total(self, channel: ChannelUncertainties) -> float:
        return add_shifts(channel.loadings.values(), bias=self.rule == "linear")

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        channels = {
            name: {
                "production": channel.production,
                "decay": channel.decay,
                "loadings": channel.loadings,
                "total": self._compute_total(channel),
            }
            for name, channel in self.channels.items()
        }
        return {"rule": self.rule, "modes": dict(self.modes), "channels": channels}

    @override
    def build_tables(self) -> list[Table]:
        mode_rows = [
            [mode, _format_percentage(sizes["total"]), _format_sources(sizes)]
            for mode, sizes in self.modes.items()
        ]
        channel_rows = [
            [
                name,
                _format_percentage(channel.production),
                _format_percentage(channel.decay),
                _format_percentage(self._compute_total(channel)),
                _format_loadings(channel.loadings),
            ]
            for name, channel in self.channels.items()
        ]
        mode_title = f"Production uncertainties in percent ({self.rule} sums)"
        return [
            Table(mode_title, ["mode", "total", "sources"], mode_rows),
            Table("Channels", ["name", "production", "decay", "total", "parameters"], channel_rows),
        ]


def _format_percentage(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def _format_sources(sizes: Mapping[str, float]) -> str:
    return ", ".join(
        f"{name} {_format_percentage(size)}" for name, size in sizes.items() if name != "total"
    )


def _format_loadings(loadings: Mapping[str, float]) -> str:
    if not loadings:
        return "none; as published"
    names = sorted(loadings, key=lambda name: abs(loadings[name]), reverse=True)
    terms = [f"{name} {100 * loadings[name]:+.1f}" for name in names]
    return format_name_list(terms, max_count=_PRINTED_PARAMETER_COUNT)


def budget(
    data: DatasetSources,
    *,
    correlation: str | None = None,
    bias: bool = False,
    inflation: float = 1.0,
) -> Budget:
    """List the theory uncertainties that `load` gives each channel.

    Args:
        data: The name of a bundled set, the path of a CSV table, a `read_table` result, or a list
            of these to combine.
        correlation: The theory parameters: "two-groups" (ggF against ttH, and VBF with WH and ZH),
            "one-group" (ggF against all others), "uncorrelated" (one for each channel) or "sources"
            (one for each source); for a bias also "two-groups-unsigned" or "one-group-unsigned".
            The default is "sources" from 13 TeV, and "two-groups" below that energy or for a bias.
        bias: Add the uncertainties linearly, as the extremal, envelope and worst-case treatments
            do. The default is False.
        inflation: A factor on all uncertainties. The default is 1.

    Returns:
        The uncertainties of each production mode and each channel.

    Raises:
        InputError: The data or an option is invalid.
    """
    datasets = read_datasets(data)
    options = TheoryUncertaintyOptions(correlation=correlation, bias=bias, inflation=inflation)
    channels: dict[str, ChannelUncertainties] = {}
    for row_uncertainties in compute_row_uncertainties(datasets, options):
        channels |= row_uncertainties
    return Budget(
        rule="linear" if bias else "quadrature",
        modes=_compute_mode_uncertainties(datasets, options),
        channels=channels,
        warnings=tuple(collect_dataset_warnings(datasets)),
        source=DatasetProvenance(datasets),
    )


def _compute_mode_uncertainties(
    datasets: Sequence[DataSet], options: TheoryUncertaintyOptions
) -> dict[str, dict[str, float]]:
    rows = [row for dataset in datasets for row in dataset.rows]
    measured_modes = {(row.sqrt_s, mode) for row in rows for mode, _ in row.composition}
    modes = {}
    for energy in ENERGIES:
        for mode, sources in get_production_uncertainties(energy).items():
            if (energy, mode) not in measured_modes:
                continue
            sizes = {
                name: source.quoted if options.bias else source.sigma
                for name, source in sources.items()
            }
            sizes["total"] = compute_total_uncertainty(sources.values(), bias=options.bias)
            inflated_sizes = {name: options.inflation * size for name, size in sizes.items()}
            modes[f"{mode}, {energy:g} TeV"] = inflated_sizes
    return modes
