"""Numerical algorithms that are independent of the statistical model."""
