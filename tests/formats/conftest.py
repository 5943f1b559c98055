"""Input files that the tests of several formats share."""

from functools import partial

import pytest

from tests.support.histograms import create_histogram, write_histograms
from tests.support.readers import write_reader_cases
from tests.support.trees import write_simulated_trees
from tests.support.xml_models import XML_HISTOGRAMS, write_xml_model


@pytest.fixture(scope="session")
def reader_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


@pytest.fixture(scope="session")
def reader_cases(reader_directory):
    return write_reader_cases(reader_directory)


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    return write_simulated_trees(tmp_path_factory.mktemp("trees"))


@pytest.fixture
def write_xml(tmp_path):
    """Write h.root, and return `write_xml_model` for its directory."""
    histograms = {name: create_histogram(*contents) for name, contents in XML_HISTOGRAMS.items()}
    write_histograms(tmp_path / "h.root", histograms)
    return partial(write_xml_model, tmp_path)
