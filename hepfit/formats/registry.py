"""The list of model readers, and the selection of one for a file."""

from hepfit.errors import InputError
from hepfit.files import FilePath, format_path, get_suffix, translate_memory_error
from hepfit.formats.combine.reader import DatacardReader
from hepfit.formats.histfactory_xml.reader import HistFactoryXmlReader
from hepfit.formats.pyhf_json import PyhfJsonReader
from hepfit.formats.reader import ModelFile, ModelReader, ReaderOptions
from hepfit.workspace.specification import Specification

# The first reader that accepts a file reads it, so other JSON formats precede `PyhfJsonReader`.
READERS: list[ModelReader] = [
    HistFactoryXmlReader(),
    DatacardReader(),
    PyhfJsonReader(),
]

# Formats of the files that a model may refer to by path.
_REFERENCED_SUFFIXES = (".root", ".xml")


def find_reader(file: ModelFile) -> ModelReader | None:
    """Return the first reader that accepts the file, if any."""
    return next((reader for reader in READERS if reader.can_read(file)), None)


def read_model_file(
    path: FilePath, options: ReaderOptions, *, ignore_unused_options: bool = False
) -> Specification:
    """Read a file in any registered format."""
    if is_root_file(path):
        raise InputError(
            f"{format_path(path)} is a ROOT file, not a model; `hepfit inspect` lists its "
            "histograms and trees, and `hepfit build` makes a workspace from them. A RooWorkspace "
            "cannot be read"
        )
    file = ModelFile(path)
    with translate_memory_error(path):
        # The JSON reader reports where the syntax of an unrecognized file fails.
        reader = find_reader(file) or PyhfJsonReader()
        specification = reader.read_specification(file, options)
    if not ignore_unused_options:
        options.require_supported(reader.option_names, reader.format_name)
    return specification.with_input_paths([path, *specification.input_paths])


def is_root_file(path: FilePath) -> bool:
    """Return whether the path names a ROOT file, which holds inputs but no model."""
    return get_suffix(path) == ".root"


def can_be_referenced(path: FilePath) -> bool:
    """Return whether the file has a format that a model may refer to by path."""
    return get_suffix(path) in _REFERENCED_SUFFIXES
