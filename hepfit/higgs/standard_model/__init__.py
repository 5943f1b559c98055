"""Standard Model predictions."""
