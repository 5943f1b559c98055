"""Fast fits, CLs and limits for HistFactory workspaces.

>>> import hepfit
>>> model = hepfit.load("cms-hww-2011")
>>> round(hepfit.upper_limit(model).observed, 2)
2.05
"""

import lazy_loader

# The names in __init__.pyi load on first use, so `hepfit --help` needs no NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
