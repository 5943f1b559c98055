"""Tests of hepfit.inference.bayesian."""
