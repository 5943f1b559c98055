"""Tests of hepfit.parallel."""
