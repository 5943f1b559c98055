"""Tests of hepfit.higgs.couplings."""
