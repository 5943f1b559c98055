"""Tests of hepfit.higgs.measurements."""
