"""Parallel execution and checkpoints of long computations."""
