"""Frequentist tests, upper limits and intervals, from asymptotic formulae or toys."""
