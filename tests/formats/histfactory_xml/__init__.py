"""Tests of hepfit.formats.histfactory_xml."""
