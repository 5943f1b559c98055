"""Workflows that combine input, inference and output: reports, grids and conversions."""
