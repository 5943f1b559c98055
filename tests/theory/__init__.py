"""Tests of hepfit.theory."""
