"""Tests of hepfit.cli.options."""
