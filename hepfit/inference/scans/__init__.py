"""The likelihood of one or more parameters at many points."""
