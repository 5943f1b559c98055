"""Apply a datacard's lnN, lnU, gmN and shape lines to its processes."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.combine.datacard import (
    FROM_HISTOGRAM,
    SYSTEMATIC_TYPES,
    Datacard,
    DatacardColumn,
    DatacardLine,
)
from hepfit.formats.combine.templates import TemplateSource
from hepfit.formats.histograms import Histogram
from hepfit.numerics.arrays import Array
from hepfit.validation import parse_float
from hepfit.workspace.specification import (
    JsonObject,
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
)

_MIN_NORMALIZATION_CHANGE = 1e-3  # Combine ignores a smaller change of a template's total
# A gmN line repeats the rate as a product of rounded numbers.
_GAMMA_RELATIVE_TOLERANCE = 0.01
_GAMMA_ABSOLUTE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class ShapeVariation:
    """The factor on a shape line, and the (up, down) shifts of the yields at constant total."""

    factor: float
    shifts: Array


@dataclass
class DatacardProcess:
    """One process in one channel, with its systematics.

    Attributes:
        nominal: The template, or the rate in a counting channel.
        scale: The factor from `nominal` to the yields.
        kappas: The (up, down) normalization factors of each parameter.
        shape_variations: The shape variation of each parameter.
        gamma_name: The gmN parameter that multiplies the process, if any.
    """

    nominal: Histogram
    scale: float
    kappas: dict[str, Array] = field(default_factory=dict)
    shape_variations: dict[str, ShapeVariation] = field(default_factory=dict)
    gamma_name: str | None = None

    @property
    def has_negative_bins(self) -> bool:
        """Whether the nominal template has a negative bin; False in a counting channel."""
        return self.nominal.has_edges and bool((self.nominal.values < 0).any())

    def build_sample(
        self, name: str, normfactor_names: list[str], *, is_self_normalized: bool
    ) -> JsonObject:
        """Return the pyhf sample."""
        yields = self._compute_yields(is_self_normalized=is_self_normalized)
        modifiers = [build_modifier(parameter, "normfactor") for parameter in normfactor_names]
        for parameter, (up, down) in self.kappas.items():
            modifiers.append(build_normsys(parameter, up, down))
        for parameter, variation in self.shape_variations.items():
            up_yields, down_yields = yields + variation.factor * variation.shifts
            modifiers.append(build_histosys(parameter, up_yields, down_yields))
        return build_sample(name, yields, modifiers)

    def _compute_yields(self, *, is_self_normalized: bool) -> Array:
        """Set negative bins to 0. Without autoMCStats, rescale the other bins to keep the total."""
        yields = self.scale * self.nominal.values
        # With shape variations, the likelihood clips the bins after the interpolation.
        if not self.has_negative_bins or self.shape_variations:
            return yields
        floored_yields = np.maximum(yields, 0.0)
        if is_self_normalized:
            return floored_yields
        if len(yields) > 1:
            yields = floored_yields * (yields.sum() / floored_yields.sum())
        return yields


class ProcessTable:
    """All processes with a non-zero yield.

    Attributes:
        processes: The process of each column.
        gaussian_names: The parameters of lnN and shape lines that have an effect.
        flat_names: The parameters of lnU lines that have an effect.
        gamma_counts: The number of control events of each gmN parameter.
    """

    def __init__(
        self,
        datacard: Datacard,
        templates: TemplateSource,
        self_normalized_channels: Collection[str],
    ) -> None:
        """In `self_normalized_channels`, which have autoMCStats, the rate only checks the total."""
        self._datacard = datacard
        self._templates = templates
        self._self_normalized_channels = self_normalized_channels
        self.gaussian_names: set[str] = set()
        self.flat_names: set[str] = set()
        self.gamma_counts: dict[str, float] = {}
        self.processes = {
            column: self._read_process(column) for column in datacard.columns if column.rate != 0
        }
        for line in datacard.select_lines("gmn"):
            self._add_gamma_line(line)
        self.processes = {
            column: process
            for column, process in self.processes.items()
            if process.nominal.values.any()
        }
        for column, process in self.processes.items():
            self._require_usable_total(column, process.nominal)
        for line in datacard.select_lines(*SYSTEMATIC_TYPES):
            self._add_systematic_line(line)

    def _read_process(self, column: DatacardColumn) -> DatacardProcess:
        nominal = self._templates.read_nominal(column)
        total = nominal.values.sum()
        is_self_normalized = column.channel in self._self_normalized_channels
        if column.rate == FROM_HISTOGRAM or total == 0 or is_self_normalized:
            return DatacardProcess(nominal, scale=1.0)
        return DatacardProcess(nominal, scale=column.rate / total)

    def _require_usable_total(self, column: DatacardColumn, nominal: Histogram) -> None:
        total = nominal.values.sum()
        location = f"{self._datacard.file_name}: {column.label}"
        if total == 0:
            raise InputError(
                f"{location}: the bins of {nominal.origin} cancel, so Combine drops the process "
                "although some are positive; write the rate 0, or correct the histogram"
            )
        is_self_normalized = column.channel in self._self_normalized_channels
        if total < 0 and len(nominal.values) > 1 and not is_self_normalized:
            raise InputError(
                f"{location}: the total of {nominal.origin} is {total:g}. Combine floors its "
                "negative bins and scales the other bins to that total, which is not the "
                "histogram's shape; write the rate 0, or add the histogram to another process"
            )

    def _get_column_tokens(self, line: DatacardLine, first_index: int) -> dict[DatacardColumn, str]:
        """Return the tokens that are not dashes. Text after the last column is a comment."""
        columns = self._datacard.columns
        tokens = line.tokens[first_index:]
        if len(tokens) < len(columns):
            raise InputError(
                f"{line.location}: {line.name} has {len(tokens)} entries for {len(columns)} columns"
            )
        trailing_text = "".join(tokens[len(columns) :])
        if trailing_text and not trailing_text.strip("0123456789./-"):
            raise InputError(
                f"{line.location}: {line.name} has more entries than the {len(columns)} columns, "
                f"got {len(tokens)}"
            )
        return {
            column: token
            for column, token in zip(columns, tokens, strict=False)
            if token.strip("-")
        }

    def _add_gamma_line(self, line: DatacardLine) -> None:
        event_count = line.parse_float(2, "a number of events")
        if line.name in self.gamma_counts:
            raise InputError(
                f"{line.location}: the gmN {line.name} must appear once, but an earlier line has it"
            )
        if event_count < 0:
            raise InputError(
                f"{line.location}: the gmN {line.name} needs 0 or more events, got {event_count:g}"
            )
        for column, token in self._get_column_tokens(line, first_index=3).items():
            weight = parse_float(token, line.location)
            if weight != 0:
                self.processes[column] = self._build_gamma_process(
                    line, column, event_count, weight
                )
                self.gamma_counts[line.name] = event_count

    def _build_gamma_process(
        self, line: DatacardLine, column: DatacardColumn, event_count: float, weight: float
    ) -> DatacardProcess:
        """Return a process with its yields normalized to one control event."""
        if column in self.processes and self.processes[column].gamma_name is not None:
            raise InputError(f"{line.location}: {column.label} already has a gmN")
        # Without control events the rate is 0, but the process still contributes.
        nominal = self._templates.read_template(column.channel, column.process)
        if nominal is None:
            nominal = Histogram.from_arrays([1.0], [0.0], line.name)
        total = nominal.values.sum()
        rate = total if column.rate == FROM_HISTOGRAM else column.rate
        tolerance = _GAMMA_RELATIVE_TOLERANCE * max(rate, weight) + _GAMMA_ABSOLUTE_TOLERANCE
        if abs(rate - event_count * weight) > tolerance or total == 0:
            raise InputError(
                f"{line.location}: the rate of {column.label} is {rate:g}, but {line.name} makes "
                f"it {event_count:g} x {weight:g}"
            )
        is_self_normalized = nominal.has_edges and column.channel in self._self_normalized_channels
        # A self-normalized template sets the rate by its total, and the weight is unused.
        scale = 1 / event_count if is_self_normalized and event_count > 0 else weight / total
        return DatacardProcess(nominal, scale, gamma_name=line.name)

    def _add_systematic_line(self, line: DatacardLine) -> None:
        name = line.name
        has_effect = False
        for column, token in self._get_column_tokens(line, first_index=2).items():
            values = [parse_float(text, line.location) for text in token.split("/", maxsplit=1)]
            process = self.processes.get(column)
            if values == [0] or process is None:
                continue
            if min(values) <= 0:
                raise InputError(
                    f"{line.location}: expected a value above 0 for {name} on {column.process}, "
                    f"got {token}"
                )
            if self._is_shape_variation(line, column):
                kappas = self._add_shape_variation(line, column, values)
            else:
                kappas = _build_kappas(values)
            if (kappas != 1).any():
                process.kappas[name] = process.kappas.get(name, 1.0) * kappas
            has_effect |= name in process.kappas or name in process.shape_variations
        if not has_effect:
            return
        if line.type == "lnu":
            self.flat_names.add(name)
        else:
            self.gaussian_names.add(name)
        if name in self.flat_names and name in self.gaussian_names:
            raise InputError(f"{line.location}: {name} is both flat and Gaussian")

    def _is_shape_variation(self, line: DatacardLine, column: DatacardColumn) -> bool:
        if line.type == "shape?":
            return self._templates.has_variation(column, f"{line.name}Up")
        return line.type == "shape"

    def _add_shape_variation(
        self, line: DatacardLine, column: DatacardColumn, values: list[float]
    ) -> Array:
        """Add the variation at constant total, and return the (up, down) factors on the total."""
        process = self.processes[column]
        location = f"{line.location}: {line.name} on {column.label}"
        up = self._templates.read_template(column.channel, column.process, f"{line.name}Up")
        down = self._templates.read_template(column.channel, column.process, f"{line.name}Down")
        if up is None or down is None or len(values) > 1 or line.name in process.shape_variations:
            raise InputError(f"{location} needs histograms and a single number, on only one line")
        (factor,) = values
        nominal_yields = process.nominal.values
        varied_yields = np.array([up.values, down.values])
        kappas: Array = varied_yields.sum(axis=1) / nominal_yields.sum()
        if nominal_yields.sum() <= 0 or not (np.isfinite(kappas) & (kappas > 0)).all():
            raise InputError(
                f"{location} has a template without a positive total: "
                f"nominal {nominal_yields.sum():g}, up {up.values.sum():g}, "
                f"down {down.values.sum():g}"
            )
        shifts = process.scale * (varied_yields / kappas[:, None] - nominal_yields)
        process.shape_variations[line.name] = ShapeVariation(factor, shifts)
        if np.abs(kappas - 1).max() < _MIN_NORMALIZATION_CHANGE:
            return np.ones(2)
        return kappas**factor


def _build_kappas(values: list[float]) -> Array:
    """Return the (up, down) factors of "KAPPA" or "DOWN/UP"."""
    if len(values) == 1:
        (kappa,) = values
        return np.array([kappa, 1 / kappa])
    down, up = values
    return np.array([up, down])
