"""Tests of hepfit.workflows."""
