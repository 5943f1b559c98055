"""Distributions of test statistics from pseudo-experiments (toys)."""
