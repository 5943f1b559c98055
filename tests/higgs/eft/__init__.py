"""Tests of hepfit.higgs.eft."""
