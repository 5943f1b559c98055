"""Fits, intervals, scans, hypothesis tests and limits."""
