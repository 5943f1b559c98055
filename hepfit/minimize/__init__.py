"""Minimizers for batches of bounded problems: Newton, L-BFGS, MIGRAD and multistart."""
