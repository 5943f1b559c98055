"""Tests of hepfit.higgs.standard_model."""
