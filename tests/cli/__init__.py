"""Tests of hepfit.cli."""
