"""Bayesian limits, posteriors and model comparison."""
