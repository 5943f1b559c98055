"""Tests of hepfit.inference.scans."""
