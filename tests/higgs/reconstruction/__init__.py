"""Tests of hepfit.higgs.reconstruction."""
