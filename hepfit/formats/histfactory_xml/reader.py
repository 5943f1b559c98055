"""The `ModelReader` for HistFactory XML."""

from hepfit.formats.reader import ModelFile, ReaderOptions
from hepfit.workspace.specification import Specification


class HistFactoryXmlReader:
    """Reads a top-level XML file, with the channel files and histograms that it refers to."""

    format_name = "HistFactory XML"
    option_names = frozenset({"basedir", "mounts"})

    def can_read(self, file: ModelFile) -> bool:
        """Return whether the suffix is .xml."""
        return file.suffix == ".xml"

    def read_specification(self, file: ModelFile, options: ReaderOptions) -> Specification:
        """Read all measurements, and the analysis settings of the selected measurement."""
        from hepfit.formats.histfactory_xml.combination import read_combination

        resolver = options.build_path_resolver(file.path)
        specification = read_combination(file.path, options.measurement, resolver)
        return specification.with_input_paths(resolver.resolved_paths)
