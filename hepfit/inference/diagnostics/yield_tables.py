"""The result of `yields`: its records, its JSON and CSV forms, and its tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, override

import numpy as np

from hepfit.formatting import format_number, format_with_uncertainty
from hepfit.inference.diagnostics.formatting import format_with_interval
from hepfit.numerics.arrays import Array, Mask
from hepfit.results.base import TabularResult
from hepfit.results.tables import Table
from hepfit.validation import validate_name_patterns, validate_strings

type Stage = Literal["prefit", "postfit"]

STAGE_LABELS: Mapping[Stage, str] = {"prefit": "Pre-fit", "postfit": "Post-fit"}

_MAX_COLUMN_COUNT = 5  # so that a table fits on a page
_CSV_HEADER = "stage,channel,bin,low,high,kind,sample,yield,error,error_down,error_up"


@dataclass(frozen=True, slots=True)
class Yield:
    """A yield in each bin of a channel, and summed over the bins.

    An uncertainty is NaN if it is undefined, as along a flat direction.

    Attributes:
        values: The yield in each bin.
        errors: Half the width of each bin's 68% interval.
        sum: The sum over the bins.
        sum_error: Half the width of the sum's 68% interval.
        errors_down: The distance from each value to the lower end of its interval.
        errors_up: The distance from each value to the upper end of its interval.
        sum_error_down: The distance from the sum to the lower end of its interval.
        sum_error_up: The distance from the sum to the upper end of its interval.
    """

    values: Array
    errors: Array
    sum: float
    sum_error: float
    errors_down: Array
    errors_up: Array
    sum_error_down: float
    sum_error_up: float

    def to_json_fields(self) -> dict[str, Any]:
        """Return the fields under the keys of the JSON output."""
        return {
            "values": self.values.tolist(),
            "errors": self.errors.tolist(),
            "sum": self.sum,
            "sum_error": self.sum_error,
            "errors_down": self.errors_down.tolist(),
            "errors_up": self.errors_up.tolist(),
            "sum_error_down": self.sum_error_down,
            "sum_error_up": self.sum_error_up,
        }

    def select_bin(self, bin_index: int | None) -> tuple[float, ...]:
        """Return the value and the symmetric, lower and upper uncertainty; None selects the sum."""
        if bin_index is None:
            return self.sum, self.sum_error, self.sum_error_down, self.sum_error_up
        arrays = (self.values, self.errors, self.errors_down, self.errors_up)
        return tuple(array.item(bin_index) for array in arrays)


@dataclass(frozen=True, kw_only=True)
class ChannelYields:
    """The yields and the data of one channel.

    Attributes:
        samples: The yield of each sample.
        signals: The names of the samples that a POI scales.
        background: The sum of the samples that are not signals.
        total: The sum of all samples.
        observed: The count in each bin; NaN where it is blinded.
        fitted: Whether each bin is included in the fit.
        label: The channel's label from the analysis file, or else its name.
        variable: The name of the binned variable, if the analysis file has it.
        edges: The bin edges, if the analysis file has them for a single axis.
    """

    samples: Mapping[str, Yield]
    signals: tuple[str, ...]
    background: Yield
    total: Yield
    observed: Array
    fitted: Mask
    label: str
    variable: str | None
    edges: tuple[float, ...] | None

    def get_observed_count(self, bin_index: int | None) -> float:
        """Return the count of one bin or, if `bin_index` is None, the sum over all bins."""
        return float(self.observed.sum() if bin_index is None else self.observed[bin_index])

    def to_json_fields(self) -> dict[str, Any]:
        """Return the fields under the keys of the JSON output."""
        return {
            "samples": {name: sample.to_json_fields() for name, sample in self.samples.items()},
            "signals": self.signals,
            "background": self.background.to_json_fields(),
            "total": self.total.to_json_fields(),
            "observed": self.observed.tolist(),
            "fitted": self.fitted.tolist(),
            "edges": self.edges,
        }


type Channels = Mapping[str, ChannelYields]


@dataclass(frozen=True, kw_only=True, repr=False)
class YieldTable(TabularResult):
    """The result of `yields`.

    Attributes:
        prefit: The yields before the fit, by channel name.
        postfit: The yields after the fit, by channel name; None if there was no fit.
        labels: The labels that the analysis file gives to samples.
        by_bin: Whether the printed tables have a column for each bin, or for each channel.
    """

    prefit: Channels
    postfit: Channels | None
    labels: Mapping[str, str]
    by_bin: bool = False

    @property
    def stages(self) -> dict[Stage, Channels]:
        """`prefit` and, if there was a fit, `postfit`, under those keys."""
        if self.postfit is None:
            return {"prefit": self.prefit}
        return {"prefit": self.prefit, "postfit": self.postfit}

    def select_channels(self, channels: str | Sequence[str] = (), *, by_bin: bool = False) -> Self:
        """Restrict the result to some channels.

        Args:
            channels: Names, or patterns with `*`, in the order to keep. By default, all channels.
            by_bin: Whether the printed tables have a column for each bin.

        Returns:
            A copy with only those channels.

        Raises:
            InputError: A name or pattern matches no channel.
        """
        names = []
        for pattern in validate_strings(channels, "`channels`") or ["*"]:
            names += validate_name_patterns([pattern], self.prefit, "channel")
        prefit = {name: self.prefit[name] for name in names}
        postfit = None if self.postfit is None else {name: self.postfit[name] for name in names}
        return replace(self, prefit=prefit, postfit=postfit, by_bin=by_bin)

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"prefit": None, "postfit": None}
        for stage, channels in self.stages.items():
            fields[stage] = {name: channel.to_json_fields() for name, channel in channels.items()}
        return fields

    @override
    def _to_csv_rows(self) -> Iterator[Sequence[object]]:
        yield _CSV_HEADER.split(",")
        for stage, channels in self.stages.items():
            for name, channel in channels.items():
                for bin_index in (*range(len(channel.observed)), None):
                    for row in _TableColumn(channel, bin_index).iter_csv_rows():
                        yield stage, name, *row

    @override
    def build_tables(self) -> list[Table]:
        tables = []
        for stage, channels in self.stages.items():
            title = f"{STAGE_LABELS[stage]} yields"
            if self.by_bin:
                title += " by bin"
            columns = self._list_columns(channels)
            table_count = math.ceil(len(columns) / _MAX_COLUMN_COUNT)
            for indices in np.array_split(np.arange(len(columns)), table_count):
                tables.append(self._build_table(title, [columns[index] for index in indices]))
        return tables

    def _list_columns(self, channels: Channels) -> list[_TableColumn]:
        if not self.by_bin:
            return [_TableColumn(channel, None) for channel in channels.values()]
        return [
            _TableColumn(channel, bin_index)
            for channel in channels.values()
            for bin_index in range(len(channel.observed))
        ]

    def _build_table(self, title: str, columns: Sequence[_TableColumn]) -> Table:
        background_rows = self._build_sample_rows(columns, is_signal=False)
        signal_rows = self._build_sample_rows(columns, is_signal=True)
        rows = list(background_rows)
        if background_rows and signal_rows:
            cells = [column.format_yield(column.channel.background) for column in columns]
            rows.append(["Total background", *cells])
        rows += signal_rows
        rows.append(["Total", *(column.format_yield(column.channel.total) for column in columns)])
        rows.append(["Observed", *(column.format_observed_count() for column in columns)])
        return Table(title, ["sample", *(column.format_heading() for column in columns)], rows)

    def _build_sample_rows(
        self, columns: Sequence[_TableColumn], *, is_signal: bool
    ) -> list[list[str]]:
        """Return the rows of the signals or the backgrounds. A sample's role varies by channel."""
        cells_by_sample: dict[str, list[str]] = {}
        for column_index, column in enumerate(columns):
            for name, sample in column.channel.samples.items():
                if (name in column.channel.signals) == is_signal:
                    cells = cells_by_sample.setdefault(name, [""] * len(columns))
                    cells[column_index] = column.format_yield(sample)
        names = sorted(cells_by_sample)
        return [[self.labels.get(name, name), *cells_by_sample[name]] for name in names]


@dataclass(frozen=True)
class _TableColumn:
    """One bin of a channel, or the sum of its bins if `bin_index` is None."""

    channel: ChannelYields
    bin_index: int | None

    @property
    def bin_edges(self) -> tuple[float, float] | None:
        if self.bin_index is None or not self.channel.edges:
            return None
        return self.channel.edges[self.bin_index], self.channel.edges[self.bin_index + 1]

    def format_heading(self) -> str:
        label = self.channel.label
        if self.bin_index is None or len(self.channel.observed) == 1:
            return label
        if self.bin_edges is None:
            return f"{label}[{self.bin_index}]"
        lower_edge, upper_edge = self.bin_edges
        return f"{label} {lower_edge:g} to {upper_edge:g}"

    def format_yield(self, sample: Yield) -> str:
        value, uncertainty, down, up = sample.select_bin(self.bin_index)
        if math.isnan(uncertainty):
            return f"{format_number(value)} ± ?"
        if uncertainty == 0:
            return "0" if value == 0 else format_with_uncertainty(value, uncertainty)
        return format_with_interval(value, uncertainty, down, up)

    def format_observed_count(self) -> str:
        count = self.channel.get_observed_count(self.bin_index)
        return "blind" if math.isnan(count) else f"{count:.10g}"

    def iter_csv_rows(self) -> Iterator[tuple[object, ...]]:
        channel = self.channel
        bin_cells = (
            "sum" if self.bin_index is None else self.bin_index,
            *(self.bin_edges or (None, None)),
        )
        for name, sample in channel.samples.items():
            kind = "signal" if name in channel.signals else "background"
            yield *bin_cells, kind, name, *sample.select_bin(self.bin_index)
        yield *bin_cells, "total_background", None, *channel.background.select_bin(self.bin_index)
        yield *bin_cells, "total", None, *channel.total.select_bin(self.bin_index)
        observed_count = channel.get_observed_count(self.bin_index)
        yield *bin_cells, "observed", None, observed_count, None, None, None
