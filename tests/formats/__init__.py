"""Tests of hepfit.formats."""
