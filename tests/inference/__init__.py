"""Tests of hepfit.inference."""
