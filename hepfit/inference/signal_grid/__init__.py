"""The same tests at every point of a signal grid or a mass scan."""
