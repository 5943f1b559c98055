"""Bundled example workspaces."""
