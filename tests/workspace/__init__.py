"""Tests of the validated input."""
