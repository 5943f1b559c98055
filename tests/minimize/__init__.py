"""Tests of the minimizers."""
