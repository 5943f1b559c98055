"""Parse the text of a datacard into its columns and lines."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from hepfit.errors import InputError
from hepfit.formatting import format_unknown_name_error
from hepfit.validation import parse_float, require_unique_names

MAX_BYTES = 2**28
FROM_HISTOGRAM = -1  # a rate or observation that stands for the histogram's total

# Line types, in lower case.
SYSTEMATIC_TYPES = ("lnn", "lnu", "shape", "shape?")
CONSTRAINED_TYPES = (*SYSTEMATIC_TYPES, "gmn", "param")
FREE_TYPES = ("rateparam", "extarg", "flatparam")
_TYPES_OUTSIDE_KMAX = (*FREE_TYPES, "automcstats", "group")
_SUPPORTED_TYPES = (*CONSTRAINED_TYPES, "edit", *_TYPES_OUTSIDE_KMAX)

_COUNT_DESCRIPTIONS = {
    "imax": "channels",
    "jmax": "processes minus one",
    "kmax": "nuisance parameters",
}
_KEYWORDS = (*_COUNT_DESCRIPTIONS, "shapes", "bin", "observation", "process", "rate")


@dataclass(frozen=True, slots=True)
class DatacardLine:
    """The whitespace-separated tokens of a line, with its file and number as `location`."""

    tokens: list[str]
    location: str

    @property
    def keyword(self) -> str:
        """The first token of a line above the rates, in lower case."""
        return self.tokens[0].lower()

    @property
    def name(self) -> str:
        """The parameter of a line below the rates."""
        return self.tokens[0].removesuffix("[nofloat]")

    @property
    def type(self) -> str:
        """The type of a line below the rates, in lower case."""
        return self.tokens[1].lower()

    def get_token(self, index: int, description: str) -> str:
        """Return a required token; `description` says what is expected there."""
        if index >= len(self.tokens):
            raise InputError(f"{self.location}: expected {description}, got the end of the line")
        return self.tokens[index]

    def parse_float(self, index: int, description: str = "a number") -> float:
        """Parse a required token as a finite number."""
        return parse_float(self.get_token(index, description), self.location)


@dataclass(frozen=True, slots=True)
class DatacardColumn:
    """One process in one channel."""

    channel: str
    process: str
    is_signal: bool
    rate: float

    @property
    def label(self) -> str:
        """The process and channel, for messages."""
        return f"{self.process} in {self.channel}"


@dataclass(frozen=True)
class Datacard:
    """A parsed datacard.

    Attributes:
        file_name: The name in messages.
        columns: The columns of the rate line.
        observations: The observed count of each channel, or `FROM_HISTOGRAM`.
        shapes_lines: The shapes lines by channel and process, either of which may be "*".
        lines: The lines below the rates.
    """

    file_name: str
    columns: list[DatacardColumn]
    observations: dict[str, float]
    shapes_lines: dict[tuple[str, str], DatacardLine]
    lines: list[DatacardLine]

    @cached_property
    def channel_names(self) -> list[str]:
        """The channels in the order of the columns."""
        return list(dict.fromkeys(column.channel for column in self.columns))

    def select_lines(self, *line_types: str) -> list[DatacardLine]:
        """Return the lines below the rates that have one of these types."""
        return [line for line in self.lines if line.type in line_types]


def parse_datacard(content: bytes | bytearray, file_name: str) -> Datacard:
    """Parse a datacard and check its structure."""
    if len(content) > MAX_BYTES:
        raise InputError(f"{file_name} is over the limit of {MAX_BYTES >> 20} MiB")
    lines = _split_lines(content, file_name)
    keywords = [line.keyword for line in lines]
    if "rate" not in keywords:
        raise InputError(f"{file_name} has no line of rates; the datacard may be truncated")
    rate_index = keywords.index("rate")
    _require_keywords(lines[:rate_index])
    header = defaultdict(list)
    for line in lines[:rate_index]:
        header[line.keyword].append(line)

    columns = _parse_columns(header["bin"], header["process"], lines[rate_index])
    shapes_lines = _index_shapes_lines(header["shapes"])
    observations = _parse_observations(header["bin"], header["observation"], columns)
    datacard = Datacard(file_name, columns, observations, shapes_lines, lines[rate_index + 1 :])
    _require_supported_types(datacard.lines)
    _require_declared_counts(datacard, header)
    return datacard


def _split_lines(content: bytes | bytearray, file_name: str) -> list[DatacardLine]:
    lines = []
    for line_number, text in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        text_before_comment, _, _ = text.partition("#")
        tokens = text_before_comment.split()
        if tokens and not tokens[0].startswith("--"):
            lines.append(DatacardLine(tokens, f"{file_name}, line {line_number}"))
    return lines


def _require_keywords(header_lines: Sequence[DatacardLine]) -> None:
    """Allow free text only as a title: Combine skips a mistyped line, and fits another model."""
    is_in_title = True
    for line in header_lines:
        is_separator = not any(map(str.isalnum, "".join(line.tokens)))
        if line.keyword in _KEYWORDS:
            is_in_title = False
        elif not is_separator and (not is_in_title or _is_like_shapes_line(line)):
            message = format_unknown_name_error("keyword", line.tokens[0], _KEYWORDS)
            raise InputError(
                f"{line.location}: above the rates, {message} (a comment begins with #)"
            )


def _is_like_shapes_line(line: DatacardLine) -> bool:
    match line.tokens:
        case [_keyword, _process, _channel, file_name, _histogram, *_]:
            return file_name.endswith(".root")
    return False


def _parse_columns(
    bin_lines: list[DatacardLine], process_lines: list[DatacardLine], rate_line: DatacardLine
) -> list[DatacardColumn]:
    if not bin_lines or len(process_lines) != 2:
        raise InputError(
            f"{rate_line.location}: the rates need a bin line and two process lines above them"
        )
    channel_line = bin_lines[-1]
    name_line, id_line = sorted(process_lines, key=_count_integers)
    for line in (channel_line, name_line, id_line):
        if len(line.tokens) != len(rate_line.tokens):
            raise InputError(
                f"{line.location} has {len(line.tokens) - 1} columns, but there are "
                f"{len(rate_line.tokens) - 1} rates"
            )
    columns = [
        DatacardColumn(
            channel=channel_line.tokens[index],
            process=name_line.tokens[index],
            is_signal=id_line.parse_float(index) <= 0,
            rate=rate_line.parse_float(index),
        )
        for index in range(1, len(rate_line.tokens))
    ]
    require_unique_names([column.label for column in columns], name_line.location, "process")
    signal_names = {column.process for column in columns if column.is_signal}
    for column in columns:
        if column.process in signal_names and not column.is_signal:
            raise InputError(
                f"{id_line.location}: {column.process} is both a signal and a background"
            )
    return columns


def _count_integers(line: DatacardLine) -> int:
    return sum(re.fullmatch(r"[-+]?\d+", token) is not None for token in line.tokens)


def _index_shapes_lines(lines: Sequence[DatacardLine]) -> dict[tuple[str, str], DatacardLine]:
    shapes_lines: dict[tuple[str, str], DatacardLine] = {}
    for line in lines:
        line.get_token(3, "a file")
        _, process, channel, *_ = line.tokens
        if (channel, process) in shapes_lines:
            raise InputError(
                f"{line.location}: an earlier line defines the shapes of {process} in {channel}"
            )
        shapes_lines[channel, process] = line
    return shapes_lines


def _parse_observations(
    bin_lines: list[DatacardLine],
    observation_lines: list[DatacardLine],
    columns: list[DatacardColumn],
) -> dict[str, float]:
    channel_names = list(dict.fromkeys(column.channel for column in columns))
    # With two bin lines, the first line gives the order of the observations.
    declared_names = bin_lines[0].tokens[1:] if len(bin_lines) > 1 else channel_names
    if sorted(declared_names) != sorted(channel_names):
        mismatch = min(set(declared_names) ^ set(channel_names), default="each channel")
        raise InputError(
            f"{bin_lines[0].location}: {mismatch} must appear once in this bin line, and in the "
            "bin line of the processes"
        )
    observations: dict[str, float] = {}
    for line in observation_lines:
        if observations or len(line.tokens) - 1 != len(declared_names):
            raise InputError(
                f"{line.location}: expected one observation for each of {len(declared_names)} "
                f"channels, got {len(observations) + len(line.tokens) - 1}"
            )
        observations = {
            name: line.parse_float(index) for index, name in enumerate(declared_names, 1)
        }
    return observations


def _require_supported_types(lines: Sequence[DatacardLine]) -> None:
    for line in lines:
        line_type = line.get_token(1, "a type such as lnN")
        if line_type.lower() not in _SUPPORTED_TYPES:
            raise InputError(
                f"{line.location}: hepfit cannot represent {line.tokens[0]}, of the type "
                f"{line_type}; it supports lnN, lnU, gmN, shape, shape?, rateParam, param and "
                "autoMCStats"
            )


def _require_declared_counts(
    datacard: Datacard, header: Mapping[str, Sequence[DatacardLine]]
) -> None:
    """Check imax, jmax and kmax, the only evidence that a datacard was truncated."""
    counted_types = [line.type for line in datacard.lines if line.type not in _TYPES_OUTSIDE_KMAX]
    actual_counts = {
        "imax": len(datacard.channel_names),
        "jmax": len({column.process for column in datacard.columns}) - 1,
        "kmax": len(counted_types),
    }
    for keyword, actual_count in actual_counts.items():
        is_changed_by_edit = keyword == "kmax" and "edit" in counted_types
        for line in header.get(keyword, ()):
            declared_count = line.get_token(1, "a count or *")
            if declared_count == "*" or is_changed_by_edit:
                continue
            if line.parse_float(1) != actual_count:
                raise InputError(
                    f"{line.location}: {keyword} is {declared_count}, but the card has "
                    f"{actual_count} {_COUNT_DESCRIPTIONS[keyword]}"
                )
