"""Tests of hepfit.formats.root."""
