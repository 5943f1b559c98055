"""Likelihoods reconstructed from published limits."""
