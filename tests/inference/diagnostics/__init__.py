"""Tests of `hepfit.inference.diagnostics`."""
