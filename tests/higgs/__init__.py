"""Tests of hepfit.higgs."""
