"""Tests of `hepfit.results`."""
