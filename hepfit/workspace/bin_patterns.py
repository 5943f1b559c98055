"""Patterns that select bins: the name or glob of a channel, optionally with [2] or [2:5]."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from hepfit.validation import select_matching_names

_INDEXED_PATTERN = re.compile(
    r"(?P<channel>.*)\[\s*(?:(?P<index>\d{1,9})|(?P<start>\d{0,9})\s*:\s*(?P<stop>\d{0,9}))\s*\]",
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class BinPattern:
    """A range of bins in each matching channel.

    Attributes:
        channel: A name, in which * matches any text.
        start: The first bin.
        stop: The bin after the last, or None for the end of each channel.
    """

    channel: str
    start: int = 0
    stop: int | None = None

    @classmethod
    def from_text(cls, text: str, channel_names: Collection[str]) -> Self:
        """Parse a pattern. The exact name of a channel takes precedence over brackets."""
        match = None if text in channel_names else _INDEXED_PATTERN.fullmatch(text)
        if match is None:
            return cls(text)
        if match["index"]:
            index = int(match["index"])
            return cls(match["channel"], index, index + 1)
        start = int(match["start"]) if match["start"] else 0
        stop = int(match["stop"]) if match["stop"] else None
        return cls(match["channel"], start, stop)

    def select_channels(
        self, channel_names: Collection[str], auxiliary_names: Collection[str]
    ) -> list[str]:
        """Return the matching channels. An auxiliary channel matches only its exact name."""
        if self.channel in channel_names:
            return [self.channel]
        ordinary_names = [name for name in channel_names if name not in auxiliary_names]
        return select_matching_names([self.channel], ordinary_names)
