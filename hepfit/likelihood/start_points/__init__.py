"""The start generators with which the multistart searches a binned likelihood."""
