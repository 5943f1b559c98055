"""The `ModelReader` for Combine datacards."""

import re

from hepfit.files import format_path
from hepfit.formats.pyhf_json import has_json_start
from hepfit.formats.reader import ModelFile, ReaderOptions
from hepfit.validation import validate_float
from hepfit.workspace.specification import Specification

# A line that starts with a keyword and a number, after any blanks or byte order mark.
_KEYWORD_LINE = re.compile(
    rb"(?i)(?:^|[\r\n])[ \t\xef\xbb\xbf]{0,99}+(imax|observation|rate)[ \t]+[-*\d.]"
)
_MAX_SEARCHED_BYTES = 2**20  # the keywords are near the start of a datacard


class DatacardReader:
    """Reads a datacard, with the histograms that it refers to."""

    format_name = "a datacard"
    option_names = frozenset({"mass", "basedir", "mounts"})

    def can_read(self, file: ModelFile) -> bool:
        """Return whether the content has a datacard's keywords; the format has no suffix."""
        if has_json_start(file.content):
            return False
        return _KEYWORD_LINE.search(file.content, 0, _MAX_SEARCHED_BYTES) is not None

    def read_specification(self, file: ModelFile, options: ReaderOptions) -> Specification:
        """Read the model with the likelihood that Combine builds."""
        from hepfit.formats.combine.conversion import convert_datacard
        from hepfit.formats.combine.datacard import parse_datacard

        mass = None if options.mass is None else validate_float(options.mass, "`mass`")
        resolver = options.build_path_resolver(file.path)
        datacard = parse_datacard(file.content, format_path(file.path))
        specification = convert_datacard(datacard, mass, resolver)
        return specification.with_input_paths(resolver.resolved_paths)
