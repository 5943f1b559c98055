"""Tests of hepfit.formats.builder."""
