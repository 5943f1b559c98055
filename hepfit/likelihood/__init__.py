"""Compile a workspace into a likelihood, with exact derivatives for a batch of points."""
