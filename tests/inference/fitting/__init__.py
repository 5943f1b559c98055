"""Tests of hepfit.inference.fitting."""
