"""Tests of the rate model."""
