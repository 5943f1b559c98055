"""Measured signal strengths and their workspaces."""
