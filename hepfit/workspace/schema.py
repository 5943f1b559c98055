"""The records of a validated workspace. Channels and samples are sorted by name, as in pyhf."""

from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hepfit.results.warnings import ResultWarning
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.digest import SerializedWorkspace

# The modifier types, in the order in which pyhf lists their parameters.
MODIFIER_TYPES = (
    "histosys",
    "lumi",
    "normfactor",
    "normsys",
    "shapefactor",
    "shapesys",
    "staterror",
)
PER_BIN_TYPES = ("shapefactor", "shapesys", "staterror")
SAMPLE_FACTOR_TYPES = ("lumi", "normfactor", "normsys")
PYHF_SCHEMA_VERSION = "1.0.0"


def format_location(channel: str, sample: str | None = None) -> str:
    """Return the name of a channel, or of one of its samples, in messages."""
    if sample is None:
        return f"channel {channel}"
    return f"channel {channel}, sample {sample}"


@dataclass(frozen=True, slots=True)
class Modifiers:
    """All modifiers of one type on one sample, stored by column since there can be hundreds.

    Attributes:
        names: The name of each modifier.
        columns: The concatenated data of the modifiers: two columns for histosys and normsys
            (up, then down), one for shapesys and staterror, and none for the other types.
    """

    names: tuple[str, ...]
    columns: tuple[array[float], ...]


@dataclass(frozen=True, slots=True)
class Sample:
    """One process in one channel.

    Attributes:
        name: The name, which is unique within the channel.
        nominal: The nominal yield in each bin.
        modifiers: The modifiers by type, for the types that the sample has.
    """

    name: str
    nominal: array[float]
    modifiers: Mapping[str, Modifiers]


@dataclass(frozen=True, slots=True)
class Channel:
    """A group of bins with common samples.

    Attributes:
        name: The name.
        samples: The samples, all with the same bin count.
        observed: The observation in each bin, or None, which is valid in a blind analysis.
        is_gaussian: Whether the bins are whitened Gaussian measurements, which have unit
            variance and any sign, instead of Poisson counts.
    """

    name: str
    samples: tuple[Sample, ...]
    observed: array[float] | None
    is_gaussian: bool = False

    @property
    def bin_count(self) -> int:
        """The number of bins."""
        return len(self.samples[0].nominal)


@dataclass(frozen=True, slots=True)
class ParameterSettings:
    """The settings of a measurement for one parameter name.

    Attributes:
        columns: One number for each component, by key. The possible keys are inits, lower, upper,
            auxdata, sigmas and factors; only the keys that the measurement sets are present.
        fixed: Whether the parameter is fixed, or None if the measurement does not specify it.
    """

    columns: Mapping[str, list[float]]
    fixed: bool | None


@dataclass(frozen=True, slots=True)
class Measurement:
    """A pyhf measurement.

    Attributes:
        name: The name.
        poi: The parameter of interest, or the empty string.
        settings: The settings by parameter name.
    """

    name: str
    poi: str
    settings: Mapping[str, ParameterSettings]


@dataclass(frozen=True, slots=True)
class Workspace:
    """A validated pyhf workspace with its analysis settings.

    Attributes:
        channels: The channels.
        measurements: All measurements.
        measurement: The selected measurement.
        analysis: The settings that pyhf's schema cannot express.
        source: The pyhf JSON, with 0 for each blinded count.
        warnings: The warnings of the reader.
        exported_mass: The mass in GeV that an export of Gaussian measurements records.
        exported_sqrt_s: The collision energy in TeV that an export of Gaussian measurements
            records.
    """

    channels: tuple[Channel, ...]
    measurements: tuple[Measurement, ...]
    measurement: Measurement
    analysis: Analysis
    source: SerializedWorkspace
    warnings: tuple[ResultWarning, ...]
    exported_mass: float | None = None
    exported_sqrt_s: float | None = None

    @property
    def mass(self) -> float | None:
        """The mass hypothesis of the signal in GeV, if it is known."""
        return self.exported_mass if self.analysis.mass is None else self.analysis.mass

    @property
    def sqrt_s(self) -> float | None:
        """The collision energy in TeV, if it is known."""
        return self.exported_sqrt_s if self.analysis.sqrt_s is None else self.analysis.sqrt_s

    def iter_bin_slices(self) -> Iterator[tuple[Channel, slice]]:
        """Yield each channel with its slice of all bins."""
        start = 0
        for channel in self.channels:
            stop = start + channel.bin_count
            yield channel, slice(start, stop)
            start = stop

    def iter_modified_samples(
        self, modifier_type: str
    ) -> Iterator[tuple[Channel, Sample, Modifiers]]:
        """Yield each sample that has modifiers of one type, with its channel and the modifiers."""
        for channel in self.channels:
            for sample in channel.samples:
                if modifier_type in sample.modifiers:
                    yield channel, sample, sample.modifiers[modifier_type]
