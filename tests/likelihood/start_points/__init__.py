"""Tests of the start generators."""
