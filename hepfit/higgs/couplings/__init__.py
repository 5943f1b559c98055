"""Coupling models."""
