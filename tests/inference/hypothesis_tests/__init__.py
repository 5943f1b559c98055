"""Tests of hepfit.inference.hypothesis_tests."""
