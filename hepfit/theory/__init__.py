"""Theory uncertainties: how their sources combine, and how a fit treats them."""

import lazy_loader

# The names in __init__.pyi load on first use, so importing one submodule does not import all.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
