"""Fits of effective operators."""
