"""Tests of `hepfit.workflows.report`."""
