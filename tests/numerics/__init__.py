"""Tests of hepfit.numerics."""
