"""Tests of hepfit.plot."""
