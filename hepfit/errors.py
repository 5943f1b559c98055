"""The exceptions that hepfit raises."""


class HepfitError(Exception):
    """Base class of all hepfit exceptions."""


class InputError(HepfitError, ValueError):
    """An input is invalid, or the requested result is undefined for the model."""


class UnresolvedTailError(InputError):
    """Too few toys reach the observed test statistic to estimate a tail probability."""


class FitError(HepfitError, RuntimeError):
    """A minimization did not converge."""
