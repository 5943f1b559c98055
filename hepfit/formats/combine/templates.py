"""Read the histograms that a datacard's shapes lines refer to."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.combine.datacard import FROM_HISTOGRAM, Datacard, DatacardColumn, DatacardLine
from hepfit.formats.histograms import Histogram
from hepfit.formats.labels import LabelValidator
from hepfit.formats.paths import PathResolver
from hepfit.formats.root.files import RootFileCache
from hepfit.numerics.arrays import Array

_DATA_PROCESS = "data_obs"
_PLACEHOLDER = re.compile(r"\$(CHANNEL|PROCESS|SYSTEMATIC|MASS)")
# The tokens of "shapes PROCESS CHANNEL FILE NOMINAL VARIATION".
_FILE_INDEX = 3
_NOMINAL_INDEX = 4
_VARIATION_INDEX = 5
# The relative tolerance of a rate is the same as in Combine. The other three tolerances allow for
# rounding in the datacard.
_RATE_RELATIVE_TOLERANCE = 2e-3
_RATE_ABSOLUTE_TOLERANCE = 1e-3
_OBSERVATION_RELATIVE_TOLERANCE = 1e-6
_OBSERVATION_ABSOLUTE_TOLERANCE = 5e-3


class TemplateSource:
    """Reads templates, and checks that all templates of a channel have the same bins.

    Attributes:
        reference_histograms: The first template read for each channel.
    """

    def __init__(
        self, datacard: Datacard, mass: float | None, files: RootFileCache, resolver: PathResolver
    ) -> None:
        self.reference_histograms: dict[str, Histogram] = {}
        self._datacard = datacard
        self._mass = mass
        self._files = files
        self._resolver = resolver
        self._path_cache: dict[str, Path] = {}
        self._label_validators: dict[str, LabelValidator] = defaultdict(
            lambda: LabelValidator("Combine")
        )

    def has_variation(self, column: DatacardColumn, variation: str) -> bool:
        """Return whether the template of a variation, such as "jesUp", exists."""
        line = self._find_shapes_line(column.channel, column.process)
        if line is None or len(line.tokens) <= _VARIATION_INDEX:
            return False
        path, name = self._resolve_template(line, column.channel, column.process, variation)
        return self._files.has_object(path, name)

    def read_template(self, channel: str, process: str, variation: str = "") -> Histogram | None:
        """Read a template; None in a counting channel."""
        line = self._find_shapes_line(channel, process)
        if line is None:
            return None
        path, name = self._resolve_template(line, channel, process, variation)
        histogram = self._files.read_histogram(path, name, line.location)
        histogram.validate_binning(self.reference_histograms.setdefault(channel, histogram))
        return self._label_validators[channel].validate_labels(histogram)

    def read_nominal(self, column: DatacardColumn) -> Histogram:
        """Read the template and check it against the rate; in a counting channel, use the rate."""
        file_name = self._datacard.file_name
        histogram = self.read_template(column.channel, column.process)
        if histogram is None:
            origin = f"{file_name}: {column.process} in channel {column.channel}"
            if column.rate == FROM_HISTOGRAM:
                raise InputError(f"{origin} has the rate -1, but no histogram")
            return Histogram.from_arrays([column.rate], [0.0], origin)
        total = histogram.values.sum()
        tolerance = _RATE_RELATIVE_TOLERANCE * abs(total) + _RATE_ABSOLUTE_TOLERANCE
        if column.rate != FROM_HISTOGRAM and abs(total - column.rate) > tolerance:
            raise InputError(
                f"{file_name}: the rate is {column.rate:g}, but {histogram.origin} has the total "
                f"{total:g}; write -1 to use the histogram's total"
            )
        return histogram

    def read_observations(self, channel: str) -> Array | None:
        """Read the observed counts; None for a channel without data."""
        count = self._datacard.observations.get(channel)
        if count is None and not self._has_data_template(channel):
            return None
        histogram = self.read_template(channel, _DATA_PROCESS)
        if histogram is not None:
            self._require_observed_total(histogram, count)
            return histogram.values
        if count == FROM_HISTOGRAM:
            raise InputError(
                f"{self._datacard.file_name}: channel {channel} has the observation -1, but no "
                "histogram"
            )
        return np.array([count])

    def _has_data_template(self, channel: str) -> bool:
        line = self._find_shapes_line(channel, _DATA_PROCESS)
        if line is None:
            return False
        path, name = self._resolve_template(line, channel, _DATA_PROCESS, "")
        return self._files.has_object(path, name)

    def _require_observed_total(self, histogram: Histogram, count: float | None) -> None:
        if count is None or count == FROM_HISTOGRAM:
            return
        tolerance = _OBSERVATION_ABSOLUTE_TOLERANCE + _OBSERVATION_RELATIVE_TOLERANCE * abs(count)
        if abs(histogram.values.sum() - count) > tolerance:
            # The message has no numbers, because the channel may be blinded.
            raise InputError(
                f"{self._datacard.file_name}: the observation is not the total of "
                f"{histogram.origin}; write -1 to use the histogram's total"
            )

    def _find_shapes_line(self, channel: str, process: str) -> DatacardLine | None:
        """Return the most specific line; None for a counting channel."""
        shapes_lines = self._datacard.shapes_lines
        for key in ((channel, process), (channel, "*"), ("*", process), ("*", "*")):
            if key in shapes_lines:
                line = shapes_lines[key]
                return None if line.tokens[_FILE_INDEX] == "FAKE" else line
        if shapes_lines and process != _DATA_PROCESS:
            raise InputError(
                f"{self._datacard.file_name}: no shapes line covers {process} in channel {channel}"
            )
        return None

    def _resolve_template(
        self, line: DatacardLine, channel: str, process: str, variation: str
    ) -> tuple[Path, str]:
        """Return the file and the object path of a template."""
        substitutions = {"CHANNEL": channel, "PROCESS": process, "SYSTEMATIC": variation}

        def expand_placeholder(match: re.Match[str]) -> str:
            if match[1] != "MASS":
                return substitutions[match[1]]
            if self._mass is None:
                raise InputError(f"{line.location} uses $MASS, which requires `mass`")
            return f"{self._mass:.12g}"

        if variation:
            pattern = line.get_token(_VARIATION_INDEX, "the names of the variations")
        else:
            pattern = line.get_token(_NOMINAL_INDEX, "a histogram")
        if ":" in pattern:
            raise InputError(
                f"{line.location}: {pattern} is in a RooWorkspace; hepfit cannot represent "
                "parametric shapes, and reads only TH1 templates"
            )
        file_name = _PLACEHOLDER.sub(expand_placeholder, line.tokens[_FILE_INDEX])
        object_path = _PLACEHOLDER.sub(expand_placeholder, pattern)
        if file_name not in self._path_cache:
            self._path_cache[file_name] = self._resolver.resolve_path(file_name, line.location)
        return self._path_cache[file_name], object_path
