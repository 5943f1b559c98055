"""Build workspaces from histograms and trees."""
