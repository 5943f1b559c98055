"""Higgs signal strengths, their theory uncertainties, and coupling models."""

import lazy_loader

# The names in __init__.pyi load on first use, so importing one submodule does not import all.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
