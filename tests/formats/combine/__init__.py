"""Tests of hepfit.formats.combine."""
